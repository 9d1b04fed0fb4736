"""Whether a compile may use a precompiled header, which must not change the file's meaning."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opbuild.config.schema import BuildTable
from opbuild.engine import eviction, files, freshness
from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of
from opbuild.engine.execution import run_parts
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.pch import NO_TIMESTAMP, PchCache, PchRequest, PchStep
from opbuild.tools.cxx import flags, preamble, sourcefile

BLAMES_THE_HEADER = re.compile(r"precompiled header|PCH|\.gch|after instantiation")
"""Matches errors that may be the header's doing, and not the source's."""

_DEBUG_INFORMATION = re.compile(r"-g(?!0$)")


@dataclass(frozen=True)
class Precompiled:
    """A precompiled header that is ready for a compile."""

    flags: tuple[str, ...]
    inputs: Sequence[str]
    """What the header read. The compiler leaves these out of the object's depfile."""
    is_exact: bool
    """Whether the object will be a plain compile's, byte for byte."""


class UnavailableError(Exception):
    """Raised with the reason why a file is compiled without a precompiled header."""


def find(
    recipe: CompileRecipe, source: Path, job: Job, last_compile: Outcome[Any] | None
) -> Precompiled:
    """Return the header for a source. One that is missing is started, for the next edit."""
    _require_eligible(recipe, source, job)
    request = _request(recipe, source)
    step = PchStep(request)
    verdict = freshness.judge(step, job)
    if verdict.reason or not verdict.last:
        raise UnavailableError(_start(step, job, is_edited=last_compile is not None))
    if verdict.last.result:
        raise UnavailableError(verdict.last.result)

    inputs = [str(job.world.path(name)) for name in verdict.last.discovered.files]
    known = [source]
    if last_compile:
        known += map(job.world.path, last_compile.discovered.files)
    check = SameTokens(recipe, source, request, job.world.files(inputs).digest, known)
    run_parts(job, [check])
    if not job.result(check):
        raise UnavailableError("the preprocessor gives other tokens with its header than without")
    eviction.mark_used(request.folder)

    words = ["-Winvalid-pch", "-include", str(request.header)]
    if request.is_clang:
        words += NO_TIMESTAMP
    # clang may order its output differently, and debug information says how headers came in.
    is_exact = not request.is_clang and not any(map(_DEBUG_INFORMATION.match, request.flags))
    return Precompiled(tuple(words), inputs, is_exact)


def objection(build: BuildTable, *, is_exact: bool) -> str | None:
    """Say why a result must be made again, now that precompiled headers are turned off."""
    if is_exact or build.pch:
        return None
    return "it was compiled with a precompiled header"


def _require_eligible(recipe: CompileRecipe, source: Path, job: Job) -> None:
    if job.is_forced:
        raise UnavailableError("--clean was given")
    if not recipe.tools.config.build.pch:
        raise UnavailableError("build.pch is false")
    if source.suffix == ".c" or sourcefile.is_cuda(source):
        raise UnavailableError("it is C or CUDA")
    words = flags.flatten(recipe.cxx_flags, job.world)
    if any(word.startswith(("-include", "-imacros", "@")) for word in words):
        raise UnavailableError("its flags make it read another file first")


def _request(recipe: CompileRecipe, source: Path) -> PchRequest:
    tools, search = recipe.tools, recipe.search_path()
    directives = preamble.prefix(source, search, tools.foreign_prefixes, tools.tensorflow_prefix)
    if not directives:
        raise UnavailableError(
            "it has code, or a directive that is not understood, before TensorFlow's headers"
        )
    key = tools.key([], recipe.cxx_flags)
    name = digest_of([directives, recipe.cxx_flags, key.digest, str(tools.layout.root)])
    return PchRequest(
        tools.layout.pch_dir / name,
        directives,
        tools.compiler,
        recipe.cxx_flags,
        tools.identity.toolchain.is_clang,
        key.settings,
        tools.named_files(recipe.cxx_flags),
        search,
        tools.tensorflow_prefix,
    )


def _start(step: PchStep, job: Job, *, is_edited: bool) -> str:
    """Start building a header if that is worth it, and say what happened."""
    if not is_edited:
        return "one is built once the file is being edited"
    if (job.world.variable("CI") or "").lower() not in ("", "0", "false"):
        return "none is built in CI"
    if PchCache(step.request.folder.parent).start(step, job.state):
        return "one is now being built in the background"
    return "one is still being built"


class SameTokens(Step[bool]):
    """Checks that a source preprocesses to the same tokens with the header as without.

    Only directives can change that, so an edit to the code needs no new check.
    """

    result_type = bool

    def __init__(
        self,
        recipe: CompileRecipe,
        source: Path,
        request: PchRequest,
        header_inputs: str,
        known_inputs: Sequence[Path],
    ) -> None:
        """`header_inputs` is the digest of what the header read."""
        self._tools = recipe.tools
        self._source = recipe.tools.operand(source)
        super().__init__(f"pch-check:{recipe.library.name}:{self._source}")
        self._request = request
        self._header_inputs = header_inputs
        foreign = recipe.tools.foreign_prefixes
        self._own = [path for path in known_inputs if not str(path).startswith(foreign)]

    def key(self, context: Context) -> Key:
        directives = {}
        for path in filter(context.world.is_file, self._own):
            directives[str(path)] = preamble.directives(files.read_text(path))
        key = Key()
        key.add(
            "header",
            digest_of([self._request.folder.name, self._header_inputs]),
            label="the header",
        )
        key.add("directives", digest_of(directives), label="the directives")
        return key

    def run(self, job: Job) -> Outcome[bool]:
        plain = self._tokens(job)
        with_header = self._tokens(job, "-include", str(self._request.text_only))
        return Outcome(plain is not None and plain == with_header)

    def _tokens(self, job: Job, *options: str) -> list[bytes] | None:
        with job.scratch() as scratch:
            output = scratch / "source.ii"
            words = [*self._request.flags, *options, "-w", "-E", "-P", self._source]
            if not job.run(self._tools.command([*words, "-o", output])).ok:
                return None
            return output.read_bytes().split()
