"""`generated`: keep `{generated}`, which is on the include path, as a clean build has it."""

from collections.abc import Sequence
from pathlib import Path

from opbuild.engine.context import Context
from opbuild.engine.disk import TEMPORARY_SUFFIX
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.state import BuildState
from opbuild.engine.step import Step
from opbuild.model.formatting import listing
from opbuild.project.generator import Generator
from opbuild.project.sources import Scope


class GeneratedFolderStep(Step[None]):
    is_bookkeeping = True

    def __init__(self, scope: Scope, generators: Sequence[Generator]) -> None:
        super().__init__("generated")
        self._generators = generators
        self._folder = scope.layout.generated_dir
        self._declared = set(map(str, scope.generated))

    def key(self, context: Context) -> Key:
        return Key()

    def drift(self, context: Context, result: None) -> str | None:
        if orphans := self._orphans(context):
            return f"no generator writes {listing(map(context.world.name, orphans))} any more"
        return None

    def run(self, job: Job) -> Outcome[None]:
        for path in self._orphans(job):
            job.gate.remove(path)
        return Outcome(None)

    def undeclared(self, context: Context) -> set[Path]:
        """Return the files in the folder that are in no generator's `outputs`."""
        paths = context.world.glob_names("**/*", self._folder) - self._declared
        files = filter(context.world.is_file, paths)
        return {Path(name) for name in files if not name.endswith(TEMPORARY_SUFFIX)}

    def _orphans(self, context: Context) -> list[Path]:
        orphans = self.undeclared(context)
        for generator in self._generators:
            orphans.difference_update(last_written(generator.step_name, context.state))
        return sorted(orphans)


def last_written(step_name: str, state: BuildState) -> list[Path]:
    """Return the files that a generator's last run wrote, declared or not."""
    record = state.record(step_name)
    return [state.world.path(name) for name in record.outputs] if record else []
