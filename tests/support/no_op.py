"""Telling a quick no-op from a full one, and finding what its fingerprint would miss."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from opbuild.engine import files, questions
from support import toolbox

_LOOKED_AT = re.compile(r'^\w+\((?:(?:AT_FDCWD|\d+)<([^>]*)>, )?"([^"]+)"', re.MULTILINE)
# What bears on no verdict: caches, the marks of a running command, what only a build reads, the
# other profiles' folders, which are only swept, and what Bazel's own links lead to.
_NO_INPUT = re.compile(
    r"/\.opbuild/(digests|no-ops|head-start|holder|tmp|wheels$|step-notes/library-path)"
    r"|/cache($|/store-)|\.opbuild-tmp|/__pycache__|/build/(debug|asan|profiling)"
    r"|/bazel-(bin|out|testlogs|genfiles|tree|project)$"
)


def run(project, *arguments, prefix=(), **variables):
    """Run opbuild. Return its status, stdout and stderr, and whether it took the quick path."""
    argv = [*prefix, sys.executable, "-X", "importtime", "-m", "opbuild", *arguments]
    env = project.env | variables
    done = subprocess.run(argv, cwd=project.root, env=env, capture_output=True, text=True)
    imported = re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.MULTILINE)
    stderr = re.sub(r"(?m)^import time:.*\n", "", done.stderr)
    return (done.returncode, done.stdout, stderr), not {"typer", "pydantic"} & set(imported)


def settle(project, *arguments, **options):
    """Make the full no-op that leaves a fingerprint, and return its output."""
    time.sleep(0.1)  # Younger files are not trusted.
    output, was_quick = run(project, *arguments, **options)
    assert (output[0], was_quick) == (0, False), output
    return output


def assert_fingerprint_is_complete(project, *arguments):
    """Assert that the fingerprint of a no-op covers each file that `strace` sees it use."""
    base = project.root.parent
    log = base.parent / f"{base.name}.trace"
    tracing = [toolbox.strace(), "--trace=%file", "--decode-fds=path", f"--output={log}"]
    for earlier in project.root.glob(".opbuild/no-ops/*"):
        earlier.unlink()
    output = settle(project, *arguments, prefix=tracing)
    assert run(project, *arguments) == (output, True)

    (kept,) = project.root.glob(".opbuild/no-ops/*")
    covered = _covered(files.read_checked(kept)["fingerprint"])
    missed = set()
    # What follows is the taking of the fingerprint.
    trace = log.read_text().partition('.opbuild/records", O_RDONLY')[0]
    for folder, name in _LOOKED_AT.findall(trace):
        path = os.path.normpath(Path(folder or project.root, name))
        is_input = Path(path).is_relative_to(base) and not _NO_INPUT.search(path)
        if is_input and not _is_covered(Path(path), covered):
            missed.add(path)
    assert not missed, sorted(missed)


def _covered(fingerprint):
    """Return the paths whose change a fingerprint sees, and the folders above them."""
    named = []
    for kind, fields, _ in fingerprint["questions"]:
        named += getattr(questions, kind)(*fields).paths()
    for folder, names, _ in [fingerprint["stamps"]["paths"], *fingerprint["stamps"]["folders"]]:
        named += [Path(folder, name) for name in names.split("\0")]
    paths = {Path(os.path.normpath(path)) for path in named}
    return paths, {parent for path in paths for parent in path.parents}


def _is_covered(path, covered):
    stamped, above = covered
    if path in stamped or path in above:
        return True
    # A new file changes the stamp of its folder.
    nearest = next(parent for parent in path.parents if parent.exists())
    return not os.path.lexists(path) and nearest in stamped
