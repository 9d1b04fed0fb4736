"""Rebuilds a target after an edit to its sources, by running Bazel's recorded commands directly.

Bazel remains the authority. In any doubtful case this raises `NotReplayableError`, and Bazel builds
the target instead.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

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
    World,
    digest_of,
    run_parts,
)
from opbuild.project.library import TargetLibrary
from opbuild.steps.ops.baseline import COMPILE, Baseline, NotReplayableError, Unit, files_in_depfile
from opbuild.steps.ops.pch import precompiled
from opbuild.steps.ops.pch.header import Compilation, PchSetup
from opbuild.steps.toolchain.compiler import CompilerIdentity
from opbuild.tools.bazel import execroot
from opbuild.tools.bazel.actions import WORKING_FOLDER, Action
from opbuild.tools.bazel.events import FailedAction
from opbuild.tools.cxx import includes, preamble, probes
from opbuild.tools.cxx.compiler import Driver

_FLAGS_WITH_A_FILE = ("-c", "-o", "-MF")
_ERROR_IN_THE_CODE = re.compile(r"^\S+:\d+:\d+: error: ", re.MULTILINE)


class CompileError(Exception):
    """A compile error in the user's code. Bazel would report the same error."""

    def __init__(self, action: FailedAction) -> None:
        self.action = action


@dataclass(frozen=True)
class Replay:
    library: TargetLibrary
    baseline: Baseline
    compiler: CompilerIdentity
    client_environment: dict[str, str]
    """The environment of the Bazel client. Actions inherit some variables from it."""

    def build(self, edited: Sequence[str], job: Job) -> None:
        """Recompile the sources that read an edited file, link, and copy out the library."""
        baseline = self.baseline
        started_ns = job.state.filesystem_time_ns()
        baseline.check_other_inputs(job.world, started_ns)
        for name in baseline.own_files:
            self._require_known_reads(name, job.world, is_edited=name in edited)
        stale = [unit for unit in baseline.units if set(unit.own_reads) & set(edited)]
        compiles = [_CompileStep(self, unit) for unit in stale]
        run_parts(job, compiles)
        for part in compiles:
            if reason := job.outcomes[part].untrusted_reason:
                raise NotReplayableError(reason)

        replaced = {unit.action.output: self.object_of(unit.action) for unit in stale}
        with self.mirror([baseline.link.output, *replaced], job) as root:
            for name, path in replaced.items():
                job.gate.link(root / name, path)
            if not job.run(self.command(baseline.link, root)).ok:
                raise NotReplayableError("the link failed")
            job.world.invalidate()
            baseline.check_other_inputs(job.world, started_ns)
            job.gate.copy(root / baseline.link.output, self.library.binary, mode=0o755)

    def command(self, action: Action, cwd: Path) -> Command:
        return action.command(cwd, self.client_environment)

    @contextmanager
    def mirror(self, outputs: Sequence[str], job: Job) -> Iterator[Path]:
        """Yield a temporary mirror of the execution root, where a command may write `outputs`."""
        with job.scratch() as root:
            execroot.mirror(self.baseline.execroot, root, self.baseline.other_inputs, outputs)
            yield root

    def object_of(self, action: Action) -> Path:
        return self.library.objects_dir / f"{digest_of(action.output)}.o"

    def _require_known_reads(self, name: str, world: World, *, is_edited: bool) -> None:
        """Raise if a source probes for or embeds files, or if an edit includes a new header."""
        text = world.text(self.library.workspace / name)
        if probes.has_any(text):  # No depfile would show these reads.
            raise NotReplayableError(f"{name} looks for files that Bazel's sandbox might hide")
        if not is_edited:
            return
        # A new header would be rejected after the compile too, so do not waste that time.
        known = [*self.baseline.own_files, *self.baseline.other_inputs]
        known_names = {path.rpartition("/")[2] for path in known}
        for include in preamble.unconditional_includes(text):
            if include.name.rpartition("/")[2] not in known_names:
                raise NotReplayableError(f"{name} now includes {include.spelling}")


