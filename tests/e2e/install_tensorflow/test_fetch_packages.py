"""`fetch` and --offline for pip's packages."""

import json
import shutil

import pytest

from support import servers
from support.offline import missing, network
from support.small_wheels import VERSION, SmallRelease, write_wheel

pytestmark = pytest.mark.venv

PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import shutil

def build_wheel(folder, config_settings=None, metadata_directory=None):
    shutil.copy("{name}", folder)
    return "{name}"
"""
NEEDS_CUDNN = ['nvidia-cudnn-cu12; extra == "and-cuda"']


def require(project, *requirements):
    tables = f'package = "tensorflow-cpu"\nrequirements = {json.dumps(requirements)}\n'
    project.write("opbuild.toml", f"[tensorflow]\n{tables}")


def installed(project):
    return {path.name for path in project.root.glob(".opbuild/venv/lib/*/site-packages/*")}


def kept(tmp_path):
    """Return the projects whose wheels are offered to every user of the cache."""
    return {wheel.name.partition("-")[0] for wheel in tmp_path.glob("cache/*/wheels/*/*.whl")}


def test_a_package_is_fetched_as_the_lock_says_and_installed_in_a_new_checkout(project, tmp_path):
    release = SmallRelease.make(tmp_path)
    with network(project, release) as (served, address):
        by_url = write_wheel(served, "helper", "1")
        require(project, f"{address}/{by_url.name}")
        assert by_url.name in missing(project)
        project.opbuild("lock")
        write_wheel(served / "simple/termcolor", "termcolor", "10")
        project.opbuild("fetch")
    project.opbuild("clean")

    project.opbuild("all", "--offline", "--locked")
    wanted = {f"tensorflow_cpu-{VERSION}.dist-info", "termcolor-9.dist-info", "helper.py"}
    assert wanted <= installed(project)


@pytest.mark.parametrize("requirement", ["./helper[and-cuda]", "helper-1.tar.gz[and-cuda]"])
@pytest.mark.full
def test_a_local_source_is_not_kept_for_other_projects_but_what_it_needs_is(
    project, tmp_path, requirement
):
    wheel = write_wheel(project.root / "helper", "helper", "1", requires=NEEDS_CUDNN)
    project.write("helper/pyproject.toml", PYPROJECT)
    project.write("helper/backend.py", BACKEND.format(name=wheel.name))
    shutil.make_archive(project.root / "helper-1", "gztar", project.root, "helper")
    with network(project, SmallRelease.make(tmp_path)):
        require(project, requirement)
        project.opbuild("fetch")

    assert {"nvidia_cudnn_cu12", "setuptools", "wheel"} <= kept(tmp_path)
    assert "helper" not in kept(tmp_path)


@pytest.mark.full
def test_a_url_keeps_its_extras_and_marker_and_is_read_again_on_request(project, tmp_path):
    with network(project, SmallRelease.make(tmp_path)) as (served, address):
        wheel = write_wheel(served, "helper", "1", requires=NEEDS_CUDNN)
        require(
            project,
            f"helper[and-cuda] @ {address}/{wheel.name}",
            f'unwanted @ {address}/unwanted-1-py3-none-any.whl ; python_version < "3"',
        )
        project.opbuild("fetch")
        write_wheel(served, "helper", "1", {"mended.py": ""}, NEEDS_CUDNN)
        write_wheel(served / "simple/termcolor", "termcolor", "10")
        project.opbuild("fetch", "--refresh")
    project.opbuild("clean")

    project.opbuild("all", "--offline")
    wanted = {"mended.py", "nvidia_cudnn_cu12.py", "termcolor-10.dist-info"}
    assert wanted <= installed(project)


def test_offline_takes_the_users_local_find_links_and_not_those_on_a_server(project, tmp_path):
    release = SmallRelease.make(tmp_path)
    write_wheel(tmp_path / "page", "termcolor", "10")
    with servers.http(tmp_path / "page") as address:
        links = f"find-links =\n  {address}/\n  {release.wheelhouse}\n"
        project.write("pip.conf", f"[global]\ncompile = no\n{links}")
        project.env = {name: value for name, value in project.env.items() if "PIP_" not in name}
        project.env |= {"PIP_CONFIG_FILE": str(project.root / "pip.conf"), "no_proxy": "127.0.0.1"}
        require(project)
        project.opbuild("all", "--offline")
    assert "termcolor-9.dist-info" in installed(project)
