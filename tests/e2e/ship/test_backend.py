"""`opbuild.backend`: pip builds the ops against the TensorFlow that it installs beside."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from support import prebuilt, system_traits
from support.project import Project
from support.toolbox import NEW, REPOSITORY, call
from support.two_tensorflows import GRADIENT, value_and_gradient

pytestmark = [pytest.mark.tensorflow, pytest.mark.download, pytest.mark.xdist_group("backend")]

WRAPPED = {"setuptools": "setuptools.build_meta", "hatchling": "hatchling.build"}


@pytest.fixture(scope="module")
def opbuild_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("opbuild-wheel")
    call(sys.executable, "-m", "build", "--wheel", "--outdir", folder, REPOSITORY)
    return next(folder.glob("*.whl"))


def declare(tmp_path, opbuild_wheel, wrapped="setuptools"):
    """Return a project whose own config is for a TensorFlow that nobody has."""
    project = Project(tmp_path)
    project.env["PIP_COMPILE"] = "0"
    linkopts = json.dumps([str(prebuilt.scale_object(NEW))])
    config = f"""
        tensorflow.package = "tensorflow-cpu==2.0.0"
        build.cxx11_abi = 0
        dist.backend = "{WRAPPED[wrapped]}"
        [ops.Scale]
        sources = ["ops/*.c"]
        linkopts = {linkopts}
        gradient = "scale_gradient.py"
    """
    pyproject = f"""
        [build-system]
        requires = ["opbuild @ {opbuild_wheel.as_uri()}", "{wrapped}"]
        build-backend = "opbuild.backend"
        [project]
        name = "my-ops"
        version = "1.0"
    """
    project.write_all(
        {
            "opbuild.toml": config,
            "pyproject.toml": pyproject,
            "ops/val.c": '#include "../common/factor.h"\nint val() { return FACTOR; }\n',
            "common/factor.h": "#define FACTOR 4\n",
            "scale_gradient.py": GRADIENT.format(module="scale"),
            "src/my_ops/__init__.py": "from scale import scale",
        }
    )
    return project


def make_venv(folder, *, with_tensorflow=True):
    """Return the Python of a new venv with today's pip."""
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [NEW.python, "-m", "pip", "--python", folder / "bin/python"]
    call(*pip, "install", "--no-compile", "--no-index", "--find-links", NEW.wheelhouse, "pip")
    if with_tensorflow:
        (site,) = folder.glob("lib/*/site-packages")
        (site / "shared.pth").write_text(str(NEW.folder.parent))
    return folder / "bin/python"


def pip_install(project, python, *arguments):
    call(python, "-m", "pip", "install", *arguments, cwd=project.root, env=project.env)


def test_an_isolated_install_from_the_sdist(tmp_path, opbuild_wheel):
    project, python = declare(tmp_path, opbuild_wheel), make_venv(tmp_path / "venv")
    hook = "import opbuild.backend as backend; backend.build_sdist('..')"
    pip_install(project, python, "--target", tmp_path / "setuptools", "setuptools")
    call(sys.executable, "-c", hook, cwd=project.root, env={"PYTHONPATH": tmp_path / "setuptools"})
    shutil.rmtree(project.root)
    project.root.mkdir()
    pip_install(project, python, tmp_path / "my_ops-1.0.tar.gz")
    assert value_and_gradient(python, "my_ops") == (4, 4)
    assert subprocess.run([python, "-c", "import opbuild"], capture_output=True).returncode == 1


@pytest.mark.full
@pytest.mark.parametrize("wrapped", WRAPPED)
@pytest.mark.parametrize("is_isolated", [True, False], ids=["isolated", "not-isolated"])
def test_pip_install_of_the_folder(tmp_path, opbuild_wheel, wrapped, is_isolated):
    project, python = declare(tmp_path, opbuild_wheel, wrapped), make_venv(tmp_path / "venv")
    if is_isolated:
        pip_install(project, python, ".")
    else:
        pip_install(project, python, opbuild_wheel, wrapped)
        pip_install(project, python, "--no-build-isolation", ".")
    assert [path.name for path in project.root.glob("build/*")] == [f"_pip-{NEW.version}"]
    shutil.rmtree(project.root)
    assert value_and_gradient(python, "my_ops") == (4, 4)


