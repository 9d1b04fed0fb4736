"""opbuild replaces and removes only what it made."""

import shutil
import sys

import pytest

from support import prebuilt, standin, toolbox
from support.project import OPBUILD
from support.small_wheels import SmallRelease
from support.tiny import LIBRARY
from support.tiny_project import RECORD, TinyProject, marked

CONFIG = '[ops.Lib]\nsources = ["a.c"]\n'
MODULE, STUB = "build/python/scale.py", "build/python/scale.pyi"
IN_A_SCRATCH_FOLDER = ["tmp/a", "logs/compiler.log", "wheels/a.whl", "objects/a/a.o", "pch/a"]
IN_A_SCRATCH_FOLDER += ["records/a.json", "shims/a", "bazel/a", "digests/a", ".gitignore", "holder"]


@pytest.fixture
def project(tmp_path):
    project = TinyProject(tmp_path)
    project.write("opbuild.toml", CONFIG)
    project.write("a.c", marked(1))
    return project


def contents(folder):
    """Return the bytes of each file below a folder, and the target of each link."""
    found = {}
    for path in folder.rglob("*"):
        if path.is_symlink():
            found[path] = path.readlink()
        elif path.is_file():
            found[path] = path.read_bytes()
    return found


def assert_stops_at(project, name):
    """Assert that a build stops at a file before it compiles, and that `clean` keeps it."""
    before = contents(project.root)
    mine = {path: before[path] for path in before if ".opbuild" not in path.parts}
    build = project.attempt()
    assert [error.code.value for error in build.errors] == ["file-in-the-way"]
    assert name in build.errors[0].message
    assert (build.report.exit_code, build.compiled) == (2, [])
    assert mine.items() <= contents(project.root).items()
    project.opbuild("clean")
    assert contents(project.root)[project.root / name] == mine[project.root / name]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("vendor/libfoo.so", "gcc -shared a.c -o vendor/libfoo.so"),
        ("vendor/program", "cp /bin/true vendor/program"),
        ("vendor/libfoo.so.txt", "echo mine > vendor/libfoo.so.txt"),
        ("vendor/link.so", "ln -s ../a.c vendor/link.so"),
        ("vendor/dangling.so", "ln -s nowhere vendor/dangling.so"),
    ],
)
def test_an_output_that_is_the_users_file_stops_the_run(project, name, command):
    project.shell(f"mkdir vendor && {command}")
    project.write("opbuild.toml", f'{CONFIG}output = "{name}"')
    assert_stops_at(project, name)


@pytest.mark.parametrize("name", [LIBRARY, RECORD])
def test_a_users_file_at_a_default_path_stops_the_run(project, name):
    project.write(name, '{"mine": true}')
    assert_stops_at(project, name)


def test_a_users_library_where_opbuilds_used_to_be_stops_the_run(project):
    project.build()
    project.shell(f"rm {LIBRARY} {RECORD} && gcc -shared a.c -o {LIBRARY}")
    assert_stops_at(project, LIBRARY)


def test_a_users_link_beside_a_record_stops_the_run(project):
    project.build()
    project.shell("gcc -shared a.c -o mine.so")
    project.link(LIBRARY, "../mine.so")
    assert_stops_at(project, LIBRARY)


@pytest.mark.parametrize("state", ["kept", "gone"])
@pytest.mark.parametrize("command", [f"strip {LIBRARY}", f"gcc -shared a.c -o {LIBRARY}"])
def test_a_changed_library_beside_its_record_stops_the_run(project, state, command):
    project.build()
    project.shell(command)
    if state == "gone":
        shutil.rmtree(project.root / ".opbuild")
    assert_stops_at(project, LIBRARY)


def test_an_edited_record_stops_the_run(project):
    project.build()
    project.edit(RECORD, '"cpu": null', '"cpu": "my note"')
    assert_stops_at(project, RECORD)


def test_an_unchanged_library_is_known_without_the_state_folder(project):
    project.build()
    shutil.rmtree(project.root / ".opbuild")
    project.write("a.c", marked(2))
    project.build()
    assert project.marks() == {"value": "2"}


def test_clean_works_on_a_full_disk(project):
    project.build()
    no_file_may_grow = ["sh", "-c", 'ulimit -f 0 && exec "$@"', "sh"]
    toolbox.call(*no_file_may_grow, *OPBUILD, "clean", cwd=project.root, env=project.env)
    assert sorted(path.name for path in project.root.iterdir()) == ["a.c", "opbuild.toml"]


