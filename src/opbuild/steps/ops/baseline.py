"""Builds a target with Bazel, and records the commands and their inputs for a later replay."""

import json
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.engine import files, freshness
from opbuild.engine.api import (
    CheckedInputs,
    Context,
    Discovered,
    Job,
    Key,
    Outcome,
    Snapshot,
    Step,
    World,
)
from opbuild.engine.digests import is_digest
from opbuild.model.credentials import holds_credential
from opbuild.project.library import TargetLibrary
from opbuild.steps.toolchain.bazel_inputs import read_repositories
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tools.bazel import action_env, actions, flags
from opbuild.tools.bazel.actions import Action
from opbuild.tools.bazel.client import Bazel
from opbuild.tools.bazel.events import BazelOptions
from opbuild.tools.bazel.execroot import hidden_file
from opbuild.tools.bazel.repositories import RepositoryInputs
from opbuild.tools.cxx import compiler, sourcefile
from opbuild.tools.cxx.compiler import Driver

COMPILE, LINK = "CppCompile", "CppLink"


class NotReplayableError(Exception):
    """The recorded commands cannot be replayed, so Bazel must build. The message says why."""


@dataclass(frozen=True)
class Unit:
    """One source file of the target, with the Bazel action that compiles it."""

    action: Action
    own_reads: list[str]
    """The files in `Baseline.own_files` that the compiler read for this source."""

    @property
    def source(self) -> str:
        return self.action.value_of("-c")


@dataclass(frozen=True)
class Baseline:
    """The commands of Bazel's last build. File names are relative to the execution root."""

    execroot: Path
    units: list[Unit]
    link: Action
    own_files: list[str]
    """The C and C++ files in the target's `srcs` that no other rule in the build uses."""
    other_inputs: dict[str, str]
    """The digest of each file that the commands read, except `own_files`."""
    driver: Driver | None
    """The compiler that the commands run. The workspace may supply its own compiler."""

    def readable_by(self, unit: Unit) -> set[str]:
        """Return the files that Bazel's sandbox is known to let this compile read."""
        sources = {other.source for other in self.units}
        headers = {*self.own_files, *self.other_inputs} - sources
        return headers | {unit.source, *unit.own_reads}

    def check_other_inputs(self, world: World, since_ns: int) -> None:
        """Raise if any of `other_inputs` differs, or was touched after `since_ns`.

        `bazel clean`, or a build with other flags, changes them too.
        """
        now = _digests(self.other_inputs, self.execroot, world)
        changes = freshness.file_changes(self.other_inputs, now)
        paths = [os.path.join(self.execroot, name) for name in self.other_inputs]  # noqa: PTH118
        changes += [f"{name} was touched" for name in world.files(paths).changed_after(since_ns)]
        if changes:
            raise NotReplayableError(f"in Bazel's execution root, {freshness.summarise(changes)}")


@dataclass(frozen=True)
class Edits:
    """The source edits that were made since Bazel's last build."""

    baseline: Baseline
    files: list[str]
    """The files in `Baseline.own_files` that were edited."""
    discovered: Discovered
    """The inputs of that build that are not in its key."""
    inputs: CheckedInputs
    """The target's inputs when the edits were found."""

    def check_own_files(self, workspace: Path, world: World) -> None:
        """Raise if one of the target's own files was touched after the edits were found."""
        before = self.inputs.key.files
        for name in filter(before.digests.__contains__, self.baseline.own_files):
            now = world.files([workspace / name])
            found = (*now.digests.values(), *now.changed_ns.values())
            if found != (before.digests[name], before.changed_ns[name]):
                raise NotReplayableError(f"{name} changed during the replay")


class BazelBuild(Step[Baseline | str]):
    """Builds a target with Bazel. Returns a `Baseline`, or the reason why none was saved."""

    is_per_profile = True
    result_type = Baseline | str

    def __init__(
        self,
        library: TargetLibrary,
        workspace: Workspace,
        bazel: Bazel,
        key: Callable[[Context], Key],
        tensorflow_dir: Path,
        keeps_baseline: bool,
    ) -> None:
        """`key` computes the key of `op:NAME`, which already covers all of `tensorflow_dir`."""
        super().__init__(f"baseline:{library.name}")
        self._library = library
        self._workspace = workspace
        self._bazel = bazel
        self._key = key
        self._tensorflow_dir = tensorflow_dir
        self._keeps_baseline = keeps_baseline

    def key(self, context: Context) -> Key:
        return self._key(context)

    def run(self, job: Job) -> Outcome[Baseline | str]:
        label = self._library.label
        built, discovered = self._workspace.build(job, self._bazel, label, [self._tensorflow_dir])
        library = self._only_library(built.outputs)
        has_changed = job.gate.copy(library, self._library.binary, mode=0o755)
        result: Baseline | str = discovered.incomplete or "no baseline was saved"
        if self._keeps_baseline and not discovered.incomplete:
            job.world.invalidate()
            try:
                notes_dir = self._library.layout.notes_dir
                result = _capture(self._bazel, label, library, built.options, notes_dir, job)
            except NotReplayableError as reason:
                result = str(reason)
        return Outcome(result, discovered, changed_nothing=not has_changed and not job.actions)

    def edits_since(self, context: Context) -> Edits:
        """Return the target's edited sources. Raise if a flag, tool or other file changed."""
        record, last = context.record(self), context.last_outcome(self)
        if not (record and last):
            raise NotReplayableError("Bazel has not built the target in this project yet")
        if isinstance(last.result, str):
            raise NotReplayableError(last.result)
        key = self.key(context)
        present = set(last.result.own_files) & key.files.digests.keys() & record.files.keys()
        edited = [name for name in present if key.files.digests[name] != record.files[name]]
        unedited = key.files | Snapshot({name: record.files[name] for name in edited})
        if change := freshness.changed_inputs(record, replace(key, files=unedited), context.world):
            raise NotReplayableError(change)
        return Edits(last.result, edited, last.discovered, CheckedInputs(key, record))

    def _only_library(self, built: list[Path]) -> Path:
        label = self._library.label
        libraries = [path for path in built if ".so" in path.suffixes]
        named = [path for path in libraries if label.endswith(path.name)]
        candidates = named or libraries
        if len(candidates) != 1:
            made = ", ".join(path.name for path in built) or "nothing"
            raise self._library.invalid(
                "target",
                f"{label} makes {made}, but opbuild expects exactly one shared library.",
                "Set `target` to the op's tf_custom_op_library rule.",
            )
        return candidates[0]


