"""`dist --sdist`: an sdist that builds the ops away from the project, whatever the backend."""

import email
import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from support import prebuilt, two_tensorflows
from support.project import Project
from support.toolbox import NEW, OLD, call, script
from support.two_tensorflows import GRADIENT, members, value_and_gradient, wheel_of

pytestmark = pytest.mark.tensorflow

NAMED = '[dist]\nname = "my-ops"\nversion = "1.0"\n'
METADATA = '[project]\nname = "my-ops"\nversion = "1.0"\n'
# Only the compiler can tell the name of this header.
COMPUTED_INCLUDE = """
#define TEXT(x) #x
#define HEADER(name) TEXT(include/name.h)
#include HEADER(base)
"""
EMBEDS_A_FILE = r"""
asm(".section .rodata\n.local table\ntable: .incbin \"data/table.bin\"\n.previous");
extern const char table[] __attribute__((visibility("hidden")));
"""
SETUP_PY = """
import pathlib, setuptools
needs = pathlib.Path("needs.txt").read_text().split()
setuptools.setup(name="my-ops", version="1.0", packages=["my_ops"], extras_require={"more": needs})
"""
PYPROJECTS = {
    "no backend": {"pyproject.toml": "[tool.black]\nline-length = 90\n"},
    "setup.py": {"setup.py": SETUP_PY, "needs.txt": "numpy"},
    "setuptools": {"pyproject.toml": f'{METADATA}[tool.setuptools]\npackages = ["my_ops"]\n'},
    "hatchling": {
        "pyproject.toml": f'{METADATA}[build-system]\nrequires = ["hatchling"]\n'
        'build-backend = "hatchling.build"\n'
    },
    "flit": {
        "pyproject.toml": f'{METADATA}description = "Ops"\n[build-system]\n'
        'requires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n'
    },
}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    prebuilt.declare(project, keys=NAMED)
    return project


def files_of(sdist):
    with tarfile.open(sdist) as archive:
        return {each.name.partition("/")[2]: archive.extractfile(each).read() for each in archive}


def users_files(result):
    names = files_of(result.document["sdist"])
    assert list(result.document["sdist_packed"]) == list(names)
    return {name for name in names if not name.startswith(".opbuild-backend/")}


def assert_the_metadata_is_the_wheels(result):
    (wheel,) = [text for name, text in members(wheel_of(result)).items() if "/METADATA" in name]
    of_wheel = email.message_from_bytes(wheel)
    of_sdist = email.message_from_bytes(files_of(result.document["sdist"])["PKG-INFO"])
    assert of_wheel.get_all("Provides-Extra")
    for field in {*of_wheel, *of_sdist} - {"Metadata-Version", "Dynamic"}:
        assert of_sdist.get_all(field) == of_wheel.get_all(field), field
    assert {"provides-extra", "requires-dist"} <= set(map(str.lower, of_sdist.get_all("Dynamic")))


def assert_nothing_is_published(project):
    assert not [*project.root.glob("dist/*")]


def test_what_the_build_reads_is_packed_and_nothing_else(project):
    source = f"{COMPUTED_INCLUDE}{EMBEDS_A_FILE}int val() {{ return BASE + EXTRA + table[0]; }}\n"
    prebuilt.declare(project, source, keys=f'{NAMED}[build]\ncompiler = "./cc.sh"\n')
    script(project.root / "cc.sh", 'exec g++ $(cat flags.txt) "$@"')
    read = {"flags.txt": "-DEXTRA=1", "include/base.h": "#define BASE 1", "data/table.bin": "\2"}
    read |= {"my_ops/__init__.py": "", "README.md": "# Ops", "LICENSE": "Free"}
    project.write_all(read | {"include/unused.h": "", "notes.txt": "", "my_ops/private.txt": ""})
    project.write(".gitignore", "private.txt")

    result = project.opbuild("dist", "--sdist", "--strict")
    assert result.document["sdist"] == str(project.root / "dist/my_ops-1.0.tar.gz")
    assert result.states["sdist:verify"] == "ran"
    assert users_files(result) == {*read, "val.c", "cc.sh", "opbuild.toml"} | {
        *("PKG-INFO", "pyproject.toml")
    }
    assert f"builds only on a machine that has {prebuilt.scale_object()}" in result.stderr
    assert_the_metadata_is_the_wheels(result)


