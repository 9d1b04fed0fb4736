"""The environments that people have: conda's, and venvs made by uv."""

import re
import shlex
import shutil
import sys

import pytest
from uv import find_uv_bin

from support import prebuilt, toolbox
from support.small_wheels import SmallRelease
from support.toolbox import OLD, call
from support.two_tensorflows import ship


@pytest.mark.venv
@pytest.mark.parametrize("keys", ['python = "../env/bin/python"\nvenv = false', 'venv = "../env"'])
def test_a_venv_made_by_uv_is_installed_into_and_gets_no_pip(project, tmp_path, keys):
    call(find_uv_bin(), "venv", "--no-config", "--python", sys.executable, tmp_path / "env")
    project.use_wheelhouse(SmallRelease.make(tmp_path))
    project.write("opbuild.toml", f'[tensorflow]\npackage = "tensorflow-cpu"\n{keys}')
    assert "install" in project.opbuild("all").ran
    assert project.opbuild("all").ran == []
    project.opbuild("lock")
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    assert ((site / "tensorflow").exists(), (site / "pip").exists()) == (True, False)


@pytest.mark.full
@pytest.mark.tensorflow
def test_conda_forges_tensorflow_builds_and_ships_with_no_edit(project, tmp_path):
    prefix = toolbox.conda("conda-tensorflow", "tensorflow 2.19.* cpu*", "python=3.11")
    project.env["CONDA_PREFIX"] = str(prefix)
    project.opbuild("init", "X")
    result = project.opbuild("all")
    assert result.states["test:X"] == "ran"
    assert result.document["findings"] == []
    assert project.opbuild("op", "X").ran == []

    env = ship(project, tmp_path / "site")
    assert [path.name for path in tmp_path.glob("site/**/*.so*")] == ["X.so"]
    test = shutil.move(project.root / "test_x.py", tmp_path)
    shutil.rmtree(project.root)
    call(prefix / "bin/python", test, env=env)


NEEDS_GCC_12 = """\
#include <condition_variable>
void wait(std::condition_variable& c, std::unique_lock<std::mutex>& lock) { c.wait(lock); }
"""


@pytest.mark.full
@pytest.mark.tensorflow
def test_an_old_libstdcxx_is_named_and_updating_it_is_the_cure(project, tmp_path):
    prefix = tmp_path / "conda"
    toolbox.install_conda(prefix, "python=3.9", "libstdcxx-ng=11")
    (prefix / "lib/python3.9/site-packages/shared.pth").write_text(str(OLD.folder.parent))
    prebuilt.declare(project)
    project.write("wait.cc", NEEDS_GCC_12)
    project.edit("opbuild.toml", '["val.c"]', '["val.c", "wait.cc"]')
    python = ("--python", prefix / "bin/python")

    advice = project.opbuild("all", *python, status=3).finding("dependency-missing")
    assert f"the libstdc++ in {prefix}/lib is older than the compiler's" in advice
    assert "does not have GLIBCXX_3.4.30" in advice
    *command, target, package = shlex.split(re.search("`(conda .*)`", advice)[1])
    assert (command, target) == (["conda", "install", "-p"], str(prefix))
    toolbox.install_conda(prefix, "python=3.9", package)
    project.opbuild("all", *python)
