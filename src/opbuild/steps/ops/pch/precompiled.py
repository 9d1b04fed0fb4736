"""Uses a precompiled header for a compile, but only if that cannot change the code's meaning."""

import re
from collections.abc import Callable, Iterator, Sequence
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
_NO_PREFIX = "it has code, or a directive that is not understood, before TensorFlow's headers"


@dataclass(frozen=True)
class Offer:
    """A header that a source may use, and the check that the source must pass first."""

    header: PchStep
    check: SameTokens

    @classmethod
    def of(cls, compilation: Compilation, request: PchRequest) -> "Offer":
        return cls(PchStep(request), SameTokens(compilation, request))

    def accident(self, job: Job) -> str | None:
        """Return why the offer failed in this run, if it might not fail in a clean build."""
        built, checked = job.outcomes[self.header], job.outcome(self.check)
        if not built.result and not self.header.request.binary.exists():
            return "it was deleted to make room for other headers"
        return built.untrusted_reason or (checked.untrusted_reason if checked else None)


@dataclass(frozen=True)
class Precompiled:
    """A precompiled header that is ready for a compile."""

    offer: Offer
    inputs: Sequence[str]
    """The files read or searched for when precompiling. The object's depfile omits them."""

    @property
    def request(self) -> PchRequest:
        return self.offer.header.request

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

    def outdated_by(self, job: Job) -> str | None:
        """After a compile, describe any edit since the header was built and checked."""
        job.world.invalidate()
        unforced = Context(job.state)
        header, check = self.offer.header, self.offer.check
        return freshness.judge(header, unforced).reason or freshness.judge(check, unforced).reason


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
    choice = _Choice(compilation, shared, job)
    if is_edited:
        choice.start_missing_header()
    header: Precompiled | None
    for header in choice.ready_headers():
        done = compile_with(header.flags)
        if not header.was_rejected(done):
            break
        choice.note("the compiler rejected the precompiled header")
    else:
        done, header = compile_with(()), None
    # An edit will follow an error. After a missing header, that edit changes the includes.
    if not (done.ok or is_edited or build_output.header_not_found(done.output)):
        choice.start_missing_header()
    return done, header


def is_in_ci(context: Context) -> bool:
    """Return whether this is a CI job. No edits follow in CI, so preparing for them is useless."""
    return (context.world.variable("CI") or "").lower() not in ("", "0", "false")


class _Choice:
    """The precompiled headers that one compile could use. The log says why any is not used."""

    def __init__(self, compilation: Compilation, shared: Offer | None, job: Job) -> None:
        self._compilation = compilation
        self._shared = shared
        self._job = job
        self._own = self._own_offers()
        """Longest first. A shorter header may be left from before the last include was added."""

    def ready_headers(self) -> Iterator[Precompiled]:
        """Yield the headers that are built and change no token of the source, best first."""
        for offer in self._own:
            built = self._last_build(offer)
            if built and (header := self._accept(offer, built)):
                yield header
        if shared := self._shared:
            run_parts(self._job, [shared.header])
            if header := self._accept(shared, self._job.outcomes[shared.header]):
                yield header

    def start_missing_header(self) -> None:
        """Start to precompile all the source's leading directives, unless that is done."""
        if not self._own or self._last_build(self._own[0]):
            return
        if is_in_ci(self._job):
            self.note("its precompiled header is not built in CI")
        elif PchCache(self._compilation.pch_dir).start(self._own[0].header, self._job.state):
            self.note("its precompiled header is now being built in the background")
        else:
            self.note("a precompiled header is still being built")

    def note(self, text: str) -> None:
        self._job.note(f"# {self._compilation.source}: {text}")

    def _own_offers(self) -> list[Offer]:
        """Return an offer for each run of leading directives that is longer than the shared one."""
        compilation, job = self._compilation, self._job
        obstacle = compilation.obstacle(job.world)
        if job.is_forced:
            obstacle = "--clean was given"
        elif not job.allows_shortcuts:
            obstacle = "build.pch is false, or this command needs a reproducible build"
        prefixes = [] if obstacle else compilation.prefixes()
        if not (prefixes or self._shared):
            self.note(f"no precompiled header: {obstacle or _NO_PREFIX}")
        shared_text = self._shared.header.request.directives if self._shared else ""
        longer = [text for text in reversed(prefixes) if len(text) > len(shared_text)]
        return [Offer.of(compilation, compilation.request(text)) for text in longer]

    def _last_build(self, offer: Offer) -> Outcome[str | None] | None:
        """Return the outcome of building a header, or None if that is missing or stale."""
        if not self._job.record(offer.header):
            return None
        verdict = freshness.judge(offer.header, self._job)
        return None if verdict.reason or verdict.reason_to_rerun else verdict.last

    def _accept(self, offer: Offer, built: Outcome[str | None]) -> Precompiled | None:
        """Return the offered header, if it was built and does not change the source's tokens."""
        job = self._job
        if built.result:
            self.note(f"no precompiled header: {built.result}")
            return None
        run_parts(job, [offer.check])
        if not job.result(offer.check).is_same:
            self.note("the precompiled header would change the preprocessor's output")
            return None
        store.mark_used(offer.header.request.folder)
        return Precompiled(offer, [job.world.absolute(name) for name in built.discovered.files])