@pytest.mark.full
@pytest.mark.download
@pytest.mark.parametrize("backend", PYPROJECTS)
def test_pip_installs_the_sdist_of_any_backend_without_opbuild(tmp_path, backend):
    project = Project(tmp_path)
    keys = 'gradient = "my_ops/gradient.py"\n' + NAMED * (backend == "no backend")
    prebuilt.declare(project, keys=keys, release=NEW)
    project.write_all(PYPROJECTS[backend] | {"my_ops/__init__.py": "from scale import scale"})
    project.write("my_ops/gradient.py", GRADIENT.format(module="scale"))
    before = {name: (project.root / name).read_text() for name in PYPROJECTS[backend]}
    result = project.opbuild("dist", "--sdist")
    assert {name: (project.root / name).read_text() for name in before} == before
    assert_the_metadata_is_the_wheels(result)
    sdist = Path(shutil.copy(result.document["sdist"], tmp_path))
    assert not any(
        b"/project/" in text for name, text in files_of(sdist).items() if "/" not in name
    )
    assert "PASSED" in call(sys.executable, "-m", "twine", "check", sdist)

    # In another folder, at another time, with another umask and an ignored file.
    other = Project(tmp_path, "elsewhere")
    skipped = shutil.ignore_patterns(".opbuild", "build", "dist")
    shutil.copytree(project.root, other.root, ignore=skipped, dirs_exist_ok=True)
    for path in filter(Path.is_file, other.root.rglob("*")):
        path.chmod(0o600)
        os.utime(path, (1e9, 1e9))
    other.write("my_ops/.env", "KEY=1")
    assert Path(other.opbuild("dist", "--sdist").document["sdist"]).read_bytes() == (
        sdist.read_bytes()
    )

    shutil.rmtree(project.root)
    shutil.rmtree(other.root)
    site, env = tmp_path / "site", project.env | {"PIP_COMPILE": "0"}
    call(NEW.python, "-m", "pip", "install", "--target", site, sdist, cwd=tmp_path, env=env)
    assert value_and_gradient(NEW.python, "my_ops", site) == (2, 2)
    assert not [path for path in site.iterdir() if "opbuild" in path.name]


@pytest.mark.full
@pytest.mark.download
def test_a_project_that_uses_opbuilds_backend_keeps_its_pyproject(project):
    prebuilt.declare(project)
    pyproject = f'{METADATA}[build-system]\nrequires = ["opbuild @ file:///wheels/opbuild.whl"]\n'
    pyproject += 'build-backend = "opbuild.backend"\n'
    project.write_all({"pyproject.toml": pyproject, "src/my_ops/__init__.py": ""})
    done = project.plain("dist", "--sdist")
    assert f"Sdist: {project.root}/dist/my_ops-1.0.tar.gz" in done.stdout + done.stderr
    assert "/wheels/opbuild.whl" in done.stderr
    files = files_of(project.root / "dist/my_ops-1.0.tar.gz")
    assert files["pyproject.toml"].decode() == pyproject
    assert files.keys() == {
        *("PKG-INFO", "pyproject.toml", "setup.cfg", "opbuild.toml", "val.c"),
        *("src/my_ops/__init__.py", "src/my_ops.egg-info/PKG-INFO"),
        "src/my_ops.egg-info/SOURCES.txt",
    }


