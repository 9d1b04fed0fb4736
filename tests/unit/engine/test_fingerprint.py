"""What the quick no-op compares."""

import json
import os

import pytest

from opbuild.engine import fingerprint, stamps
from opbuild.engine.api import Folder

LATER = 2**63


@pytest.mark.parametrize(
    "name", [None, "in.txt", "missing.h", "inc/a.h", "inc/new.h", "listed/new", "new.cc", "$FAKE"]
)
def test_a_fingerprint_holds_until_something_that_was_observed_changes(box, world, name):
    for path in ("inc/a.h", "listed/a"):
        box.write(path)
    world.files(["in.txt", "missing.h", "listed/", "listed/."])
    world.folder(Folder("inc"))
    world.glob("*.cc", box.root)
    world.variable("$FAKE")
    taken = json.loads(json.dumps(fingerprint.take(world, LATER)))
    environment = {**os.environ, str(name): "1"}
    box.write(name if name and name != "$FAKE" else "listed/a")
    os.utime(box.root / "listed")  # Only the names in it were observed.
    holds = fingerprint.answers_are_unchanged(taken, environment)
    assert (holds and stamps.are_unchanged(taken["stamps"])) == (name is None)


def test_there_is_no_fingerprint_if_a_file_is_new_or_was_removed_during_the_run(box, world):
    world.digest("in.txt")
    assert fingerprint.take(world, box.tick()) is None
    box.remove("in.txt")
    assert fingerprint.take(world, LATER) is None
