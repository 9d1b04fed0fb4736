"""Which compiler Bazel is given, and what is said of one that does not fit the tree.

The other versions are the machine's gcc, behind a script that gives another version.
"""

import platform
import shutil

import pytest

from support import toolbox
from support.tiny_workspace import TinyWorkspace
from support.unbuilt import CUDA, HERMETIC_RC, lay_out, settings, shown

GCC = shutil.which("gcc")
OWN_WORKSPACE = '[ops.Scale]\ntarget = "//:scale.so"\nworkspace = "tree"\n'
LLD_RC = """
build:cuda --crosstool_top=@local_config_cuda//crosstool:toolchain
build:cuda_clang --config=cuda --linkopt="-fuse-ld=lld" --linkopt=-lm
try-import %workspace%/.tf_configure.bazelrc
"""


def compiler(path, version, lacks=()):
    """Write a compiler that calls itself, say, "clang version 17", and refuses some flags."""
    refusals = "".join(
        f'case " $* " in *" {flag} "*) echo "error: unknown argument: \'{flag}\'"; exit 1;; esac\n'
        for flag in lacks
    )
    has_all_others = 'case "$1" in -m*) exit 0;; esac\n'
    claim = f'[ "$1" = -v ] && echo "{version}.0.0"\n'
    return toolbox.script(path, f'{claim}{refusals}{has_all_others}exec {GCC} "$@"')


def tree(project, version):
    """Lay out a tree that prefers clang from 2.14, with no compiler on PATH but the test's own."""
    lay_out(project, "wheel", "7.4.1", version)
    if int(version.split(".")[1]) >= 14:
        project.write("tree/configure.py", "# TF_NEED_CLANG")
    project.env["PATH"] = str(project.bin)
    return project


def chosen(project, *assignments):
    """Return the compiler that configure.py and Bazel are told of; None for plain gcc."""
    configure, build = shown(project, *assignments)
    for word in [*build, *configure]:
        name, _, value = word.removeprefix("--repo_env=").partition("=")
        if name in ("CC", "CLANG_COMPILER_PATH"):
            return value
    return None


def test_a_numbered_clang_is_found(project):
    tree(project, "2.16.1")
    for name in ("gcc-12", "clang-20", "clang-17"):
        compiler(project.bin / name, name.replace("-", " version "))
    assert chosen(project) == str(project.bin / "clang-17")


def test_a_compiler_that_fits_is_preferred(project):
    tree(project, "2.13.1")
    compiler(project.bin / "gcc", "gcc version 13")
    toolbox.script(project.bin / "gcc-12", "exit 1")  # It was installed without its C++ part.
    compiler(project.bin / "gcc-11", "gcc version 11")
    assert chosen(project) == str(project.bin / "gcc-11")
    assert "compiler-version" not in project.opbuild("doctor").codes("warning")


@pytest.mark.parametrize(
    ("release", "version", "is_conflict"),
    [
        ("2.14.1", "gcc version 13", True),
        ("2.14.1", "clang version 16", False),
    ],
)
def test_a_known_conflict_is_a_warning(project, release, version, is_conflict):
    cc = compiler(tree(project, release).bin / "cc", version)
    result = project.opbuild("doctor", "--set", f"bazel.cc={cc}")
    assert ("compiler-version" in result.codes("warning")) == is_conflict


@pytest.mark.venv
def test_the_warning_comes_before_the_first_long_step_and_once(project):
    compiler(tree(project, "2.13.1").bin / "gcc", "gcc version 13")
    printed = project.opbuild("all", status=1, env={"PIP_NO_INDEX": "1"}).stderr
    assert printed.count("known not to build") == 1
    assert printed.index("known not to build") < printed.index("environment")


def test_a_locked_compiler_beats_a_newly_preferred_one(project):
    compiler(tree(project, "2.16.1").bin / "gcc", "gcc version 12")
    project.opbuild("lock")
    locked = chosen(project)  # gcc, unless the machine has a clang in /usr/lib.
    compiler(project.bin / "clang-17", "clang version 17")
    project.opbuild("doctor")
    assert chosen(project) == locked
    (project.root / "opbuild.lock").unlink()
    assert chosen(project) == str(project.bin / "clang-17")