@pytest.mark.full
@pytest.mark.parametrize("override", ["build.output_dir=other", "ops.Lib.output=other/Lib.so"])
@pytest.mark.tensorflow
def test_an_override_for_one_run_deletes_nothing(project, override):
    prebuilt.declare(project)
    project.edit("opbuild.toml", "ops.Scale", "ops.Lib")
    project.opbuild("all")
    plain = contents(project.root / "build")

    project.opbuild("all", "--set", override)
    assert plain.keys() <= contents(project.root / "build").keys()

    other = contents(project.root / "other")
    project.opbuild("all")
    assert project.root / "other/Lib.so" in other
    assert contents(project.root / "other") == other
    assert contents(project.root / "build") == plain


@pytest.mark.full
@pytest.mark.tensorflow
@pytest.mark.parametrize("kind", ["file", "link"])
@pytest.mark.parametrize("name", [MODULE, STUB])
def test_a_module_that_the_user_has_replaced_stops_the_run(project, name, kind):
    prebuilt.declare(project)
    project.opbuild("all")
    project.write("mine.py", "mine = True\n")
    if kind == "link":
        project.link(name, "../../mine.py")
    else:
        project.write(name, "mine = True\n")
    project.edit("val.c", "2", "3")

    result = project.opbuild("all", status=2)

    assert name in result.finding("file-in-the-way")
    assert result.calls == []
    project.opbuild("clean")
    assert (project.root / name).read_text() == "mine = True\n"
    assert (project.root / name).is_symlink() == (kind == "link")


@pytest.mark.tensorflow
def test_without_the_state_folder_a_module_is_replaced_only_if_it_is_unedited(project):
    prebuilt.declare(project)
    project.opbuild("all")
    made = contents(project.root / "build/python")
    project.shell(f"echo 'altered = True' >> {MODULE} && sed -i 's/$/\\r/' {STUB}")
    shutil.rmtree(project.root / ".opbuild")
    assert MODULE in project.opbuild("all", status=2).finding("file-in-the-way")
    (project.root / MODULE).unlink()
    project.opbuild("all")
    assert contents(project.root / "build/python") == made


@pytest.mark.tensorflow
@pytest.mark.parametrize("command", ["all", "doctor", "clean"])
def test_a_state_folder_that_is_a_link_to_the_users_folder(project, tmp_path, command):
    prebuilt.declare(project)
    for name in IN_A_SCRATCH_FOLDER:
        project.write(f"../scratch/{name}", "mine")
    project.link(".opbuild", "../scratch")
    mine = contents(tmp_path / "scratch")

    project.opbuild(command)
    assert mine.items() <= contents(tmp_path / "scratch").items()
    project.opbuild("clean")
    assert contents(tmp_path / "scratch") == mine
    assert (project.root / ".opbuild").is_symlink()


def test_files_that_the_user_adds_to_a_linked_state_folder_later_are_kept(project, tmp_path):
    (tmp_path / "scratch").mkdir()
    project.link(".opbuild", "../scratch")
    project.build()
    mine = [project.write(f"../scratch/{name}/mine", "") for name in ("tmp", "logs", "wheels")]
    project.build(force=True)
    project.opbuild("clean")
    assert sorted(contents(tmp_path / "scratch")) == sorted(path.resolve() for path in mine)


@pytest.mark.venv
def test_a_users_compile_commands_are_kept(project, tmp_path):
    """They are of use to an editor only, so they do not stop the run."""
    release = SmallRelease.make(tmp_path)
    project.use_wheelhouse(release)
    mine = project.write("build/compile_commands.json", '[{"file": "by CMake"}]')
    project.write("a.c", "#error It does not matter whether this builds.")
    project.write("opbuild.toml", f'[tensorflow]\npackage = "{release.wheel}"\n{CONFIG}')
    assert project.opbuild("all", status=1).codes() == ["build-failed"]
    project.opbuild("clean")
    assert mine.read_text() == '[{"file": "by CMake"}]'


@pytest.mark.full
@pytest.mark.venv
def test_compile_commands_that_the_user_has_added_to_are_kept(project, tmp_path):
    release = SmallRelease.make(tmp_path)
    project.use_wheelhouse(release)
    project.write("a.c", "#error It does not matter whether this builds.")
    project.write("opbuild.toml", f'[tensorflow]\npackage = "{release.wheel}"\n{CONFIG}')
    project.opbuild("all", status=1)
    project.edit("build/compile_commands.json", "[\n {", '[{"file": "mine.c"}, {')
    project.opbuild("all", "--set", 'ops.Lib.defines=["NEW"]', status=1)
    assert "mine.c" in (project.root / "build/compile_commands.json").read_text()


def test_a_file_where_the_outputs_folder_should_be_stops_the_run(project):
    project.write("build", "mine")
    assert_stops_at(project, "build")


