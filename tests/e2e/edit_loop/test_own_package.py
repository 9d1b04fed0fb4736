"""The user's own Python package: a dotted `module` in it, and commands that import it."""

import pytest

from support import prebuilt
from support.checkpoint import Checkpoint
from support.project import Project

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("own-package")]

TEST = 'test = ["python", "tests/test_it.py"]\n'
DOTTED = ("--set", "ops.Scale.module=mypkg.ops.gen_scale")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("own-package"))
    prebuilt.declare(project, keys=TEST)
    project.opbuild("op", "Scale")
    project.write("tests/test_it.py", "import mypkg")
    with Checkpoint(project) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def test_a_dotted_module_lies_in_the_package_and_is_removed_from_it(project):
    mine = project.write("src/mypkg/__init__.py", "from .ops.gen_scale import scale")
    project.edit("opbuild.toml", TEST, f'{TEST}module = "mypkg.ops.gen_scale"\n')
    result = project.opbuild("all")
    assert result.document["libraries"][0]["module"] == "mypkg.ops.gen_scale"
    assert not (project.root / "build/python/scale.py").exists()
    assert project.scaled("mypkg", "scale") == 2
    project.opbuild("clean")
    assert [*mine.parent.rglob("*.py"), *mine.parent.rglob("*.pyi")] == [mine]


def test_a_dotted_module_needs_its_package_and_replaces_no_file(project):
    assert "Create mypkg/__init__.py" in project.opbuild("all", *DOTTED, status=2).finding(
        "config-invalid"
    )
    project.write_all({"mypkg/__init__.py": "", "mypkg/ops/gen_scale.py": "mine = 1"})
    assert project.opbuild("all", *DOTTED, status=2).codes() == ["file-in-the-way"]


@pytest.mark.parametrize("folder", [".", "src"])
def test_a_test_can_import_the_projects_package(project, folder):
    project.write(f"{folder}/mypkg/__init__.py", "")
    assert project.opbuild("all").states["test:Scale"] == "ran"


def test_the_project_hides_nothing_that_is_installed_and_the_fix_says_so(project):
    project.write_all({"mypkg/__init__.py": "", "numpy.py": "raise SystemExit(1)"})
    advice = project.opbuild("all", status=1).finding("test-failed")
    assert "would hide the installed numpy" in advice
    (project.root / "numpy.py").unlink()
    project.opbuild("all")


def test_a_folder_that_is_no_package_is_named(project):
    project.write("mypkg/code.py", "")
    assert "mypkg has no __init__.py" in project.opbuild("all", status=1).finding("test-failed")
    project.opbuild("all", env={"PYTHONPATH": str(project.root)})