def test_another_version_of_the_tree_makes_the_choice_again(project):
    compiler(tree(project, "2.15.1").bin / "gcc", "gcc version 13")
    compiler(project.bin / "gcc-12", "gcc version 12")
    for version, expected in (("2.15.1", 13), ("2.14.1", 12)):
        tree(project, version).write("tree/configure.py", "")  # Ignore the machine's clang.
        assert f"bazel-cc: gcc version {expected}" in project.opbuild("doctor").stderr


def test_a_configured_tree_keeps_its_compiler(project):
    tree(project, "2.16.1")
    for name in ("gcc-12", "clang-17"):
        compiler(project.bin / name, name.replace("-", " version "))
    linked = compiler(project.root / "llvm-18/clang", "clang version 18")
    (project.bin / "clang-18").symlink_to(linked)
    assert "bazel-cc: clang version 17" in project.opbuild("doctor").stderr

    rc = project.write("tree/.tf_configure.bazelrc", "build:opt --copt=-O2\n")
    assert "bazel-cc: gcc version 12" in project.opbuild("doctor").stderr
    assert project.opbuild("doctor").states["bazel-cc"] == "fresh"

    names_clang = f'build --action_env CLANG_COMPILER_PATH="{linked}"\n'
    rc.write_text(names_clang + rc.read_text())
    assert "bazel-cc: clang version 18" in project.opbuild("doctor").stderr
    rc.unlink()
    assert "bazel-cc: clang version 17" in project.opbuild("doctor").stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="The kernels are x86's.")
def test_xnnpacks_kernels_are_left_out_for_a_compiler_without_their_flag(project):
    compiler(tree(project, "2.19.0").bin / "gcc", "gcc version 12", lacks=["-mavxvnniint8"])
    defines = [word for word in shown(project)[1] if "xnn_enable" in word]
    assert defines == ["--define=xnn_enable_avxvnniint8=false"]
    assert defines[0] in project.opbuild("doctor").stderr

    project.write("tree/.bazelrc", HERMETIC_RC)  # Then the tree brings its own compiler.
    assert not [word for word in shown(project)[1] if "xnn_enable" in word]


def test_a_flag_of_the_trees_rc_that_the_compiler_lacks_stops_the_run(project):
    compiler(tree(project, "2.13.1").bin / "gcc", "gcc version 12")
    rc = "common --enable_platform_specific_config\nbuild:windows --copt=-mwindows-only\n"
    project.write("tree/.bazelrc", f'{rc}build:linux --copt=-O2 --cxxopt "-fnew-thing"\n')
    result = project.opbuild("all", status=1)
    assert "bazel.cc to a compiler that has -fnew-thing." in result.finding("build-failed")
    assert result.states["environment"] == "skipped"

    newer = toolbox.script(project.bin / "newer", f'[ "$1" = -O2 ] || exec {GCC} "$@"')
    project.opbuild("doctor", "--set", f"bazel.cc={newer}")


def test_cuda_with_clang_needs_the_trees_linker(project):
    compiler(tree(project, "2.19.0").bin / "clang", "clang version 18", lacks=["-fuse-ld=lld"])
    project.write("tree/configure.py", "# TF_NEED_CLANG HERMETIC_CUDA_VERSION")
    project.write("tree/.bazelrc", LLD_RC)
    project.opbuild("doctor")
    assert "ld.lld" in project.opbuild("doctor", *settings(CUDA), status=4).finding("tool-missing")

    compiler(project.bin / "clang", "clang version 18")
    toolbox.script(project.bin / "ld.lld", 'exec ld "$@"')
    project.opbuild("doctor", *settings(CUDA))


def test_a_linker_that_only_the_compiler_can_find_clears_the_refusal(project, tmp_path):
    linker = tree(project, "2.13.1").bin / "ld.lld-14"
    runs_it = f'[ "$1" = -fuse-ld=lld ] && exec "$(dirname "$0")/{linker.name}"'
    toolbox.script(project.bin / "gcc", f'{runs_it}\nexec {GCC} "$@"')
    project.write("tree/.bazelrc", "build --linkopt=-fuse-ld=lld\n")
    assert "cannot find ld.lld" in project.opbuild("doctor", status=4).finding("tool-missing")
    toolbox.script(linker, "exit 0")
    assert project.opbuild("doctor").states["flags:bazel"] == "ran"
    assert project.opbuild("doctor").states["flags:bazel"] == "fresh"


