"""Uses a precompiled header for a compile, but only if that cannot change the code's meaning."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from opbuild.diagnose import build_output
from opbuild.engine import files, freshness, store
from opbuild.engine.api import (
    Completed,
    Context,
    Discovered,
    Job,
    Key,
    Outcome,
    Step,
    digest_of,
    run_parts,
)
from opbuild.steps.ops.pch import NO_TIMESTAMP, PchCache, PchRequest, PchSetup, PchStep
from opbuild.tools.cxx import compiler, flags, includes, preamble, sourcefile
from opbuild.tools.cxx.probes import Probes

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


@dataclass(frozen=True)
class Comparison:
    is_same: bool
    own_files: tuple[str, ...] = ()
    """The user's files that the preprocessor read, or would have read if they existed."""
    directives: str = ""
    """The digest of the directives in those files."""


class SameTokens(Step[Comparison]):
    """Checks that a precompiled header does not change the tokens of the preprocessed source.

    Only preprocessor directives can affect that, so other edits do not repeat the check.
    """

    is_per_profile = True
    result_type = Comparison

    def __init__(self, compilation: Compilation, request: PchRequest, header_inputs: str) -> None:
        """`header_inputs` is the digest of the files that were precompiled."""
        super().__init__(f"pch-check:{compilation.library}:{compilation.source}")
        self._source = compilation.source
        self._is_foreign = compilation.is_foreign
        self._request = request
        self._header_digest = digest_of([request.folder.name, header_inputs])

    def key(self, context: Context) -> Key:
        key = Key()
        key.add("header", self._header_digest, label="the header")
        return key

    def drift(self, context: Context, result: Comparison) -> str | None:
        if _directives_digest(result.own_files, context) != result.directives:
            return "the directives changed"
        return None

    def run(self, job: Job) -> Outcome[Comparison]:
        with job.scratch() as scratch:
            depfile = scratch / "source.d"
            plain = self._tokens(job, "-MD", "-MT", "source", "-MF", str(depfile))
            read = compiler.parse_depfile(files.read_text(depfile))
        if plain is None:
            unknown = Discovered(incomplete="the source could not be preprocessed")
            return Outcome(Comparison(is_same=False), unknown)
        own_files = self._own_files(read, job)
        directives = _directives_digest(own_files, job)
        with_header = self._tokens(job, "-include", str(self._request.text_only))
        return Outcome(Comparison(plain == with_header, own_files, directives))

    def _own_files(self, read: Sequence[str], job: Job) -> tuple[str, ...]:
        setup = self._request.setup
        used = [includes.absolute(name, setup.cwd) for name in read]
        texts = {path: files.read_text(Path(path)) for path in used if not self._is_foreign(path)}
        probes = Probes.of(texts.values(), list(flags.flatten(setup.flags, job.world)))
        missed = includes.missed(used, texts, probes, setup.search_path, setup.cwd)
        return tuple(sorted({*texts, *filterfalse(self._is_foreign, missed)}))

    def _tokens(self, job: Job, *options: str) -> list[bytes] | None:
        with job.scratch() as scratch:
            output = scratch / "source.ii"
            words = [*options, "-w", "-E", "-P", self._source]
            if not job.run(self._request.setup.command(*words, "-o", output)).ok:
                return None
            return output.read_bytes().split()


def _directives_digest(names: Sequence[str], context: Context) -> str:
    existing = filter(context.world.exists, names)
    return digest_of({name: preamble.directives(files.read_text(Path(name))) for name in existing})
