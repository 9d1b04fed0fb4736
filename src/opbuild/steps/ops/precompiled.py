"""Whether a compile may use a precompiled header, which must not change the file's meaning."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of
from opbuild.engine.execution import run_parts
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.steps.ops.recipe import Recipe, is_cuda
from opbuild.tools.cxx import preamble
from opbuild.tools.cxx.pch import Order

# Errors that may be the header's doing and not the source's.
BLAMES_THE_HEADER = re.compile(r"precompiled header|PCH|\.gch|after instantiation")


@dataclass(frozen=True)
class Precompiled:
    flags: Sequence[str | Path]
    inputs: Sequence[str]
    """What the header read. The compiler leaves these out of the object's depfile."""
    is_exact: bool
    """Whether the object will be a plain compile's, byte for byte."""


class Unavailable(Exception):
    """With the reason why a file is compiled plainly."""


def find(
    recipe: Recipe, source: Path, job: Job, known_inputs: Iterable[str | Path] | None
) -> Precompiled:
    """`known_inputs` are those of the file's last compile, if it is being edited."""
    project, flags = recipe.project, recipe.compile_flags(source)
    if not project.config.build.pch or job.is_forced:
        raise Unavailable("--clean was given" if job.is_forced else "build.pch is false")
    if source.suffix == ".c" or is_cuda(source):
        raise Unavailable("it is C or CUDA")
    if any(flag.startswith(("-include", "-imacros", "@")) for flag in flags):
        raise Unavailable("its flags make it read another file first")
    search = recipe.search_path(flags)
    prefix = preamble.prefix(source, search, recipe.foreign_dirs, recipe.foreign_dirs[0])
    if not prefix:
        raise Unavailable(
            "it has code, or a directive that is not understood, before TensorFlow's headers"
        )
    key = recipe.key("compile", flags)
    order = Order(
        project.shelf.folder / digest_of([prefix, flags, key.digest, str(project.root)]),
        project.root,
        recipe.compiler_step.compiler(project.world),
        flags,
        recipe.compiler_step.result.toolchain.is_clang,
        search,
        recipe.foreign_dirs[0],
    )
    record = order.record()
    if record and record.untrusted_reason:
        raise Unavailable(record.untrusted_reason)
    if not record or any(
        project.world.files(each).digests != each for each in (record.discovered, record.outputs)
    ):
        raise Unavailable(_order(recipe, order, prefix, is_edited=known_inputs is not None))
    check = SameTokens(
        recipe, source, order, [source, *map(project.root.joinpath, known_inputs or ())]
    )
    run_parts(job, [check])
    if not check.result:
        raise Unavailable("the preprocessor gives other tokens with its header than without")
    os.utime(order.folder)
    inputs = [str(project.world.path(name)) for name in record.discovered]
    clang = ["-Xclang", "-fno-pch-timestamp"] * order.is_clang
    # clang may order its output differently, and debug information says how headers came in.
    is_exact = not (order.is_clang or any(re.match(r"-g(?!0$)", flag) for flag in flags))
    return Precompiled(["-Winvalid-pch", *clang, "-include", order.header], inputs, is_exact)


def objection(recipe: Recipe, *, is_exact: bool) -> str | None:
    """Once they are turned off, what they may have left their mark on is compiled again."""
    wanted = recipe.project.config.build.pch
    return None if is_exact or wanted else "it was compiled with a precompiled header"


def _order(recipe: Recipe, order: Order, prefix: str, *, is_edited: bool) -> str:
    if not is_edited:
        return "one is built once the file is being edited"
    if os.environ.get("CI", "").lower() not in ("", "0", "false"):
        return "none is built in CI"
    started = recipe.project.shelf.start(order, prefix)
    return "one is now being built in the background" if started else "one is still being built"


class SameTokens(Step[bool]):
    """Whether the source preprocesses to the same tokens with the header as without.

    Only directives can change that, so an edit to the code needs no new check.
    """

    result_type = bool

    def __init__(self, recipe: Recipe, source: Path, order: Order, inputs: Sequence[Path]) -> None:
        super().__init__(f"pch-check:{recipe.library.name}:{recipe.operand(source)}")
        self._recipe = recipe
        self._source = source
        self._order = order
        self._own = [path for path in inputs if not str(path).startswith(recipe.foreign_dirs)]

    def key(self, context: Context) -> Key:
        texts = {str(path): files.read_text(path) for path in self._own if path.is_file()}
        outline = {name: preamble.directives(text) for name, text in texts.items()}
        record = self._order.record()
        header = digest_of([self._order.folder.name, record and record.discovered])
        return Key({"the header": header, "the directives": digest_of(outline)})

    def run(self, job: Job) -> Outcome[bool]:
        texts: list[list[bytes] | None] = []
        with job.scratch() as scratch:
            for forced in ([], ["-include", str(self._order.text_only)]):
                arguments = [*forced, "-w", "-E", "-P", self._recipe.operand(self._source)]
                output = scratch / f"{len(texts)}.ii"
                done = job.run(self._recipe.command([*self._order.flags, *arguments, "-o", output]))
                texts.append(output.read_bytes().split() if done.ok else None)
        return Outcome(texts[0] is not None and texts[0] == texts[1])
