"""What a replay starts from: the commands of a target's last Bazel build, and what they read."""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.engine import files, reasons
from opbuild.engine.digests import is_digest
from opbuild.engine.job import Job
from opbuild.engine.world import World
from opbuild.model.credentials import redact
from opbuild.tools.bazel import action_env, actions, flags
from opbuild.tools.bazel.actions import Action
from opbuild.tools.bazel.client import Bazel
from opbuild.tools.bazel.events import Options
from opbuild.tools.cxx import compiler, sourcefile

COMPILE, LINK = "CppCompile", "CppLink"


class NotReplayableError(Exception):
    """Raised with the reason why Bazel itself must build."""


@dataclass(frozen=True)
class Baseline:
    """Files are named as the commands name them, from the execution root."""

    execroot: Path
    compiles: list[Action]
    """Those of the target itself. The `inputs` of each are the own files that it read."""
    link: Action
    own_files: list[str]
    """The C and C++ files that the target names, and that none of its dependencies does."""
    other_inputs: dict[str, str]
    """The digest of each other file that the commands read."""

    def check_other_inputs(self, world: World) -> None:
        """Raise if `bazel clean`, or a build with other flags, has changed what is to be read."""
        now = _digests(self.other_inputs, self.execroot, world)
        if changes := reasons.file_changes(self.other_inputs, now):
            raise NotReplayableError(f"in Bazel's execution root, {reasons.summarise(changes)}")


def capture(bazel: Bazel, target: str, library: Path, options: Options, job: Job) -> Baseline:
    """Ask Bazel how it has just built a library."""
    _require_plain_build(options)
    answer = _ask(bazel, actions.actions_query(target), job)
    variables = action_env.of_every_action(options.command, bazel.version)
    found = actions.parse_actions(answer, (COMPILE, LINK), variables)
    link = _link_of(library, found)
    execroot = Path(str(library).removesuffix(f"/{link.output}"))
    compiles = _linked_compiles(link, found)
    named = actions.parse_files(_ask(bazel, actions.own_files_query(target), job))
    own_files = [name for name in named if sourcefile.is_cxx(name) and name not in link.inputs]

    read = {action.output: _headers_read(action, execroot) for action in compiles}
    others = set(link.inputs).union(*read.values()) - set(own_files)
    other_inputs = _digests(sorted(others), execroot, job.world)
    for word in link.arguments:
        if word in other_inputs and not is_digest(other_inputs[word]):
            raise NotReplayableError(f"Bazel has left {word} in its cache")
    compiles = [
        replace(action, inputs=[name for name in read[action.output] if name in own_files])
        for action in compiles
    ]
    commands = json.dumps([[action.arguments, action.variables] for action in [link, *compiles]])
    if redact(commands) != commands:
        raise NotReplayableError("its commands hold a credential, which is not kept")
    return Baseline(execroot, compiles, replace(link, inputs=[]), own_files, other_inputs)


def files_in_depfile(path: Path) -> list[str]:
    return [os.path.normpath(name) for name in compiler.parse_depfile(files.read_text(path))]


def _require_plain_build(options: Options) -> None:
    for name in ("remote_executor", "aspects"):  # Another compiler, or checks that may refuse.
        if any(flags.values(options.command, name)):
            raise NotReplayableError(f"--{name} is given")


def _ask(bazel: Bazel, arguments: list[str], job: Job) -> str:
    """Return Bazel's answer to a query. It is too long for the log."""
    command = replace(bazel.command(arguments), with_stderr=False, jobs="all")
    job.note(f"$ {command}")
    done = job.runner.run(command)
    if not done.ok:
        raise NotReplayableError(f"bazel {arguments[0]} failed")
    return done.output


def _link_of(library: Path, found: list[Action]) -> Action:
    for action in found:
        if action.mnemonic == LINK and action.output and str(library).endswith(f"/{action.output}"):
            return action
    raise NotReplayableError("the target is not linked by Bazel's own C++ rule")


def _linked_compiles(link: Action, found: list[Action]) -> list[Action]:
    """Return the compiles whose objects are linked. Bazel also lists a non-PIC twin of each."""
    compiles = [action for action in found if action.mnemonic == COMPILE]
    linked = [action for action in compiles if action.output in link.inputs]
    sources = {action.value_of("-c") for action in linked}
    if not linked or "" in sources or any(each.value_of("-c") not in sources for each in compiles):
        raise NotReplayableError("the target does not simply compile its sources and link them")
    return linked


def _headers_read(action: Action, execroot: Path) -> list[str]:
    """Return what a compile read. Bazel has checked that the target declares all of it."""
    source = action.value_of("-c")
    read = files_in_depfile(execroot / action.value_of("-MF"))
    if source not in read:
        raise NotReplayableError(f"Bazel has left no list of what {source} read")
    return read


def _digests(names: Collection[str], execroot: Path, world: World) -> dict[str, str]:
    paths = [os.path.join(execroot, name) for name in names]  # noqa: PTH118
    digests = world.files(paths).digests
    return {name: digests[world.name(path)] for name, path in zip(names, paths, strict=True)}
