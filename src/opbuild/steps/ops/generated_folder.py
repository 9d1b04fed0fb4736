"""`generated`: keep `{generated}`, which is on the include path, as a clean build has it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from opbuild.engine.context import Context
from opbuild.engine.disk import TEMPORARY_SUFFIX
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.model.formatting import listing
from opbuild.project.sources import Scope


class GeneratedFolderStep(Step[None]):
    is_bookkeeping = True

    def __init__(self, scope: Scope) -> None:
        super().__init__("generated")
        self.generators: list[Step[Any]] = []
        self._scope = scope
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
        folder = self._scope.layout.generated_dir
        paths = context.world.glob_names("**/*", folder) - self._declared
        files = filter(context.world.is_file, paths)
        return {Path(name) for name in files if not name.endswith(TEMPORARY_SUFFIX)}

    def _orphans(self, context: Context) -> list[Path]:
        orphans = self.undeclared(context)
        for generator in self.generators:
            orphans.difference_update(last_written(generator, context))
        return sorted(orphans)


def last_written(generator: Step[Any], context: Context) -> Iterable[Path]:
    """Return the files that a generator's last run wrote, declared or not."""
    last = context.last_outcome(generator)
    return (last and last.outputs) or ()
