"""`op:NAME` for `sources`: compile each file against the installed TensorFlow, and link."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opbuild.diagnose import build_output, linkage
from opbuild.engine import files
from opbuild.engine.digests import digest_of
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.process import Completed
from opbuild.engine.step import Outcome, Step
from opbuild.model.errors import Failure
from opbuild.model.findings import Finding
from opbuild.steps.recipe import Recipe
from opbuild.tf import installed
from opbuild.tools import compiler, includes

_READS_THE_CLOCK = re.compile(r"\b__(DATE|TIME|TIMESTAMP)__\b")
_UNDEFINED = re.compile(r"undefined (reference|symbol)")


class SourcesStep(Step[None]):
    assembles = True

    def __init__(self, recipe: Recipe) -> None:
        name = recipe.library.name
        super().__init__(f"op:{name}", [recipe.tensorflow_step, recipe.compiler_step], name)
        self._recipe = recipe

    def key(self) -> Key:
        recipe, library = self._recipe, self._recipe.library
        library.check_outputs()
        sources, digests = library.sources(), recipe.project.digests
        place = {
            "the order of the sources": digest_of([digests.name(path) for path in sources]),
            "the output": digests.name(library.path),
        }
        return (
            recipe.key("compile", recipe.compile_flags(Path("any.cc")))
            | recipe.key("link", recipe.link_flags())
            | Key(place, digests.files(sources))
        )

    def run(self, job: Job) -> Outcome[None]:
        recipe = self._recipe
        compiles = [Compile(recipe, source) for source in recipe.library.sources()]
        job.parts(compiles)
        link = Link(recipe, [each.object for each in compiles])
        job.parts([link])
        files.publish(link.output, recipe.library.path)
        parts: list[Step[Any]] = [*compiles, link]
        outcomes = [part.outcome for part in parts if part.outcome]
        for stray in set(recipe.folder.iterdir()) - {p for each in outcomes for p in each.outputs}:
            files.remove(stray)
        folded = sum(each.result for each in compiles)
        return Outcome(
            None,
            [recipe.library.path],
            list(dict.fromkeys(path for each in outcomes for path in each.discovered)),
            [finding for each in outcomes for finding in each.findings],
            f"{folded} warnings from TensorFlow's headers not shown" if folded else "",
            doubt=next((each.doubt for each in outcomes if each.doubt), None),
        )


class Compile(Step[int]):
    """Its result is the number of warnings that came from TensorFlow's headers."""

    result_type = int
    shareable = True

    def __init__(self, recipe: Recipe, source: Path) -> None:
        self._name = recipe.project.digests.name(source)
        super().__init__(f"compile:{recipe.library.name}:{self._name}")
        self._recipe = recipe
        self._source = source
        self._flags = recipe.compile_flags(source)
        # Projects reuse file names in different folders.
        self.object = recipe.folder / f"{source.stem[:80]}-{digest_of(self._name)[:8]}.o"

    def key(self) -> Key:
        source = Key(files=self._recipe.project.digests.files([self._source]))
        return self._recipe.key("compile", self._flags) | source

    def may_write(self, path: Path) -> bool:
        return path == self.object

    def run(self, job: Job) -> Outcome[int]:
        recipe = self._recipe
        with job.scratch() as scratch, files.replacing(self.object) as output:
            depfile = scratch / "object.d"
            arguments = [
                "-MD",
                "-MT",
                "object",
                "-MF",
                str(depfile),
                "-c",
                recipe.operand(self._source),
            ]
            done = job.run(recipe.command([*self._flags, *arguments, "-o", output]))
            if not (done.ok and depfile.exists() and output.exists()):
                raise Failure(build_output.tool_failure(f"Compiling {self._name}", done))
            read = compiler.parse_depfile(files.read_text(depfile))
        own, folded = build_output.warnings(self._name, done.output, str(recipe.tensorflow.folder))
        return replace(self._inputs(read), result=folded, outputs=[self.object], findings=own)

    def _inputs(self, read: Sequence[str]) -> Outcome[int]:
        """The headers that were read or looked for. TensorFlow's are in the key already."""
        root, tensorflow = self._recipe.project.root, f"{self._recipe.tensorflow.folder}/"
        system = self._recipe.compiler_step.result.toolchain.include_dirs
        used = [includes.tidy(name if name[0] == "/" else f"{root}/{name}") for name in read]
        foreign = (tensorflow, *(f"{folder}/" for folder in system))
        own = {path: files.read_text(Path(path)) for path in used if not path.startswith(foreign)}
        missed = includes.missed(used, own, includes.search_path(self._flags, system, root), root)
        gone = [path for path in own if not Path(path).exists()]
        return Outcome(
            0,
            discovered=sorted(p for p in {*used, *missed} if not p.startswith(tensorflow)),
            doubt=f"{gone[0]} was removed while it was being compiled" if gone else None,
            reproducible=not any(map(_READS_THE_CLOCK.search, own.values())),
        )


class Link(Step[None]):
    shareable = True

    def __init__(self, recipe: Recipe, objects: Sequence[Path]) -> None:
        super().__init__(f"link:{recipe.library.name}")
        self._recipe = recipe
        self._objects = objects
        self._arguments = ["-shared", *map(recipe.operand, objects), *recipe.link_flags()]
        self.output = recipe.folder / "library.so"

    def key(self) -> Key:
        return self._recipe.key("link", self._arguments)

    def may_write(self, path: Path) -> bool:
        return path == self.output

    def run(self, job: Job) -> Outcome[None]:
        recipe = self._recipe
        with files.replacing(self.output) as output:
            # Without -z defs, a missing symbol would only show at load.
            checked = ["-Wl,-z,defs", "-Wl,--trace", *self._arguments, "-o", str(output)]
            done = job.run(recipe.command(checked))
            read, said = compiler.traced_inputs(done.output, recipe.project.root)
            if not (done.ok and output.exists()):
                raise Failure(self._explain(Completed(done.returncode, said), job))
        inputs = {includes.tidy(os.fspath(path)) for path in (*read, *recipe.library_candidates())}
        # Temporary files of the compiler's own are gone, and TensorFlow is in the key.
        known = (f"{recipe.tensorflow.folder}/", f"{recipe.folder}/")
        return Outcome(None, [self.output], sorted(p for p in inputs if not p.startswith(known)))

    def _explain(self, done: Completed, job: Job) -> Finding:
        """An undefined symbol has the same causes at link as at load, so it is judged the same."""
        if _UNDEFINED.search(done.output):
            with job.scratch() as scratch:
                unchecked = scratch / "unchecked.so"
                folders = includes.flag_values(self._arguments, "-L")
                search = [f"-Wl,-rpath,{self._recipe.project.root / each}" for each in folders]
                if job.run(self._recipe.command([*self._arguments, *search, "-o", unchecked])).ok:
                    facts = installed.linkage(unchecked, self._recipe.tensorflow, job.run)
                    if cause := linkage.explain(facts, self._recipe.tensorflow):
                        return cause
        return build_output.tool_failure(f"Linking {self._recipe.library.name}", done)