@pytest.mark.full
@pytest.mark.parametrize("wrapped", WRAPPED)
def test_an_editable_install_follows_the_edit_loop(tmp_path, opbuild_wheel, wrapped):
    project, python = declare(tmp_path, opbuild_wheel, wrapped), make_venv(tmp_path / "venv")
    project.edit("opbuild.toml", "build.cxx11_abi = 0", "")
    project.edit("opbuild.toml", 'package = "tensorflow-cpu==2.0.0"', f'python = "{python}"')
    pip_install(project, python, "--editable", ".")
    assert value_and_gradient(python, "my_ops") == (4, 4)
    project.write("common/factor.h", "#define FACTOR 6\n")
    project.opbuild("all")
    assert value_and_gradient(python, "my_ops") == (6, 6)


@pytest.mark.full
def test_an_editable_install_builds_an_output_where_the_package_looks(tmp_path, opbuild_wheel):
    project, python = declare(tmp_path, opbuild_wheel), make_venv(tmp_path / "venv")
    project.edit("opbuild.toml", 'gradient = "scale_gradient.py"', 'output = "src/my_ops/_ops.so"')
    loader = "import tensorflow as tf\nops = tf.load_op_library(__path__[0] + '/_ops.so')"
    project.write("src/my_ops/__init__.py", loader)
    pip_install(project, python, "--editable", ".")
    assert call(python, "-c", "import my_ops; print(float(my_ops.ops.scale(1.0)))") == "4.0\n"


@pytest.mark.full
def test_an_sdist_has_the_sources_and_nothing_that_was_built(tmp_path, opbuild_wheel):
    project = declare(tmp_path, opbuild_wheel, "hatchling")
    project.write_all({"vendor/libunused.so.1": "", "vendor/train.sorted.csv": ""})
    project.write(".gitignore", "vendor")
    project.edit("opbuild.toml", "dist.backend", 'dist.include = ["vendor/*.so.1"]\ndist.backend')
    project.edit("opbuild.toml", "linkopts = [", 'linkopts = ["-Lvendor", ')
    project.opbuild("dist", "--set", f"tensorflow={{python='{NEW.python}'}}", "--set", "build={}")
    call(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, project.root)
    with tarfile.open(tmp_path / "my_ops-1.0.tar.gz") as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert names == {
        *("PKG-INFO", "pyproject.toml", "opbuild.toml", "scale_gradient.py"),
        *("ops/val.c", "common/factor.h", "src/my_ops/__init__.py"),
        *(".gitignore", "vendor/libunused.so.1"),
    }


def output_of(project, *command, fails=False):
    command = list(map(str, command))
    project.env.pop("PIP_LOG", None)  # With a log, pip does not print a backend's error.
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True
    )
    output = done.stdout + done.stderr
    assert (done.returncode != 0, "Traceback" in output) == (fails, False), output
    return " ".join(output.split())


@pytest.mark.full
@pytest.mark.parametrize("frontend", ["pip", "uv", "build"])
def test_the_advice_for_a_hidden_tensorflow_works_in_each_frontend(
    tmp_path, opbuild_wheel, frontend
):
    project = declare(tmp_path, opbuild_wheel)
    python = make_venv(tmp_path / "venv", with_tensorflow=False)
    command = {
        "pip": [python, "-m", "pip", "wheel", "--wheel-dir", "dist", "."],
        "uv": [sys.executable, "-m", "uv", "build", "--wheel", "--python", python],
        "build": [sys.executable, "-m", "build", "--wheel"],
    }[frontend]
    advice = re.search(
        r"add (-C) (\S+)PATH to the command", output_of(project, *command, fails=True)
    )
    output_of(project, *command, advice[1], f"{advice[2]}{NEW.python}")
    assert [*project.root.glob("dist/my_ops-1.0-py3-none-manylinux_*.whl")]


@pytest.mark.full
@pytest.mark.parametrize("pip", [["python", "-m", "pip"], ["pip"]], ids=["module", "script"])
def test_pips_venv_isolation_finds_the_target_python(tmp_path, opbuild_wheel, pip):
    project, python = declare(tmp_path, opbuild_wheel), make_venv(tmp_path / "venv")
    project.env["PATH"] = f"{python.parent}:{project.env['PATH']}"
    output_of(project, *pip, "install", "--use-feature=venv-isolation", ".")
    assert value_and_gradient(python, "my_ops") == (4, 4)


