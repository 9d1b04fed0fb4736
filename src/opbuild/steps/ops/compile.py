"""Compiles one source file to one object file, as a sub-step of `op:NAME` or `helper:NAME`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from opbuild.diagnose import build_output
from opbuild.engine import files
from opbuild.engine.api import (
    Command,
    Completed,
    Context,
    Discovered,
    Job,
    Key,
    Outcome,
    Output,
    Step,
    digest_of,
)
from opbuild.engine.recording import is_touched
from opbuild.model import Code, Failure, listing
from opbuild.steps.ops import advice
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.pch import precompiled
from opbuild.steps.ops.pch.precompiled import Precompiled
from opbuild.steps.ops.shared_headers import SharedHeaders
from opbuild.steps.ops.toolset import Toolset
from opbuild.tools.cxx import compiler, flags, includes, sourcefile
from opbuild.tools.cxx.probes import Probes

_USES_THE_OUTPUTS_PATH = re.compile(r"-f(auto-)?profile|-flto|-f.*coverage|--coverage|-gsplit")
_READS_THE_CLOCK = re.compile(r"\b__(DATE|TIME|TIMESTAMP)__\b")
COVERAGE_SUFFIXES = (".gcno", ".gcda")


@dataclass(frozen=True)
class Compiled:
    """The result of one compile, or of all the compiles of a library."""

    headers: tuple[str, ...]
    """TensorFlow's headers that were read or tested for, by their paths from its folder."""
    hidden_warnings: int = 0
    """How many warnings from TensorFlow's headers were not shown."""
    narrowed_to: tuple[str, ...] = ()
    """If set, the edit loop compiled some GPU code only for these compute capabilities."""

    def missing_architectures(self, recipe: CompileRecipe) -> str | None:
        """Return why the current command needs more GPU code than was compiled, or None."""
        if self.narrowed_to in ((), recipe.narrowed.narrowed_to):
            return None
        return f"its GPU code is only for {listing(self.narrowed_to)}"


class _Inputs(NamedTuple):
    used: list[str]
    """The absolute paths of the files that the compiler read."""
    own_texts: dict[str, str]
    """The text of each of the user's files among them."""
    probes: Probes
    used_or_missed: set[str]


