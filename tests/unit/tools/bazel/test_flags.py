"""Reading Bazel's command line."""

from pathlib import Path

import pytest

from opbuild.tools.bazel import flags


@pytest.mark.parametrize(
    "flag",
    [
        "--jobs=4 --jobs 4 --local_ram_resources=9 --local_resources=cpu=2 --host_jvm_args=-Xmx1g",
        "--disk_cache=a --remote_cache a --repository_cache=a --remote_executor=a",
        "--output_base=a --output_user_root=a --max_idle_secs=1 --spawn_strategy=local",
        "--remote_header a=b --bes_header=a=b --bes_backend=a",
    ],
)
def test_only_flags_that_cannot_change_a_result_are_left_out_of_a_key(flag):
    kept = ["--copt", "-O2", "--jobs_of_mine=1", "//a"]
    assert flags.affecting_result([*flag.split(), *kept]) == kept


def test_flags_for_repositories_are_kept_with_their_values():
    words = "build --repo_env A=1 --copt x --nofetch -c opt --experimental_downloader_config=a"
    kept = "--repo_env A=1 --nofetch --experimental_downloader_config=a"
    assert flags.for_repositories(words.split()) == kept.split()


def test_a_value_follows_an_equals_sign_or_is_the_next_word():
    words = ["--a=1=2", "--ab=3", "--b", "--a=4", "--a"]
    assert list(flags.values(words, "a", "b")) == ["1=2", "--a=4", ""]


def test_the_last_value_of_a_repository_variable_wins():
    words = ["--repo_env=CC=gcc", "--repo_env", "CC=clang", "--repo_env=CC", "--action_env=CXX=a"]
    assert flags.repository_variable(words, "CC") == "clang"
    assert flags.repository_variable(words, "CXX") is None


@pytest.mark.parametrize(
    ("words", "is_on"),
    [
        ("--ab --noab", None),
        ("--noa --a", True),
        ("--a=1", True),
        ("--a=true", True),
        ("--a=yes", True),
        ("--a --noa", False),
        ("--a --a=0", False),
    ],
)
def test_the_last_mention_of_a_boolean_flag_wins(words, is_on):
    assert flags.is_on(words.split(), "a") is is_on


def test_folders_that_bazel_writes_start_at_the_workspace():
    words = ["--disk_cache=cache", "--repository_cache=", "--output_base", "/out", "--distdir=in"]
    assert flags.folders_written(words, Path("/tree")) == [Path("/tree/cache"), Path("/out")]


def test_a_prefix_cannot_split_a_per_file_copt():
    flag = flags.per_file_copt(["//a-b:", "c,@.é"], ["-g", "-O0"])
    assert flag == r"--per_file_copt=^//a-b:,^c\x2c\x40\x2e\xc3\xa9@-g,-O0"
