"""`op --watch`: rebuild whenever an input of the last build changes."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.config.load import find, no_config
from opbuild.engine.api import Folder, World
from opbuild.engine.watcher import Watcher
from opbuild.model import Failure
from opbuild.model.report import Notice, OpReport, Report, RoundEnded, step_label
from opbuild.project.opening import Project
from opbuild.project.variants import Variants, outputs_of
from opbuild.tools.python import pip
from opbuild.workflows.build import build_ops
from opbuild.workflows.request import Request


def watch(request: Request, names: Sequence[str], *, test: bool = False) -> None:
    """Rebuild on every change until interrupted. `request.report` holds the last build's report."""
    config = find(request.options.config)
    if config is None:
        raise no_config()
    request = replace(request, options=replace(request.options, config=config))
    known: dict[str, OpReport] = {}
    while True:
        this_round = _Round(config, with_tests=test)
        report = this_round.build(request, names)
        if report.libraries:
            ops = _ops_by_label(report)
            if known:
                report.notes += _differences(known, ops)
            known = ops
        vars(request.report).update(vars(report))
        request.sink(RoundEnded(report))
        request.sink(Notice("Watching for changes; Ctrl-C stops."))
        this_round.wait_for_change(report)


class _Round:
    """One build in watch mode, and the `World` that tracks the inputs it read."""

    def __init__(self, config: Path, *, with_tests: bool) -> None:
        self._with_tests = with_tests
        self._started_ns = time.time_ns()
        self._projects: list[Project] = []
        self._world = World(config.parent)  # Used only if the config cannot be read.
        self._world.digest(config)

    def build(self, request: Request, names: Sequence[str]) -> Report:
        report = Report()
        try:
            own_request = replace(request, report=report, on_open=self._on_open)
            build_ops(own_request, names, test=self._with_tests)
        except (Failure, OSError) as error:
            report.findings += Failure.from_error(error).findings
        return report

    def wait_for_change(self, report: Report) -> None:
        self._world.invalidate()
        if report.exit_code and self._possible_inputs_changed(report):
            return
        ignored = []
        for project in self._projects:
            ignored += [project.layout.state_dir, project.layout.module_dir]
        # Installed packages are large. Watch only site-packages itself: each install changes it.
        for folder in self._world.observed.folders:
            if pip.is_site_dir(Path(folder.path).parent):
                ignored.append(Path(folder.path))
        Watcher(self._world, ignored).wait_for_change()

    def _on_open(self, opened: Variants) -> None:
        self._projects = opened.chosen
        self._world = opened.state.world
        if self._with_tests:
            for project in opened.chosen:
                _observe_tests(project, self._world)

    def _possible_inputs_changed(self, report: Report) -> bool:
        """Watch the files that a failed step may have read. Return True if any changed mid-build.

        A failed compile does not record its headers, but its error names the header to fix.
        """
        if not self._projects:
            return False
        inputs = [path for project in self._projects for path in project.inputs()]
        for finding in report.findings:
            inputs += [self._world.path(name) for name, _ in finding.places()]
        state_dir, outputs = self._projects[0].layout.state_dir, outputs_of(self._projects)
        inputs = [path for path in inputs if not path.is_relative_to(state_dir)]
        inputs = [path for path in inputs if path not in outputs]
        return bool(self._world.files(inputs).changed_after(self._started_ns))


def _observe_tests(project: Project, world: World) -> None:
    """Watch each file named in a test command, and the Python files in each folder named there."""
    for library in project.libraries.values():
        for word in library.table.test:
            path = world.path(word.partition("::")[0])
            if world.is_file(path):
                world.digest(path)
            elif world.is_folder(path):
                modules = os.path.relpath(project.layout.module_dir, path)
                world.folder(
                    Folder(str(path), r"\..*", (modules,), "pyvenv.cfg", suffixes=(".py",))
                )


def _ops_by_label(report: Report) -> dict[str, OpReport]:
    ops: dict[str, OpReport] = {}
    for library in report.libraries:
        ops |= {step_label(op.name, library.variant): op for op in library.ops}
    return ops


def _differences(before: dict[str, OpReport], after: dict[str, OpReport]) -> Iterator[str]:
    """Yield lines that describe each op whose signature or kernels have changed."""
    for name in sorted({*before, *after}):
        old, new = before.get(name), after.get(name)
        if old == new:
            continue
        if not old:
            yield f"{name} is new:"
        elif not new:
            yield f"{name} is gone:"
        else:
            yield f"{name} changed:"
        if old:
            yield f"  - {name}{old.signature} on {old.support}"
        if new:
            yield f"  + {name}{new.signature} on {new.support}"
