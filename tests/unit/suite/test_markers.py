"""The suite's own rule: a test that uses a fetched tool has the marker for it."""

import pytest

from support import toolbox
from support.toolbox import NEW, OLD

REQUESTS = {
    "tensorflow": lambda folder: NEW.python,
    "bazel": lambda folder: toolbox.bazel(toolbox.BAZEL, folder / "bazel", folder / "root"),
    "clang": lambda folder: toolbox.compiler("clang++"),
    "cuda": lambda folder: toolbox.cuda_toolkit("12.6"),
    "download": lambda folder: toolbox.conda("actionlint", "actionlint", "shellcheck"),
}


@pytest.mark.parametrize("marker", REQUESTS)
def test_a_tool_is_refused_to_a_test_without_its_marker(tmp_path, marker):
    with pytest.raises(AssertionError, match=f"pytest.mark.{marker}"):
        REQUESTS[marker](tmp_path)


@pytest.mark.bazel
def test_one_tools_marker_does_not_stand_for_another():
    with pytest.raises(AssertionError, match=r"pytest\.mark\.tensorflow"):
        _ = OLD.wheelhouse


def test_the_machines_own_compiler_needs_no_marker():
    assert toolbox.compiler("g++").is_file()
