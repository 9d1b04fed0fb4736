"""`dist`: one wheel for several TensorFlows, which works once the project is gone."""

import json
import os
import re
import shutil
import sys
import zipfile

import pytest

from support import prebuilt, small_wheels, two_tensorflows
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import CUDA, NEW, OLD, OLDEST_PYTHON, call
from support.two_tensorflows import call_op, install, members, value_and_gradient, wheel_of

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("dist")]

ONLY_OLD = ("--variant", "old")
METADATA = '[project]\nname = "My.Ops"\nversion = "1.2"\nreadme = "README.md"\n'
BACKENDS = {
    "setuptools": '[build-system]\nrequires = ["setuptools>=61"]\n'
    'build-backend = "setuptools.build_meta"\n',
    "hatchling": '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n',
}


def declare_with_a_shared_library(project):
    """No pyproject.toml. Each variant links its own libfactor.so, which needs libone.so."""
    two_tensorflows.declare(project)
    project.write("val.c", "int factor(); int val() { return factor(); }\n")
    project.write("one.c", "int one() { return 1; }")
    project.write("factor.c", "int one(); int factor() { return N * one(); }")
    for name, factor in (("old", 2), ("new", 3)):
        (project.root / name).mkdir()
        shared = ["gcc", "-shared", "-fPIC", f"-DN={factor}", f"-L{name}", "-Wl,-rpath,$ORIGIN"]
        call(*shared, "one.c", "-o", f"{name}/libone.so", cwd=project.root)
        call(*shared, "factor.c", "-lone", "-o", f"{name}/libfactor.so", cwd=project.root)
        scale_object = json.dumps(str(prebuilt.scale_object(OLD if name == "old" else NEW)))
        flags = f'"-L{name}", "-lfactor", "-Wl,-rpath,$ORIGIN/../{name}"'
        old = f"ops.Scale.linkopts = [{scale_object}"
        project.edit("opbuild.toml", old, f"{old}, {flags}")
    project.edit(
        "opbuild.toml", "[ops.Scale]", '[dist]\nname = "my-ops"\nversion = "1.0"\n[ops.Scale]'
    )
    project.write_all({"extras/__init__.py": "", "extras/data.csv": "", "tests/__init__.py": ""})


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("dist"))
    declare_with_a_shared_library(project)
    with Checkpoint(project, project.opbuild("dist")) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def assert_it_works_with_the_project_gone(project, wheel, module, tmp_path):
    wheel = shutil.copy(wheel, tmp_path)
    shutil.rmtree(project.root)
    for release, factor in ((OLD, 2), (NEW, 3)):
        site = install(wheel, release, tmp_path / release.version)
        assert value_and_gradient(release.python, module, site) == (factor, factor)


