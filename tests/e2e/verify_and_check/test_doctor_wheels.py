"""`doctor` on wheels of ops, installed or not. Its verdict is that of the real import."""

import json
import shutil
import subprocess
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import first_release, prebuilt, small_wheels, system_traits
from support.project import Project
from support.toolbox import NEW, OLD, OLDEST_PYTHON, call
from support.two_tensorflows import install, members, wheel_of

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("doctor-wheels")]

SAVE = """
import tensorflow as tf, scale
model = tf.Module()
model.call = tf.function(scale.scale, input_signature=[tf.TensorSpec([])])
tf.saved_model.save(model, "model")
"""
DIST = '[dist]\nname = "my-ops"\nversion = "1.0"\n'
LOADER = """
import os, tensorflow as tf
ops = tf.load_op_library(os.path.join(os.path.dirname(__file__), "_ops.so"))
"""


@dataclass(frozen=True)
class Shipped:
    root: Path
    wheel: Path

    @property
    def model(self):
        return self.root / "model"


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    author = Project(tmp_path_factory.mktemp("author"))
    prebuilt.declare(author, keys=DIST)
    wheel = wheel_of(author.opbuild("dist"))
    author.evaluate(SAVE)
    return Shipped(author.root, wheel)


def doctor(project, path, python=OLD.python, site="", status=0, **variables):
    env = {"PYTHONPATH": str(site), **variables} if site else variables
    return project.opbuild("doctor", path, "--python", python, env=env, status=status)


def import_error(project, python, site):
    """Return the last line of what `import scale` raises, or "" if it works."""
    env = project.env | {"PYTHONPATH": str(site)}
    done = subprocess.run([python, "-c", "import scale"], env=env, capture_output=True, text=True)
    return done.stderr.splitlines()[-1].partition(": ")[2] if done.returncode else ""


def venv_with_tensorflow(folder):
    call(OLD.base_python, "-m", "venv", "--without-pip", folder)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "shared.pth").write_text(str(OLD.folder.parent))
    return folder / "bin/python", site


def test_a_wheel_is_imported_without_being_installed(project, shipped):
    result = doctor(project, shipped.wheel)
    assert result.document["findings"] == []
    (library,) = result.document["libraries"]
    assert library["path"] == f"{shipped.wheel}/my_ops.ops/default/Scale.so"
    assert (library["module"], library["ops"][0]["python"]) == ("scale", "scale")


@pytest.mark.full
def test_a_models_op_is_found_wherever_python_imports_from(project, shipped, tmp_path):
    site = install(shipped.wheel, OLD, tmp_path / "site")
    library = site / "my_ops.ops/default/Scale.so"
    expected = [{"name": "Scale", "path": str(library), "module": "scale"}]
    assert doctor(project, shipped.model, status=3).codes() == ["op-missing"]
    assert doctor(project, shipped.model, site=site).document["model_ops"] == expected

    python, own_site = venv_with_tensorflow(tmp_path / "venv")
    (own_site / "ops.pth").write_text(str(site))
    assert doctor(project, shipped.model, python).document["model_ops"] == expected

    user_site = tmp_path / "user/lib/python3.9/site-packages"
    user_site.parent.mkdir(parents=True)
    user_site.symlink_to(site)
    (site / "shared.pth").write_text(str(OLD.folder.parent))
    result = doctor(project, shipped.model, OLD.base_python, PYTHONUSERBASE=str(tmp_path / "user"))
    assert result.document["model_ops"] == expected


