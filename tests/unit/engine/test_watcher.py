"""What ends the wait of `--watch`."""

from types import SimpleNamespace

import pytest

from opbuild.engine import watcher
from opbuild.engine.api import Folder

WATCHED = ["in.txt", "missing.h", "inc/sub/a.h", "inc/sub/new.h", "src/new.cc", "asked", "outer"]
UNWATCHED = ["same", "unrelated", "out/file", "out/folder/new", "out/asked"]


@pytest.mark.parametrize("name", WATCHED + UNWATCHED)
def test_only_a_change_to_what_the_run_read_ends_the_wait(box, world, monkeypatch, name):
    def pause(seconds):
        if next(polls) == 0:  # This raises StopIteration once every path has had its turn.
            box.write(name)

    for path in ("same", "inc/sub/a.h", "src/a.cc"):
        box.write(path, "two" if path == "same" else "one")
    world.files(["in.txt", "same", "missing.h", "outer", "out/file"])
    world.folder(Folder("inc"))
    world.folder(Folder("out/folder"))
    world.glob("src/*.cc", box.root)
    world.exists("asked")
    world.exists("out/asked")
    polls = iter(range(12))
    monkeypatch.setattr(watcher, "time", SimpleNamespace(sleep=pause))
    monkeypatch.setattr(watcher, "_NEWEST", 2)
    monkeypatch.setattr(watcher, "_OTHERS_IN_TURN", 2)
    wait = watcher.Watcher(world, [box.root / "out"]).wait_for_change
    if name in WATCHED:
        wait()
    else:
        with pytest.raises(StopIteration):
            wait()


def test_a_change_during_the_run_ends_the_wait_at_once(box, world, monkeypatch):
    monkeypatch.setattr(watcher, "time", None)
    world.digest("in.txt")
    box.write("in.txt")
    watcher.Watcher(world, []).wait_for_change()
