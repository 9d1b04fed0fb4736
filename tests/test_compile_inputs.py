"""What a compile reads in roundabout ways, and what it writes."""

import pytest

from support.tiny_project import TinyProject


@pytest.fixture
def project(tmp_path):
    return TinyProject(tmp_path)


def declare(project, source, keys=""):
    project.write("a.c", source)
    project.write("opbuild.toml", f'[ops.Lib]\nsources = ["a.c"]\n{keys}\n')


def test_an_include_through_a_shim_is_fresh_the_second_time(project):
    declare(project, '#include "third_party/eigen3/Eigen/Core"\n')
    project.write("../tf/unsupported/Eigen/Any", "")
    project.write("../tf/Eigen/Core", "")
    tensorflow = project.root.parent / "tf"
    project.build(tensorflow=tensorflow)
    assert project.build(tensorflow=tensorflow).did_nothing
