"""`dist` packs only what was meant, and proves the wheel itself."""

import json

import pytest

from support import prebuilt
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import OLD, call
from support.two_tensorflows import GRADIENT, members, wheel_of

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("dist-proof")]

SECRETS = {"pkg/credentials.json": "{}", "pkg/server.pem": "", "private/__init__.py": "# Mine."}
BACKENDS = {
    "setuptools": 'requires = ["setuptools>=61"]\nbuild-backend = "setuptools.build_meta"\n'
    '[tool.setuptools]\npackages = ["pkg", "private"]\npackage-data = {"*" = ["*", "data/*"]}\n',
    "hatchling": 'requires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
    '[tool.hatch.build]\npackages = ["pkg", "private"]\n',
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("dist-proof"), "my ops;v2")
    prebuilt.declare(project, keys='gradient = "pkg/gradient.py"\n')
    project.write_all({"pkg/__init__.py": "", "pkg/gradient.py": GRADIENT.format(module="scale")})
    with Checkpoint(project, project.opbuild("all")) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def set_test(project, *command):
    project.edit("opbuild.toml", "gradient =", f"test = {json.dumps(command)}\ngradient =")


@pytest.mark.parametrize(
    "backend",
    [
        None,
        *(pytest.param(name, marks=[pytest.mark.full, pytest.mark.download]) for name in BACKENDS),
    ],
)
def test_only_what_was_meant_is_packed_and_the_report_lists_it(project, backend):
    if backend:
        metadata = '[project]\nname = "ops"\nversion = "1"\n'
        project.write("pyproject.toml", f"{metadata}[build-system]\n{BACKENDS[backend]}")
    project.write_all(SECRETS | {"../elsewhere/x.csv": "far", "pkg/weights.bin": "w"})
    project.write_all(
        {".gitignore": "*.json\nprivate\n*.bin\nmade.py\n", "pkg/.gitignore": "*.pem"}
    )
    (project.root / "pkg/data").symlink_to("../../elsewhere")
    tables = '[generate.made]\ncommand = ["touch", "pkg/made.py"]\noutputs = ["pkg/made.py"]\n'
    project.edit("opbuild.toml", "[ops", f'{tables}[dist]\ninclude = ["pkg/weights.bin"]\n[ops')
    result = project.opbuild("dist", "-v")
    names = sorted(members(wheel_of(result)))
    own = [name for name in names if name.startswith(("pkg/", "private/")) and "/." not in name]
    assert own == ["pkg/__init__.py", "pkg/gradient.py", "pkg/made.py", "pkg/weights.bin"]
    assert result.document["packed"] == names
    assert all(name in result.stderr for name in names)
    assert "Left out (git ignores it): " in result.stderr
    assert "pkg/server.pem" in result.document["left_out"]


@pytest.mark.parametrize(
    ("name", "code", "use"),
    [
        ("pkg/gradient.py", "", "This file is Scale's gradient."),
        (
            "pkg/extra.py",
            "def later():\n    from . import extra",
            "pkg/__init__.py imports this file.",
        ),
        pytest.param(
            *("pkg/w.bin", "W = __file__[:-11] + 'w.bin'", "pkg/__init__.py reads this file."),
            marks=pytest.mark.full,
        ),
        pytest.param(
            *("pkg/w.bin", "open(__path__[0] + '/w.' + 'bin')", "The installed wheel fails"),
            marks=pytest.mark.full,
        ),
    ],
)
def test_a_needed_file_that_git_ignores_is_refused_by_name(project, name, code, use):
    (project.root / name).touch()
    project.write_all({"pkg/__init__.py": code, ".gitignore": name})
    advice = project.opbuild("dist", status=2).finding("not-shipped")
    assert f"{name} cannot be shipped: git ignores it. {use}" in advice
    assert not (project.root / "dist").exists()


@pytest.mark.parametrize("old_name", ["scale", pytest.param("renamed", marks=pytest.mark.full)])
def test_an_earlier_install_does_not_stand_in_for_what_the_wheel_lacks(project, tmp_path, old_name):
    call(OLD.base_python, "-m", "venv", "--without-pip", tmp_path / "venv")
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / "shared.pth").write_text(f"{OLD.folder.parent}\n{project.root}\n{tmp_path}/sibling")
    project.write(tmp_path / "sibling/testkit.py", "")
    info = f"{old_name}-0.dist-info"
    earlier = {
        "helper.py": "",
        f"{info}/METADATA": f"Name: {old_name}\nVersion: 0\n",
        f"{info}/direct_url.json": json.dumps({"url": project.root.as_uri()}),
    }
    earlier[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*earlier, f"{info}/RECORD"])
    project.write_all({site / name: text for name, text in earlier.items()})
    project.write_all({"pkg/__init__.py": "import testkit, helper", "helper.py": ""})
    result = project.opbuild("dist", "--python", tmp_path / "venv/bin/python", status=3)
    assert "No module named 'helper'" in result.finding("load-failed")


