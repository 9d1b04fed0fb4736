"""[helpers.NAME]: shared code is compiled once, and a library takes only what it refers to."""

import pytest

from opbuild.model.errors import Failure
from support.tiny_project import TinyProject, marked, marks_in

CONFIG = """
[helpers.base]
sources = ["base/*.cc"]
include_dirs = ["base/include"]
libs = ["m"]

[helpers.core]
sources = ["core/*.cc"]
uses = ["base"]
defines = ["OF_CORE=3"]

[ops.Lib]
sources = ["lib.cc"]
uses = ["core"]

[ops.Second]
sources = ["second.cc"]
uses = ["base", "core"]

[ops.Alone]
sources = ["alone.cc"]
"""


@pytest.fixture
def project(tmp_path):
    project = TinyProject(tmp_path)
    project.write_all(
        {
            "opbuild.toml": CONFIG,
            "base/include/base.h": "int base();\n",
            "base/base.cc": f"{marked(1, 'base')}int base() {{ return 1; }}",
            "core/used.cc": '#include "base.h"\nint used() { return base() + OF_CORE; }',
            "core/unused.cc": f"{marked(1, 'unused')}int absent(); int f() {{ return absent(); }}",
            "lib.cc": '#include "base.h"\nint used();\nint lib() { return used(); }\n'
            "#ifdef OF_CORE\n#error A helper's macros are its own.\n#endif",
            "second.cc": "int used();\nint second() { return used(); }",
            "alone.cc": "int alone;",
        }
    )
    return project


def test_each_file_is_compiled_once_and_taken_only_if_it_is_referred_to(project):
    shared = ["base/base.cc", "core/unused.cc", "core/used.cc"]
    assert project.build().compiled == sorted([*shared, "alone.cc", "lib.cc", "second.cc"])
    assert project.marks() == {"base": "1"}
    assert "base/include/base.h" in project.record("build/Second.so")["inputs"]
    assert "core/used.cc" in project.record("build/Second.so")["inputs"]
    assert "-lm" in project.record("build/Lib.so")["flags"]["link"]
    assert project.build().did_nothing


def test_an_edit_rebuilds_what_depends_on_it_and_nothing_else(project):
    project.build()
    project.edit("base/base.cc", "=1>", "=2>")
    build = project.build()
    assert (build.compiled, build.ran) == (["base/base.cc"], ["helper:base", "op:Lib", "op:Second"])
    assert marks_in((project.root / "build/Second.so").read_bytes()) == {"base": "2"}
    assert project.library() == project.clean_build()


def test_a_removed_file_leaves_the_archive(project):
    project.build()
    (project.root / "base/base.cc").rename(project.root / "moved.cc")
    project.write("base/other.cc", "int other;")
    assert {error.code for error in project.attempt().errors} == {"symbol-undefined"}


def test_a_fresh_checkout_compiles_nothing(project):
    project.build()
    project.forget()
    assert project.build().calls == []


def test_a_helper_may_have_only_headers_or_a_librarys_name(project):
    project.write(
        "opbuild.toml",
        '[helpers.headers]\ninclude_dirs = ["base/include"]\n'
        '[helpers.Lib]\nsources = ["core/used.cc", "base/base.cc"]\n'
        'uses = ["headers"]\ndefines = ["OF_CORE=1"]\n'
        '[ops.Lib]\nsources = ["lib.cc"]\nuses = ["Lib"]',
    )
    assert project.build().ran == ["helper:Lib", "op:Lib"]


def test_a_helpers_openmp_reaches_the_link(project):
    project.write("base/base.cc", "#include <omp.h>\nint base() { return omp_get_max_threads(); }")
    project.build('helpers.base.copts=["-fopenmp"]')
    assert b"libgomp" in project.library()


@pytest.mark.parametrize(
    ("assignment", "message", "fix"),
    [
        ('ops.Lib.uses=["cor"]', "no helper named cor", "Did you mean core?"),
        ('helpers.base.uses=["zlib"]', "no helper named zlib", "Add a [helpers.zlib] table."),
        ('helpers.base.uses=["core"]', "in a cycle: ", "Merge these helpers into one."),
        ('helpers.base.uses=["base"]', "in a cycle: base, base", "Merge these helpers into one."),
    ],
)
def test_an_unknown_name_or_a_circle_is_a_config_error(project, assignment, message, fix):
    with pytest.raises(Failure) as raised:
        project.attempt(assignment)
    (finding,) = raised.value.findings
    assert (finding.code, finding.fix) == ("config-invalid", fix)
    assert message in finding.message
