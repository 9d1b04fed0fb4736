"""Uses a precompiled header for a compile, but only if that cannot change the code's meaning."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files, freshness, store
from opbuild.engine.api import Completed, Context, Job, Key, Outcome, Step, digest_of, run_parts
from opbuild.steps.ops.pch import NO_TIMESTAMP, PchCache, PchRequest, PchSetup, PchStep
from opbuild.tools.cxx import flags, preamble, sourcefile

# Errors that may be caused by the precompiled header instead of the source.
_PCH_ERROR = re.compile(r"precompiled header|PCH|\.gch|after instantiation")
_DEBUG_INFORMATION = re.compile(r"-g(?!0$)")


@dataclass(frozen=True)
class Compilation:
    """The details of one source's compile that affect its precompiled header."""

    library: str
    source: str
    """The source's path, as it is spelled on the compiler's command line."""
    setup: PchSetup
    is_foreign: preamble.HeaderPredicate
    """Tests whether a header comes from outside the op, and so may be precompiled."""
    is_heavy: preamble.HeaderPredicate
    """Tests whether a header is large enough to be worth precompiling."""
    pch_dir: Path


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
    last_read: Sequence[Path] | None,
    compile_with: Callable[[tuple[str, ...]], Completed],
) -> tuple[Completed, Precompiled | None]:
    """Compile, with a precompiled header if ready. Return the finished process and that header.

    `last_read` lists the files that the source's last compile read, or is None before the first
    compile. `compile_with` runs the compile with the given extra flags.
    """
    try:
        header = _find(compilation, job, last_read)
    except _UnavailableError as reason:
        job.note(f"# {compilation.source}: no precompiled header: {reason}")
        return compile_with(()), None
    done = compile_with(header.flags)
    if _PCH_ERROR.search(done.output):
        job.note(f"# {compilation.source}: the compiler rejected the precompiled header")
        return compile_with(()), None
    return done, header


def is_in_ci(context: Context) -> bool:
    """Return whether this is a CI job. No edits follow in CI, so preparing for them is useless."""
    return (context.world.variable("CI") or "").lower() not in ("", "0", "false")


def _find(compilation: Compilation, job: Job, last_read: Sequence[Path] | None) -> Precompiled:
    """Return the source's precompiled header. If it is missing, start building it and raise."""
    _require_eligible(compilation, job)
    request = _request(compilation)
    step = PchStep(request)
    verdict = freshness.judge(step, job)
    if verdict.reason or not verdict.last:
        raise _UnavailableError(_start(step, job, is_edited=last_read is not None))
    if verdict.last.result:
        raise _UnavailableError(verdict.last.result)

    inputs = [job.world.absolute(name) for name in verdict.last.discovered.files]
    check = SameTokens(compilation, request, job.world.files(inputs).digest, last_read or ())
    run_parts(job, [check])
    if not job.result(check):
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
    directives = preamble.prefix(
        setup.cwd / compilation.source,
        setup.search_path,
        compilation.is_foreign,
        compilation.is_heavy,
    )
    if not directives:
        raise _UnavailableError(
            "it has code, or a directive that is not understood, before TensorFlow's headers"
        )
    name = digest_of([directives, setup.flags, setup.settings, str(setup.cwd)])
    return PchRequest(compilation.pch_dir / name, directives, setup)


def _start(step: PchStep, job: Job, *, is_edited: bool) -> str:
    """Start building a precompiled header if that is useful. Return a status for the log."""
    if not is_edited:
        return "it will be built after the file is first edited"
    if is_in_ci(job):
        return "it is not built in CI"
    if PchCache(step.request.folder.parent).start(step, job.state):
        return "it is now being built in the background"
    return "a background build is still running"


class SameTokens(Step[bool]):
    """Checks that a precompiled header does not change the tokens of the preprocessed source.

    Only preprocessor directives can affect that, so other edits do not repeat the check.
    """

    is_per_profile = True
    result_type = bool

    def __init__(
        self,
        compilation: Compilation,
        request: PchRequest,
        header_inputs: str,
        last_read: Sequence[Path],
    ) -> None:
        """`header_inputs` is the digest of the files that were precompiled."""
        super().__init__(f"pch-check:{compilation.library}:{compilation.source}")
        self._source = compilation.source
        self._request = request
        self._header_digest = digest_of([request.folder.name, header_inputs])
        known = [request.setup.cwd / compilation.source, *last_read]
        self._own = [path for path in known if not compilation.is_foreign(str(path))]

    def key(self, context: Context) -> Key:
        directives = {}
        for path in filter(context.world.is_file, self._own):
            directives[str(path)] = preamble.directives(files.read_text(path))
        key = Key()
        key.add("header", self._header_digest, label="the header")
        key.add("directives", digest_of(directives), label="the directives")
        return key

    def run(self, job: Job) -> Outcome[bool]:
        plain = self._tokens(job)
        with_header = self._tokens(job, "-include", str(self._request.text_only))
        return Outcome(plain is not None and plain == with_header)

    def _tokens(self, job: Job, *options: str) -> list[bytes] | None:
        with job.scratch() as scratch:
            output = scratch / "source.ii"
            words = [*options, "-w", "-E", "-P", self._source]
            if not job.run(self._request.setup.command(*words, "-o", output)).ok:
                return None
            return output.read_bytes().split()