def test_the_test_runs_against_the_wheel_and_sees_nothing_of_the_build(project):
    test = f"""
import os, tensorflow as tf, scale, pkg, common
assert float(scale.scale(1.0)) == 2 and open("data/x.txt").read() == open("../y.txt").read()
for path in (scale.__file__, pkg.__file__, "build/Scale.so"):
    assert "site-packages" in os.path.realpath(path), path
assert not os.path.exists("build/python") and {str(project.root)!r} not in os.getcwd()
"""
    files = {"pkg/tests/.hidden_test.py": test, "common.py": "", "data/x.txt": "1", "../y.txt": "1"}
    project.write_all(files)
    set_test(project, "python", "pkg/tests/.hidden_test.py")
    result = project.opbuild("dist", env={"PYTHONPATH": str(project.root / "build/python")})
    assert result.states["test:Scale"] == "ran"


def test_a_module_that_only_the_project_has_fails_the_test_and_no_test_skips_it(project):
    project.write_all({"pkg/__init__.py": "def later():\n    import helper", "helper.py": ""})
    set_test(project, "python", "-c", "import pkg; pkg.later()")
    advice = project.opbuild("dist", status=1).finding("test-failed")
    assert "If helper is yours, put it in a package" in advice
    assert not (project.root / "dist").exists()
    assert "test:Scale" not in project.opbuild("dist", "--no-test").states


@pytest.mark.full
def test_a_command_of_the_variants_runs_in_the_proofs_python(project):
    set_test(project, "sh", "-c", "pip show scale && pip --version")
    assert project.opbuild("dist").states["test:Scale"] == "ran"


@pytest.mark.parametrize(
    "asked", ["by a failure", pytest.param("by the config", marks=pytest.mark.full)]
)
def test_no_wheel_is_written_for_an_op_that_fails_its_check(project, asked):
    project.edit("pkg/gradient.py", "scale(upstream)", "upstream * 7")
    if asked == "by the config":
        project.edit("opbuild.toml", "gradient =", "check = true\ngradient =")
    else:
        project.opbuild("check", status=3)
    assert "gradient-wrong" in project.opbuild("dist", status=3).codes()
    assert not (project.root / "dist").exists()


@pytest.mark.full
def test_a_failure_under_a_profile_stops_dist_until_the_op_is_edited(project):
    set_test(project, "sh", "-c", "! echo $PYTHONPATH | grep debug")
    project.opbuild("all", "--profile", "debug", status=1)
    advice = project.opbuild("dist", status=1).finding("test-failed")
    assert "`opbuild all --profile debug`" in advice
    project.write("val.c", "int val() { return 3; }")
    project.opbuild("dist")


@pytest.mark.full
def test_the_wheels_own_gradient_is_checked_and_the_fix_works(project):
    reads = "upstream * float(open(__file__.replace('grad.py', 'k.txt')).read())"
    gradient = GRADIENT.format(module="scale").replace("scale(upstream)", reads)
    project.write_all({"grad.py": gradient, "k.txt": "2", "pkg/gradient.py": ""})
    project.edit("opbuild.toml", '"pkg/gradient.py"', '"grad.py"\ncheck = true')
    advice = project.opbuild("dist", status=3).finding("gradient-wrong")
    assert "k.txt. Add that file to `include` in [dist]" in advice
    assert project.opbuild("dist", "--set", "dist.include=['k.txt']").document["wheel"]


@pytest.mark.full
@pytest.mark.download
def test_a_package_that_the_backend_takes_from_outside_must_be_named(project):
    system = 'requires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
    wheel = '[tool.hatch.build]\npackages = ["pkg"]\nforce-include = {"../far" = "far"}\n'
    metadata = '[project]\nname = "ops"\nversion = "1"\n'
    project.write("pyproject.toml", f"{metadata}[build-system]\n{system}{wheel}")
    project.write_all({"../far/__init__.py": "# Far.", "../far/.env": "A=1"})
    assert 'add "../far" to' in project.opbuild("dist", status=2).finding("not-shipped")
    packed = project.opbuild("dist", "--set", "dist.include=['../far']").document["packed"]
    assert [name for name in packed if "far" in name] == ["far/__init__.py"]
