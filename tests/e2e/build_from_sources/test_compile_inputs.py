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


@pytest.mark.parametrize("link", ["folder", "header"])
def test_a_system_header_behind_a_link(project, link):
    sdk = project.root.parent / "the-current-sdk"
    declare(project, "#include <v.h>\nchar mark[] = V;", f'copts = ["-isystem", "{sdk}"]')
    for version in ("1", "2"):
        project.write(f"../v{version}/v.h", f'#define V "<v={version}>"')
    for version in ("1", "2"):
        if link == "folder":
            project.link(sdk, f"v{version}")
        else:
            project.link(sdk / "v.h", f"../v{version}/v.h")
        project.build()
        assert project.marks() == {"v": version}


def test_a_new_header_beside_a_source_that_includes_by_a_macro(project):
    source = '#define HEADER "v.h"\n#include HEADER\nchar mark[] = V;'
    declare(project, source, 'include_dirs = ["include"]')
    project.write("include/v.h", '#define V "<v=1>"')
    project.build()
    project.write("v.h", '#define V "<v=2>"')
    project.build()
    assert project.marks() == {"v": "2"}


def test_a_file_that_the_assembler_includes(project):
    declare(project, r'asm(".include \"v.s\"");')
    for version in ("1", "2"):
        project.write("v.s", f'.data\n.ascii "<v={version}>"\n')
        project.build()
        assert project.marks() == {"v": version}


@pytest.mark.parametrize("flags", ['"-Wa,-adhln=a.lst"', '"-aux-info", "a.lst"'])
def test_a_file_that_a_flag_writes_is_no_input(project, flags):
    declare(project, "int a;", f"copts = [{flags}]")
    project.build()
    assert (project.root / "a.lst").exists()
    assert project.build().did_nothing


def test_a_library_is_linked_after_one_of_the_projects_that_it_needs(project):
    other = '[ops.Other]\nsources = ["other.c"]'
    declare(project, "int f(); int g() { return f(); }", f'libs = ["build/Other.so"]\n{other}')
    project.write("other.c", "int f() { return 1; }")
    project.build()
    assert project.build().did_nothing
    project.write("other.c", "int renamed() { return 1; }")
    assert project.attempt().state == "failed"
    circle = project.opbuild("all", "--set", 'ops.Other.libs=["build/Lib.so"]', status=2)
    assert "in a cycle" in circle.finding("config-invalid")


def test_status_gives_the_reason_of_a_step_that_it_does_not_list(project):
    declare(project, "int a;")
    project.build()
    project.env["CPATH"] = "/new"
    assert project.build(dry_run=True).reason == "$CPATH changed from unset to /new"
