"""uv and the stored bytecode make an install quicker, and leave what it installs as it was."""

import pytest
import tomli
from uv import find_uv_bin

from support.project import Project
from support.small_wheels import VERSION, SmallRelease, write_wheel
from support.toolbox import call, script

pytestmark = [pytest.mark.venv, pytest.mark.xdist_group("quick-install")]

TENSORFLOW = f"tensorflow_cpu-{VERSION}.dist-info"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """A cache for all these tests, so that pip's own bytecode is compiled once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def release(tmp_path):
    return SmallRelease.make(tmp_path)


@pytest.fixture
def project(tmp_path, release, cache):
    return new_project(tmp_path, "a project", release, cache)


def new_project(base, name, release, cache):
    project = Project(base, name)
    project.use_wheelhouse(release)
    project.env["OPBUILD_CACHE_DIR"] = str(cache)
    del project.env["PIP_COMPILE"]
    project.write("opbuild.toml", '[tensorflow]\npackage = "tensorflow-cpu"\n')
    return project


def venv(project):
    return project.root / ".opbuild/venv"


def site(project):
    return next(venv(project).glob("lib/*/site-packages"))


def installer_of(project, metadata):
    return (site(project) / metadata / "INSTALLER").read_text().strip()


def log(project, step):
    return (project.root / f".opbuild/logs/{step}.log").read_text()


def files_of(project):
    """Return the venv's files and their modes, less those that only uv keeps for itself."""
    paths = [path for path in venv(project).rglob("*") if path.is_file()]
    modes = {str(path.relative_to(venv(project))): path.stat().st_mode for path in paths}
    return {
        name: mode for name, mode in modes.items() if not name.endswith((".lock", "cache.json"))
    }


def with_uv_as(base, commands):
    """Return the variables under which opbuild takes a shell script for uv."""
    program = script(base / "other-uv/program", commands)
    (program.parent / "uv.py").write_text(f"def find_uv_bin():\n    return {str(program)!r}\n")
    return {"PYTHONPATH": str(program.parent)}


@pytest.mark.full
def test_the_venv_and_the_lock_are_those_of_pip_alone(project, tmp_path, release, cache):
    plain = new_project(tmp_path, "plain", release, cache)
    fails_late = with_uv_as(tmp_path, f'"{find_uv_bin()}" "$@"; exit 1')
    plain.opbuild("lock", env=fails_late)
    project.opbuild("lock")

    assert (installer_of(plain, TENSORFLOW), installer_of(project, TENSORFLOW)) == ("pip", "uv")
    assert installer_of(project, next(site(project).glob("pip-*")).name) == "uv"
    assert files_of(project) == files_of(plain)
    assert (project.root / "opbuild.lock").read_text() == (plain.root / "opbuild.lock").read_text()
    assert str(site(project)) in call(venv(project) / "bin/pip", "--version")
    assert {path.stat().st_nlink for path in site(project).rglob("*.py")} == {1}
    project.opbuild("clean")
    assert not (project.root / ".opbuild").exists()


@pytest.mark.full
def test_pips_settings_hold_and_uvs_do_not(project, tmp_path, release):
    write_wheel(release.wheelhouse, "termcolor", "10")
    write_wheel(tmp_path / "private", "numpy", "1.19.6rc1")
    constraints = project.write("constraints.txt", "termcolor<10\n")
    settings = project.write(
        "pip.conf",
        f"[global]\nconstraint = {constraints.as_uri()}\ncompile = true\n"
        "[install]\npre = true\ncompile = false\n"
        f"find-links = {release.wheelhouse} {tmp_path / 'private'}\n"
        f"[download]\nfind-links = {release.wheelhouse}\n",
    )
    project.write("uv.toml", "[pip]\nrequire-hashes = true\n")
    overrides = project.write("overrides.txt", "tensorflow-cpu==1\n")
    del project.env["PIP_FIND_LINKS"]
    project.env |= {
        "PIP_CONFIG_FILE": str(settings),
        "UV_COMPILE_BYTECODE": "1",
        "UV_CONFIG_FILE": str(project.root / "uv.toml"),
        "UV_OVERRIDE": str(overrides),
    }
    project.opbuild("lock")

    packages = tomli.loads((project.root / "opbuild.lock").read_text())["packages"]
    assert (packages["numpy"], packages["termcolor"]) == ("1.19.6rc1", "9")
    assert installer_of(project, TENSORFLOW) == "uv"
    assert not list(site(project).glob("__pycache__/termcolor.*"))


def test_bytecode_is_compiled_once_and_follows_the_source(project, tmp_path, release, cache):
    def publish(value):
        modules = {"termcolor.py": f"VALUE = {value}\nwhere = lambda: 0\n", "python2.py": "print 1"}
        write_wheel(release.wheelhouse, "termcolor", "11", modules)

    publish(1)
    project.opbuild("lock")
    assert "bytecode.pack" in log(project, "install")

    publish(2)  # Under the same name and version, and with no hashes in its RECORD.
    second = new_project(tmp_path, "second", release, cache)
    second.opbuild("lock")
    assert "bytecode.pack" not in log(second, "environment") + log(second, "install")

    (bytecode,) = site(second).glob("__pycache__/termcolor.*.pyc")
    assert bytecode.name in (site(second) / "termcolor-11.dist-info/RECORD").read_text()
    written = bytecode.stat().st_ino
    code = "import termcolor as t, pip; print(t.VALUE, t.where.__code__.co_filename)"
    assert second.evaluate(code) == f"2 {site(second)}/termcolor.py"
    assert bytecode.stat().st_ino == written  # Python has not had to write it again.


@pytest.mark.full
def test_a_refusal_is_pips_and_leaves_no_tensorflow(project, release):
    (release.wheelhouse / "termcolor-9-py3-none-any.whl").unlink()
    finding = project.opbuild("all", status=1).finding("build-failed")
    assert "No matching distribution found for termcolor" in finding
    assert not list(site(project).glob("tensorflow*"))


@pytest.mark.full
def test_a_kill_while_uv_unpacks_is_mended(project, tmp_path):
    half_done = (
        f'"{find_uv_bin()}" "$@"\n'
        'case "$*" in *tensorflow*) ;; *) exit ;; esac\n'
        "rm lib/*/site-packages/tensorflow_cpu-*/INSTALLER\n"
        "rm -r lib/*/site-packages/tensorflow/python\n"
        "kill -KILL $PPID"
    )
    assert project.plain("all", env=with_uv_as(tmp_path, half_done)).returncode < 0

    assert project.opbuild("all").reasons["install"] == "its last run failed or was stopped"
    assert (site(project) / "tensorflow/python/__init__.py").exists()
    assert list(site(project).parent.iterdir()) == [site(project)]
    assert {path.stat().st_nlink for path in site(project).rglob("*.py")} == {1}