class _CompileStep(Step[None]):
    """Runs one of Bazel's compile commands, with a precompiled header if one is ready."""

    is_per_profile = True

    def __init__(self, replay: Replay, unit: Unit) -> None:
        self._source = unit.source
        super().__init__(f"replay:{replay.library.name}:{self._source}")
        self._replay = replay
        self._unit = unit
        self._action = unit.action
        self._execroot = replay.baseline.execroot
        self._read: list[str] = []
        self.outputs = [Output(replay.object_of(unit.action))]

    def key(self, context: Context) -> Key:
        replay = self._replay
        key = Key()
        key.add("compiler", replay.compiler.digest)
        key.add("baseline", digest_of([replay.baseline.own_files, replay.baseline.other_inputs]))
        key.add_command(replay.command(self._action, self._execroot))
        return key

    def run(self, job: Job) -> Outcome[None]:
        done, header = precompiled.compile_source(
            self._compilation(job.world), job, partial(self._compile, job), is_edited=True
        )
        if not self._read:
            raise NotReplayableError(f"the compile of {self._source} failed")
        library, baseline = self._replay.library, self._replay.baseline
        read = {name for name in self._read if not name.startswith(f"{library.layout.pch_dir}/")}
        if header:
            read.update(map(os.path.normpath, header.request.headers_read()))
            # In a precompiled header, clang prefixes file names with the working folder.
            read = {name.removeprefix(f"{WORKING_FOLDER}/") for name in read}
        if unknown := sorted(read - baseline.readable_by(self._unit)):
            raise NotReplayableError(f"{self._source} now reads {unknown[0]}")
        if not done.ok:
            if "fatal error" in done.output or not _ERROR_IN_THE_CODE.search(done.output):
                raise NotReplayableError(f"the compile of {self._source} failed")
            failed = FailedAction(library.label, COMPILE, self._action.arguments, done.output, "")
            raise CompileError(failed)
        own = [library.workspace / name for name in sorted(read.intersection(baseline.own_files))]
        outdated = header.outdated_by(job) if header else None
        return Outcome(None, Discovered(own), untrusted_reason=outdated)

    def _compile(self, job: Job, header_flags: tuple[str, ...]) -> Completed:
        action, depfile = self._action, self._action.value_of("-MF")
        with self._replay.mirror([action.output, depfile], job) as root:
            done = job.run(self._replay.command(action, root).with_arguments(header_flags))
            self._read = files_in_depfile(root / depfile)
            if done.ok:
                job.gate.copy(root / action.output, self.outputs[0])
        return done

    def _compilation(self, world: World) -> Compilation:
        replay, root = self._replay, self._execroot
        driver = replay.baseline.driver or Driver("unknown", False, ())
        program, *flags = _without_file_arguments(self._action.arguments)
        named = [root / flag.rpartition("=")[2] for flag in flags if "=" in flag]
        own_folders = {(root / name).parent for name in replay.baseline.own_files}
        system_folders = tuple(f"{root / folder}/" for folder in driver.include_dirs)
        return Compilation(
            source=self._source,
            setup=PchSetup(
                compiler=replace(replay.command(self._action, root), argv=[program]),
                flags=flags,
                is_clang=driver.is_clang,
                settings={"compiler": replay.compiler.digest, "version": driver.version},
                named_files=list(filter(world.is_file, named)),
                search_path=includes.search_path(flags, driver.include_dirs, root, world),
            ),
            is_foreign=lambda path: Path(path).parent not in own_folders,
            is_heavy=lambda path: not path.startswith(system_folders),
            pch_dir=replay.library.layout.pch_dir,
        )


def _without_file_arguments(arguments: Sequence[str]) -> list[str]:
    """Return a compile command without the arguments that refer to its source or outputs."""
    kept = []
    words = iter(arguments)
    for word in words:
        if word in _FLAGS_WITH_A_FILE:
            next(words)
        elif word != "-MD" and not word.startswith("-frandom-seed="):
            kept.append(word)
    return kept
