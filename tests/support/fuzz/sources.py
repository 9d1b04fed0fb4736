"""The subject with a `sources` op, which gives the compiler and the linker every kind of input."""

import os
import sys
import tempfile
from functools import cache
from pathlib import Path

from support.fuzz.subject import ABSENT, CONFIG, Subject, links, numbered
from support.tiny_project import TinyProject
from support.toolbox import call

GENERATED = "made/made.h"
TABLE = f"""\
[tensorflow]
python = "{sys.executable}"

[generate.made]
command = [GENERATOR, "{GENERATED}"]
inputs = ["data/*.txt"]
outputs = ["{GENERATED}"]

[helpers.core]
sources = ["core/*.cc"]

[ops.Lib]
sources = ["src/*.cc"]
uses = ["core"]
include_dirs = ["include", "linked", "made"]
defines = ["FLAG=#N#"]
copts = ["@compile.rsp"]
lib_dirs = ["first", "lib"]
libs = ["static", "lib/libthin.a", "shared", "script"]
linkopts = ["-nostdlib", "-Wl,@link.rsp", "-Wl,--version-script=exports.map"]
"""
A_SOURCE = """\
#include "h.h"
#include "chosen.h"
#include <linked.h>
#include <ambient.h>
#include <made.h>
extern "C" int in_static(), in_thin(), in_shared(), in_script(), in_helper();
int a[] = {#N#, H, CHOSEN, LINKED, AMBIENT, MADE};
int calls() { return in_static() + in_thin() + in_shared() + in_script() + in_helper(); }
"""
SOURCES = {
    "src/a.cc": numbered(A_SOURCE),
    "src/b.cc": numbered("int b[] = {#N#, FLAG, RESPONSE, NESTED, FORCED};\n"),
    "src/c.cc": [ABSENT, *numbered("int c = 1#N#;\n", 2)],
}
HELPER_SOURCES = {
    "core/used.cc": numbered('extern "C" int in_helper() { return #N#; }\n'),
    "core/unused.cc": [ABSENT, *numbered("int unused = 1#N#;\n", 2)],
}
IN_PYTHON = """\
import glob, os, sys
from tools import digit
data = "".join(open(name).read() for name in [*sorted(glob.glob("data/*.txt")), ".unlisted"])
open(sys.argv[1], "w").write(f"#define MADE 1#N#{digit.DIGIT}{data}{os.environ['DIGIT']}\\n")
"""
IN_SHELL = 'echo "#define MADE 2#N#$(cat data/*.txt .unlisted)$DIGIT" > "$1"\n'
READ_BY_BOTH_GENERATORS = {
    "data/a.txt": numbered("#N#"),
    "data/b.txt": [ABSENT, *numbered("#N#", 2)],
    ".unlisted": numbered("#N#"),
    "$DIGIT": numbered("#N#"),
}
READ_IN_PYTHON = {
    "tools/make.py": numbered(IN_PYTHON, 2),
    "tools/digit.py": numbered("DIGIT = #N#"),
}
READ_IN_SHELL = {"make.sh": numbered(IN_SHELL, 2)}
GENERATORS = ['"python", "-m", "tools.make"', '"sh", "make.sh"']
READ_BY_EVERY_COMPILE = {
    CONFIG: [
        text.replace("GENERATOR", each)
        for text, each in zip(numbered(TABLE, 2), GENERATORS, strict=True)
    ],
    "compile.rsp": numbered("-DRESPONSE=#N# @nested.rsp\n"),
    "nested.rsp": numbered("-DNESTED=#N# -include forced.h\n"),
    "forced.h": numbered("#define FORCED #N#\n"),
    "$CPATH": ["ambient/one", "ambient/two"],
}
HEADERS = {
    "include/h.h": numbered("#define H #N#\n"),
    "src/h.h": [ABSENT, *numbered("#define H 1#N#\n", 2)],
    "src/chosen.h": links("../headers/one.h", "../headers/two.h"),
    "headers/one.h": numbered("#define CHOSEN 1#N#\n"),
    "headers/two.h": numbered("#define CHOSEN 2#N#\n"),
    "linked": links("versions/one", "versions/two"),
    "versions/one/linked.h": numbered("#define LINKED 1#N#\n"),
    "versions/two/linked.h": numbered("#define LINKED 2#N#\n"),
    "ambient/one/ambient.h": numbered("#define AMBIENT 1#N#\n"),
    "ambient/two/ambient.h": numbered("#define AMBIENT 2#N#\n"),
}
_clean_libraries = {}


