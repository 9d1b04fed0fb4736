"""Objects to a library: a part of `op:NAME`."""

import re
from collections.abc import Sequence
from pathlib import Path

from opbuild.diagnose import build_output, linkage
from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Discovered, Outcome
from opbuild.engine.process import Completed
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.findings import Finding
from opbuild.steps.ops.recipe import Recipe
from opbuild.tf import installed
from opbuild.tools.cxx import includes, linker

_UNDEFINED = re.compile(r"undefined (reference|symbol)")


class Link(Step[str]):
    """Its result is the version of the linker that did it."""

    result_type = str
    shareable = True

    def __init__(self, recipe: Recipe, objects: Sequence[Path]) -> None:
        super().__init__(f"link:{recipe.library.name}")
        self._recipe = recipe
        self._arguments = ["-shared", *map(recipe.operand, objects), *recipe.link_flags()]
        self.output = recipe.folder / "library.so"

    def key(self, context: Context) -> Key:
        return self._recipe.link_key(self._arguments)

    def may_write(self, path: Path) -> bool:
        return path == self.output

    def run(self, job: Job) -> Outcome[str]:
        recipe = self._recipe
        with files.replacing(self.output, fixed_name=True) as output:
            # Without -z defs, a missing symbol would only show at load.
            checked = [
                "-Wl,-z,defs",
                "-Wl,--trace,-v",
                *self._arguments,
                "-o",
                recipe.operand(output),
            ]
            done = job.run(recipe.command([*recipe.fast_linker, *checked]))
            if recipe.fast_linker and not done.ok:  # The default linker takes more options.
                done = job.run(recipe.command(checked))
            version = linker.version(done.output)
            read, said = linker.split_trace(done.output, recipe.project.root)
            if not (done.ok and output.exists()):
                raise Failure(self._explain(Completed(done.returncode, said), job))
        inputs = {
            includes.tidy(path, recipe.project.root)
            for path in (*read, *recipe.library_candidates())
        }
        # The objects and TensorFlow are in the key.
        known = (recipe.foreign_dirs[0], f"{recipe.folder}/")
        return Outcome(
            version,
            Discovered(sorted(p for p in inputs if not p.startswith(known))),
            outputs=[self.output],
        )

    def _explain(self, done: Completed, job: Job) -> Finding:
        """An undefined symbol has the same causes at link as at load, so it is judged the same."""
        recipe = self._recipe
        if _UNDEFINED.search(done.output):
            with job.scratch() as scratch:
                unchecked = scratch / "unchecked.so"
                folders = includes.flag_values(self._arguments, "-L")
                search = [f"-Wl,-rpath,{recipe.project.root / each}" for each in folders]
                if job.run(recipe.command([*self._arguments, *search, "-o", unchecked])).ok:
                    facts = installed.linkage(unchecked, recipe.tensorflow, job.run)
                    if cause := linkage.explain(facts, recipe.tensorflow):
                        return cause
        return build_output.tool_failure(f"Linking {recipe.library.name}", done)