@pytest.mark.full
def test_each_variant_is_built_from_the_sdist_once(project):
    two_tensorflows.declare(project)

    def proofs():
        steps = project.opbuild("dist", "--sdist").document["steps"]
        return {step["variant"]: step["state"] for step in steps if step["name"] == "sdist:verify"}

    assert proofs() == {"old": "ran", "new": "ran"}
    assert proofs() == {"old": "fresh", "new": "fresh"}


@pytest.mark.full
def test_the_modules_beside_a_gradient_are_shipped_or_named(project):
    prebuilt.declare(project, keys=f'gradient = "grads/gradient.py"\n{NAMED}')
    project.write("grads/gradient.py", "import helper\n" + GRADIENT.format(module="scale"))
    modules = {"grads/helper.py": "from kit import deep", "grads/kit/deep.py": ""}
    project.write_all(modules | {"grads/unused.py": "", ".gitignore": "deep.py"})
    assert "kit/deep.py cannot be shipped" in project.opbuild("dist", status=2).finding(
        "not-shipped"
    )
    project.write(".gitignore", "")
    result = project.opbuild("dist", "--sdist")
    assert users_files(result) & {*modules, "grads/unused.py"} == modules.keys()


@pytest.mark.full
def test_headers_outside_are_named_before_anything_is_built_and_the_fix_works(project):
    source = '#include "factor.h"\nint val() { return FACTOR; }\n'
    prebuilt.declare(project, source, keys=f'include_dirs = ["../common"]\n{NAMED}')
    project.write("../common/factor.h", "#define FACTOR 3\n")
    result = project.opbuild("dist", "--sdist", status=2)
    assert 'add "../common" to `include`' in result.finding("not-shipped", "../common/factor.h")
    assert result.compiles == []
    (project.root / "common").symlink_to("../common")
    project.edit("opbuild.toml", '["../common"]', '["common"]')
    project.edit("opbuild.toml", "[dist]", '[dist]\ninclude = ["../common"]')
    assert "common/factor.h" in users_files(project.opbuild("dist", "--sdist"))


@pytest.mark.full
def test_a_file_that_only_the_proof_finds_is_named_and_the_fix_works(project):
    prebuilt.declare(
        project, "int val() { return N; }", keys=f'{NAMED}[build]\ncompiler = "./cc"\n'
    )
    script(project.root / "cc", 'kind=flags; . ./$kind.sh; exec g++ $FLAGS "$@"')
    project.write("flags.sh", "FLAGS=-DN=2")
    result = project.opbuild("dist", "--sdist", status=2)
    assert 'Add "flags.sh" to `include` in [dist].' in result.finding("not-shipped")
    assert_nothing_is_published(project)
    project.edit("opbuild.toml", "[dist]", '[dist]\ninclude = ["flags.sh"]')
    assert "flags.sh" in users_files(project.opbuild("dist", "--sdist"))


@pytest.mark.full
def test_an_ignored_header_that_only_the_compiler_finds_stops_the_run(project):
    prebuilt.declare(project, f"{COMPUTED_INCLUDE}int val() {{ return 2; }}", keys=NAMED)
    project.write_all({"include/base.h": "", ".gitignore": "base.h"})
    result = project.opbuild("dist", "--sdist", status=2)
    assert "include/base.h cannot be shipped: git ignores it." in result.finding("not-shipped")
    assert_nothing_is_published(project)


@pytest.mark.full
def test_a_build_that_reaches_back_into_the_project_is_no_proof(project):
    source = f'#include "{project.root}/factor.h"\nint val() {{ return 2; }}'
    prebuilt.declare(project, source, keys=NAMED)
    project.write("factor.h", "")
    result = project.opbuild("dist", "--sdist", status=2)
    assert f"read factor.h in {project.root}" in result.finding("not-shipped")