class Compile(Step[Compiled]):
    is_per_profile = True
    result_type = Compiled
    shareable = True

    def __init__(self, recipe: CompileRecipe, source: Path, shared: SharedHeaders) -> None:
        self._source_name = recipe.tools.world.name(source)
        super().__init__(f"compile:{recipe.code.label}:{self._source_name}")
        self._recipe = recipe
        self._shared = shared
        self.source = source
        self.is_cuda = sourcefile.is_cuda(source)
        self.jobs = 1
        """How many jobs nvcc may use."""
        self._object = recipe.object_of(source)
        self._depfile = recipe.depfile_of(source)
        self.outputs = [Output(self._object)]

    def key(self, context: Context) -> Key:
        recipe = self._recipe
        key = recipe.tools.key([recipe.command(self.source)], recipe.all_flags)
        key.add_files(context.world.files([self.source]))
        if directives := self._shared.keyed_directives(self.source):
            key.add("shared header", digest_of(directives), label="the shared header")
        return key

    def drift(self, context: Context, result: Compiled) -> str | None:
        """Detect missing GPU code. The key cannot: it always has every GPU architecture."""
        return result.missing_architectures(self._recipe)

    def run(self, job: Job) -> Outcome[Compiled]:
        done, header = precompiled.compile_source(
            self._recipe.compilation(self.source),
            job,
            partial(self._compile, job),
            is_edited=job.last_outcome(self) is not None,
            shared=self._shared.offers.get(self.source),
        )
        if not (done.ok and self._depfile.exists() and self._object.exists()):
            raise Failure(*advice.for_failed_compile(done, self.source, self._recipe, job))
        outdated = header.outdated_by(job) if header else None
        read = compiler.parse_depfile(files.read_text(self._depfile))
        outcome = self._outcome(done, read, header)
        return replace(
            outcome,
            shortcut=self._shortcut(header, job),
            untrusted_reason=outcome.untrusted_reason or outdated,
        )

    def _shortcut(self, header: Precompiled | None, job: Job) -> str | None:
        """Return why the object may differ from that of a clean build, or None."""
        if self._recipe.pch_setup.is_exact:
            return None
        shared = self._shared.offers.get(self.source)
        if header:
            is_shared = shared and shared.header.request == header.request
            return None if is_shared else "it was compiled with a precompiled header"
        accident = shared.accident(job) if shared else None
        if not accident:
            return None
        if not job.allows_shortcuts:
            raise Failure.of(
                Code.BUILD_FAILED,
                f"{self._source_name} could not use its precompiled header: {accident}.",
                "Run again. If memory or disk space is short, set build.pch to false.",
            )
        return "it was compiled without its shared header"

    def _compile(self, job: Job, header_flags: tuple[str, ...]) -> Completed:
        job.gate.prepare_output(self._object)
        job.gate.prepare_output(self._depfile)
        for suffix in COVERAGE_SUFFIXES:
            job.gate.remove(self._object.with_suffix(suffix))
        if self.is_cuda:
            recipe = self._recipe.narrowed
            return job.run(recipe.in_parallel(recipe.command(self.source), self.jobs))
        command = self._recipe.command(self.source, header_flags)
        if not (header_flags and self._may_start_early(job)):
            return job.run(command)
        outputs = list(map(self._recipe.tools.operand, [self._object, self._depfile]))
        is_current = partial(self._read_nothing_newer, command, job)
        return job.run_for_edit(command, self.source, outputs, is_current)

    def _may_start_early(self, job: Job) -> bool:
        """Return whether an edit may follow, and the object does not depend on its own path."""
        words = flags.flatten(self._recipe.all_flags, job.world)
        is_movable = not any(map(_USES_THE_OUTPUTS_PATH.match, words))
        return is_movable and job.allows_shortcuts and not precompiled.is_in_ci(job)

    def _read_nothing_newer(self, command: Command, job: Job, started_ns: int) -> bool:
        """Return whether every input of a finished compile is older than the compile's start."""
        read = compiler.parse_depfile(files.read_text(self._depfile))
        used, _, probes, inputs = self._inputs(read)
        # `__has_include` may have found a file that is now gone. Only its folder shows that change.
        if probes.probed and any(_may_be_newly_absent(Path(path), started_ns) for path in inputs):
            return False
        header = f"{flags.values(command.words, '-include')[-1]}.gch"
        named = map(str, self._recipe.pch_setup.named_files)
        is_whole = bool(used) and all(Path(path).exists() for path in used)
        # A write in the same clock tick as the start may have come after it.
        return is_whole and not is_touched({*inputs, header, *named}, started_ns - 1, job.world)

    def _inputs(self, read: Sequence[str]) -> _Inputs:
        tools, layout = self._recipe.tools, self._recipe.tools.layout
        used = [includes.absolute(name, layout.root) for name in read]
        used = [path for path in used if not path.startswith(f"{layout.pch_dir}/")]
        own = [path for path in used if not path.startswith(tools.foreign_prefixes)]
        texts = {path: files.read_text(Path(path)) for path in own}
        probes = Probes.of(texts.values(), list(flags.flatten(self._recipe.all_flags, tools.world)))
        missed = includes.missed(used, texts, probes, self._recipe.search_path(), layout.root)
        return _Inputs(used, texts, probes, {*used, *missed})

    def _outcome(
        self, done: Completed, read: Sequence[str], header: Precompiled | None
    ) -> Outcome[Compiled]:
        """Return the compile's outcome. Its inputs are the headers it read or searched for."""
        tools, layout = self._recipe.tools, self._recipe.tools.layout
        used, texts, probes, inputs = self._inputs(read)
        headers = [*used, *(f"{tools.tensorflow.facts.include_dir}/{n}" for n in probes.probed)]
        if header:
            headers += [includes.absolute(n, layout.root) for n in header.request.headers_read()]
            inputs.update(header.inputs)
        discovered = sorted(path for path in inputs if not path.startswith(tools.tensorflow_prefix))

        untrusted_reason = None
        if gone := [path for path in texts if not Path(path).exists()]:
            untrusted_reason = f"{gone[0]} was removed while it was being compiled"
        tensorflow_dirs = (tools.tensorflow_prefix, f"{tools.operand(layout.shims_dir)}/")
        warnings, hidden = build_output.warnings(self._source_name, done.output, tensorflow_dirs)
        # A coverage object contains its absolute folder and needs its .gcno file, so is not cached.
        is_portable = not self._object.with_suffix(COVERAGE_SUFFIXES[0]).exists()
        reads_the_clock = any(map(_READS_THE_CLOCK.search, texts.values()))
        narrowed_to = self._recipe.narrowed.narrowed_to if self.is_cuda else ()
        return Outcome(
            Compiled(tensorflow_headers(headers, tools), hidden, narrowed_to),
            Discovered(discovered, incomplete=probes.reason_to_rerun),
            warnings,
            untrusted_reason=untrusted_reason,
            reproducible=is_portable and not reads_the_clock and not narrowed_to,
        )


def _may_be_newly_absent(path: Path, since_ns: int) -> bool:
    nearest = next(place for place in (path, *path.parents) if place.exists())
    return nearest != path and nearest.stat().st_ctime_ns >= since_ns


def tensorflow_headers(paths: Iterable[str], tools: Toolset) -> tuple[str, ...]:
    """Select TensorFlow's files from absolute paths. Return their paths from its folder."""
    prefix = tools.tensorflow_prefix
    return tuple(sorted({path.removeprefix(prefix) for path in paths if path.startswith(prefix)}))
