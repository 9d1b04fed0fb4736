"""A project whose one library, `Lib`, is built in this process and without TensorFlow."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from opbuild.steps.ops.pch.header import PchCache
from support import tiny
from support.project import Project
from support.toolbox import call

RECORD = f"{tiny.LIBRARY}.opbuild.json"


def marked(value, name="value"):
    """Return C source that leaves a mark in a library, for `TinyProject.marks` to find."""
    return f'char mark_{name}[] = "<{name}={value}>";\n'


def marks_in(library):
    return dict(re.findall(r"<(\w+)=(\w*)>", library.decode("latin-1")))


@dataclass
class Build:
    """The report of one build, and the calls of the compiler and Bazel that it made."""

    report: object
    calls: list[str]

    @property
    def states(self):
        return {step.name: step.state for step in self.report.steps}

    @property
    def state(self):
        return self.states["op:Lib"]

    @property
    def reason(self):
        return next(step.reason for step in self.report.steps if step.name == "op:Lib")

    @property
    def errors(self):
        return [finding for finding in self.report.findings if finding.is_error]

    @property
    def compiled(self):
        """The files that were compiled, as the compiler was given them."""
        commands = [line.split() for line in self.calls if line.startswith("cxx ")]
        return sorted(words[words.index("-c") + 1] for words in commands if "-c" in words)

    @property
    def ran(self):
        """The steps that ran, without those that serve only opbuild."""
        steps = [step for step in self.report.steps if not step.is_bookkeeping]
        return sorted(step.name for step in steps if step.state == "ran")

    @property
    def fix(self):
        (error,) = self.errors
        return error.fix

    @property
    def was_replayed(self):
        return any("replayed" in step.remark for step in self.report.steps)

    @property
    def did_nothing(self):
        return set(self.states.values()) == {"fresh"} and not self.calls


class TinyProject(Project):
    def environment(self):
        """Return a context in which this process has the project's variables."""
        return mock.patch.dict(os.environ, self.env, clear=True)

    def attempt(self, *assignments, **options):
        """Build, whether or not that succeeds."""
        calls = Path(self.env["TOOL_CALLS"])
        calls.write_text("")
        with self.environment():
            report = tiny.build(self.root, *assignments, **options)
        return Build(report, calls.read_text().splitlines())

    def build(self, *assignments, **options):
        build = self.attempt(*assignments, **options)
        assert build.report.exit_code == 0, build.report.findings
        return build

    def library(self):
        return (self.root / tiny.LIBRARY).read_bytes()

    def marks(self):
        """Return the marks in the library, by name."""
        return marks_in(self.library())

    def clean_build(self):
        """Return the library that a copy of the project gives with no state and no cache."""
        with self.environment():
            return tiny.clean_build(self.root)

    def link(self, name, target):
        """Make a symbolic link, or point an existing one somewhere else."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(target)
        return path

    def shell(self, command):
        return call("sh", "-c", command, cwd=self.root)

    def forget(self):
        """Remove the state and the outputs, as a fresh checkout would. The cache stays."""
        PchCache(self.root / ".opbuild/pch").stop()
        for name in (".opbuild", "build"):
            remove(self.root / name)


def remove(path):
    """Remove whatever is at a path. A link is not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