def _capture(
    bazel: Bazel, target: str, library: Path, options: BazelOptions, notes_dir: Path, job: Job
) -> Baseline:
    """Query Bazel for the compile and link commands that have just built `library`."""
    # A remote executor may have a different compiler, and an aspect may reject the code.
    for name in ("remote_executor", "aspects"):
        if any(flags.values(options.command, name)):
            raise NotReplayableError(f"--{name} is given")
    answer = _query(bazel, actions.actions_query(target), job)
    variables = action_env.of_every_action(options.command, bazel.version)
    found = actions.parse_actions(answer, (COMPILE, LINK), variables)
    link = _link_action(library, found)
    execroot = Path(str(library).removesuffix(f"/{link.output}"))
    compiles = _linked_compiles(link, found)
    repositories = read_repositories(bazel, options, notes_dir, job) or RepositoryInputs()
    # Bazel may list the main repository with the external ones, under the execution root's name.
    shared = [path for path, name in repositories.sources.items() if name != execroot.name]
    own_files = _own_files(bazel, target, shared, job)
    own_files = [name for name in own_files if name not in link.inputs]

    read = {action.output: _headers_read(action, execroot) for action in compiles}
    others = set(link.inputs).union(*read.values()) - set(own_files)
    other_inputs = _digests(sorted(others), execroot, job.world)
    for word in link.arguments:
        if word in other_inputs and not is_digest(other_inputs[word]):
            raise NotReplayableError(f"{word} is only in Bazel's cache, not on disk")
    for action in [link, *compiles]:
        if hidden := hidden_file(action, read.get(action.output, []), execroot, job.world):
            raise NotReplayableError(f"a command could read {hidden}, which is not declared")
    commands = json.dumps([[action.arguments, action.variables] for action in [link, *compiles]])
    if holds_credential(commands):
        raise NotReplayableError("a command contains a credential, which opbuild does not save")
    units = []
    for action in compiles:  # An action's list of `inputs` is too long to save.
        own_reads = [name for name in read[action.output] if name in own_files]
        units.append(Unit(replace(action, inputs=[]), own_reads))
    compile_command = compiles[0].command(execroot, bazel.command([]).environment)
    driver = compiler.ask_driver(replace(compile_command, argv=compile_command.argv[:1]), job.run)
    return Baseline(execroot, units, replace(link, inputs=[]), own_files, other_inputs, driver)


def files_in_depfile(path: Path) -> list[str]:
    return [os.path.normpath(name) for name in compiler.parse_depfile(files.read_text(path))]


def _query(bazel: Bazel, arguments: list[str], job: Job) -> str:
    """Run a Bazel query and return its output. The output is too long to be logged."""
    command = replace(bazel.command(arguments), with_stderr=False, jobs="all")
    job.note(f"$ {command}")
    done = job.runner.run(command)
    if not done.ok:
        raise NotReplayableError(f"bazel {arguments[0]} failed")
    return done.output


def _own_files(bazel: Bazel, target: str, shared: list[Path], job: Job) -> list[str]:
    """Return the C and C++ files that only this target uses, except under a `shared` path."""
    # A file under a `shared` path has a second label, by which other rules may use it.
    real_shared = {path.resolve() for path in shared}
    own_files = []
    for name in actions.parse_files(_query(bazel, actions.own_files_query(target), job)):
        path = (bazel.workspace / name).resolve()
        if sourcefile.is_cxx(name) and real_shared.isdisjoint([path, *path.parents]):
            own_files.append(name)
    return own_files


def _link_action(library: Path, found: list[Action]) -> Action:
    for action in found:
        if action.mnemonic == LINK and action.output and str(library).endswith(f"/{action.output}"):
            return action
    raise NotReplayableError("the target is not linked by Bazel's own C++ rule")


def _linked_compiles(link: Action, found: list[Action]) -> list[Action]:
    """Return the compile actions whose objects are linked. Bazel also lists non-PIC variants."""
    compiles = [action for action in found if action.mnemonic == COMPILE]
    linked = [action for action in compiles if action.output in link.inputs]
    sources = {action.value_of("-c") for action in linked}
    if not linked or "" in sources or any(each.value_of("-c") not in sources for each in compiles):
        raise NotReplayableError("the target does more than compile its sources and link them")
    return linked


def _headers_read(action: Action, execroot: Path) -> list[str]:
    """Return the files that a compile read. Bazel has checked that all of them are declared."""
    source = action.value_of("-c")
    read = files_in_depfile(execroot / action.value_of("-MF"))
    if source not in read:
        raise NotReplayableError(f"Bazel left no depfile for {source}")
    return read


def _digests(names: Collection[str], execroot: Path, world: World) -> dict[str, str]:
    paths = [os.path.join(execroot, name) for name in names]  # noqa: PTH118
    digests = world.files(paths).digests
    return {name: digests[world.name(path)] for name, path in zip(names, paths, strict=True)}
