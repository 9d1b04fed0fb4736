"""`op:NAME` for `sources`: compile each file against the installed TensorFlow, and link."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from opbuild.diagnose.project import toolkit_mismatch
from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of, is_digest
from opbuild.engine.execution import run_parts
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Discovered, Outcome
from opbuild.engine.step import Step
from opbuild.model.build_record import BuildRecord, record_path
from opbuild.model.errors import Failure
from opbuild.project import build_record
from opbuild.steps.ops import precompiled
from opbuild.steps.ops.compile import Compile
from opbuild.steps.ops.link import Link
from opbuild.steps.ops.recipe import Recipe

# Each stands for any source of its kind.
_HOST, _CUDA = Path("a.cc"), Path("a.cu")


class SourcesStep(Step[bool]):
    """Its result is whether the library is a clean build's, byte for byte."""

    result_type = bool
    assembles = True

    def __init__(self, recipe: Recipe, on_work: Callable[[Job], None]) -> None:
        """`on_work` is called when a compiler is about to run."""
        name = recipe.library.name
        super().__init__(f"op:{name}", recipe.after, name)
        self._recipe = recipe
        self._on_work = on_work

    def key(self, context: Context) -> Key:
        recipe, library = self._recipe, self._recipe.library
        library.check_outputs()
        if recipe.nvcc_step:
            cuda, wheel = recipe.project.config.cuda, recipe.tensorflow.cuda_version
            if mismatch := toolkit_mismatch(
                recipe.nvcc_step.result.version, wheel, cuda.allow_mismatch
            ):
                raise Failure(mismatch)
        sources, digests = library.sources(), recipe.project.world
        place = {
            "the order of the sources": digest_of([digests.name(path) for path in sources]),
            "the output": digests.name(library.path),
        }
        return (
            recipe.key("compile", recipe.compile_flags(_CUDA if recipe.nvcc_step else _HOST))
            | recipe.link_key(recipe.link_flags())
            | Key(place, digests.files(sources))
        )

    def drift(self, context: Context, result: bool) -> str | None:
        return precompiled.objection(self._recipe, is_exact=result)

    def run(self, job: Job) -> Outcome[bool]:
        recipe = self._recipe
        recipe.make_shims()
        compiles = [Compile(recipe, source, self._on_work) for source in recipe.library.sources()]
        run_parts(job, compiles)
        link = Link(recipe, [each.object for each in compiles])
        run_parts(job, [link])
        files.publish(link.output, recipe.library.path)
        parts: list[Step[Any]] = [*compiles, link]
        outcomes = [part.outcome for part in parts if part.outcome]
        for stray in set(recipe.folder.iterdir()) - {
            p for each in outcomes for p in each.outputs or ()
        }:
            files.remove(stray)
        folded = sum(each.result.foreign_warnings for each in compiles)
        read = list(dict.fromkeys(path for each in outcomes for path in each.discovered.files))
        record = self._record(job, link.result, read)
        build_record.write(recipe.library.path, record, job.gate)
        return Outcome(
            all(each.result.is_exact for each in compiles),
            Discovered(read),
            [finding for each in outcomes for finding in each.findings],
            [recipe.library.path, record_path(recipe.library.path)],
            f"{folded} warnings from TensorFlow's headers not shown" if folded else "",
            untrusted_reason=next(
                (each.untrusted_reason for each in outcomes if each.untrusted_reason), None
            ),
        )

    def _record(self, job: Job, linker: str, read: Sequence[str | Path]) -> BuildRecord:
        recipe, digests = self._recipe, self._recipe.project.world
        tools = {"compiler": str(recipe.compiler_step.result), "linker": linker}
        flags = {"compile": recipe.compile_flags(_HOST), "link": recipe.link_flags()}
        if recipe.nvcc_step:
            tools["nvcc"] = recipe.nvcc_step.result.version
            flags["nvcc"] = recipe.compile_flags(_CUDA)
        own = (path for path in read if not str(path).startswith(recipe.foreign_dirs))
        inputs = digests.files([*recipe.library.sources(), *own]).digests
        return BuildRecord(
            tensorflow=recipe.tensorflow_step.built_for(job),
            tools=tools,
            flags={name: list(map(recipe.portable, words)) for name, words in flags.items()},
            inputs={name: digest for name, digest in inputs.items() if is_digest(digest)},
        )
