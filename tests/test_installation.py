"""opbuild as users install it, outside the checkout, building the example."""

import shutil
import sys

import pytest

from support.toolbox import NEW, REPOSITORY, call

pytestmark = [pytest.mark.tensorflow, pytest.mark.download]


def from_wheel(folder):
    call(sys.executable, "-m", "build", "--outdir", folder, REPOSITORY)
    return next(folder.glob("*.whl"))


def from_git(folder):
    return f"git+file://{REPOSITORY}"


@pytest.mark.parametrize(
    "requirement", [from_wheel, pytest.param(from_git, marks=pytest.mark.full)]
)
def test_an_installed_opbuild_builds_the_example(project, tmp_path, requirement):
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    call(tmp_path / "venv/bin/pip", "install", requirement(tmp_path / "dist"))
    example = shutil.copytree(
        REPOSITORY / "examples/resampler",
        tmp_path / "example",
        ignore=shutil.ignore_patterns(".opbuild", "build"),
    )
    project.use_wheelhouse(NEW)

    def opbuild(*arguments):
        return call(tmp_path / "venv/bin/opbuild", *arguments, cwd=example, env=project.env)

    assert "test:Resampler       ran" in opbuild("all")
    assert "[10. 15. 20.]" in opbuild("run", "python", "demo.py")
