"""Checks that a precompiled header does not change what a source means.

The check reads the header's text, so it can run while the header is being precompiled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.api import Context, Discovered, Job, Key, Outcome, Step, digest_of
from opbuild.steps.ops.pch.header import Compilation, KilledError, PchRequest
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
    """Compares a source's preprocessed tokens, with and without a precompiled header's text first.

    Only preprocessor directives can affect the result, so other edits do not repeat the check.
    """

    result_type = Comparison
    is_bookkeeping = True
    runs_once = True

    def __init__(self, compilation: Compilation, request: PchRequest) -> None:
        super().__init__(f"pch-check:{request.folder.name}:{compilation.source}")
        self._source = compilation.source
        self._is_foreign = compilation.is_foreign
        self._directives = request.directives
        self._setup = request.setup

    def key(self, context: Context) -> Key:
        key = Key()  # The step's name covers the directives, the flags and the compiler.
        key.add_files(context.world.files(self._setup.named_files))
        return key

    def drift(self, context: Context, result: Comparison) -> str | None:
        if _directives_digest(result.own_files, context) != result.directives:
            return "the directives changed"
        return None

    def run(self, job: Job) -> Outcome[Comparison]:
        try:
            return self._compare(job)
        except KilledError as error:
            return Outcome(Comparison(is_same=False), untrusted_reason=str(error))

    def _compare(self, job: Job) -> Outcome[Comparison]:
        with job.scratch() as scratch:
            depfile = scratch / "source.d"
            plain = self._tokens(job, "", "-MD", "-MT", "source", "-MF", str(depfile))
            read = compiler.parse_depfile(files.read_text(depfile))
        if plain is None:
            unknown = Discovered(incomplete="the source could not be preprocessed")
            return Outcome(Comparison(is_same=False), unknown)
        inputs = self._inputs(read, job)
        own_files = tuple(filterfalse(self._is_foreign, inputs))
        directives = _directives_digest(own_files, job)
        is_same = plain == self._tokens(job, self._directives)
        foreign = [path for path in inputs if self._is_foreign(path)]
        unkeyed = [path for path in foreign if not path.startswith(self._setup.keyed_prefixes)]
        return Outcome(Comparison(is_same, own_files, directives), Discovered(unkeyed))

    def _inputs(self, read: Sequence[str], job: Job) -> list[str]:
        """Return the files that the preprocessor read or searched for."""
        setup = self._setup
        used = [includes.absolute(name, setup.cwd) for name in read]
        texts = {path: files.read_text(Path(path)) for path in used if not self._is_foreign(path)}
        probes = Probes.of(texts.values(), list(flags.flatten(setup.flags, job.world)))
        return sorted({*used, *includes.missed(used, texts, probes, setup.search_path, setup.cwd)})

    def _tokens(self, job: Job, directives: str, *options: str) -> bytes | None:
        """Return the preprocessed source without whitespace, which depends on line numbers."""
        output = self._setup.preprocess(job, directives, *options, "-P", self._source)
        return output and output.translate(None, b" \t\n")


def _directives_digest(names: Sequence[str], context: Context) -> str:
    existing = filter(context.world.exists, names)
    return digest_of({name: preamble.directives(files.read_text(Path(name))) for name in existing})
