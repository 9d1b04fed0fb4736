"""Files that a source only probes for, or embeds, however the name is spelled."""

import pytest

from support.tiny_project import TinyProject

BRANCHES = '#if PROBE\nchar m[] = "<value=2>";\n#else\nchar m[] = "<value=1>";\n#endif\n'
PROBES = {
    "a macro": ('#define NAME "extra.h"', "__has_include(NAME)"),
    "a define of the config": ("", "__has_include(FROM_CONFIG)"),
    "a chain": ("#define A <extra.h>\n#define B \\\n A", "__has_include(B)"),
    "a wrapper": ("#define HAS(x) __has_include(x)", "HAS(<extra.h>)"),
    "a wrapper of a macro": ("#define HAS(x) __has_include(x)", "HAS(FROM_CONFIG)"),
}


def declare(tmp_path, source):
    project = TinyProject(tmp_path)
    keys = 'include_dirs = ["."]\ndefines = [\'FROM_CONFIG="extra.h"\']'
    project.write_all({"opbuild.toml": f'[ops.Lib]\nsources = ["a.cc"]\n{keys}', "a.cc": source})
    project.build()
    return project


@pytest.mark.parametrize("kind", PROBES)
def test_a_header_that_a_probe_names_through_a_macro_is_an_input(tmp_path, kind):
    macros, probe = PROBES[kind]
    project = declare(tmp_path, f"{macros}\n{BRANCHES.replace('PROBE', probe)}")
    assert project.build().did_nothing
    project.write("extra.h", "")
    project.build()
    assert project.marks() == {"value": "2"}


def test_a_name_that_the_preprocessor_puts_together_is_compiled_every_time(tmp_path):
    probe = "__has_include(TEXT(extra.h))"
    project = declare(tmp_path, f"#define TEXT(x) #x\n{BRANCHES.replace('PROBE', probe)}")
    project.write("extra.h", "")
    assert "cannot tell which file __has_include(TEXT(" in project.build().reason
    assert project.marks() == {"value": "2"}
    project.forget()
    assert project.build().compiled == ["a.cc"]


def test_a_file_that_a_macro_embeds_is_an_input(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/data.bin").write_text("<value=1>")
    macro = '#define EMBED(file) asm(".section .rodata\\n.incbin \\"" file "\\"\\n.text")'
    project = declare(tmp_path, f'{macro}\nEMBED("data.bin");\n')
    project.write("data.bin", "<value=2>")
    project.build()
    assert project.marks() == {"value": "2"}
