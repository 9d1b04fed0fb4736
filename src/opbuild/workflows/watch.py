"""`op --watch`: build on every save.

It polls the files that the ops depend on. That sees an editor's rename like any other change,
and works in containers and on mounts where file events do not arrive.
"""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.config.load import find
from opbuild.engine.digests import Snapshot, is_digest
from opbuild.engine.world import World
from opbuild.model.errors import Failure
from opbuild.model.events import Notice, RoundEnded
from opbuild.model.report import OpReport, Report
from opbuild.steps.library import Library
from opbuild.steps.project import Project
from opbuild.workflows.build import build_ops
from opbuild.workflows.session import Request, open_project

_PAUSE_SECONDS = 0.1


def watch(request: Request, names: Sequence[str], *, test: bool) -> None:
    """Runs until a signal comes. The request's report is then the last round's."""
    config = find(request.options.config)
    if config is None:
        open_project(request.options)  # To say so.
    assert config
    request = replace(request, options=replace(request.options, config=config))
    known: dict[str, OpReport] = {}
    while True:
        inputs, report = _Inputs(request, config, test), Report()
        try:
            build_ops(replace(request, report=report), names, test=test)
        except Failure as failure:
            report.findings += failure.findings
        except OSError as error:
            report.findings += Failure.from_os(error).findings
        if report.libraries:
            ops = {op.name: op for library in report.libraries for op in library.ops}
            report.notes += _differences(known, ops) if known else ()
            known = ops
        vars(request.report).update(vars(report))
        request.sink(RoundEnded(report))
        request.sink(Notice("Watching for changes; Ctrl-C stops."))
        inputs.wait_for_change(report)


def _differences(before: dict[str, OpReport], after: dict[str, OpReport]) -> Iterator[str]:
    for name in sorted({*before, *after}):
        old, new = before.get(name), after.get(name)
        if old != new:
            yield f"{name} {'changed' if old and new else 'is new' if new else 'is gone'}:"
            for sign, op in (("-", old), ("+", new)):
                yield from [f"  {sign} {op.name}{op.signature} on {op.support}"] if op else ()


class _Inputs:
    """Made before a build, so that a save during the build counts."""

    def __init__(self, request: Request, config: Path, with_tests: bool) -> None:
        self._config, self._with_tests = config, with_tests
        try:
            self._project: Project | None = open_project(request.options)
        except Failure:
            self._project = None
        self._world = self._project.world if self._project else World(config.parent)
        self._since_ns = time.time_ns()
        self._before = self._snapshot(self._discovered()).digests

    def wait_for_change(self, report: Report) -> None:
        # A compile that failed has no record of its headers, but its error names the one to mend.
        blamed = (name for each in report.findings for name, _ in each.places())
        discovered = [*self._discovered(), *blamed]
        # A file that only the build revealed has no "before", but it has a time.
        now = self._snapshot(discovered)
        if set(now.changed_after(self._since_ns)) - self._before.keys():
            return
        expected = now.digests | {n: d for n, d in self._before.items() if n in now.digests}
        if any(not self._world.path(n).exists() for n in self._present() - now.digests.keys()):
            return
        while now.digests == expected:
            started = time.monotonic()
            now = self._snapshot(discovered)
            time.sleep(max(_PAUSE_SECONDS, 4 * (time.monotonic() - started)))

    def _present(self) -> set[str]:
        return {name for name, digest in self._before.items() if is_digest(digest)}

    def _discovered(self) -> list[str]:
        """The headers and libraries that the last builds read."""
        project = self._project
        records = (project.state.record(f"op:{n}") for n in project.libraries) if project else ()
        return [name for record in records if record for name in record.discovered]

    def _snapshot(self, discovered: list[str]) -> Snapshot:
        self._world.invalidate()
        snapshot = self._world.files([self._config, *discovered])
        if project := self._project:
            for library in project.libraries.values():
                snapshot |= self._world.files([*library.own_files(), *self._tests(library)])
                if library.table.target:
                    folder = project.workspace_of(library)
                    below = project.workspace_files(folder)
                    snapshot |= Snapshot({f"{folder}/{n}": d for n, d in below.digests.items()})
        return snapshot

    def _tests(self, library: Library) -> Iterator[Path]:
        """The files that a test command names, and the Python files in such folders."""
        for word in library.table.test if self._with_tests else ():
            path = library.root / word.partition("::")[0]
            if os.path.isfile(path):  # noqa: PTH113
                yield path
            elif os.path.isdir(path):  # noqa: PTH112
                yield from (
                    p
                    for p in path.rglob("*.py")
                    if ".opbuild" not in p.parts and not p.is_relative_to(library.output_dir)
                )
