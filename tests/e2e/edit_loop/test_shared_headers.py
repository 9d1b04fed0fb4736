"""Files that begin alike share one precompiled header, which never changes the result.

Most of these use a tiny header in TensorFlow's place, with the real g++ and clang.
"""

import re
import shutil
import time
from pathlib import Path

import pytest

from opbuild.steps.ops.pch.header import PchCache
from opbuild.steps.ops.shared_headers import longest_shared
from support import ops, tiny, toolbox
from support.toolbox import NEW, OLD

FOLDER = "tensorflow/core/framework"
HEAVY = f'#include "{FOLDER}/heavy.h"\n'
HEAVY_TEXT = """#pragma once
#include <sysexits.h>
#ifndef MODE
#define MODE 1
#endif
template <class T> T mode() { return MODE + EX_OK; }
"""
CONFIG = '[build]\njobs = 1\n[ops.Lib]\nsources = ["*.cc"]\ninclude_dirs = ["include"]\n'


class Library:
    """Four files, which are enough to share a header with either compiler and one job."""

    def __init__(self, project, is_clang):
        self.project, self.root, self.is_clang = project, project.root, is_clang
        self.tensorflow = project.bin / "tensorflow"
        self.header("heavy.h", HEAVY_TEXT)
        project.write("opbuild.toml", CONFIG)
        self.write("abcd", HEAVY)

    def header(self, name, text):
        self.project.write(self.tensorflow / FOLDER / name, text)
        return f'#include "{FOLDER}/{name}"\n'

    def write(self, names, start, value="mode<int>()"):
        for name in names:
            self.project.write(f"{name}.cc", f"{start}int {name}() {{ return {value}; }}\n")

    def before(self, words, action, monkeypatch):
        """Run a shell command before each compiler command that has these words."""
        real = toolbox.compiler("clang++" if self.is_clang else "g++")
        text = f'case "$*" in *"{words}"*) {action};; esac\nexec {real} "$@"'
        monkeypatch.setenv("CXX", str(toolbox.script(self.project.cxx, text)))

    def build(self, *assignments, **options):
        return tiny.build(self.root, *assignments, tensorflow=self.tensorflow, **options)

    def build_and_compare(self, **options):
        """Build, and compare with a build in another folder that has an empty cache."""
        assert self.build(**options).exit_code == 0
        assert self.bytes == tiny.clean_build(self.root, tensorflow=self.tensorflow)

    @property
    def bytes(self):
        return (self.root / tiny.LIBRARY).read_bytes()

    @property
    def log(self):
        return "".join(path.read_text() for path in self.root.glob(".opbuild/logs/*-*.log"))

    @property
    def precompiles(self):
        return self.log.count("-x c++-header")

    @property
    def users(self):
        """The first letters of the files that were compiled with a precompiled header."""
        return "".join(sorted(re.findall(r"-Winvalid-pch .* -c (\w)\w*\.cc", self.log)))


@pytest.fixture(params=["g++", pytest.param("clang++", marks=pytest.mark.clang)])
def library(request, project, monkeypatch):
    monkeypatch.setenv("CXX", str(toolbox.compiler(request.param)))
    monkeypatch.setenv("OPBUILD_CACHE_DIR", project.env["OPBUILD_CACHE_DIR"])
    monkeypatch.setenv("CI", "true")
    return Library(project, request.param == "clang++")


@pytest.mark.parametrize("options", [{}, {"force": True}, {"wants_exact_bytes": True}], ids=str)
def test_every_kind_of_first_build_parses_the_headers_once(library, options):
    library.build_and_compare(**options)
    assert (library.precompiles, library.users) == (1, "abcd")
    assert {step.state for step in library.build(wants_exact_bytes=True).steps} == {"fresh"}


def test_a_warm_cache_gives_the_same_bytes_and_needs_no_header(library):
    library.build()
    cold = library.bytes
    for folder in (".opbuild", "build"):
        shutil.rmtree(library.root / folder)
    library.build()
    assert (library.bytes, library.precompiles) == (cold, 0)


def test_with_a_partly_warm_cache_only_clang_needs_the_header(library):
    library.build()
    shutil.rmtree(library.root / ".opbuild")
    library.write("a", HEAVY, "mode<long>() + 1")
    library.build_and_compare()
    assert library.users == ("a" if library.is_clang else "")


def test_an_edit_uses_the_header_at_once(library):
    library.build()
    library.write("a", HEAVY, "2")
    library.build_and_compare()
    assert (library.precompiles, library.users) == (0, "a")


def test_only_the_common_start_is_shared(library):
    other = library.header("other.h", "#pragma once\nconst int other = 1;\n")
    library.write("ab", HEAVY + other, "other")
    library.write("e", "#define MODE 2\n" + HEAVY)
    library.write("f", "int first;\n" + HEAVY)
    library.build_and_compare()
    assert library.users == "abcd"
    shared = library.bytes
    library.build("build.pch=false", force=True)
    assert (library.users, library.is_clang or library.bytes == shared) == ("", True)


def test_a_file_does_not_get_a_header_that_it_forgot(library):
    other = library.header("other.h", "#pragma once\nconst int other = 1;\n")
    library.write("abcd", HEAVY + other, "other")
    library.write("e", HEAVY, "other")
    library.write("a", HEAVY + other, "unknown")
    messages = " ".join(found.message for found in library.build().findings)
    assert sorted(re.findall(r"\w\.cc", messages)) == ["a.cc", "e.cc"]


