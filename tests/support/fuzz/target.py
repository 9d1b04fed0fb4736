"""The subject with a Bazel `target`, which reads outside repositories, rc files and variables."""

import json
import tempfile
from pathlib import Path

from support.fuzz.subject import ABSENT, CONFIG, Subject, links, numbered
from support.tiny_project import marked
from support.tiny_workspace import EXPORTS, LINK, LOAD, RULES
from support.toolbox import BAZEL, call
from support.workspace import OFFLINE

TABLE = f"""\
[bazel]
flags = {json.dumps([*OFFLINE[BAZEL].split(), "--spawn_strategy=local", "--define=flag=#N#"])}
[ops.Lib]
target = "//:lib"
workspace = "."
"""
WORKSPACE = f"""\
# Version #N#
load("//:repository.bzl", "filled")
filled(name = "filled")
filled(name = "replaced")
local_repository(name = "local", path = "../local")
new_local_repository(name = "plain", path = "../linked", build_file_content = {EXPORTS!r})
"""
REPOSITORY_RULE = """\
# Version #N#
load("//:rules.bzl", "export")

def _fill(ctx):
    export(ctx, "repository", ctx.os.environ.get("FOR_REPOSITORY", ""))

filled = repository_rule(_fill, environ = ["FOR_REPOSITORY"])
"""
BUILD = f"""\
{LOAD}
printed(name = "build", text = "#N#")
printed(name = "action", text = "$FOR_ACTION")
[defined(name = name) for name in ("flag", "rc", "imported", "tried")]
library(name = "lib", srcs = [
    "main.c", "@local//:value.c", "@plain//:value.c", "@replaced//:value.c", "@filled//:value.c",
    ":build", ":action", ":flag", ":rc", ":imported", ":tried",
])
"""
RC = """\
build --define=rc=#N# --action_env=FOR_ACTION --override_repository=replaced=../override
import %workspace%/../common.rc
"""
COMMENT = numbered("# Version #N#\n", 2)
INPUTS = {
    CONFIG: numbered(TABLE, 2),
    "WORKSPACE": numbered(WORKSPACE, 2),
    "BUILD": numbered(BUILD),
    "rules.bzl": numbered(f"# Version #N#\n{RULES}", 2),
    "repository.bzl": numbered(REPOSITORY_RULE, 2),
    "main.c": numbered(marked("#N#", "main")),
    ".bazelignore": COMMENT,
    ".bazelrc": numbered(RC),
    "../common.rc": numbered("build --define=imported=#N#\ntry-import %workspace%/../user.rc\n"),
    "../user.rc": [ABSENT, *numbered("build --define=tried=#N#\n", 2)],
    "../local/WORKSPACE": COMMENT,
    "../local/BUILD": numbered(f"# Version #N#\n{EXPORTS}", 2),
    "../local/value.c": numbered(marked("#N#", "local")),
    "../linked": links("one", "two"),
    "../one/value.c": numbered(marked("1#N#", "plain")),
    "../two/value.c": numbered(marked("2#N#", "plain")),
    "../override/WORKSPACE": COMMENT,
    "../override/BUILD": numbered(f"# Version #N#\n{EXPORTS}", 2),
    "../override/value.c": numbered(marked("#N#", "override")),
    "$FOR_ACTION": [ABSENT, "1", "2"],
    "$FOR_REPOSITORY": [ABSENT, "1", "2"],
}
TRIED = ["", "0", "1"]
"""The value of `tried`, for each content of ../user.rc."""


class TargetSubject(Subject):
    longest_build_seconds = 0.8

    def __init__(self, workspace):
        workspace.reset()
        super().__init__(workspace, INPUTS)

    def clone(self):
        """In the same folder, since another would need another Bazel server."""
        self.project.forget()

    def clean_library(self):
        """Run the target's one compile by hand: a clean Bazel takes many seconds to start."""
        sources = [
            ("main.c", self.content("main.c")),
            ("value.c", self.content("../local/value.c")),
            ("value.c", self.content(f"../{self.content('../linked').target}/value.c")),
            ("value.c", self.content("../override/value.c")),
            ("value.c", marked(self.content("$FOR_REPOSITORY") or "", "repository")),
            ("build.c", marked(self.state["BUILD"], "build")),
            ("action.c", marked(self.content("$FOR_ACTION") or "", "action")),
            ("flag.c", marked(self.state[CONFIG], "flag")),
            ("rc.c", marked(self.state[".bazelrc"], "rc")),
            ("imported.c", marked(self.state["../common.rc"], "imported")),
            ("tried.c", marked(TRIED[self.state["../user.rc"]], "tried")),
        ]
        with tempfile.TemporaryDirectory() as folder:
            paths = []
            for index, (name, text) in enumerate(sources):
                path = Path(folder, str(index), name)
                path.parent.mkdir()
                path.write_text(text)
                paths.append(path)
            call(*LINK.split(), "-o", "lib.so", *paths, cwd=folder)
            return Path(folder, "lib.so").read_bytes()

    def check_work(self, build):
        builds = [line for line in build.calls if " build " in line]
        assert len(builds) <= 1, builds