@pytest.mark.full
def test_pip_installs_what_no_manylinux_tag_allows(tmp_path, opbuild_wheel):
    """`support.system_traits` stands in for a newer glibc and for RHEL 9, with a real library."""
    project, python = declare(tmp_path, opbuild_wheel), make_venv(tmp_path / "venv")
    linkopts = json.dumps(system_traits.library_of_a_new_glibc(project, system_traits.ISA_NOTE))
    project.edit("opbuild.toml", "linkopts = [", f"linkopts = {linkopts[:-1]}, ")
    project.write("ops/val.c", system_traits.CALLS_TWO)
    output = output_of(project, python, "-m", "pip", "install", "--verbose", ".")
    assert "my_ops-1.0-py3-none-linux_x86_64.whl" in output
    assert system_traits.NEW_SYMBOL in output
    shutil.rmtree(project.root)
    assert value_and_gradient(python, "my_ops") == (2, 2)


@pytest.mark.full
def test_under_cibuildwheel_the_default_repair_is_warned_of_with_a_cure(tmp_path, opbuild_wheel):
    """These are cibuildwheel's own variable and commands, without its container."""
    project = declare(tmp_path, opbuild_wheel)
    project.env |= {"CIBUILDWHEEL": "1", "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    build = [sys.executable, "-m", "build", "--wheel", f"-Copbuild.python={NEW.python}"]
    warning = output_of(project, *build)
    (wheel,) = project.root.glob("dist/*-manylinux_*.whl")
    repair = ["auditwheel", "repair", "-w", tmp_path / "repaired", wheel]
    failure = subprocess.run(repair, env=project.env, capture_output=True, text=True).stderr
    assert '"libtensorflow_framework.so.2" could not be located' in failure

    key, table = re.search(r'Set (\S+ = "") under (\S+)', warning).groups()
    project.edit("pyproject.toml", "[project]", f"{table}\n{key}\n[project]")
    assert "cibuildwheel" not in output_of(project, *build).replace(str(tmp_path), "")
    python = make_venv(tmp_path / "venv")
    pip_install(project, python, wheel)
    assert value_and_gradient(python, "my_ops") == (4, 4)


def test_a_hook_without_tensorflow_or_a_config_fails_without_a_traceback(tmp_path):
    project = declare(tmp_path, tmp_path / "opbuild.whl")
    project.write("wrapped.py", "def build_wheel(*arguments): pass")
    project.edit("opbuild.toml", WRAPPED["setuptools"], "wrapped")

    def build_wheel():
        command = [sys.executable, "-c", "import opbuild.backend as b; b.build_wheel('.')"]
        done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
        return done.returncode, done.stderr.partition(":")[0]

    assert build_wheel() == (4, "error [tool-missing]")
    (project.root / "wrapped.py").unlink()
    assert build_wheel() == (2, "error [config-invalid]")
    (project.root / "opbuild.toml").unlink()
    assert build_wheel() == (2, "error [config-invalid]")


@pytest.mark.full
def test_a_dotted_module_does_not_run_the_build_that_went_into_a_wheel(tmp_path, opbuild_wheel):
    project, python = declare(tmp_path, opbuild_wheel), make_venv(tmp_path / "venv")
    project.edit("opbuild.toml", "build.cxx11_abi = 0", "")
    project.edit("opbuild.toml", 'package = "tensorflow-cpu==2.0.0"', f'python = "{python}"')
    project.edit("opbuild.toml", "gradient =", 'module = "my_ops.ops"\ngradient =')
    project.write("scale_gradient.py", GRADIENT.format(module="my_ops.ops"))
    project.write("src/my_ops/__init__.py", "")
    project.opbuild("all")
    for factor, options in ((5, ()), (6, ("--editable",))):
        pip_install(project, python, *options, ".")
        project.write("common/factor.h", f"#define FACTOR {factor}\n")
        project.opbuild("all")
        assert value_and_gradient(python, "my_ops.ops", project.root / "src") == (factor, factor)
