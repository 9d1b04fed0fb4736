"""One source to one object: a part of `op:NAME`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from opbuild.diagnose import build_output
from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Discovered, Outcome
from opbuild.engine.process import Completed
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.steps.ops import precompiled
from opbuild.steps.ops.precompiled import Precompiled
from opbuild.steps.ops.recipe import Recipe
from opbuild.tools.cxx import compiler, includes

_READS_THE_CLOCK = re.compile(r"\b__(DATE|TIME|TIMESTAMP)__\b")


@dataclass(frozen=True)
class Compiled:
    foreign_warnings: int
    """How many came from TensorFlow's headers."""
    is_exact: bool
    """False where a precompiled header may have changed the object's bytes."""


class Compile(Step[Compiled]):
    result_type = Compiled
    shareable = True

    def __init__(self, recipe: Recipe, source: Path, on_work: Callable[[Job], None]) -> None:
        self._name = recipe.project.world.name(source)
        super().__init__(f"compile:{recipe.library.name}:{self._name}")
        self._recipe = recipe
        self._source = source
        self._on_work = on_work
        self._flags = recipe.compile_flags(source)
        self.object = recipe.object_of(source)

    def key(self, context: Context) -> Key:
        source = Key(files=self._recipe.project.world.files([self._source]))
        return self._recipe.key("compile", self._flags) | source

    def may_write(self, path: Path) -> bool:
        return path == self.object

    def drift(self, context: Context, result: Compiled) -> str | None:
        return precompiled.objection(self._recipe, is_exact=result.is_exact)

    def run(self, job: Job) -> Outcome[Compiled]:
        self._on_work(job)
        header = self._precompiled(job)
        with job.scratch() as scratch, files.replacing(self.object, fixed_name=True) as output:
            depfile = scratch / "object.d"
            done = self._compile(job, header, depfile, output)
            if header and precompiled.BLAMES_THE_HEADER.search(done.output):
                job.note(f"# {self._name}: the compiler objects to the precompiled header")
                header, done = None, self._compile(job, None, depfile, output)
            if not (done.ok and depfile.exists() and output.exists()):
                raise Failure(build_output.tool_failure(f"Compiling {self._name}", done))
            return self._outcome(done, compiler.parse_depfile(files.read_text(depfile)), header)

    def _precompiled(self, job: Job) -> Precompiled | None:
        last = job.last_outcome(self)
        try:
            return precompiled.find(
                self._recipe, self._source, job, last.discovered.files if last else None
            )
        except precompiled.Unavailable as reason:
            job.note(f"# {self._name}: no precompiled header: {reason}")
            return None

    def _compile(
        self, job: Job, header: Precompiled | None, depfile: Path, output: Path
    ) -> Completed:
        arguments = [*(header.flags if header else ()), "-MD", "-MT", "object", "-MF", depfile]
        arguments += ["-o", self._recipe.operand(output)]
        return job.run(self._recipe.compile_command(self._source, arguments))

    def _outcome(
        self, done: Completed, read: Sequence[str], header: Precompiled | None
    ) -> Outcome[Compiled]:
        """With the headers that were read or looked for. TensorFlow's are in the key already."""
        recipe, root = self._recipe, self._recipe.project.root
        ignored = f"{recipe.project.shelf.folder}/"
        used = [includes.tidy(name, root) for name in read]
        used = [path for path in used if not path.startswith(ignored)]
        own = {p: files.read_text(Path(p)) for p in used if not p.startswith(recipe.foreign_dirs)}
        missed = includes.missed(used, own, recipe.search_path(self._flags), root)
        inputs = {*used, *missed, *(header.inputs if header else ())}
        gone = [path for path in own if not Path(path).exists()]
        warnings, folded = build_output.warnings(
            self._name, done.output, recipe.tensorflow_spellings
        )
        is_exact = not header or header.is_exact
        return Outcome(
            Compiled(folded, is_exact),
            outputs=[self.object],
            findings=warnings,
            discovered=Discovered(
                sorted(p for p in inputs if not p.startswith(recipe.foreign_dirs[0]))
            ),
            untrusted_reason=f"{gone[0]} was removed while it was being compiled" if gone else None,
            reproducible=is_exact and not any(map(_READS_THE_CLOCK.search, own.values())),
        )
