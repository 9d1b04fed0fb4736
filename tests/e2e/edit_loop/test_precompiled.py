"""Precompiled headers never change what a file means, and never go stale.

Most of these use a tiny header in TensorFlow's place, with the real g++ and clang.
"""

import shutil
import time

import psutil
import pytest

from opbuild.steps.ops.pch.header import PchCache
from opbuild.tools.cxx import preamble
from support import ops, tiny, toolbox
from support.toolbox import NEW, OLD

HEAVY = """#pragma once
#include <sysexits.h>
#ifndef MODE
#define MODE 1
#endif
inline int mode() { return MODE + EX_OK; }
"""
BODY = "int f() { return mode() + 100; }\n"


def wait_for_builder(root):
    while PchCache(root / ".opbuild/pch").is_running():
        time.sleep(0.05)


def log(root, name="Lib"):
    return (root / f".opbuild/logs/op-{name}.log").read_text()


class Loop:
    def __init__(self, project):
        self.root, self.write = project.root, project.write
        self.tensorflow = project.bin / "tensorflow"
        self.write(self.tensorflow / "heavy.h", HEAVY)
        self.write("opbuild.toml", '[ops.Lib]\nsources = ["a.cc"]\ninclude_dirs = ["include"]\n')

    def edit(self, *assignments):
        """Change the code, build, and check the result against a clean build."""
        with (self.root / "a.cc").open("a") as source:
            source.write(f"int edit{time.time_ns()}() {{ return 1; }}\n")
        report = tiny.build(self.root, *assignments, tensorflow=self.tensorflow)
        wait_for_builder(self.root)
        built = None if report.exit_code else (self.root / tiny.LIBRARY).read_bytes()
        assert built == tiny.clean_build(self.root, tensorflow=self.tensorflow)
        return report

    def warm(self, source):
        self.write("a.cc", source)
        for _ in range(3):
            self.edit()

    @property
    def used_header(self):
        return "-Winvalid-pch" in log(self.root) and "compiler rejected" not in log(self.root)


@pytest.fixture(
    params=["g++", pytest.param("clang++", marks=[pytest.mark.clang, pytest.mark.full])]
)
def loop(request, project, monkeypatch):
    monkeypatch.setenv("CXX", str(toolbox.compiler(request.param)))
    monkeypatch.setenv("OPBUILD_CACHE_DIR", project.env["OPBUILD_CACHE_DIR"])
    monkeypatch.delenv("CI", raising=False)
    return Loop(project)


def test_one_is_built_once_a_file_is_being_edited(loop):
    loop.write("a.cc", '#include "heavy.h"\n' + BODY)
    loop.edit()
    assert not (loop.root / ".opbuild/pch").exists()
    loop.edit()
    assert "now being built in the background" in log(loop.root)
    loop.edit()
    assert loop.used_header
    loop.edit()
    assert " -E " not in log(loop.root)
    loop.edit("build.pch=false")
    assert "build.pch is false" in log(loop.root)


def test_a_file_that_has_never_compiled_gets_one(loop):
    loop.write("own.h", "")
    loop.write("a.cc", f'#include "heavy.h"\n#include "own.h"\nint a = unknown;\n{BODY}')
    assert loop.edit().exit_code == 1
    assert loop.edit().exit_code == 1
    assert loop.used_header
    loop.edit()
    assert " -E " not in log(loop.root)
    loop.write("own.h", "#define unknown 1")
    assert loop.edit().exit_code == 0
    assert loop.used_header
    assert " -E " in log(loop.root)


def test_after_an_include_is_added_the_old_header_serves_until_the_new_is_built(loop):
    loop.warm('#include "heavy.h"\n' + BODY)
    loop.write("a.cc", '#include "heavy.h"\n#include <stddef.h>\n' + BODY)
    loop.edit()
    assert loop.used_header
    assert "now being built in the background" in log(loop.root)


def test_none_is_built_while_a_header_is_missing(loop):
    loop.warm('#include "heavy.h"\n#include "absent.h"\n' + BODY)
    assert not (loop.root / ".opbuild/pch").exists()