@cache
def read_by_the_link():
    """Return the link's inputs. The binary ones are made once in a process."""
    archive = "ar rcsD made x.o"
    shared = "gcc -shared -nostdlib x.o -o made -Wl,-soname,libshared.so"
    return {
        "link.rsp": numbered("--defsym=response=#N# @more.rsp\n"),
        "more.rsp": numbered("--defsym=nested=#N#\n"),
        "exports.map": numbered("V#N# { global: *; };\n"),
        "lib/libstatic.a": [_made("in_static", value, archive) for value in (11, 12)],
        "first/libstatic.a": [ABSENT, _made("in_static", 21, archive)],
        "lib/libthin.a": [_thin_archive("one.o"), _thin_archive("two.o")],
        "lib/one.o": [_made("in_thin", value) for value in (11, 12, 13)],
        "lib/two.o": [_made("in_thin", value) for value in (21, 22, 23)],
        "lib/libshared.so": links("libshared.so.1", "libshared.so.2"),
        "lib/libshared.so.1": [_made("in_shared", 1, f"{shared}.1{minor}") for minor in "01"],
        "lib/libshared.so.2": [_made("in_shared", 1, f"{shared}.2{minor}") for minor in "01"],
        "lib/libscript.so": ["INPUT(lib/script1.o)\n", "INPUT(lib/script2.o)\n"],
        "lib/script1.o": [_made("in_script", value) for value in (11, 12)],
        "lib/script2.o": [_made("in_script", value) for value in (21, 22)],
    }


def _made(function, value, command="mv x.o made"):
    """Return the file `made` that a command makes of x.o, an object with one function."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "x.c").write_text(f"int {function}() {{ return {value}; }}")
        call("sh", "-c", f"gcc -fPIC -c x.c && {command}", cwd=folder)
        return os.fsdecode(Path(folder, "made").read_bytes())


def _thin_archive(member):
    return _made("in_thin", 0, f"mv x.o {member} && ar rcsTD made {member}")


class SourcesSubject(Subject):
    longest_build_seconds = 0.15

    def __init__(self, base):
        base.mkdir(exist_ok=True)
        inputs = SOURCES | READ_BY_EVERY_COMPILE | HEADERS | read_by_the_link()
        inputs |= HELPER_SOURCES | READ_BY_BOTH_GENERATORS | READ_IN_PYTHON | READ_IN_SHELL
        super().__init__(TinyProject(base), inputs)
        self._compiled = set()
        self._linked = set()

    @property
    def is_observed(self):
        return self.state[CONFIG] == 0

    def clone(self):
        root = self.project.root
        self.project.root = root.with_name(f"{root.name}-clone")

    def clean_library(self):
        link = self._link()
        if link not in _clean_libraries:
            _clean_libraries[link] = self.project.clean_build()
        return _clean_libraries[link]

    def check_work(self, build):
        compiles, link = self._compiles(), self._link()
        expected = sorted(source for source, *_ in compiles - self._compiled)
        assert build.compiled == expected, (build.compiled, expected, build.reason)
        if link in self._linked:
            assert build.calls == [], (build.calls, build.reason)
        self._compiled |= compiles
        self._linked.add(link)

    def _compiles(self):
        """Return each compile of this state: its source, and the contents of all that it reads."""
        compiles = set()
        for source in SOURCES:
            read = [source, *READ_BY_EVERY_COMPILE]
            if source == "src/a.cc":
                read += [*self._included_headers()]
            if self.content(source) is not ABSENT:
                made = self._generated() if source == "src/a.cc" else None
                compiles.add((source, made, *map(self.content, read)))
        for source in HELPER_SOURCES:
            if self.content(source) is not ABSENT:
                compiles.add((source, self.content(source), self.content("$CPATH")))
        return frozenset(compiles)

    def _generated(self):
        """Return what the generated header is made of. Different inputs may give the same."""
        own = READ_IN_PYTHON if self.is_observed else READ_IN_SHELL
        data = "".join(self.content(name) or "" for name in READ_BY_BOTH_GENERATORS)
        return (*map(self.content, own), data)

    def _included_headers(self):
        headers = [
            self.content("src/chosen.h").target.removeprefix("../"),
            f"{self.content('linked').target}/linked.h",
            f"{self.content('$CPATH')}/ambient.h",
        ]
        if self.content("src/h.h") is ABSENT:
            return ["include/h.h", *headers]
        return ["src/h.h", *headers]

    def _link(self):
        return (self._compiles(), *(self.state[name] for name in read_by_the_link()))