def test_a_file_whose_tokens_would_change_is_compiled_plainly(library):
    start = HEAVY + library.header("unguarded.h", "extern int declared;\n")
    library.write("abcd", start)
    library.build_and_compare()
    assert library.users == ""
    assert "would change the preprocessor" in library.log


def test_a_header_that_shadows_one_inside_it(library):
    library.build()
    before = library.bytes
    library.project.write("include/sysexits.h", "#define EX_OK 7\n")
    library.build_and_compare()
    assert library.bytes != before


@pytest.mark.parametrize("setting", ["build.pch=false", 'build.copts=["-g"]'])
def test_none_is_shared_if_that_is_off_or_would_show_in_debug_information(library, setting):
    assert library.build(setting).exit_code == 0
    assert library.precompiles == 0


def test_gcc_shares_none_if_the_jobs_are_enough(library):
    library.build("build.jobs=2")
    assert library.users == ("abcd" if library.is_clang else "")


def test_two_libraries_build_one_header_once(library):
    library.write("efghijklmn", HEAVY)
    tables = '[ops.Lib]\nsources = ["[a-g].cc"]\n[ops.Two]\nsources = ["[h-n].cc"]\n'
    library.project.write("opbuild.toml", f"[build]\njobs = 2\n{tables}")
    assert library.build(force=True).exit_code == 0
    assert (library.precompiles, library.users) == (1, "abcdefghijklmn")


@pytest.mark.parametrize("command", ["c++-header", "-dM", "prefix.h -P"])
def test_if_preparing_the_header_is_killed_the_build_goes_on(library, monkeypatch, command):
    library.before(command, "[ -e full ] && kill -9 $$", monkeypatch)
    full = library.project.write("full", "")
    assert library.build().exit_code == 0
    assert library.users == ""
    locked = library.build(wants_exact_bytes=True)
    assert ["was killed" in found.message for found in locked.findings][:1] == [
        True
    ] * library.is_clang
    full.unlink()
    library.build_and_compare(wants_exact_bytes=True)


@pytest.mark.parametrize("edited", ["common.h", "d.cc", "include/sysexits.h"])
def test_an_edit_after_the_header_was_built_is_not_lost(library, monkeypatch, edited):
    start = f"#define MODE 1\n{HEAVY}"
    library.project.write_all({"common.h": start, "include/sysexits.h": "#define EX_OK 1\n"})
    library.write("abc", '#include "common.h"\n')
    library.write("d", start)
    library.before("-c b.cc", f"rm once 2>/dev/null && sed -i 's/ 1$/ 2/' {edited}", monkeypatch)
    library.project.write("once", "")
    library.build()
    assert " 2\n" in (library.root / edited).read_text()
    library.build_and_compare(wants_exact_bytes=True)


def test_if_its_own_header_is_rejected_a_file_uses_the_shared_one(library, monkeypatch):
    monkeypatch.delenv("CI")
    rejects = (
        'for w; do grep -qs other.h "$w" && case $w in *prefix.h) echo PCH; exit 1;; esac; done'
    )
    library.before("-Winvalid-pch", rejects, monkeypatch)
    start = HEAVY + library.header("other.h", "#pragma once\n")
    for value in "123":
        library.write("a", start, value)
        library.build_and_compare()
        while PchCache(library.root / ".opbuild/pch").is_running():
            time.sleep(0.05)
    assert "the compiler rejected" in library.log
    assert library.users == "aa"


def test_a_header_that_once_failed_to_compile_is_tried_again(library):
    broken = library.project.write("include/sysexits.h", "#error\n")
    assert library.build().exit_code == 1
    broken.unlink()
    library.build_and_compare()
    assert library.users == "abcd"


def test_the_longest_start_that_enough_files_have_is_chosen():
    prefixes = {Path(name): ["x", "xy"] for name in "abc"}
    prefixes |= {Path(name): ["x", f"x{name}"] for name in "def"}
    assert "/".join(longest_shared(prefixes, 3).values()) == "xy/xy/xy/x/x/x"
    assert "/".join(longest_shared(prefixes, 4).values()) == "x/x/x/x/x/x"
    assert longest_shared(prefixes, 7) == {}


@pytest.mark.tensorflow
@pytest.mark.full
@pytest.mark.parametrize("release", [OLD, NEW], ids=str)
@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++", marks=pytest.mark.clang)])
def test_real_kernels_have_the_same_bytes_in_any_folder(project, compiler, release):
    for name in ("One", "Two", "Three", "Four"):
        project.write(f"{name}.cc", "#define EIGEN_USE_THREADS\n" + ops.scale_op(name, "7"))
    project.configure(release, '[build]\njobs = 1\n[ops.Lib]\nsources = ["*.cc"]\n')
    other = shutil.copytree(project.root, project.root.with_name("elsewhere"))

    def build(root, *arguments):
        shutil.rmtree(project.env["OPBUILD_CACHE_DIR"], ignore_errors=True)
        cxx = {"CXX": str(toolbox.compiler(compiler))}
        project.opbuild("op", "--config", root / "opbuild.toml", *arguments, env=cxx)
        return (root / tiny.LIBRARY).read_bytes()

    shared = build(project.root)
    assert (project.root / ".opbuild/logs/op-Lib.log").read_text().count("-Winvalid-pch") == 4
    # g++ must give the bytes of a build without the header too.
    assert build(other, f"--set=build.pch={str(compiler != 'g++').lower()}") == shared
