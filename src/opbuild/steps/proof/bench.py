"""`bench:NAME`: time the ops of a library, against their references and an earlier build."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from opbuild.diagnose import calls, timing
from opbuild.engine import disk, typed_json
from opbuild.engine.api import Context, Job, Outcome, UncachedStep, hash_file
from opbuild.engine.records import file_name
from opbuild.model import Code, Failure, listing
from opbuild.model.report import Benchmark, Rival
from opbuild.probe.checker.protocol import (
    BENCH_PROGRESS,
    CheckRequest,
    Comparison,
    LibraryBench,
    Timing,
)
from opbuild.project.layout import Layout
from opbuild.project.library import Library, LoadableLibrary
from opbuild.steps.ops.pch.header import PchCache
from opbuild.steps.proof.check import call_timeout
from opbuild.steps.proof.verify import VerifyStep
from opbuild.tf import naming
from opbuild.tools.python.interpreter import probe

_PROGRESS = re.compile(BENCH_PROGRESS.format(r"\S+", r"\d+", r"\d+"))
_SECONDS_TO_WAIT_FOR_A_HEADER = 60


class TimedBuilds:
    """Copies of the last two different builds of a library that were timed."""

    def __init__(self, library: LoadableLibrary) -> None:
        folder = library.layout.timed_dir / file_name(library.name)
        self._current = library.path
        self._last = folder / "last.so"
        self._before_last = folder / "before-last.so"

    @contextmanager
    def previous(self, job: Job) -> Iterator[Path | None]:
        """Yield the last other build. It is put next to the current one, so $ORIGIN is the same."""
        kept = self._last if self._has_changed() else self._before_last
        path = self._current.with_name(f".previous{disk.TEMPORARY_SUFFIX}")
        try:
            if kept.is_file():
                job.gate.copy(kept, path)
            yield path if kept.is_file() else None
        finally:
            job.gate.remove(path)

    def add_current(self, job: Job) -> None:
        if self._has_changed():
            job.gate.copy(self._last, self._before_last)
        job.gate.copy(self._current, self._last)

    def _has_changed(self) -> bool:
        return self._last.is_file() and hash_file(self._last) != hash_file(self._current)


class BenchStep(UncachedStep[tuple[Benchmark, ...]]):
    is_per_profile = True
    result_type = tuple[Benchmark, ...]

    def __init__(
        self, library: Library, layout: Layout, verify: VerifyStep, ops: Sequence[str], risk: float
    ) -> None:
        """Time `ops`, or every op if it is empty. `risk` is the chance of a false difference."""
        runtime = verify.runtime
        name = f"bench:{library.name}"
        super().__init__(name, [verify, runtime.tensorflow, runtime.sanitizer], library.name)
        self._library = library
        self._layout = layout
        self._verify = verify
        self._ops = ops
        self._risk = risk

    def benchmarks(self, context: Context) -> tuple[Benchmark, ...]:
        """Return what was timed in this run, even if another op has failed the step."""
        outcome = context.outcome(self) or context.failed_outcomes.get(self)
        return outcome.result if outcome else ()

    def run(self, job: Job) -> Outcome[tuple[Benchmark, ...]]:
        library = self._library
        self._wait_for_background_compiles(job)
        if isinstance(library, LoadableLibrary):
            builds = TimedBuilds(library)
            with builds.previous(job) as previous:
                facts = self._time(job.world.resolve(library.path), previous, job)
            if any(op.timings for op in facts.ops):
                builds.add_current(job)
        else:
            facts = self._time(None, None, job)
        findings = calls.of_file_errors(facts.file_errors, library.table)
        seconds = call_timeout(self._verify.runtime, job)
        rows = []
        for op in facts.ops:
            findings += timing.of_op(op, library.table, library.name, seconds)
            rows += [self._benchmark(op.name, each, job) for each in op.timings]
        return Outcome(tuple(rows), findings=findings)

    def _wait_for_background_compiles(self, job: Job) -> None:
        """On a busy machine such a compile may starve, so the wait has a limit."""
        caches = [PchCache(layout.pch_dir) for layout in self._layout.all_layouts]
        deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_A_HEADER
        while any(cache.is_running() for cache in caches) and time.monotonic() < deadline:
            job.progress("waiting for a precompiled header")
            job.runner.sleep(0.2)

    def _time(self, binary: Path | None, previous: Path | None, job: Job) -> LibraryBench:
        def show_progress(line: str) -> None:
            if _PROGRESS.fullmatch(line):
                job.progress(line)

        runtime, request = self._verify.runtime, self._request(binary, job)
        with job.scratch() as scratch:
            result = scratch / "bench.json"
            command = probe(
                runtime.python.executable,
                result,
                "bench.library",
                calls=request._asdict(),
                ops=list(self._ops or request.ops),
                previous=str(previous) if previous else None,
                risk=self._risk,
            )
            # Up to three processes share a GPU. No other setting differs from the user's.
            variables = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", **command.env}
            variables = {**runtime.python.command(["python"]).env, **variables}
            command = replace(command, cwd=scratch, env=variables, timeout=None)
            done = job.stream(runtime.prepared(command, job), show_progress)
            facts = typed_json.load(LibraryBench, result)
        if not facts:
            raise timing.no_answer(done.returncode, done.output)
        return facts

    def _request(self, binary: Path | None, job: Job) -> CheckRequest:
        ops = [op.name for op in job.result(self._verify).ops]
        if missing := [op for op in self._ops if op not in ops]:
            message = f"{self._library.name} no longer has {listing(missing)}, only {listing(ops)}."
            raise Failure.of(Code.CONFIG_INVALID, message)
        named = self._library.table.python_files
        files = {key: str(self._layout.path(text)) for key, text in named.items()}
        return CheckRequest(
            library=str(binary) if binary else None,
            ops={op: naming.function_name(op) for op in ops},
            root=str(self._layout.root),
            module=None,
            examples=files.get("examples"),
            reference=files.get("reference"),
            seconds=call_timeout(self._verify.runtime, job),
            processes=1,
            reads_log="",
        )

    def _benchmark(self, op: str, row: Timing, context: Context) -> Benchmark:
        return Benchmark(
            op=op,
            library=self._library.name,
            variant=context.variant,
            device=row.device,
            inputs=row.inputs,
            seconds=row.seconds,
            spread=row.spread,
            overhead_seconds=row.overhead_seconds,
            is_overhead=row.is_overhead,
            reference=_rival(row.reference),
            previous=_rival(row.previous),
            notes=timing.notes(row),
        )


def _rival(comparison: Comparison | None) -> Rival | None:
    return Rival(**comparison._asdict()) if comparison else None
