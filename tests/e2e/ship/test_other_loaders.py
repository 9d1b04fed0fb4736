"""A generated module in a process where other code loads op libraries too."""

import os
import shutil
from functools import cached_property

import pytest

from support import prebuilt
from support.project import Project
from support.toolbox import NEW, OLD, call
from support.two_tensorflows import install, wheel_of

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("loaders")]

OWN_LOADER = """\
import os
import tensorflow as tf

scale = tf.load_op_library(os.path.dirname(__file__) + "/../_scale.so").scale
"""
BOTH = """
import {0}, {1}
import tensorflow as tf
for module in ({0}, {1}):
    print(float(module.scale(1.0)), float(tf.function(lambda x: module.scale(x))(1.0)))
"""
SECOND_IS_REFUSED = """
import {0} as first
try:
    import {1}
except ImportError as error:
    print(error)
print(float(first.scale(1.0)))
"""


class Package:
    """A package with the op Scale and a loader of its own."""

    def __init__(self, base, name, factor, release):
        self._release = release
        self._project = project = Project(base)
        keys = f'output = "{name}/_scale.so"\nmodule = "{name}.generated"\n'
        keys += f'[dist]\nname = "{name}-ops"'
        prebuilt.declare(project, f"int val() {{ return {factor}; }}", keys=keys, release=release)
        project.write_all({f"{name}/__init__.py": "", f"{name}/python/__init__.py": ""})
        project.write(f"{name}/python/own.py", OWN_LOADER)

    @cached_property
    def built(self):
        self._project.opbuild("all")
        return self._project.root

    @cached_property
    def installed(self):
        wheel = wheel_of(self._project.opbuild("dist"))
        return install(wheel, self._release, self._project.root.with_name("site"))


@pytest.fixture(scope="module", params=[OLD, pytest.param(NEW, marks=pytest.mark.full)], ids=str)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def one(tmp_path_factory, release):
    return Package(tmp_path_factory.mktemp("loaders"), "one", 2, release)


@pytest.fixture(scope="module")
def two(tmp_path_factory, release):
    return Package(tmp_path_factory.mktemp("loaders"), "two", 3, release)


def run(release, code, *folders):
    env = os.environ | {"PYTHONPATH": ":".join(map(str, folders))}
    return call(release.python, "-c", code, env=env, cwd="/").splitlines()


@pytest.mark.parametrize("place", ["built", pytest.param("installed", marks=pytest.mark.full)])
@pytest.mark.parametrize("order", [1, -1], ids=["own loader first", "generated module first"])
def test_a_packages_own_loader_and_the_generated_module_both_work(release, one, place, order):
    modules = ["one.python.own", "one.generated"][::order]
    assert run(release, BOTH.format(*modules), getattr(one, place)) == ["2.0 2.0"] * 2


@pytest.mark.full
def test_a_library_that_ctypes_loaded_first_gets_its_functions(release, one):
    library = str(one.installed / "one/_scale.so")
    code = f"import ctypes, tensorflow; ctypes.CDLL({library!r})\n"
    code += "from one import generated; print(float(generated.Scale(x=1.0)))"
    assert run(release, code, one.installed) == ["2.0"]


@pytest.mark.full
@pytest.mark.parametrize("first", ["one.generated", "one.python.own"])
def test_two_packages_with_one_op_name_are_named_and_the_first_works(release, one, two, first):
    code = SECOND_IS_REFUSED.format(first, "two.generated")
    message, value = run(release, code, one.installed, two.installed)
    assert message.startswith("Two libraries define the op Scale")
    assert f"defined by the package one_ops ({one.installed}/one/_scale.so)" in message
    assert f"So the package two_ops ({two.installed}/two/_scale.so) was not loaded" in message
    assert value == "2.0"


@pytest.mark.full
def test_a_second_copy_of_a_library_is_refused_by_the_projects_module(release, one, tmp_path):
    copy = shutil.copy(one.built / "one/_scale.so", tmp_path / "second.so")
    loader = f"import tensorflow as tf\nscale = tf.load_op_library({str(copy)!r}).scale"
    (tmp_path / "by_hand.py").write_text(loader)
    code = SECOND_IS_REFUSED.format("by_hand", "one.generated")
    message, value = run(release, code, tmp_path, one.built)
    assert f"defined by {copy}," in message
    assert f"So {one.built}/one/_scale.so was not loaded" in message
    assert value == "2.0"