def test_a_copied_project_does_not_own_the_originals_outputs(tmp_path):
    original = TinyProject(tmp_path)
    original.write("a.c", marked(1))
    original.write("opbuild.toml", f'[build]\noutput_dir = "../out"\n{CONFIG}')
    original.build()
    copy = shutil.copytree(original.root, tmp_path / "elsewhere/project")
    original.opbuild("clean", cwd=copy)
    assert (tmp_path / "out/Lib.so").exists()


@pytest.fixture
def installer(tmp_path):
    """A project that has installed a TensorFlow into ../env, where the user keeps a script too."""
    project, release = TinyProject(tmp_path, "installer"), SmallRelease.make(tmp_path)
    project.use_wheelhouse(release)
    project.env["OPBUILD_VENV"] = "../env"
    project.write("opbuild.toml", f'[tensorflow]\npackage = "{release.wheel}"\n')
    project.opbuild("all")
    project.write("../env/bin/pipeline.sh", "mine")
    project.write("../env/bin/python-lint", "mine")
    return project


@pytest.mark.venv
def test_clean_removes_a_venv_only_for_the_project_that_installs_into_it(
    project, installer, tmp_path
):
    before = contents(tmp_path / "env")
    project.opbuild("clean", env={"OPBUILD_VENV": "../env"})
    assert contents(tmp_path / "env") == before

    shutil.copy(installer.root / "opbuild.toml", project.root)
    project.opbuild("clean", env={"OPBUILD_VENV": "../env"})
    assert contents(tmp_path / "env") == before

    installer.opbuild("clean")
    left = [path.name for path in contents(tmp_path / "env")]
    assert sorted(left) == ["pipeline.sh", "python-lint"]


@pytest.mark.venv
def test_clean_removes_the_venv_that_came_with_a_copied_project(installer, tmp_path):
    del installer.env["OPBUILD_VENV"]
    installer.opbuild("all")
    copy = shutil.copytree(installer.root, tmp_path / "copy", symlinks=True)
    installer.opbuild("clean", cwd=copy)
    assert not (copy / ".opbuild").exists()
    assert (installer.root / ".opbuild/venv/pyvenv.cfg").exists()


@pytest.mark.venv
def test_a_venv_that_is_a_loop_of_links_is_an_error(installer):
    installer.link("loop", "loop")
    done = installer.plain("all", "--set", "tensorflow.venv=loop")
    assert (done.returncode != 0, "/loop" in done.stderr) == (True, True)


@pytest.mark.full
@pytest.mark.venv
def test_configure_backs_up_an_edited_python_bin_path_script(project, tmp_path):
    release = SmallRelease.make(tmp_path)
    project.use_wheelhouse(release)
    versions = {"BAZEL_VERSION": "7.7.1", "VERSION": release.version}
    tree = standin.lay_out(project.root / "tree", "script", versions)
    # The run is to end after configure, so this Bazel only tells its version.
    toolbox.script(project.bin / "bazel", '[ "$1" = --version ] && echo bazel 7.7.1')
    project.write("opbuild.toml", f'[tensorflow]\nsource = "tree"\npython = "{sys.executable}"\n')
    assert project.opbuild("all", status=1).states["configure"] == "ran"
    project.write(tree / "tools/python_bin_path.sh", "# Mine.\n")
    project.edit(tree / "configure.py", "\nmain()", "\n\nmain()")

    assert project.opbuild("all", status=1).states["configure"] == "ran"

    project.opbuild("clean")
    assert [path.read_text() for path in tree.glob("tools/python_bin_path.sh*")] == ["# Mine.\n"]


def test_clean_does_not_strand_a_library_that_the_ledger_has_lost(project):
    project.build()
    ledger = project.root / ".opbuild/made.jsonl"
    lines = ledger.read_text().splitlines()
    ledger.write_text("\n".join(line for line in lines if f'"{LIBRARY}"' not in line))
    assert f"Removed {LIBRARY}\n" in project.opbuild("clean").stderr
    project.build()


@pytest.mark.parametrize("damage", ["truncate -s -20", "sed -i '$s/json/jsoo/'"])
def test_a_damaged_ledger_does_not_disown_a_record(tmp_path, damage):
    project = TinyProject(tmp_path)
    project.write("opbuild.toml", '[ops.Lib]\nsources = ["a.c"]\n')
    for value in (1, 2):
        project.write("a.c", marked(value))
        project.build()
    project.shell(f"{damage} .opbuild/made.jsonl")
    project.write("a.c", marked(3))
    project.build()
    assert project.marks() == {"value": "3"}
