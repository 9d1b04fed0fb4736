"""A dependency whose later release breaks `import tensorflow`, with the real pip and uv."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support import ops
from support.offline import network
from support.small_wheels import SmallRelease, write_wheel
from support.toolbox import OLD, call

pytestmark = pytest.mark.venv

USES_BOTH = "import colors\nimport shapes\nRED = colors.paint()\nsquare = shapes.square\n"
USES_BOTH += "def export(function):\n    function.exported = True\nexport(square)\n"
WORKING = {"colors": "def paint(): pass\n", "shapes": "def square(): pass\n"}
BREAKS = {
    "raises": ("colors", "raise RuntimeError('no')"),
    "lacks a name": ("colors", ""),
    "needs a later Python": ("colors", "def paint(:"),
    "crashes": ("colors", "import os\nos.abort()"),
    "fails in TensorFlow's code, which names nothing of it": ("shapes", "square = abs"),
}


@pytest.fixture
def release(tmp_path):
    release = SmallRelease.make(tmp_path, USES_BOTH, ["colors>=1", "shapes"])
    for name, code in WORKING.items():
        for version in ("1.0", "1.1"):
            publish(release, name, version, code)
    return release


def publish(release, name, version, code):
    write_wheel(release.wheelhouse, name, version, {f"{name}.py": code})


def configure(project, more=""):
    project.write("opbuild.toml", f'[tensorflow]\npackage = "tensorflow-cpu"\n{more}')


def versions_in(venv, *names):
    found = [next(venv.glob(f"lib/*/site-packages/{name}-*.dist-info")) for name in names]
    return [path.stem.split("-")[1] for path in found]


def own_versions(project, *names):
    return versions_in(project.root / ".opbuild/venv", *names)


def follow(project, finding):
    """Run the commands that a finding's fix gives."""
    env = project.env | {"UV_NO_INDEX": "1", "UV_FIND_LINKS": project.env["PIP_FIND_LINKS"]}
    folders = [Path(find_uv_bin()).parent, Path(sys.executable).parent, env["PATH"]]
    env["PATH"] = os.pathsep.join(map(str, folders))
    for command in re.findall("`(.*?)`", finding.partition("\n")[2]):
        call(*shlex.split(command), env=env, cwd=project.root)


@pytest.mark.parametrize(
    "kind",
    [
        kind if "TensorFlow" in kind else pytest.param(kind, marks=pytest.mark.full)
        for kind in BREAKS
    ],
)
def test_a_broken_release_is_replaced_by_the_newest_that_works(project, release, kind):
    name, code = BREAKS[kind]
    publish(release, name, "2.0", code)
    project.use_wheelhouse(release)
    configure(project)

    result = project.opbuild("all")

    assert f"cannot be imported with {name} 2.0, so opbuild installed {name} 1.1" in result.stderr
    assert own_versions(project, "colors", "shapes") == ["1.1", "1.1"]
    again = project.opbuild("all")
    assert (again.calls, set(again.states.values())) == ([], {"fresh"})


@pytest.mark.full
def test_a_package_that_an_earlier_error_names_is_tried_first(project, tmp_path):
    """As with NumPy 2 under TensorFlow 2.7: the last error names nothing of the package."""
    code = "import os, colors, shapes\nif os.getenv('BROKEN'):\n"
    code += "    print('ImportError: colors.core failed to import', flush=True)\n"
    code += "    raise TypeError('Unable to convert function return value')\n"
    release = SmallRelease.make(tmp_path, code, ["colors", "shapes"])
    for name in WORKING:
        for version in ("1.0", "1.1"):
            publish(release, name, version, "")
    publish(release, "colors", "2.0", "import os\nos.environ['BROKEN'] = '1'")
    project.use_wheelhouse(release)
    configure(project)

    project.opbuild("all")

    assert own_versions(project, "colors") == ["1.1"]
    assert "shapes<=" not in (project.root / ".opbuild/logs/tensorflow.log").read_text()


@pytest.mark.full
def test_a_harmless_error_that_names_a_package_does_not_hide_its_repair(project, tmp_path):
    code = "import colors, shapes\nprint('AttributeError: colors has no old', flush=True)\n"
    release = SmallRelease.make(tmp_path, code + "colors.draw()\nshapes.draw()\n", list(WORKING))
    for name in WORKING:
        publish(release, name, "1.0", "def draw(): pass")
        publish(release, name, "2.0", "")
    project.use_wheelhouse(release)
    configure(project)

    project.opbuild("all")

    assert own_versions(project, "colors", "shapes") == ["1.0", "1.0"]


def test_an_install_that_works_is_imported_once_and_tries_nothing(project, release):
    project.use_wheelhouse(release)
    configure(project)
    project.opbuild("all")
    log = (project.root / ".opbuild/logs/tensorflow.log").read_text()
    assert len(re.findall(r"^\$ ", log, re.MULTILINE)) == 1


@pytest.mark.full
def test_fetch_keeps_the_releases_that_work_for_an_offline_install(project, release):
    for name, code in (BREAKS["raises"], ("shapes", "")):
        publish(release, name, "2.0", code)
    configure(project)
    with network(project, release):
        project.opbuild("fetch")
    project.opbuild("clean")

    project.opbuild("all", "--offline")

    assert own_versions(project, "colors", "shapes") == ["1.1", "1.1"]


