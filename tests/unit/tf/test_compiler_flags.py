"""The linker that a tree's Bazel options select."""

import pytest

from opbuild.config.schema import Config
from opbuild.engine.world import World
from opbuild.tf import compiler_flags
from opbuild.tf.tree import SourceTree

LLD, GOLD = "--linkopt=-fuse-ld=lld", "--linkopt=-fuse-ld=gold"
IMPORT = "try-import %workspace%/other.rc"


def flags_of(folder, rc, **bazel):
    (folder / ".bazelrc").write_text(rc)
    (folder / "other.rc").write_text(f"build {LLD}")
    config = Config.model_validate({"bazel": bazel})
    return compiler_flags.of_source(SourceTree(folder, World(folder)), config, (), is_clang=False)


@pytest.mark.parametrize(
    ("rc", "bazel", "linker"),
    [
        (f"build {LLD} --linkopt=-lm", {}, "lld"),
        (f"build {LLD}", {"flags": [GOLD]}, "gold"),
        (f"build:x {LLD}", {"flags": [GOLD, "--config", "x"]}, "lld"),
        (f"build:x {LLD}", {"configs": ["x"], "flags": [GOLD]}, "gold"),
        (f"build:x {LLD}\nbuild --config=x\nbuild {GOLD}", {}, "gold"),
        (f"build:x {LLD} --config=x\nbuild --config=x {GOLD} --config=x", {}, "lld"),
        (f"build:linux {LLD}\nbuild --enable_platform_specific_config {GOLD}", {}, "gold"),
        (f"build:linux {LLD}\nbuild {GOLD} --enable_platform_specific_config", {}, "lld"),
        (f"build {GOLD}\ncommon {LLD}", {}, "gold"),
        (f"{IMPORT}\nbuild {GOLD}", {}, "gold"),
        (f"build {GOLD}\n{IMPORT}\nimport %workspace%/.bazelrc", {}, "lld"),
        (f"build {GOLD}", {"startup_flags": ["--bazelrc=other.rc"]}, "lld"),
        (f"build {LLD}", {"startup_flags": ["--noworkspace_rc"]}, None),
        (f"build {LLD} --linkopt=-B/dir", {}, None),
        (f"build {LLD}", {"flags": ["--linkopt=--ld-path=/dir/ld.lld"]}, None),
        (f"build {LLD} --action_env PATH=/dir", {}, None),
        (f"build {LLD} --repo_env=CC=/dir/clang", {}, None),
    ],
)
def test_the_linker_is_the_one_that_bazel_would_use(tmp_path, rc, bazel, linker):
    assert flags_of(tmp_path, rc, **bazel).linker == linker
