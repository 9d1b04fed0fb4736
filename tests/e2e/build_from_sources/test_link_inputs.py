"""What a compiler or a linker reads through another file: a response file, an archive or a link.

A case is a generator. It prepares a project, yields for the first build, and then changes a file.
"""

import json

import pytest

from support.tiny_project import TinyProject
from support.toolbox import script

USES_X = 'extern "C" int x();\nint a() { return x(); }\n'
USES_VALUE = "int a = VALUE;\n"
INCLUDES_VALUE = f"#include <value.h>\n{USES_VALUE}"


@pytest.fixture
def project(tmp_path):
    return TinyProject(tmp_path)


def declare(project, source, **keys):
    project.write("a.cc", source)
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in keys.items()]
    project.write("opbuild.toml", '[ops.Lib]\nsources = ["a.cc"]\n' + "".join(lines))


def compile_x(project, folder, value, then="true"):
    """Write x.o in a folder, and run a command there."""
    project.write(f"{folder}/x.c", f"int x() {{ return {value}; }}")
    project.shell(f"cd '{folder}' && gcc -fPIC -c x.c && {then}")


def thin_archive_by_path(project):
    compile_x(project, ".", 1, "ar rcsT libdep.a x.o")
    declare(project, USES_X, libs=["libdep.a"])
    yield
    compile_x(project, ".", 2)


def thin_archive_by_name_with_a_member_elsewhere(project):
    compile_x(project, "some objects", 1)
    project.shell("mkdir lib && ar rcsT lib/libdep.a 'some objects/x.o'")
    declare(project, USES_X, libs=["dep"], lib_dirs=["lib"])
    yield
    compile_x(project, "some objects", 2)


def thin_archive_that_holds_an_archive(project):
    compile_x(project, "inner", 1, "ar rcs libinner.a x.o")
    project.shell("ar rcsT libdep.a inner/libinner.a")
    declare(project, USES_X, libs=["libdep.a"])
    yield
    compile_x(project, "inner", 2, "ar rcs libinner.a x.o")


def linker_script_as_a_library(project):
    compile_x(project, "one", 1)
    compile_x(project, "two", 2)
    project.write("lib/libdep.so", "INPUT(one/x.o)")
    declare(project, USES_X, libs=["dep"], lib_dirs=["lib"])
    yield
    project.write("lib/libdep.so", "INPUT(two/x.o)")


def object_that_a_linker_script_names(project):
    next(linker_script_as_a_library(project))
    yield
    compile_x(project, "one", 2)


def linker_script_that_names_no_file(project):
    project.write("lib/libdep.so", "number = 1;")
    declare(project, "", libs=["dep"], lib_dirs=["lib"])
    yield
    project.write("lib/libdep.so", "number = 2;")


def linker_script_that_another_includes(project):
    project.write("outer.ld", "INCLUDE inner.ld\n")
    project.write("inner.ld", "number = 1;")
    declare(project, "", linkopts=["outer.ld"])
    yield
    project.write("inner.ld", "number = 2;")


def included_linker_script_with_a_chosen_linker(project):
    next(linker_script_that_another_includes(project))
    declare(project, "", linkopts=["outer.ld", "-fuse-ld=bfd"])
    yield
    project.write("inner.ld", "number = 2;")


def linkers_response_file(project):
    project.write("link.rsp", "--defsym=number=1")
    declare(project, "", linkopts=["-Wl,@link.rsp"])
    yield
    project.write("link.rsp", "--defsym=number=2")


def linkers_response_file_after_xlinker(project):
    project.write("nested.rsp", "--defsym=number=1")
    declare(project, "", linkopts=["-Xlinker", "@link.rsp"])
    project.write("link.rsp", "--no-undefined -Xlinker @nested.rsp")
    yield
    project.write("nested.rsp", "--defsym=number=2")


def linkers_response_file_among_other_options(project):
    project.write("link.rsp", "--defsym=number=1")
    declare(project, "", linkopts=["-Wl,-O1,@link.rsp,--as-needed"])
    yield
    project.write("link.rsp", "--defsym=number=2")


def version_script_in_a_response_file(project):
    project.write("link.rsp", '"--version-script=my exports.map"')
    project.write("my exports.map", "V1 { global: *; };")
    declare(project, "int a;", linkopts=["-Wl,@link.rsp"])
    yield
    project.write("my exports.map", "V2 { global: *; };")


def library_folder_in_a_response_file(project):
    compile_x(project, "late", 1, "ar rcs libdep.a x.o")
    project.write("link.rsp", "-Learly -Llate -ldep")
    declare(project, USES_X, linkopts=["@link.rsp"])
    yield
    compile_x(project, "early", 2, "ar rcs libdep.a x.o")


def library_folder_given_to_the_linker(project):
    compile_x(project, "late", 1, "ar rcs libdep.a x.o")
    declare(project, USES_X, linkopts=["-Wl,-L,early,-L,late,-ldep"])
    yield
    compile_x(project, "early", 2, "ar rcs libdep.a x.o")


