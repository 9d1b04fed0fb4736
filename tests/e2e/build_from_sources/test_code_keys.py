"""`pkg_config`, the placeholders, and the warnings about a table that has no effect."""

import pytest

from support import prebuilt, toolbox
from support.tiny_project import TinyProject

PC_FILE = """\
Name: dep
Description: A library in a prefix of its own
Version: 1.2
Cflags: -I"{prefix}/include" -DFROM_PC={value}
Libs: -L"{prefix}/lib" -ldep
"""
MARK = '#define TEXT(x) #x\n#define MARK(x) "<value=" TEXT(x) ">"\n'


@pytest.fixture
def tiny(tmp_path):
    return TinyProject(tmp_path)


def install_dep(project, value=1):
    prefix = project.root.parent / "a préfix"
    if not prefix.exists():
        project.write("../a préfix/include/dep.h", "int dep(void);")
        project.write("../a préfix/lib/dep.c", "int dep(void) { return 6; }")
        toolbox.call("gcc", "-shared", "-fPIC", "dep.c", "-o", "libdep.so", cwd=prefix / "lib")
    project.write("../a préfix/pc/dep.pc", PC_FILE.format(prefix=prefix, value=value))
    project.env["PKG_CONFIG"] = str(toolbox.pkg_config())
    return str(prefix / "pc")


@pytest.mark.download
def test_pkg_config_is_asked_again_only_when_its_answer_may_differ(tiny):
    tiny.write("a.c", f"#include <dep.h>\n{MARK}char m[] = MARK(FROM_PC);\nvoid* p = dep;")
    tiny.write("opbuild.toml", '[ops.Lib]\nsources = ["a.c"]\npkg_config = ["dep >= 1"]')
    folder = install_dep(tiny)
    assert "PKG_CONFIG_PATH" in tiny.attempt().fix
    tiny.env["PKG_CONFIG_PATH"] = folder
    tiny.build()
    assert tiny.build().did_nothing
    install_dep(tiny, value=2)
    tiny.build()
    assert tiny.marks() == {"value": "2"}
    (error,) = tiny.attempt('ops.Lib.pkg_config=["dep >= 2"]').errors
    assert (error.code, "1.2" in error.detail) == ("tool-missing", True)


@pytest.mark.download
@pytest.mark.tensorflow
def test_a_package_outside_the_systems_folders_is_found_at_load(project):
    source = "#include <dep.h>\nint val() { return dep(); }"
    prebuilt.declare(project, source, keys='pkg_config = ["dep"]')
    project.env["PKG_CONFIG_PATH"] = install_dep(project)
    project.opbuild("all")
    assert project.scaled("scale", "scale") == 6


def test_without_pkg_config_it_says_so(tiny):
    tiny.write_all({"a.c": "", "opbuild.toml": '[ops.Lib]\nsources = ["a.c"]\npkg_config = ["z"]'})
    tiny.env["PKG_CONFIG"] = "no-such-program"
    assert "apt install pkg-config" in tiny.attempt().fix


def test_versions_are_filled_in_and_other_braces_stay(tiny):
    tiny.write("a.cc", f"{MARK}char m[] = MARK(V);\nint list[] = LIST;\nconst char* s = FULL;")
    defines = '["V={tf_major}_{tf_minor}_{tf_patch}", "LIST={1,2}", "FULL=\\"{tf_version}\\""]'
    tiny.write("opbuild.toml", f'[ops.Lib]\nsources = ["a.cc"]\ndefines = {defines}')
    tiny.build()
    assert tiny.marks() == {"value": "2_22_0"}
    assert b"2.22.0" in tiny.library()


def test_what_has_no_effect_is_a_warning(project):
    config = '[tensorflow]\npackage = "tensorflow"\n[ops.Lib]\nsources = ["a.cc", "cfg.proto"]'
    project.write_all({"a.cc": "", "cfg.proto": "", "opbuild.toml": config})
    result = project.opbuild("status")
    assert result.codes("warning").count("config-invalid") == 1
    assert "[generate]" in result.finding("config-invalid", about="cfg.proto has no C, C++ or CUDA")
