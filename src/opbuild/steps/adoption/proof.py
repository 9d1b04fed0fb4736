"""Building what `init` has found as `all` would, with the objects of the trials."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.engine.api import Completed, Job, run_parts
from opbuild.model import Failure, Finding
from opbuild.project.adoption.grouping import SourceGroup
from opbuild.project.adoption.tables import OPENMP
from opbuild.project.sources import SourceSet
from opbuild.steps.adoption.trials import TrialCompiles, preprocessed_digest
from opbuild.steps.ops.compile import Compile
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.link import Link
from opbuild.steps.ops.link_recipe import LinkRecipe

_MOST_FAILURES = 3


def prove(
    libraries: Sequence[tuple[SourceSet, SourceGroup]], trials: TrialCompiles, job: Job
) -> list[Finding]:
    """Make each object as `all` would, and link each library. Return what stands in the way."""
    compiles: dict[tuple[str, Path], _KeptCompile] = {}
    members: dict[SourceSet, list[_KeptCompile]] = {}
    for library, group in libraries:
        members[library] = []
        for code in (library, *library.helpers):
            recipe = CompileRecipe(trials.tools, code)
            for source in code.sources():
                if job.world.name(source) in group.readings:
                    part = _KeptCompile(recipe, source, trials)
                    members[library].append(compiles.setdefault((code.label, source), part))
    trials.in_parallel("keeping", lambda part: part.attempt(job), list(compiles.values()))

    findings = []
    for library, parts in members.items():
        failures = [part.failure for part in parts if part.failure]
        if not failures:
            objects = [part.outputs[0].path for part in parts]
            try:
                Link(LinkRecipe(trials.tools, library, objects)).run(job)
            except Failure as failure:
                failures += failure.findings
        for finding in failures[:_MOST_FAILURES]:
            findings.append(replace(finding, library=library.name))
    return findings


class _KeptCompile(Compile):
    """A compile with its table's flags. A trial of the very same text stands for it."""

    shareable = False

    def __init__(self, recipe: CompileRecipe, source: Path, trials: TrialCompiles) -> None:
        super().__init__(recipe, source)
        self.failure: Finding | None = None
        attempt = (self._source_name, OPENMP in recipe.code.table.copts)
        self._trial = trials.compiled.get(attempt)

    def attempt(self, job: Job) -> None:
        try:
            run_parts(job, [self])
        except Failure as failure:
            self.failure = failure.findings[0]

    def _compile(self, job: Job, header_flags: tuple[str, ...]) -> Completed:
        trial = self._trial
        if not trial or header_flags:
            return super()._compile(job, header_flags)
        job.gate.make_room(self._depfile)
        text = preprocessed_digest(self._recipe, self._source, job, self._depfile)
        if text != trial.preprocessed:
            return super()._compile(job, header_flags)
        if trial.symbols:
            job.gate.copy(trial.object, self._object)
        return trial.done