def test_none_is_built_in_ci(loop, monkeypatch):
    monkeypatch.setenv("CI", "true")
    loop.warm('#include "heavy.h"\n' + BODY)
    assert not (loop.root / ".opbuild/pch").exists()


def test_a_leading_define_keeps_its_effect_and_its_edits_count(loop):
    loop.warm('#define MODE 2\n#include "heavy.h"\n' + BODY)
    assert loop.used_header
    loop.write("a.cc", '#define MODE 3\n#include "heavy.h"\n' + BODY)
    loop.edit()


def test_a_local_header_stays_out_of_it(loop):
    text = '#ifndef OWN_H\n#define OWN_H\n#include "heavy.h"\nconst int k = {};\n#endif\n'
    loop.write("own.h", text.format(1))
    loop.warm('#include "own.h"\nint f() { return k; }\n')
    loop.write("own.h", text.format(2))
    loop.edit()
    assert loop.used_header


def test_a_header_that_shadows_one_inside_it(loop):
    loop.warm('#include "heavy.h"\n' + BODY)
    loop.write("include/sysexits.h", "#define EX_OK 7\n")
    assert (
        tiny.build(loop.root, dry_run=True, tensorflow=loop.tensorflow).steps[-1].state == "stale"
    )
    loop.edit()
    assert not loop.used_header
    loop.edit()
    assert loop.used_header
    loop.write("include/sysexits.h", "#define EX_OK 8\n")
    loop.edit()


def test_a_missing_include_still_fails(loop):
    loop.write(loop.tensorflow / "other.h", "#pragma once\nconst int other = 1;\n")
    loop.warm('#include "heavy.h"\n#include "other.h"\nint f() { return other; }\n')
    assert loop.used_header
    loop.write("a.cc", '#include "heavy.h"\nint f() { return other; }\n')
    assert loop.edit().exit_code == 1


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ('#include "heavy.h"\n#include "unguarded.h"\n', "would change the preprocessor"),
        ('#ifdef MODE\n#define AGAIN\n#endif\n#include "heavy.h"\n', "read twice"),
        ('int first;\n#include "heavy.h"\n', "before TensorFlow's headers"),
    ],
    ids=["unguarded", "read-twice", "code-first"],
)
def test_where_it_would_differ_the_file_is_compiled_plainly(loop, source, why):
    loop.write(loop.tensorflow / "unguarded.h", "extern int declared;\n")
    loop.warm(source + BODY)
    assert not loop.used_header
    assert why in log(loop.root)


def test_a_locked_build_redoes_what_they_may_have_marked(loop):
    loop.write("opbuild.toml", '[ops.Lib]\nsources = ["a.cc"]\ncopts = ["-g"]\n')
    for number in range(3):
        loop.write("a.cc", f"#include <heavy.h>\nint f() {{ return mode() + {number}; }}\n")
        tiny.build(loop.root, tensorflow=loop.tensorflow)
        wait_for_builder(loop.root)
    assert loop.used_header
    step = tiny.build(loop.root, wants_exact_bytes=True, tensorflow=loop.tensorflow).steps[-1]
    assert step.reason == "it was compiled with a precompiled header"
    clean = tiny.clean_build(loop.root, tensorflow=loop.tensorflow)
    assert (loop.root / tiny.LIBRARY).read_bytes() == clean


def test_a_damaged_one_is_not_used(loop):
    loop.warm('#include "heavy.h"\n' + BODY)
    (binary,) = loop.root.glob(".opbuild/pch/*/*.gch")
    binary.write_bytes(binary.read_bytes()[:-100])
    loop.edit()
    assert not loop.used_header


def test_the_state_folder_may_be_removed_while_the_builder_starts(loop, tmp_path):
    for number in range(2):
        loop.write("a.cc", f'#include "heavy.h"\nint n = {number};')
        tiny.build(loop.root, tensorflow=loop.tensorflow)
    (tmp_path / "trash").mkdir()
    (loop.root / ".opbuild").rename(tmp_path / "trash/.opbuild")
    wait_for_builder(tmp_path / "trash")
    assert loop.edit().exit_code == 0


