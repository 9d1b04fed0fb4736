"""A release of opbuild, by default the first, taken from this repository's history."""

import subprocess
import sys
from unittest import mock

import pytest

from support.toolbox import REPOSITORY, call

COMMIT = "1595d35"
_START = """
import sys
source = sys.argv.pop(1)
sys.path.insert(0, source)
import opbuild.__main__
assert opbuild.__file__.startswith(source)
opbuild.__main__.main()
"""


def unpack(folder, commit=COMMIT, name="src"):
    """Write the release's source into a folder. Skip the test where the history is missing."""
    archive = folder / "release.tar"
    command = ["git", "archive", f"--output={archive}", commit, name]
    if subprocess.run(command, cwd=REPOSITORY, capture_output=True).returncode != 0:
        pytest.skip(f"This checkout lacks commit {commit}; `git fetch --unshallow` brings it.")
    call("tar", "--extract", "--file", archive, cwd=folder)
    return folder / "src"


def in_use(source):
    """Return a context in which each `Project` runs the release that `unpack` has written."""
    return mock.patch("support.project.OPBUILD", [sys.executable, "-c", _START, str(source)])


def fields(value, prefix=""):
    """Return the dotted name of each field in a JSON value, such as `steps.name`."""
    found = set()
    if isinstance(value, dict):
        for name, inner in value.items():
            found.add(prefix + name)
            if name != "actions":  # Its keys are data: the ways in which Bazel ran actions.
                found |= fields(inner, f"{prefix}{name}.")
    elif isinstance(value, list):
        for inner in value:
            found |= fields(inner, prefix)
    return found