@pytest.mark.full
def test_an_editable_installs_import_hook_is_followed(project, shipped, tmp_path):
    """The hook and its metadata have the form that setuptools writes."""
    python, site = venv_with_tensorflow(tmp_path / "venv")
    module = shipped.root / "build/python/scale.py"
    (site / "hook.py").write_text(
        "import importlib.util, sys\n"
        "class Finder:\n"
        "    def find_spec(name, path=None, target=None):\n"
        "        if name == 'scale':\n"
        f"            return importlib.util.spec_from_file_location(name, {str(module)!r})\n"
        "sys.meta_path.append(Finder)\n"
    )
    (site / "hook.pth").write_text("import hook\n")
    (site / "my_ops-1.0.dist-info").mkdir()
    (site / "my_ops-1.0.dist-info/top_level.txt").write_text("scale\n")
    origin = {"url": shipped.root.as_uri(), "dir_info": {"editable": True}}
    (site / "my_ops-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    (found,) = doctor(project, shipped.model, python).document["model_ops"]
    assert found["path"] == str(shipped.root / "build/Scale.so")


@pytest.mark.full
@pytest.mark.parametrize("release", [OLDEST_PYTHON, NEW], ids=["patch", "minor"])
def test_under_another_tensorflow_every_verdict_is_the_imports(project, shipped, tmp_path, release):
    site = install(shipped.wheel, OLD, tmp_path / "site")
    error = import_error(project, release.python, site)
    assert error or release is not NEW
    for path in (shipped.wheel, shipped.model, site / "my_ops.ops/default/Scale.so"):
        result = doctor(project, path, release.python, site, status=3 if error else 0)
        assert not error or error in result.finding("tensorflow-mismatch")


@pytest.mark.full
def test_an_external_library_is_found_in_the_examined_environment(project, tmp_path):
    python, site = venv_with_tensorflow(tmp_path / "venv")
    author = Project(tmp_path, "author")
    system_traits.library(author)
    folder = shutil.copytree(author.root / "vendor", site / "vendor/lib")
    linkopts = [str(folder / "libtwo.so.1"), f"-Wl,-rpath,{folder}"]
    prebuilt.declare(author, system_traits.CALLS_TWO, linkopts, f'{DIST}external = ["libtwo.so.1"]')
    wheel = wheel_of(author.opbuild("dist", "--python", python))
    assert doctor(project, wheel, python).codes() == []
    assert doctor(project, wheel, status=3).codes() == ["dependency-missing"]


@pytest.mark.full
def test_a_wheel_of_the_last_release_accepts_only_its_exact_version(project, shipped, tmp_path):
    author = Project(tmp_path, "author")
    prebuilt.declare(author, keys=DIST)
    with first_release.in_use(first_release.unpack(tmp_path, "01433ef")):
        wheel = wheel_of(author.opbuild("dist"))
    assert "only those exact" in doctor(project, wheel).stderr
    site = install(wheel, OLD, tmp_path / "site")
    assert "this is TensorFlow 2.5.2" in import_error(project, OLDEST_PYTHON.python, site)
    for path in (wheel, shipped.model, site / "my_ops.ops/default/Scale.so"):
        result = doctor(project, path, OLDEST_PYTHON.python, site, status=3)
        assert "only the exact version" in result.finding("tensorflow-mismatch")


@pytest.mark.full
def test_what_breaks_the_import_is_named(project, shipped, tmp_path):
    site = install(shipped.wheel, OLD, tmp_path / "site")
    library = site / "my_ops.ops/default/Scale.so"
    library.write_bytes(library.read_bytes()[:9000])
    assert "truncated" in doctor(project, shipped.model, site=site, status=3).finding(
        "not-a-library"
    )

    lacking = project.root / shipped.wheel.name
    with zipfile.ZipFile(lacking, "w") as wheel:
        for name, content in members(shipped.wheel).items():
            wheel.writestr(
                name, content.replace(b"\nVersion:", b"\nRequires-Dist: absent\nVersion:")
            )
        wheel.writestr("layers/__init__.py", "import absent")
    text = doctor(project, lacking, status=3).finding("dependency-missing")
    assert "`import layers` fails" in text
    assert "absent is not installed" in text


@pytest.mark.full
def test_two_packages_with_one_op_are_both_named(project, shipped, tmp_path):
    site = install(shipped.wheel, OLD, tmp_path / "site")
    (site / "theirs").mkdir()
    shutil.copy(shipped.root / "build/Scale.so", site / "theirs/_ops.so")
    for path in (shipped.model, shipped.wheel, site / "my_ops.ops/default/Scale.so"):
        text = doctor(project, path, site=site).finding("op-duplicate")
        assert "my-ops 1.0" in text
        assert "(in the package theirs)" in text
    text = doctor(project, site / "theirs/_ops.so", site=site).finding("op-duplicate")
    assert "theirs and my-ops 1.0 (import scale)" in text


@pytest.mark.full
@pytest.mark.parametrize("code", [LOADER, ""], ids=["at-import", "on-first-use"])
def test_a_wheel_with_a_loader_of_its_own(project, shipped, code):
    files = {"theirs/__init__.py": code}
    files["theirs/_ops.so"] = (shipped.root / "build/Scale.so").read_bytes()
    wheel = small_wheels.write_wheel(project.root, "theirs", "1", files)
    (library,) = doctor(project, wheel).document["libraries"]
    assert (library["path"], library["ops"][0]["name"]) == (f"{wheel}/theirs/_ops.so", "Scale")
    assert doctor(project, wheel, NEW.python, status=3).codes() == ["tensorflow-mismatch"]