def test_a_run_that_cleans_up_does_not_spoil_the_builders_work(loop, project, monkeypatch):
    sweeps = 'case "$*" in *-dM*) rm once 2>/dev/null && rm -rf .opbuild/tmp/*;; esac'
    monkeypatch.setenv("CXX", str(toolbox.script(project.cxx, f'{sweeps}\nexec g++ "$@"')))
    loop.write("once", "")
    loop.warm('#include "heavy.h"\n' + BODY)
    assert not (loop.root / "once").exists()
    assert loop.used_header


def test_the_builder_is_nice_and_clean_stops_it(loop, project, monkeypatch):
    slow = 'case "$*" in *c++-header*) echo $$ > builder; sleep 600;; esac\nexec g++ "$@"'
    monkeypatch.setenv("CXX", str(toolbox.script(project.cxx, slow)))
    for number in range(2):
        loop.write("a.cc", f'#include "heavy.h"\nint n = {number};')
        tiny.build(loop.root, tensorflow=loop.tensorflow)
    pid_file = loop.root / "builder"
    while not (pid_file.exists() and pid_file.read_text()):
        time.sleep(0.02)
    builder = psutil.Process(int(pid_file.read_text()))
    assert builder.nice() == 19
    project.opbuild("clean")
    assert not builder.is_running() or builder.status() == psutil.STATUS_ZOMBIE
    assert not (loop.root / ".opbuild").exists()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('// c\n/* #include "x" */ #include "heavy.h" // c\nint x;', ['#include "heavy.h"']),
        ('#include "heavy.h"\n#define LATER 1\nint x;\n#include "heavy.h"', ['#include "heavy.h"']),
        ("#define A \\\n 1\n#include <heavy.h>", ["#define A  1", "#include <heavy.h>"]),
        (
            '#if A\n#include "absent.h"\n#endif\n#include <heavy.h>',
            ["#if A", '#include "absent.h"', "#endif", "#include <heavy.h>"],
        ),
        ('#if A\n#include "heavy.h"\nint x;\n#endif', []),
        ('#pragma pack(1)\n#include "heavy.h"', []),
        ('#include NAME\n#include "heavy.h"', []),
    ],
)
def test_the_walk(project, source, expected):
    folder = str(project.write("tf/heavy.h", "").parent)

    def is_tensorflows(path):
        return path.startswith(folder)

    path = project.write("a.cc", source)
    found = preamble.prefixes(path, [folder], is_tensorflows, is_tensorflows)
    assert (found[-1].splitlines() if found else []) == expected


THREADED = ops.scale_op("Threaded", "7").replace(
    "for (int i",
    "y->flat<float>().device(c->eigen_cpu_device()) = c->input(0).flat<float>();\nfor (int i",
)
REAL = {
    "threads.cc": "#define EIGEN_USE_THREADS\n" + THREADED,
    "own.h": "#pragma once\n#define EIGEN_USE_THREADS\n" + ops.PRELUDE,
    "own.cc": '#include "own.h"\n' + ops.scale_op("Own", "7").replace(ops.PRELUDE, ""),
}


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("compiler", "release"),
    [
        ("g++", OLD),
        ("g++", NEW),
        pytest.param("clang++", NEW, marks=pytest.mark.clang),
    ],
    ids=str,
)
@pytest.mark.full
def test_real_kernels_give_identical_objects(project, compiler, release):
    def build(factor):
        for name, text in REAL.items():
            project.write(name, text.replace("(7)", f"({factor})"))
        project.opbuild("op", "Lib", env={"CI": "", "CXX": str(toolbox.compiler(compiler))})
        wait_for_builder(project.root)
        return {
            path.name: path.read_bytes() for path in project.root.glob(".opbuild/objects/*/*.o")
        }

    project.configure(release, '[ops.Lib]\nsources = ["*.cc"]\n')
    plain = build(1)
    build(2)
    shutil.rmtree(project.env["OPBUILD_CACHE_DIR"])
    assert build(1) == plain
    assert log(project.root).count("-Winvalid-pch") == len(plain) == 2
    assert "compiler rejected" not in log(project.root)
