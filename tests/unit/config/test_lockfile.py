"""opbuild.lock in each of its formats, and how two locks differ."""

import pytest

from opbuild.config import lockfile
from opbuild.config.lockfile import Difference, Lock
from support.toolbox import REPOSITORY

HEADER = "# Written by `opbuild lock`. Commit it.\n"
REWRITE = "Delete the lock file, and run `opbuild lock`."
NO_FORMAT = ": format is missing or not valid."
GIT = Lock(request={"git": "a"})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "opbuild.lock"


@pytest.mark.parametrize(
    ("locks", "text"),
    [
        ({None: Lock()}, "format = 1\n"),
        (
            {None: Lock(packages={"a-b": "1!2.0+c"}, tools={"cc": "gcc (12)"}, request={})},
            'format = 1\n\n[request]\n\n[tools]\ncc = "gcc (12)"\n\n[packages]\na-b = "1!2.0+c"\n',
        ),
        ({None: GIT}, 'format = 2\n\n[request]\ngit = "a"\n'),
        ({"a": GIT}, 'format = 3\n\n[variants.a.request]\ngit = "a"\n'),
        (
            {"tf2.15": Lock(tools={}), None: GIT, "a": Lock()},
            'format = 3\n\n[request]\ngit = "a"\n\n[variants.a]\n\n[variants."tf2.15".tools]\n',
        ),
    ],
    ids=["empty", "plain", "git", "only a variant", "variants"],
)
def test_locks_are_written_in_the_oldest_format_that_holds_them_and_read_back(path, locks, text):
    assert lockfile.text(locks) == HEADER + text
    path.write_text(text)
    assert lockfile.read(path) == locks


def test_a_released_lock_keeps_its_format_until_a_variant_is_pinned(path):
    released = REPOSITORY / "tests/released/tree.lock"
    locks = lockfile.read(released)
    assert lockfile.text(locks) == released.read_text()
    locks["tf2.15"] = Lock(tensorflow={"version": "2.15.1"})
    path.write_text(lockfile.text(locks))
    assert "format = 3" in path.read_text()
    assert lockfile.read(path) == locks


def test_without_a_file_nothing_is_pinned(path):
    assert path.name == lockfile.FILE_NAME
    assert lockfile.read(path) == {}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", NO_FORMAT),
        ("format = 0", NO_FORMAT),
        ('format = "4"', NO_FORMAT),
        ("format = 1\n<<<<<<< HEAD\n", ", line 2: not valid TOML"),
        ('format = 1\n[packages]\n"--pre" = "1"', ", line 3: packages.--pre is not valid."),
        ('format = 1\n[packages]\na = "1 2"\nb = ""', ", line 3: packages.a is not valid."),
        ('format = 1\ntensorflow.version = "-1"', ", line 2: tensorflow.version is not valid."),
        ("format = 1\ntools.cc = 12", ", line 2: tools.cc is not valid."),
        ("format = 2\n[new]", ", line 2: new is not valid."),
        ('format = 3\n[variants."../x"]', ", line 2: variants.../x is not valid."),
    ],
)
def test_a_damaged_lock_must_be_written_again(path, refusal, text, says):
    path.write_text(text)
    finding = refusal(lockfile.read, path)
    assert finding.message.startswith(f"{path}{says}")
    assert finding.fix == REWRITE


def test_a_later_format_needs_a_newer_opbuild(path, refusal):
    path.write_text("format = 4\n[new]\n")
    finding = refusal(lockfile.read, path)
    assert finding.message == f"{path} has format 4, from a newer opbuild."
    assert finding.fix == "Upgrade opbuild."


def test_changed_removed_and_added_entries_are_differences():
    locked = Lock(tools={"cc": "12"}, packages={"same": "1", "changed": "1", "removed": "1"})
    now = Lock(tools={}, packages={"added": "2", "changed": "2", "same": "1"})
    differences = locked.differences(now)
    assert differences[0] == Difference("tools", "cc", locked="12", found=None)
    assert list(map(str, differences[1:])) == [
        "packages.changed: locked 1, found 2",
        "packages.removed: locked 1, found none",
        "packages.added: locked none, found 2",
    ]
    assert locked.differences(locked) == []


def test_a_section_that_either_lock_lacks_is_not_compared():
    locked = Lock(request={"a": "1"}, packages={"c": "1"})
    now = Lock(tools={"b": "2"}, packages={"c": "2"})
    assert locked.differences(now) == [Difference("packages", "c", "1", "2")]