def assert_the_ecosystem_accepts(wheel):
    shown = json.loads(call(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    assert shown["sym_tag"] in wheel.name
    assert list(shown["external_libs"]) == ["libtensorflow_framework.so.2"]
    assert "PASSED" in call(sys.executable, "-m", "twine", "check", "--strict", wheel)


def test_one_wheel_runs_under_both_with_the_project_and_its_libraries_gone(
    built, project, tmp_path
):
    assert_it_works_with_the_project_gone(project, wheel_of(built.result), "scale", tmp_path)


def test_its_tag_is_true_and_the_report_gives_the_floor(built, project):
    wheel, floor = wheel_of(built.result), built.result.document["glibc"]
    assert wheel.parent == project.root / "dist"
    assert wheel.name.startswith("my_ops-1.0-py3-none-")
    assert f"manylinux_{floor.replace('.', '_')}_" in wheel.name
    assert f"needs glibc {floor} or later" in built.result.stderr
    assert_the_ecosystem_accepts(wheel)


def test_the_report_names_the_symbols_that_raise_the_floor_above_tensorflows(built):
    newest = built.result.document["glibc_symbols"][0]
    assert re.fullmatch(r".+@(GLIBC|GLIBCXX|CXXABI)_[\d.]+ in Scale.so", newest)
    assert f"only glibc 2.12. The wheel needs more for {newest}" in built.result.stderr


def test_it_holds_the_users_packages_and_nothing_of_this_machine(built, project):
    files = members(wheel_of(built.result))
    names = [re.sub(r"-[0-9a-f]{8}", "", name) for name in files if "dist-info" not in name]
    assert sorted(names) == [
        "extras/__init__.py",
        "extras/data.csv",
        *["my_ops.libs/libfactor.so"] * 2,
        "my_ops.libs/libone.so",
        "my_ops.ops/new/Scale.so",
        "my_ops.ops/old/Scale.so",
        "my_ops.ops/python/scale_gradient.py",
        "scale-stubs/__init__.pyi",
        "scale.py",
        "scale.pyi",
    ]
    for folder in (project.root.parent, OLD.folder, NEW.folder):
        assert not [name for name in files if bytes(folder) in files[name]]
    requirements = re.findall(
        "Requires-Dist: (.*)", files["my_ops-1.0.dist-info/METADATA"].decode()
    )
    assert requirements == [
        f'{OLD.requirement}; extra == "old"',
        f'{NEW.requirement}; extra == "new"',
    ]


@pytest.mark.full
def test_another_folder_time_and_umask_give_the_same_bytes(built, project, tmp_path):
    other = Project(tmp_path, "a longer name")
    before = os.umask(0o077)
    try:
        declare_with_a_shared_library(other)
        again = other.opbuild("dist", "--out", "../wheels", env={"TZ": "Asia/Tokyo"})
    finally:
        os.umask(before)
    assert wheel_of(again).parent == tmp_path / "wheels"
    other.opbuild("clean")
    assert wheel_of(again).read_bytes() == wheel_of(built.result).read_bytes()


@pytest.mark.full
@pytest.mark.parametrize("release", [OLDEST_PYTHON, CUDA], ids=str)
def test_under_a_third_tensorflow_the_import_lists_what_there_is(built, project, tmp_path, release):
    site = install(wheel_of(built.result), release, tmp_path)
    error = call_op(release.python, "scale", site).stderr.splitlines()[-1]
    assert error.startswith(
        "ImportError: scale has builds for TensorFlow 2.22.0 (C++ ABI 1), 2.5.3 (C++ ABI 0), "
        f"but this is TensorFlow {release.version} "
    )
    assert "but no TensorFlow is installed" in call_op(sys.executable, "scale", site).stderr


def test_all_leaves_the_wheel_and_a_file_of_the_users_is_not_replaced(built, project):
    wheel = wheel_of(built.result)
    assert project.opbuild("all", "--all-variants").calls == []
    assert wheel.exists()
    wheel.write_text("mine")
    assert project.opbuild("dist", status=2).codes() == ["file-in-the-way"]
    assert wheel.read_text() == "mine"


def test_a_wheel_that_the_user_has_added_to_is_not_replaced(built, project):
    with zipfile.ZipFile(wheel_of(built.result), "a") as archive:
        archive.writestr("mine.py", "")
    assert project.opbuild("dist", status=2).codes() == ["file-in-the-way"]


@pytest.mark.full
def test_dist_and_clean_keep_wheels_of_other_versions_and_tags(built, project):
    first = wheel_of(built.result)
    from_a_container = first.with_name(re.sub(r"manylinux.*_x86", "manylinux_2_5_x86", first.name))
    shutil.copy(first, from_a_container)
    project.write("extras/data.csv", "new")
    assert f"also has {from_a_container.name}" in project.opbuild("dist").stderr
    later = wheel_of(project.opbuild("dist", *ONLY_OLD, "--set", "dist.version='1.1'"))
    project.opbuild("clean")
    assert set(project.root.glob("dist/*")) == {first, from_a_container, later}


def test_a_wheel_that_fails_once_installed_is_not_left_and_the_fix_works(project):
    shutil.rmtree(project.root / "dist")
    project.write_all({"helper.py": "", "extras/__init__.py": "import helper"})
    result = project.opbuild("dist", *ONLY_OLD, status=3)
    assert "If helper is yours, put it in a package" in result.finding("load-failed")
    assert (result.document["wheel"], result.document["findings"][0]["variant"]) == (None, "old")
    assert not (project.root / "dist").exists()
    project.write_all({"extras/helper.py": "", "extras/__init__.py": "from . import helper"})
    project.opbuild("dist", *ONLY_OLD)


@pytest.mark.full
def test_two_variants_that_an_import_could_not_tell_apart_are_refused(project):
    twin = two_tensorflows.variant("twin", OLD)
    project.edit("opbuild.toml", "[variants.old]", f"{twin}[variants.old]")
    project.write("val.c", prebuilt.DEFINES_VAL)
    result = project.opbuild("dist", "--variant", "old", "--variant", "twin", status=2)
    assert "twin and old are both for TensorFlow 2.5.3" in result.finding("config-invalid")


@pytest.mark.full
def test_a_package_with_the_modules_name_is_refused_and_the_fix_works(project):
    project.write("scale/__init__.py", "")
    advice = project.opbuild("dist", *ONLY_OLD, status=2).finding("file-in-the-way")
    module = re.search(r'you can use "(.*?)"', advice)[1]
    project.write("scale_gradient.py", two_tensorflows.GRADIENT.format(module=module))
    result = project.opbuild("dist", *ONLY_OLD, "--set", f"ops.Scale.module={module}")
    assert "scale/gen_ops.py" in members(wheel_of(result))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": "[project"}, "pyproject.toml, line 1: not valid TOML"),
        ({"pyproject.toml": '[build-system]\nrequires = "x"'}, "line 2: build-system.requires"),
        ({"dist2": ""}, "dist2 is a file"),
    ],
)
def test_what_would_fail_at_the_end_fails_before_any_compile(project, files, expected):
    project.write_all(files | {"val.c": "int val() { return 9; }"})
    result = project.opbuild("dist", "--out", "dist2", status=2)
    assert expected in result.document["findings"][0]["message"]
    assert result.compiles == []


@pytest.mark.full
@pytest.mark.download
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_projects_own_backend_packs_its_python(tmp_path, backend):
    project = Project(tmp_path)
    two_tensorflows.declare(project, "my_ops.ops.gen_scale", "src/my_ops/gradients.py")
    project.write("pyproject.toml", f'{BACKENDS[backend]}{METADATA}dependencies = ["iniconfig"]\n')
    project.write("src/my_ops/__init__.py", "import iniconfig\nfrom .ops.gen_scale import scale")
    project.write_all({"src/my_ops/ops/__init__.py": "", "README.md": "Ops."})
    project.opbuild("fetch", "--all-variants")
    result = project.opbuild("dist")
    assert set(result.codes("warning")) == {"op-unchecked"}  # Only the wheel's venv has iniconfig.
    wheel = wheel_of(result)
    assert wheel.name.startswith("my_ops-1.2-py3-none-manylinux_")
    assert_the_ecosystem_accepts(wheel)
    assert not [*project.root.glob("**/*.egg-info"), *project.root.glob("build/lib")]

    first = wheel.read_bytes()
    assert wheel_of(project.opbuild("dist", "--offline")).read_bytes() == first
    for release in (OLD, NEW):
        install("iniconfig", release, tmp_path / release.version)
    assert_it_works_with_the_project_gone(project, wheel, "my_ops", tmp_path)


@pytest.mark.full
@pytest.mark.download
def test_a_setup_py_project_keeps_its_library_where_its_own_loader_looks(tmp_path):
    project = Project(tmp_path)
    prebuilt.declare(project, keys='output = "mypkg/_ops.so"\n')
    loader = "scale = tf.load_op_library(__path__[0] + '/_ops.so').scale"
    project.write("mypkg/__init__.py", f"import tensorflow as tf\n{loader}")
    arguments = "name='mypkg', version='3', packages=['mypkg'], package_data={'': ['*']}"
    requires = "install_requires=['tensorflow>=2'], has_ext_modules=lambda: True"
    project.write("setup.py", f"import setuptools\nsetuptools.setup({arguments}, {requires})")
    wheel = wheel_of(project.opbuild("dist"))
    assert "-py3-none-" in wheel.name
    assert [name for name in members(wheel) if ".so" in name] == ["mypkg/_ops.so"]


@pytest.mark.full
@pytest.mark.download
def test_the_fixes_for_a_setup_py_that_builds_the_ops_give_a_whole_wheel(tmp_path):
    project = Project(tmp_path)
    prebuilt.declare(project, keys='module = "pkg.kernels"\n')
    project.write_all({"pkg/__init__.py": "", "k.cc": '#include "tensorflow/core/framework/op.h"'})
    extension = ", ext_modules=[Extension('pkg.kernels', ['k.cc'])]"
    arguments = f"name='pkg', version='1.2.3', packages=['pkg']{extension}"
    project.write("setup.py", f"import tensorflow\nfrom setuptools import *\nsetup({arguments})")
    failed = project.opbuild("dist", status=1)
    assert "remove the import of TensorFlow" in failed.finding("build-failed")
    project.edit("setup.py", "import tensorflow\n", "")
    failed = project.opbuild("dist", status=1)
    assert "Remove the Extension pkg.kernels" in failed.finding("build-failed")
    project.edit("setup.py", extension, "")
    wheel = wheel_of(project.opbuild("dist"))
    assert wheel.name.startswith("pkg-1.2.3-")
    assert "pkg/__init__.py" in members(wheel)


@pytest.mark.full
@pytest.mark.download
def test_a_gradient_in_a_namespace_package_is_registered_once(tmp_path):
    project = Project(tmp_path)
    two_tensorflows.declare(project, "acme.ops.gen_scale", "src/acme/ops/gradients.py")
    project.write("pyproject.toml", BACKENDS["setuptools"] + METADATA)
    project.write_all({"src/acme/ops/__init__.py": "", "README.md": "Ops."})
    site = install(wheel_of(project.opbuild("dist", *ONLY_OLD)), OLD, tmp_path / "site")
    shutil.rmtree(project.root)
    assert [*site.glob("**/gradients.py")] == [site / "acme/ops/gradients.py"]
    assert value_and_gradient(OLD.python, "acme.ops.gradients", site) == (2, 2)


@pytest.mark.full
def test_a_path_that_the_user_put_in_is_a_warning_and_doctor_knows_the_wheel(project, tmp_path):
    project.write("extras/paths.py", f"DATA = '{project.root}/data'")
    result = project.opbuild("dist", *ONLY_OLD)
    assert "in extras/paths.py." in result.finding("path-in-wheel")
    refused = call_op(NEW.python, "scale", install(wheel_of(result), NEW, tmp_path / "site"))
    assert "ImportError: scale has builds for TensorFlow 2.5.3 (C++ ABI 0), but" in refused.stderr

    venv = tmp_path / "venv"
    call(OLD.base_python, "-m", "venv", "--without-pip", venv)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "shared.pth").write_text(str(OLD.folder.parent))
    install(wheel_of(result), OLD, site)
    save = (
        "import scale, tensorflow as tf; model = tf.Module(); "
        "model.f = tf.function(lambda x: scale.scale(x), input_signature=[tf.TensorSpec([])]); "
        "tf.saved_model.save(model, 'model')"
    )
    call(venv / "bin/python", "-c", save, cwd=tmp_path)
    found = project.opbuild("doctor", "model", "--python", venv / "bin/python", cwd=tmp_path)
    assert "Scale.so (import scale)" in found.stderr