def nested_response_file(project):
    project.write("outer.rsp", "@inner.rsp")
    project.write("inner.rsp", "-DVALUE=1")
    declare(project, USES_VALUE, copts=["@outer.rsp"])
    yield
    project.write("inner.rsp", "-DVALUE=2")


def preprocessors_response_file(project):
    project.write("cpp.rsp", "-DVALUE=1")
    declare(project, USES_VALUE, copts=["-Wp,@cpp.rsp"])
    yield
    project.write("cpp.rsp", "-DVALUE=2")


def assemblers_response_file(project):
    project.write("as.rsp", "--defsym number=1")
    declare(project, 'asm(".data\\n.long number");', copts=["-Wa,@as.rsp"])
    yield
    project.write("as.rsp", "--defsym number=2")


def include_folder_in_a_response_file(project):
    project.write("late/value.h", "#define VALUE 1")
    project.write("flags.rsp", "-Iearly\n-I late\n")
    declare(project, INCLUDES_VALUE, copts=["@flags.rsp"])
    yield
    project.write("early/value.h", "#define VALUE 2")


def link_to_a_shared_library(project):
    for version in (1, 2):
        name = f"libdep.so.{version}"
        compile_x(project, "lib", 1, f"gcc -shared x.o -Wl,-soname,{name} -o {name}")
    project.link("lib/libdep.so", "libdep.so.1")
    declare(project, USES_X, libs=["dep"], lib_dirs=["lib"])
    yield
    project.link("lib/libdep.so", "libdep.so.2")


@pytest.mark.parametrize(
    "case",
    [
        thin_archive_by_path,
        thin_archive_by_name_with_a_member_elsewhere,
        thin_archive_that_holds_an_archive,
        linker_script_as_a_library,
        object_that_a_linker_script_names,
        linker_script_that_names_no_file,
        linker_script_that_another_includes,
        included_linker_script_with_a_chosen_linker,
        linkers_response_file,
        linkers_response_file_after_xlinker,
        linkers_response_file_among_other_options,
        version_script_in_a_response_file,
        library_folder_in_a_response_file,
        library_folder_given_to_the_linker,
        nested_response_file,
        preprocessors_response_file,
        assemblers_response_file,
        include_folder_in_a_response_file,
        link_to_a_shared_library,
    ],
)
def test_a_change_is_caught(project, case):
    phases = case(project)
    next(phases)
    project.build()
    before = project.library()
    assert project.build().did_nothing

    next(phases, None)

    project.build()
    assert before != project.library() == project.clean_build()
    assert project.build().did_nothing


def test_a_response_file_that_names_itself_is_the_compilers_error(project):
    project.write("loop.rsp", "@loop.rsp")
    declare(project, "", copts=["@loop.rsp"])
    assert [error.code.value for error in project.attempt().errors] == ["build-failed"]


def folder_link_and_header(project):
    project.link("inc", "v1")
    return "-c", "ln -sfn v2 inc"


def link_behind_a_link(project):
    project.link("inc", "current")
    project.link("current", "v1")
    return "-c", "ln -sfn v2 current"


def header_link(project):
    project.link("inc/value.h", "../v1/value.h")
    return "-c", "ln -sfn ../v2/value.h inc/value.h"


def folder_swapped_by_renaming(project):
    project.shell("cp -a v1 inc")
    return "-c", "mv inc old && mv v2 inc"


def library_folder_link(project):
    for value in (1, 2):
        compile_x(project, f"v{value}", value, "ar rcs libdep.a x.o")
    project.link("lib", "v1")
    declare(project, USES_X, libs=["dep"], lib_dirs=["lib"])
    return "-ldep", "ln -sfn v2 lib"


@pytest.mark.parametrize(
    "case",
    [
        folder_link_and_header,
        link_behind_a_link,
        header_link,
        folder_swapped_by_renaming,
        library_folder_link,
    ],
)
def test_a_path_that_leads_elsewhere_while_the_tool_runs(project, case):
    """A case returns a word of the command after which to act, and what to do then."""
    for value in (1, 2):
        project.write(f"v{value}/value.h", f"#define VALUE {value}\n")
    declare(project, INCLUDES_VALUE, include_dirs=["inc"])
    word, action = case(project)
    once = f'case " $* " in *" {word} "*) if rm once 2>/dev/null; then {action}; fi;; esac'
    script(project.cxx, f'g++ "$@" || exit\n{once}')
    project.write("once", "")
    project.build()
    before = project.library()

    project.build()

    assert before != project.library() == project.clean_build()
    project.forget()
    project.build()
    assert project.library() == project.clean_build()


def test_a_linked_state_folder_does_not_reach_the_library(project, tmp_path):
    """gold writes the path of its output into a library that uses versioned symbols."""
    declare(project, '#include <stdio.h>\nint a() { return puts(""); }')
    (tmp_path / "scratch").mkdir()
    project.link(".opbuild", "../scratch")
    project.build()
    assert project.library() == project.clean_build()
