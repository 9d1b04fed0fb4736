"""Proves that a precompiled header does not change what a source means."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.api import (
    Context,
    Discovered,
    Job,
    Key,
    Outcome,
    Step,
    digest_of,
)
from opbuild.steps.ops.pch.header import (
    Compilation,
    PchRequest,
)
from opbuild.tools.cxx import compiler, flags, includes, preamble
from opbuild.tools.cxx.probes import Probes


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
