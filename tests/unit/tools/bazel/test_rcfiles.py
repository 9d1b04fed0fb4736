"""Which rc files Bazel reads, and the options in them."""

import pytest

from opbuild.engine.world import World
from opbuild.tools.bazel.rcfiles import RcOptions


def options(folder, rc, *startup_flags, assumed=None):
    (folder / ".bazelrc").write_text(rc)
    (folder / "other.rc").write_text("build --other\nimport %workspace%/.bazelrc")
    return RcOptions(folder, World(folder), startup_flags, assumed)


@pytest.mark.parametrize(
    ("rc", "words"),
    [
        ("build --c\ntest --d\ncommon --b\nalways --a", ["--a", "--b", "--c"]),
        ("# build --a\nbuild\n  build '--b c'  # --d", ["--b c"]),
        ("build --a \\\n --b \\\r\n --c", ["--a", "--b", "--c"]),
        ("build '--a\nbuild --b\0\nbuild --c", ["--c"]),
        ("build --a\ntry-import %workspace%/other.rc\nbuild --b", ["--a", "--other", "--b"]),
        (
            "build --config x --b\nbuild:x --a --config=x\nbuild:y --c",
            ["--config=x", "--a", "--config=x", "--b"],
        ),
        (
            "build --enable_platform_specific_config --b\nbuild:linux --a",
            ["--enable_platform_specific_config", "--config=linux", "--a", "--b"],
        ),
    ],
)
def test_a_builds_options_come_in_bazels_order(tmp_path, rc, words):
    assert options(tmp_path, rc).of_build(["--last"]) == [*words, "--last"]


@pytest.mark.parametrize(
    ("startup_flags", "names"),
    [
        ([], [".bazelrc", "absent.rc"]),
        (["--bazelrc=mine.rc"], [".bazelrc", "absent.rc", "mine.rc"]),
        (["--noworkspace_rc", "--bazelrc", "mine.rc"], ["mine.rc"]),
        (["--ignore_all_rc_files", "--bazelrc=mine.rc"], []),
    ],
)
def test_every_file_that_bazel_looks_for_is_listed(tmp_path, startup_flags, names):
    files = options(tmp_path, "try-import %workspace%/absent.rc", *startup_flags).files
    assert files == [tmp_path / name for name in names]


def test_a_file_that_will_be_written_is_read_as_it_will_be(tmp_path):
    rc = options(tmp_path, "import other.rc", assumed={tmp_path / "other.rc": "common:opt --new"})
    assert rc.of_config("opt") == ["--config=opt", "--new"]
    assert (rc.defines_config("opt"), rc.defines_config("cuda")) == (True, False)
    assert (rc.mentions("--new"), rc.mentions("--other")) == (True, False)
