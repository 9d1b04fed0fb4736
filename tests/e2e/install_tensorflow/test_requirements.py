"""A requirement is installed again once it is not met, however it is written."""

import json

import pytest

from support.offline import network
from support.small_wheels import TENSORFLOW_FILES, VERSION, SmallRelease, write_wheel
from support.toolbox import call

pytestmark = pytest.mark.venv

BACKEND = """
import pathlib, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    name = "helper-1-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.write("helper.py")
        metadata = "Metadata-Version: 2.1\\nName: helper\\nVersion: 1"
        wheel.writestr("helper-1.dist-info/METADATA", metadata)
        wheel.writestr("helper-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("helper-1.dist-info/RECORD", "helper.py,,")
    pathlib.Path("helper.egg-info").touch()
    return name
"""


def require(project, *requirements, package="tensorflow-cpu"):
    tables = f'package = "{package}"\nrequirements = {json.dumps(requirements)}\n'
    project.write("opbuild.toml", f"[tensorflow]\n{tables}")


def installed(project, pattern):
    (path,) = project.root.glob(f".opbuild/venv/lib/*/site-packages/{pattern}")
    return path


def test_a_marker_is_judged_for_the_target_python(project, tmp_path):
    release = SmallRelease.make(tmp_path, more_requirements=['bar<2; os_name == "posix"'])
    project.use_wheelhouse(release)
    for name in ("foo", "bar"):
        for version in "12":
            write_wheel(release.wheelhouse, name, version)
    require(project, 'foo<2; python_version >= "3"', 'absent; python_version < "3"')
    project.opbuild("all")
    assert project.opbuild("all").ran == []
    pip = [project.root / ".opbuild/venv/bin/python", "-m", "pip"]
    call(*pip, "install", "foo==2", "bar==2", env=project.env)
    assert "foo 2 is installed" in project.opbuild("all").reasons["environment"]
    assert installed(project, "foo-1.dist-info").is_dir()
    assert installed(project, "bar-1.dist-info")


@pytest.mark.full
def test_a_folder_is_installed_again_when_its_content_changes(project, tmp_path):
    project.use_wheelhouse(SmallRelease.make(tmp_path))
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    project.write_all({"h/pyproject.toml": system, "h/backend.py": BACKEND, "h/helper.py": "1"})
    require(project, "./h")
    project.opbuild("all")
    assert project.opbuild("all").ran == []
    project.write("h/helper.py", "2")
    project.opbuild("all")
    assert installed(project, "helper.py").read_text() == "2"


@pytest.mark.parametrize("options", [(), ("--offline",)])
@pytest.mark.full
def test_what_a_refresh_brings_for_a_url_is_installed(project, tmp_path, options):
    with network(project, SmallRelease.make(tmp_path)) as (served, address):

        def publish(text):
            files = TENSORFLOW_FILES | {"tensorflow/__init__.py": text}
            tensorflow = write_wheel(served, "tensorflow_cpu", VERSION, files)
            return write_wheel(served, "helper", "1", {"helper.py": text}), tensorflow

        helper, tensorflow = (f"{address}/{wheel.name}" for wheel in publish("1"))
        require(project, helper, package=tensorflow)
        project.opbuild("fetch")
        project.opbuild("all", *options)
        publish("2")
        project.opbuild("fetch", "--refresh")
        project.opbuild("all", *options)
        assert project.opbuild("all", *options).ran == []
    assert installed(project, "helper.py").read_text() == "2"
    assert installed(project, "tensorflow/__init__.py").read_text() == "2"
