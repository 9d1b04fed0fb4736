"""A Bazel workspace whose target is a few lines of C, and which downloads nothing.

A Bazel server takes many seconds to start, and belongs to one folder. So tests share a workspace,
and `reset` puts its first files back.
"""

import json
import shutil
import subprocess

from support import standin, toolbox
from support.tiny_project import TinyProject, marked, remove
from support.workspace import OFFLINE, offline

LINK = "gcc -shared -fPIC -nostdlib"
RULES = f'''
def _mark(name, value):
    return 'char mark_%s[] = "<%s=%s>";' % (name, name, value)

def _run(ctx, command, inputs, output):
    ctx.actions.run(
        executable = "/bin/sh",
        arguments = ["-c", command],
        inputs = inputs,
        outputs = [output],
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([output]))

def _library(ctx):
    output = ctx.actions.declare_file(ctx.attr.name + ".so")
    sources = ctx.files.srcs + ctx.files.host_srcs
    paths = " ".join([source.path for source in sources])
    return _run(ctx, "{LINK} -o %s %s" % (output.path, paths), sources, output)

library = rule(_library, attrs = {{
    "srcs": attr.label_list(allow_files = True),
    "host_srcs": attr.label_list(allow_files = True, cfg = "exec"),
}})

def _printed(ctx):
    """A source that is marked with what a shell makes of `text`."""
    output = ctx.actions.declare_file(ctx.attr.name + ".c")
    command = "cat > %s <<END\\n%s\\nEND" % (output.path, _mark(ctx.attr.name, ctx.attr.text))
    return _run(ctx, command, [], output)

printed = rule(_printed, attrs = {{"text": attr.string()}})

def _defined(ctx):
    """A source that is marked with the --define of its name."""
    output = ctx.actions.declare_file(ctx.attr.name + ".c")
    ctx.actions.write(output, _mark(ctx.attr.name, ctx.var.get(ctx.attr.name, "")))
    return DefaultInfo(files = depset([output]))

defined = rule(_defined)

def _stamped(ctx):
    """A source that is marked with the workspace status STABLE_VALUE."""
    output = ctx.actions.declare_file(ctx.attr.name + ".c")
    value = "$(sed -n 's/^STABLE_VALUE //p' %s)" % ctx.info_file.path
    command = "cat > %s <<END\\n%s\\nEND" % (output.path, _mark(ctx.attr.name, value))
    return _run(ctx, command, [ctx.info_file], output)

stamped = rule(_stamped)

def export(ctx, name, value):
    """Fill a repository with one marked source, value.c."""
    ctx.file("BUILD", 'exports_files(["value.c"])')
    ctx.file("value.c", _mark(name, value))
'''
LOAD = 'load("//:rules.bzl", "defined", "library", "printed", "stamped")\nplatform(name = "host")\n'
EXPORTS = 'exports_files(glob(["*.c"]))\n'


class TinyWorkspace(TinyProject):
    """The project is the workspace. Folders beside it are for outside repositories and rc files."""

    def __init__(self, base, version=toolbox.BAZEL):
        (base / "checkout").mkdir(parents=True)
        super().__init__(base, "checkout/project")
        self.version = version
        self.uses_modules = int(version.partition(".")[0]) >= 8
        self._first_env = dict(self.env)
        self._cache = base / "cache"
        toolbox.bazel(version, self.bin / "bazel", base / "bazel-root")
        self.reset()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        shutdown = ["bazel", "--ignore_all_rc_files", "shutdown"]
        subprocess.run(shutdown, cwd=self.root, env=self.env, capture_output=True)

    def reset(self):
        # The project's folder itself stays: it is the server's working directory.
        for path in [*self.root.iterdir(), *self.root.parent.iterdir(), self._cache]:
            if path != self.root:
                remove(path)
        self.env = dict(self._first_env)
        for name, text in offline(self.version).items():
            if name.startswith("stubs/"):
                self.write(name, text)
        self.write("rules.bzl", RULES)
        self.write("main.c", marked(1, "main"))
        self.repositories("")
        self.target("main.c")
        self.settings()

    def repositories(self, text):
        """Write the file that declares the workspace's repositories."""
        if self.uses_modules:
            self.write("MODULE.bazel", text)
        else:
            self.write("WORKSPACE", text)

    def repository_rule(self, name, body, arguments=""):
        """Declare one repository, whose value.c is marked with the Starlark expression `body`."""
        definition = (
            'load("//:rules.bzl", "export")\n'
            f'def _fill(ctx):\n    export(ctx, "value", {body})\n'
            f"filled = repository_rule(_fill, {arguments})\n"
        )
        self.write("repository.bzl", definition)
        if self.uses_modules:
            self.repositories(f'use_repo_rule("//:repository.bzl", "filled")(name = "{name}")')
        else:
            self.repositories(f'load("//:repository.bzl", "filled")\nfilled(name = "{name}")')
        self.target(f"@{name}//:value.c")

    def outside_repository(self, folder, value):
        """Write a repository whose value.c is marked with `value`."""
        self.write(f"{folder}/WORKSPACE", "")
        self.write(f"{folder}/MODULE.bazel", 'module(name = "ext")')
        self.write(f"{folder}/BUILD", EXPORTS)
        self.write(f"{folder}/value.c", marked(value))

    def target(self, *sources, host_sources=(), rules=""):
        """Write the BUILD file, with `rules` beside the library."""
        attributes = f"srcs = {json.dumps(sources)}, host_srcs = {json.dumps(host_sources)}"
        self.write("BUILD", f'{LOAD}{rules}\nlibrary(name = "lib", {attributes})\n')

    def use_native_rules(self, flags=()):
        """Build main.c with Bazel's own C++ rules, whose actions are those of a real tree."""
        shutil.copytree(standin.TEMPLATES / "common/stubs", self.root / "stubs", dirs_exist_ok=True)
        stubs = ("rules_cc", "bazel_skylib", "rules_python", "rules_java")
        self.repositories(
            "".join(f'local_repository(name = "{name}", path = "stubs")\n' for name in stubs)
        )
        self.write("BUILD", 'cc_binary(name = "lib.so", srcs = ["main.c"], linkshared = 1)')
        self.settings(flags)
        self.edit("opbuild.toml", "//:lib", "//:lib.so")

    def settings(self, flags=(), startup_flags=(), tables=""):
        """Write opbuild.toml. It keeps Bazel offline, whichever rc files are read."""
        flags = [*OFFLINE[self.version].split(), "--spawn_strategy=local", *flags]
        self.write(
            "opbuild.toml",
            f"{tables}\n[bazel]\nflags = {json.dumps(flags)}\n"
            f"startup_flags = {json.dumps(startup_flags)}\n"
            '[ops.Lib]\ntarget = "//:lib"\nworkspace = "."\n',
        )