def test_a_changed_rc_leaves_the_choice_of_the_compiler_fresh(project):
    compiler(tree(project, "2.13.1").bin / "gcc", "gcc version 12")
    project.opbuild("doctor")
    project.write("tree/.bazelrc.user", "build --copt=-g\n")
    states = project.opbuild("status").states
    assert (states["bazel-cc"], states["flags:bazel"]) == ("fresh", "stale")


def test_a_tree_that_is_only_a_workspace_has_its_flags_tried(project):
    compiler(tree(project, "2.13.1").bin / "gcc", "gcc version 12")
    project.edit("opbuild.toml", 'source = "tree"', 'package = "tensorflow"')
    project.edit("opbuild.toml", "[tensorflow]", f"{OWN_WORKSPACE}[tensorflow]")
    project.write("tree/.bazelrc.user", "build --copt=-fnew-thing\n")
    assert "-fnew-thing" in project.opbuild("doctor", status=1).finding("build-failed")
    project.write("tree/.tf_configure.bazelrc", "build --repo_env=CC=/opt/clang\n")
    project.opbuild("doctor")


def test_cuda_with_clang_gets_tensorrt_only_when_asked(project):
    compiler(tree(project, "2.15.1").bin / "clang", "clang version 17")
    rc = "build:tensorrt --repo_env TF_NEED_TENSORRT=1\nbuild:cuda_clang --config=tensorrt\n"
    project.write("tree/.bazelrc", rc)
    turned_off = "--repo_env=TF_NEED_TENSORRT=0"
    assert turned_off in shown(project, *CUDA)[1]
    assert turned_off not in shown(project, *CUDA, 'bazel.configs=["tensorrt"]')[1]


def test_a_link_to_ccache_is_seen_through(project):
    real = compiler(tree(project, "2.16.1").root / "llvm/clang", "clang version 17")
    (project.bin / "clang").symlink_to(toolbox.script(project.bin / "ccache", f'exec {real} "$@"'))
    project.env["PATH"] += f":{real.parent}"
    assert chosen(project) == str(real)


def test_several_words_are_refused(project):
    toolbox.script(tree(project, "2.16.1").bin / "ccache", 'exec "$@"')
    result = project.opbuild("doctor", "--set", f"bazel.cc=ccache {GCC}", status=2)
    assert "Give only the compiler" in result.finding("config-invalid")


@pytest.mark.bazel
@pytest.mark.full
def test_a_compiler_in_a_linked_folder_builds(tmp_path):
    with TinyWorkspace(tmp_path) as workspace:
        workspace.use_native_rules()
        workspace.write("main.c", "#include <stddef.h>\n")
        (tmp_path / "linked").symlink_to("/usr")
        workspace.build(f"bazel.cc={tmp_path}/linked/bin/gcc")
        assert f"--repo_env=CC={GCC}" in workspace.record("build/Lib.so")["flags"]["bazel"]


@pytest.mark.parametrize(
    ("lld", "flags", "is_passed"),
    [(17, "[]", True), (14, "[]", False), (17, '["--linkopt=-fuse-ld=gold"]', False)],
)
def test_lld_is_told_to_allow_the_version_scripts_of_the_trees_extensions(
    project, lld, flags, is_passed
):
    compiler(tree(project, "2.15.1").bin / "clang", "clang version 17")
    toolbox.script(project.bin / "ld.lld", f"echo LLD {lld}.0.6")
    _, build = shown(project, f"bazel.flags={flags}")
    assert ("--linkopt=-Wl,--undefined-version" in build) == is_passed


def test_a_workspace_of_the_users_is_keyed_by_the_gcc_that_it_runs_and_not_the_trees_clang(project):
    compiler(tree(project, "2.16.1").bin / "clang", "clang version 17")
    compiler(project.bin / "gcc", "gcc version 12")
    project.write("own/WORKSPACE", "")
    project.edit(
        "opbuild.toml", "[tensorflow]", OWN_WORKSPACE.replace("tree", "own") + "[tensorflow]"
    )
    notes = project.opbuild("doctor").stderr
    assert "bazel-cc: clang version 17" in notes
    assert "bazel-cc:own: gcc version 12" in notes
