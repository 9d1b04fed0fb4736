"""Uses a precompiled header for a compile, but only if that cannot change the code's meaning."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from opbuild.diagnose import build_output
from opbuild.engine import freshness, store
from opbuild.engine.api import (
    Completed,
    Context,
    Job,
    digest_of,
    run_parts,
)
from opbuild.steps.ops.pch.header import (
    NO_TIMESTAMP,
    Compilation,
    PchCache,
    PchRequest,
    PchStep,
)
from opbuild.steps.ops.pch.same_tokens import SameTokens
from opbuild.tools.cxx import flags, preamble, sourcefile

# Errors that may be caused by the precompiled header instead of the source.
_PCH_ERROR = re.compile(r"precompiled header|PCH|\.gch|after instantiation")
_DEBUG_INFORMATION = re.compile(r"-g(?!0$)")


@dataclass(frozen=True)
class Precompiled:
    """A precompiled header that is ready for a compile."""

    request: PchRequest
    inputs: Sequence[str]
    """The files read or searched for when precompiling. The object's depfile omits them."""

    @property
    def flags(self) -> tuple[str, ...]:
        words = ("-Winvalid-pch", "-include", str(self.request.header))
        if self.request.setup.is_clang:
            return (*words, *NO_TIMESTAMP)
        return words

    @property
    def is_exact(self) -> bool:
        """Whether the object will be byte-identical to one compiled without this header."""
        setup = self.request.setup
        # clang may reorder its output, and debug information records how headers were included.
        return not setup.is_clang and not any(map(_DEBUG_INFORMATION.match, setup.flags))


class _UnavailableError(Exception):
    """Raised with the reason why a file is compiled without a precompiled header."""


def compile_source(
    compilation: Compilation,
    job: Job,
    compile_with: Callable[[tuple[str, ...]], Completed],
    *,
    is_edited: bool,
) -> tuple[Completed, Precompiled | None]:
    """Compile, with a precompiled header if ready. Return the finished process and that header.

    `compile_with` runs the compile with the given extra flags.
    """
    try:
        header = _find(compilation, job, is_edited=is_edited)
    except _UnavailableError as reason:
        job.note(f"# {compilation.source}: no precompiled header: {reason}")
        done = compile_with(())
        # An edit will follow an error. After a missing header, that edit changes the includes.
        if not (done.ok or is_edited or build_output.header_not_found(done.output)):
            with suppress(_UnavailableError):
                _find(compilation, job, is_edited=True)
        return done, None
    done = compile_with(header.flags)
    if _PCH_ERROR.search(done.output):
        job.note(f"# {compilation.source}: the compiler rejected the precompiled header")
        return compile_with(()), None
    return done, header


def is_in_ci(context: Context) -> bool:
    """Return whether this is a CI job. No edits follow in CI, so preparing for them is useless."""
    return (context.world.variable("CI") or "").lower() not in ("", "0", "false")


def _find(compilation: Compilation, job: Job, *, is_edited: bool) -> Precompiled:
    """Return the source's precompiled header. If it is missing, start building it and raise."""
    _require_eligible(compilation, job)
    request = _request(compilation)
    step = PchStep(request)
    verdict = freshness.judge(step, job)
    if verdict.reason or not verdict.last:
        raise _UnavailableError(_start(step, job, is_edited=is_edited))
    if verdict.last.result:
        raise _UnavailableError(verdict.last.result)

    inputs = [job.world.absolute(name) for name in verdict.last.discovered.files]
    check = SameTokens(compilation, request, job.world.files(inputs).digest)
    run_parts(job, [check])
    if not job.result(check).is_same:
        raise _UnavailableError("the precompiled header would change the preprocessor's output")
    store.mark_used(request.folder)
    return Precompiled(request, inputs)


def _require_eligible(compilation: Compilation, job: Job) -> None:
    if job.is_forced:
        raise _UnavailableError("--clean was given")
    if not job.allows_shortcuts:
        raise _UnavailableError("build.pch is false, or this command needs a reproducible build")
    words = list(flags.flatten(compilation.setup.flags, job.world))
    source = compilation.source
    if source.endswith(".c") or sourcefile.is_cuda(source) or "cuda" in flags.values(words, "-x"):
        raise _UnavailableError("it is C or CUDA")
    if any(word.startswith(("-include", "-imacros", "@")) for word in words):
        raise _UnavailableError("its flags make the compiler read another file first")


def _request(compilation: Compilation) -> PchRequest:
    setup = compilation.setup
    prefixes = preamble.prefixes(
        setup.cwd / compilation.source,
        setup.search_path,
        compilation.is_foreign,
        compilation.is_heavy,
    )
    if not prefixes:
        raise _UnavailableError(
            "it has code, or a directive that is not understood, before TensorFlow's headers"
        )
    directives = prefixes[-1]
    name = digest_of([directives, setup.flags, setup.settings, str(setup.cwd)])
    return PchRequest(compilation.pch_dir / name, directives, setup)


def _start(step: PchStep, job: Job, *, is_edited: bool) -> str:
    """Start building a precompiled header if that is useful. Return a status for the log."""
    if not is_edited:
        return "it will be built after the file is first edited, or fails to compile"
    if is_in_ci(job):
        return "it is not built in CI"
    if PchCache(step.request.folder.parent).start(step, job.state):
        return "it is now being built in the background"
    return "a background build is still running"
