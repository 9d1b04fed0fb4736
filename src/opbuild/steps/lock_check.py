"""`lock` and `lock:installed`: compare this run's tools and packages with opbuild.lock."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opbuild.config.lockfile import Lock
from opbuild.config.schema import CudaTable
from opbuild.diagnose import drift
from opbuild.engine.api import Check, Context, Outcome, query
from opbuild.model import Code, Failure, redact, tail
from opbuild.project.clone import Clone
from opbuild.project.pins import Pins
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.tensorflow.install import InstallStep
from opbuild.steps.toolchain.bazel_compiler import BazelCompilerStep
from opbuild.steps.toolchain.source import SourceStep
from opbuild.steps.toolchain.tool import Tool
from opbuild.tf import configure, versions
from opbuild.tf.tree import SourceTree
from opbuild.tools import git

_LEFT_BY_A_BUILD = re.compile(r"bazel-[^/]*|MODULE\.bazel\.lock|.*\.pyc")


@dataclass(frozen=True)
class Lockable:
    """The sources of every version that opbuild.lock pins."""

    pins: Pins
    cuda: CudaTable
    tools: Sequence[Tool[Any]]
    install: InstallStep | None
    tensorflow: TensorFlowStep

    def observe(self, context: Context) -> Lock:
        """Return a lock of the current versions, leaving out sections that are not known yet."""
        return Lock(
            request=self.pins.request,
            tensorflow=self._tensorflow(context),
            tools=self._tools(context),
            packages=self._packages(context),
        )

    def has_hermetic_compiler(self, context: Context) -> bool:
        """Return whether the workspace whose compiler the lock pins downloads that compiler."""
        steps = [tool for tool in self.tools if isinstance(tool, BazelCompilerStep)]
        return bool(steps) and context.result(steps[0]).is_hermetic

    def _tensorflow(self, context: Context) -> dict[str, str] | None:
        if self.pins.tree:
            return self._tree(self.pins.tree, context)
        inspected = context.outcome(self.tensorflow)
        if not inspected:
            return None
        facts = inspected.result.facts
        distribution, version = None, facts.version
        if owners := self.pins.python.owners(facts.folder):
            distribution, version = owners[0].name, owners[0].version
        entries = {"distribution": distribution, "version": version}
        return _redacted_entries(entries | {"commit": facts.commit, "cuda": facts.cuda_version})

    def _tree(self, tree: SourceTree, context: Context) -> dict[str, str]:
        entries = {"version": tree.version, "commit": None, "patches": None}
        # A lock file inside the tree is committed with it, so it cannot name its own commit.
        if not context.world.root.is_relative_to(tree.root):
            entries["commit"] = git.head(tree.root, context.world)
        if self.pins.clone and (checkout := self.pins.clone.checkout()):
            entries |= {"commit": checkout.commit, "patches": checkout.patches}
        return _redacted_entries(entries | {"cuda": tree.hermetic_cuda_version(self.cuda)})

    def _tools(self, context: Context) -> dict[str, str]:
        entries = {"python": self.pins.python.planned().full_version}
        for tool in self.tools:
            entries |= tool.lock_entries(context.result(tool))
        return _redacted_entries(entries)

    def _packages(self, context: Context) -> dict[str, str] | None:
        """Return the package versions in opbuild's finished venv, except TensorFlow's."""
        python = self.pins.python
        venv = python.own_venv
        if not (self.install and venv and venv.was_made_from(python.base)):
            return None
        folder = python.current().tensorflow_dir
        if not (folder and context.last_outcome(self.install)):
            return None
        owners = python.owners(folder)
        installed = {}
        for package in python.packages():
            if package.is_from_index(context.world) and package not in owners:
                installed[package.name] = package.version
        return dict(sorted(installed.items()))


class LockCheck(Check[None]):
    """Base class of the lock checks that run before anything is installed."""


class LockFollowedCheck(LockCheck):
    """Without --locked: warns if opbuild.lock was written for a different config."""

    def __init__(self, pins: Pins, source: SourceStep | None) -> None:
        super().__init__("lock", [source])
        self._pins = pins

    def evaluate(self, context: Context) -> Outcome[None]:
        pins = self._pins
        if pins.python.is_managed and pins.lock and not pins.matching_lock:
            return Outcome(None, findings=[drift.lock_ignored(pins.lock, pins.request)])
        return Outcome(None)


class LockedCheck(LockCheck):
    """With --locked: fails on any difference from the lock that is visible before installing."""

    def __init__(self, lockable: Lockable) -> None:
        super().__init__("lock", lockable.tools)
        self._lockable = lockable

    def evaluate(self, context: Context) -> Outcome[None]:
        clone = self._lockable.pins.clone
        if clone and (edits := _edits_in(clone)):
            raise Failure(drift.clone_edited(clone.folder, edits))
        return _compare(self._lockable, context)


class InstalledLockedCheck(Check[None]):
    """With --locked: fails if the installed versions differ from the lock."""

    def __init__(self, lockable: Lockable) -> None:
        super().__init__("lock:installed", [*lockable.tools, lockable.tensorflow])
        self._lockable = lockable

    def evaluate(self, context: Context) -> Outcome[None]:
        return _compare(self._lockable, context)


def _compare(lockable: Lockable, context: Context) -> Outcome[None]:
    needed = ["request", "tensorflow", "tools"]
    if lockable.pins.python.own_venv:
        needed.append("packages")
    lock, now = lockable.pins.lock, lockable.observe(context)
    if lock and lock.tools and lockable.has_hermetic_compiler(context):
        # Locks from older opbuild releases pin the local compiler, which this build does not use.
        name = BazelCompilerStep.lock_name
        tools = {key: value for key, value in lock.tools.items() if not key.startswith(name)}
        lock = lock.model_copy(update={"tools": tools})
    if lock and lock.tensorflow and now.tensorflow and _may_lack_cuda(lock.tensorflow):
        known = {key: value for key, value in now.tensorflow.items() if key != "cuda"}
        now = now.model_copy(update={"tensorflow": known})
    findings = drift.against_lock(lock, now, needed)
    return Outcome(None, findings=list(findings))


def _may_lack_cuda(locked: Mapping[str, str]) -> bool:
    """Return whether the lock may lack `cuda` because an older opbuild could not read it."""
    is_recent = versions.release(locked.get("version", "0")) >= (2, 22)
    return is_recent and locked.get("distribution") == "tensorflow" and "cuda" not in locked


def _edits_in(clone: Clone) -> list[str]:
    """Return the files that the user changed or added in the clone, ignoring build outputs."""
    checkout = clone.checkout()
    if not checkout:
        return []
    try:
        names = git.Repository(clone.folder, query).edits(checkout.head)
    except git.GitError as error:
        message = f"git failed in {clone.folder}."
        raise Failure.of(Code.BUILD_FAILED, message, "", tail(str(error))) from error
    return [
        name
        for name in names
        if not _LEFT_BY_A_BUILD.fullmatch(name) and name not in configure.OUTPUTS
    ]


def _redacted_entries(entries: Mapping[str, str | None]) -> dict[str, str]:
    return {name: redact(value) for name, value in entries.items() if value}
