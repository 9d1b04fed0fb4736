"""opbuild as users install it, outside the checkout, from an empty folder to a wheel."""

import shutil
import sys

import pytest

from support.toolbox import NEW, REPOSITORY, call
from support.two_tensorflows import install

pytestmark = [pytest.mark.tensorflow, pytest.mark.download]


def from_wheel(folder):
    call(sys.executable, "-m", "build", "--outdir", folder, REPOSITORY)
    return next(folder.glob("*.whl"))


def from_git(folder):
    return f"git+file://{REPOSITORY}"


@pytest.mark.full
@pytest.mark.parametrize("requirement", [from_wheel, from_git])
def test_an_installed_opbuild_takes_an_empty_folder_to_a_wheel(project, tmp_path, requirement):
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    call(tmp_path / "venv/bin/pip", "install", requirement(tmp_path / "dist"))
    project.use_wheelhouse(NEW)
    for command in (["init", "MyOp"], ["check"], ["dist"]):
        call(tmp_path / "venv/bin/opbuild", *command, cwd=project.root, env=project.env)

    (wheel,) = project.root.glob("dist/my_op-0.0.0-*.whl")
    site = install(wheel, NEW, tmp_path / "site")
    test = shutil.move(project.root / "test_my_op.py", tmp_path)
    shutil.rmtree(project.root)
    call(NEW.python, test, env={"PYTHONPATH": site})


@pytest.mark.full
def test_the_example_builds_and_runs(project):
    ignore = shutil.ignore_patterns(".opbuild", "build")
    example = REPOSITORY / "examples/resampler"
    shutil.copytree(example, project.root, ignore=ignore, dirs_exist_ok=True)
    project.use_wheelhouse(NEW)
    assert project.opbuild("all").states["test:Resampler"] == "ran"
    assert "[10. 15. 20.]" in project.plain("run", "python", "demo.py").stdout