@pytest.mark.full
def test_a_version_that_was_asked_for_stays_and_is_named(project, release):
    publish(release, "colors", "2.0", "")
    project.use_wheelhouse(release)
    configure(project, 'requirements = ["colors>=2"]\n')

    finding = project.opbuild("all", status=4).finding("tensorflow-broken")

    assert "does not work with colors 2.0, which tensorflow.requirements needs" in finding
    assert own_versions(project, "colors") == ["2.0"]
    project.edit("opbuild.toml", "colors>=2", re.findall("`(.*?)`", finding)[-1])
    project.opbuild("all")


@pytest.mark.full
def test_a_version_in_the_lock_stays_and_is_named(project, release):
    project.use_wheelhouse(release)
    configure(project, 'requirements = ["colors>=1"]\n')
    project.opbuild("lock")
    publish(release, "colors", "2.0", "")
    project.edit("opbuild.lock", 'colors = "1.1"', 'colors = "2.0"')

    finding = project.opbuild("all", status=4).finding("tensorflow-broken")

    assert "does not work with colors 2.0, which opbuild.lock pins" in finding
    follow(project, finding)
    project.opbuild("all", "--locked")


@pytest.mark.full
@pytest.mark.parametrize("bounded_by", ["the lock", "a requirement"])
def test_the_fix_for_a_package_that_was_upgraded_by_hand_restores_it(project, release, bounded_by):
    write_wheel(release.wheelhouse, "plots", "1", requires=["colors<2"])
    project.use_wheelhouse(release)
    asked = "colors>=1" if bounded_by == "the lock" else "plots"
    configure(project, f'requirements = ["{asked}"]\n')
    project.opbuild("lock" if bounded_by == "the lock" else "all")
    publish(release, "colors", "2.0", "")
    python = project.root / ".opbuild/venv/bin/python"
    call(sys.executable, "-m", "pip", "--python", python, "install", "colors==2.0", env=project.env)

    finding = project.opbuild("doctor", status=4).finding("tensorflow-broken")

    assert "replaces colors 2.0" in finding
    follow(project, finding)
    assert own_versions(project, "colors") == ["1.1"]
    project.opbuild("doctor")


@pytest.mark.full
def test_a_requirement_that_brings_a_broken_release_later_is_mended(project, release):
    project.use_wheelhouse(release)
    configure(project)
    project.opbuild("all")
    publish(release, "colors", "2.0", "")
    write_wheel(release.wheelhouse, "plots", "1")
    write_wheel(release.wheelhouse, "plots", "2", requires=["colors>=2"])
    configure(project, 'requirements = ["plots"]\n')

    project.opbuild("all")

    assert own_versions(project, "colors", "plots") == ["1.1", "1"]


@pytest.mark.parametrize("installer", ["pip", pytest.param("uv", marks=pytest.mark.full)])
def test_the_users_own_python_is_left_alone_and_the_fix_cures_it(
    project, release, tmp_path, installer
):
    publish(release, "colors", "2.0", "")
    project.use_wheelhouse(release)
    venv = tmp_path / "my venv"
    python = venv / "bin/python"
    call(sys.executable, "-m", "venv", venv, *["--without-pip"] * (installer == "uv"))
    call(sys.executable, "-m", "pip", "--python", python, "install", release.wheel, env=project.env)
    project.write("opbuild.toml", f'[tensorflow]\npython = "{python}"\n')

    finding = project.opbuild("doctor", status=4).finding("tensorflow-broken")

    assert "does not work with colors 2.0" in finding
    assert ("Run `uv " in finding) == (installer == "uv")
    assert project.opbuild("all", status=4).finding("tensorflow-broken") == finding
    assert versions_in(venv, "colors") == ["2.0"]
    follow(project, finding)
    project.opbuild("all")


@pytest.mark.full
def test_without_a_cure_the_error_is_given_and_no_fix(project, tmp_path):
    release = SmallRelease.make(tmp_path, "import termcolor\ntermcolor.paint()")
    project.use_wheelhouse(release)
    configure(project)

    (finding,) = project.opbuild("all", status=4).document["findings"]

    assert "The error involves termcolor 9" in finding["message"]
    assert "has no attribute 'paint'" in finding["message"]
    assert not finding["fix"]


@pytest.mark.full
@pytest.mark.tensorflow
@pytest.mark.parametrize("has_dates", [False, True])
def test_a_real_tensorflow_ends_with_a_working_op(project, has_dates):
    project.write("op.cc", ops.scale_op("Scale"))
    project.write(
        "opbuild.toml",
        f'[tensorflow]\npackage = "{OLD.requirement}"\npython = "{OLD.base_python}"\n'
        '[ops.Scale]\nsources = ["op.cc"]\ncopts = ["-O0"]\n',
    )
    with network(project, OLD, has_dates=has_dates) as (served, _):
        write_wheel(served / "simple/opt-einsum", "opt_einsum", "3.3.99", {"opt_einsum.py": "1/0"})
        result = project.opbuild("all")
    assert "cannot be imported with opt-einsum 3.3.99" in result.stderr
    assert project.scaled("scale", "scale") == 2
