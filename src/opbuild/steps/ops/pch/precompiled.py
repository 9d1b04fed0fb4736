"""Uses a precompiled header for a compile, but only if that cannot change the code's meaning."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from opbuild.diagnose import build_output
from opbuild.engine import freshness, store
from opbuild.engine.api import Completed, Context, Job, Outcome, run_parts
from opbuild.steps.ops.pch.header import (
    NO_TIMESTAMP,
    Compilation,
    PchCache,
    PchRequest,
    PchStep,
)
from opbuild.steps.ops.pch.same_tokens import SameTokens

# Errors that may be caused by the precompiled header instead of the source.
_PCH_ERROR = re.compile(r"precompiled header|PCH|\.gch|after instantiation")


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

    def was_rejected(self, done: Completed) -> bool:
        """Return whether a compile's errors may come from this header, and not from the source."""
        was_evicted = not done.ok and not self.request.binary.exists()
        return was_evicted or bool(_PCH_ERROR.search(done.output))


@dataclass(frozen=True)
class Offer:
    """A header that a source may use, and the check that the source must pass first."""

    header: PchStep
    check: SameTokens

    @classmethod
    def of(cls, compilation: Compilation, request: PchRequest) -> "Offer":
        return cls(PchStep(request), SameTokens(compilation, request))

    def has_failed_by_chance(self, job: Job) -> bool:
        """Return whether the header was evicted, or its build was killed or ran out of space."""
        built = job.outcomes[self.header]
        was_evicted = not built.result and not self.header.request.binary.exists()
        return was_evicted or bool(built.result and built.untrusted_reason)


class _UnavailableError(Exception):
    """Raised with the reason why a file is compiled without a precompiled header."""


def compile_source(
    compilation: Compilation,
    job: Job,
    compile_with: Callable[[tuple[str, ...]], Completed],
    *,
    is_edited: bool,
    shared: Offer | None = None,
) -> tuple[Completed, Precompiled | None]:
    """Compile, with a precompiled header if ready. Return the finished process and that header.

    `compile_with` runs the compile with the given extra flags. `shared` is used if the source has
    no usable header of its own.
    """
    try:
        header = _choose(compilation, shared, job, is_edited=is_edited)
    except _UnavailableError as reason:
        job.note(f"# {compilation.source}: no precompiled header: {reason}")
        done = compile_with(())
        # An edit will follow an error. After a missing header, that edit changes the includes.
        if not (done.ok or is_edited or build_output.header_not_found(done.output)):
            with suppress(_UnavailableError):
                _own_header(compilation, shared, job, is_edited=True)
        return done, None
    done = compile_with(header.flags)
    if not header.was_rejected(done):
        return done, header
    job.note(f"# {compilation.source}: the compiler rejected the precompiled header")
    if shared and shared.header.request != header.request:  # A clean build uses the shared header.
        with suppress(_UnavailableError):
            header = _shared_header(shared, job)
            done = compile_with(header.flags)
            if not header.was_rejected(done):
                return done, header
    return compile_with(()), None


def is_in_ci(context: Context) -> bool:
    """Return whether this is a CI job. No edits follow in CI, so preparing for them is useless."""
    return (context.world.variable("CI") or "").lower() not in ("", "0", "false")


def _choose(
    compilation: Compilation, shared: Offer | None, job: Job, *, is_edited: bool
) -> Precompiled:
    try:
        return _own_header(compilation, shared, job, is_edited=is_edited)
    except _UnavailableError:
        if not shared:
            raise
    return _shared_header(shared, job)


def _shared_header(shared: Offer, job: Job) -> Precompiled:
    run_parts(job, [shared.header])
    return _accept(shared, job.outcomes[shared.header], job)


def _own_header(
    compilation: Compilation, shared: Offer | None, job: Job, *, is_edited: bool
) -> Precompiled:
    """Return the header with all the source's leading directives. If it is missing, start it."""
    if job.is_forced:
        raise _UnavailableError("--clean was given")
    if not job.allows_shortcuts:
        raise _UnavailableError("build.pch is false, or this command needs a reproducible build")
    if obstacle := compilation.obstacle(job.world):
        raise _UnavailableError(obstacle)
    prefixes = compilation.prefixes()
    if not prefixes:
        raise _UnavailableError(
            "it has code, or a directive that is not understood, before TensorFlow's headers"
        )
    if shared and shared.header.request.directives == prefixes[-1]:
        raise _UnavailableError("the shared header has the same directives")
    offer = Offer.of(compilation, compilation.request(prefixes[-1]))
    verdict = freshness.judge(offer.header, job)
    if verdict.reason or not verdict.last:
        raise _UnavailableError(_start(offer.header, job, is_edited=is_edited))
    return _accept(offer, verdict.last, job)


def _accept(offer: Offer, built: Outcome[str | None], job: Job) -> Precompiled:
    """Return the offered header, if it was built and does not change the source's tokens."""
    if built.result:
        raise _UnavailableError(built.result)
    run_parts(job, [offer.check])
    if not job.result(offer.check).is_same:
        raise _UnavailableError("the precompiled header would change the preprocessor's output")
    store.mark_used(offer.header.request.folder)
    inputs = [job.world.absolute(name) for name in built.discovered.files]
    return Precompiled(offer.header.request, inputs)


def _start(step: PchStep, job: Job, *, is_edited: bool) -> str:
    """Start building a precompiled header if that is useful. Return a status for the log."""
    if not is_edited:
        return "it will be built after the file is first edited, or fails to compile"
    if is_in_ci(job):
        return "it is not built in CI"
    if PchCache(step.request.folder.parent).start(step, job.state):
        return "it is now being built in the background"
    return "another header is still being built"