@pytest.mark.full
def test_a_file_of_the_users_is_packed_where_a_module_once_was(project):
    project.write("val.c", "int val() { return 2; }")
    project.opbuild("op", "Scale", "--set", "ops.Scale.module=extras.ops")
    project.write("extras/ops.py", "MINE = 1")
    assert members(wheel_of(project.opbuild("dist", *ONLY_OLD)))["extras/ops.py"] == b"MINE = 1"


def test_only_the_users_own_files_are_packed_and_an_extension_module_sets_the_tag(project):
    plain = ("--set", "ops.Scale.output=extras/_one_off.so")
    project.write("val.c", "int val() { return 2; }")
    project.opbuild("op", "Scale", *plain)
    shutil.copy(
        project.root / "old/libone.so", project.root / "extras/x.cpython-39-x86_64-linux-gnu.so"
    )
    shutil.copytree(project.root / "dist", project.root / "extras/wheels")
    wheel = wheel_of(project.opbuild("dist", *ONLY_OLD))
    assert "-cp39-cp39-manylinux" in wheel.name
    own = [name for name in members(wheel) if name.startswith("extras/")]
    assert own == [
        "extras/__init__.py",
        "extras/data.csv",
        "extras/x.cpython-39-x86_64-linux-gnu.so",
    ]


