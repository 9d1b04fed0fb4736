"""The subject with Bazel's own C++ rules, in which an edit to the target's files is replayed."""

from support.fuzz.subject import ABSENT, CONFIG, Subject, links, numbered
from support.tiny_project import marked, marks_in

BUILD = """\
load("//:options.bzl", "COPTS")
cc_library(name = "dep", srcs = ["dep.c"], hdrs = ["dep.h", "both.h"], alwayslink = 1)
cc_binary(
    name = "lib.so",
    srcs = ["main.c", "other.c", "own.h", "inner.h", "linked.h", "both.h"],
    copts = COPTS + ["-DBUILD=#N#"],
    deps = [":dep"],
    linkshared = 1,
)
"""
MAIN = """\
#include "own.h"
#include "dep.h"
#include "linked.h"
#define TEXT(value) #value
#define MARK(name, value) char mark_##name[] = "<" #name "=" TEXT(value) ">";
MARK(main, #N#) MARK(own, OWN) MARK(header, HEADER) MARK(linked, LINKED)
MARK(build, BUILD) MARK(bzl, BZL) MARK(rc, RC) MARK(flag, FLAG)
"""
DEPENDENCY = f'#include "both.h"\nchar mark_both[] = "<both=" BOTH ">";\n{marked("#N#", "dep")}'
INPUTS = {
    "BUILD": numbered(BUILD, 2),
    "options.bzl": numbered('COPTS = ["-DBZL=#N#"]\n', 2),
    ".bazelrc": numbered("build --copt=-DRC=#N#\n", 2),
    "main.c": numbered(MAIN),
    "other.c": numbered(marked("#N#", "other")),
    "own.h": [*numbered("#define OWN #N#\n", 2), '#include "inner.h"\n'],
    "inner.h": numbered("#define OWN 1#N#\n"),
    "linked.h": links("../one.h", "../two.h"),
    "../one.h": numbered("#define LINKED 1#N#\n"),
    "../two.h": numbered("#define LINKED 2#N#\n"),
    "both.h": numbered('#define BOTH "#N#"\n', 2),
    "dep.h": numbered("#define HEADER #N#\n", 2),
    "dep.c": numbered(DEPENDENCY, 2),
    "notes.txt": [ABSENT, "Unrelated."],
    "$CI": [ABSENT, "false", "true"],
}


class NativeSubject(Subject):
    longest_build_seconds = 0.5
    often_edited = ("main.c", "other.c", "own.h", "inner.h")

    def __init__(self, workspace):
        workspace.reset()
        workspace.use_native_rules(["--copt=-DFLAG=#N#"])
        config = (workspace.root / CONFIG).read_text()
        super().__init__(workspace, {CONFIG: numbered(config, 2), **INPUTS})

    def clone(self):
        self.project.forget()

    def is_clean(self, library):
        """Compare the marks that each input leaves. test_replay.py compares bytes with Bazel's."""
        state = self.state
        linked = self.content("linked.h").target
        expected = {
            "main": state["main.c"],
            "other": state["other.c"],
            "own": [0, 1, 10 + state["inner.h"]][state["own.h"]],
            "linked": 10 * (state["linked.h"] + 1) + state[linked],
            "both": state["both.h"],
            "header": state["dep.h"],
            "dep": state["dep.c"],
            "build": state["BUILD"],
            "bzl": state["options.bzl"],
            "rc": state[".bazelrc"],
            "flag": state[CONFIG],
        }
        return marks_in(library) == {name: str(value) for name, value in expected.items()}

    def check_work(self, build):
        builds = [line for line in build.calls if " build " in line]
        assert len(builds) <= 1, builds