@pytest.mark.full
def test_a_generator_that_gives_another_result_without_an_ignored_file(project):
    keys = '[generate.count]\ncommand = ["python", "count.py", "{generated}/n.h"]\n'
    keys += f'outputs = ["{{generated}}/n.h"]\n{NAMED}'
    prebuilt.declare(project, '#include "n.h"\nint val() { return N; }', keys=keys)
    code = "import glob, sys\nn = sum(int(open(name).read()) for name in glob.glob('*.n'))\n"
    project.write("count.py", code + "open(sys.argv[1], 'w').write('#define N %d' % n)")
    project.write_all({"a.n": "1", "b.n": "2", ".gitignore": "b.n"})
    result = project.opbuild("dist", "--sdist", status=2)
    assert "generate:count writes a different n.h" in result.finding("not-shipped", "b.n")
    project.write(".gitignore", "")
    assert {"a.n", "b.n"} <= users_files(project.opbuild("dist", "--sdist", "--strict"))


@pytest.mark.full
def test_gits_folder_and_a_venv_are_not_packed_because_a_script_names_them(project):
    keys = '[generate.n]\ncommand = ["python", "gen.py", "{generated}/n.h"]\n'
    prebuilt.declare(project, keys=f'{keys}outputs = ["{{generated}}/n.h"]\n{NAMED}')
    code = 'import sys\nSKIPPED = ".git", ".git/HEAD", "env"\nopen(sys.argv[1], "w")'
    project.write_all({"gen.py": code, "env/pyvenv.cfg": ""})
    call("git", "init", cwd=project.root)
    packed = users_files(project.opbuild("dist", "--sdist"))
    assert packed == {"gen.py", "val.c", "opbuild.toml", "PKG-INFO", "pyproject.toml"}


@pytest.mark.full
@pytest.mark.download
def test_the_rule_applies_to_files_that_the_backend_copies_from_elsewhere(project):
    prebuilt.declare(project, release=NEW)
    pyproject = PYPROJECTS["hatchling"]["pyproject.toml"]
    pyproject += '[tool.hatch.build.targets.sdist.force-include]\n"../elsewhere" = "extra"\n'
    project.write_all({"pyproject.toml": pyproject, "my_ops/__init__.py": ""})
    project.write_all({"../elsewhere/.env": "KEY=1", "../elsewhere/notes.txt": "private"})
    result = project.opbuild("dist", "--sdist")
    assert not [name for name in users_files(result) if name.startswith("extra/")]
    assert {"extra/.env", "extra/notes.txt"} <= set(result.document["sdist_left_out"])


def test_a_config_with_another_name_is_refused_before_anything_is_built(project):
    (project.root / "opbuild.toml").rename(project.root / "release.toml")
    result = project.opbuild("dist", "--sdist", "--config", "release.toml", status=2)
    assert "Rename the file to opbuild.toml." in result.finding("not-shipped")
    assert result.compiles == []


@pytest.mark.full
def test_only_an_sdist_that_opbuild_made_is_replaced(project):
    sdist = project.write("dist/my_ops-1.0.tar.gz", "mine")
    assert project.opbuild("dist", "--sdist", status=2).codes() == ["file-in-the-way"]
    assert [path.read_text() for path in project.root.glob("dist/*")] == ["mine"]
    sdist.unlink()
    project.opbuild("dist", "--sdist")
    project.opbuild("clean")
    project.write("val.c", "int val() { return 5; }")
    assert sdist.exists()
    project.opbuild("dist", "--sdist")
    assert files_of(sdist)["val.c"] == b"int val() { return 5; }"


def test_an_op_in_tensorflows_tree_cannot_be_built_from_an_sdist(project):
    project.write_all({"tree/WORKSPACE": "", "tree/tensorflow/tools/pip_package/BUILD": ""})
    config = f'[tensorflow]\nsource = "tree"\npython = "{OLD.python}"\n'
    project.write("opbuild.toml", f'{config}[ops.Lib]\ntarget = "//tensorflow:lib.so"\n')
    result = project.opbuild("dist", "--sdist", status=2)
    assert "Lib is built in TensorFlow's source tree" in result.finding("not-shipped")