@pytest.mark.full
@pytest.mark.download
def test_a_package_in_another_folder_with_a_library_by_its_path_and_requirements(tmp_path):
    project = Project(tmp_path)
    project.write("seven.c", "int seven() { return 7; }")
    call("gcc", "-shared", "-fPIC", "seven.c", "-o", "libseven.so", cwd=project.root)
    source, linkopts = "int seven(); int val() { return seven(); }", [f"{project.root}/libseven.so"]
    prebuilt.declare(project, source, linkopts, 'gradient = "python/my_ops/gradients.py"\n')
    project.write("python/my_ops/gradients.py", two_tensorflows.GRADIENT.format(module="scale"))
    project.write_all({"python/my_ops/__init__.py": "from . import gradients", "README.md": "."})
    layer = small_wheels.write_wheel(tmp_path, "layers", "1", requires=["tensorflow"])
    requires = f'dependencies = ["tensorflow>=2.15", "layers @ {layer.as_uri()}"]\n'
    layout = 'requires-python = ">=3.11"\n[tool.setuptools.packages.find]\nwhere = ["python"]'
    project.write("pyproject.toml", BACKENDS["setuptools"] + METADATA + requires + layout)
    assert "Loosen the project's requires-python" in project.opbuild("dist", status=1).stderr

    project.edit("pyproject.toml", ">=3.11", ">=3.9")
    result = project.opbuild("dist", env={"PIP_NO_INDEX": "1"})
    assert "pip would replace TensorFlow 2.5.3" in result.finding("tensorflow-mismatch")
    assert "path-in-wheel" not in result.codes("warning")
    site = install(wheel_of(result), OLD, tmp_path / "site")
    shutil.rmtree(project.root)
    assert value_and_gradient(OLD.python, "scale", site) == (7, 7)
