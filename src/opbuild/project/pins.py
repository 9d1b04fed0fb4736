"""The versions that opbuild.lock pins."""

import shlex
from dataclasses import dataclass
from functools import cached_property

from opbuild.config import lockfile
from opbuild.config.lockfile import Lock
from opbuild.config.schema import TensorFlowTable
from opbuild.engine.api import World
from opbuild.model import redact
from opbuild.project.clone import Clone
from opbuild.project.layout import Layout
from opbuild.project.python import TargetPython
from opbuild.tf.tree import SourceTree
from opbuild.tools.python import pip


@dataclass(frozen=True)
class Pins:
    """A variant's pinned versions. They are in no cache key, so writing a lock rebuilds nothing."""

    layout: Layout
    table: TensorFlowTable
    python: TargetPython
    tree: SourceTree | None
    clone: Clone | None
    world: World
    are_enforced: bool = True
    """If False, the pins apply to new installs only, and installed packages are not replaced."""

    @cached_property
    def lock(self) -> Lock | None:
        self.world.digest(self.layout.lock_file)
        return lockfile.read(self.layout.lock_file).get(self.layout.variant)

    @cached_property
    def request(self) -> dict[str, str]:
        """What the config asks to install, in the form of the lock's [request] table."""
        if not self.python.is_managed:
            return {}
        asked = {
            "package": self.table.package,
            "tree": self.tree and (self.tree.version or "unknown"),
            "requirements": shlex.join(self.table.requirements),
            "python": self.python.planned().short_version,
        }
        if self.clone:
            asked |= self.clone.request
        return {name: redact(value) for name, value in asked.items() if value}

    @property
    def matching_lock(self) -> Lock | None:
        """The lock if its [request] table matches the current config, or else None."""
        if self.lock and self.lock.request == self.request:
            return self.lock
        return None

    def commit(self) -> str | None:
        """Return the commit that was locked for the config's `git` and `ref`."""
        lock = self.lock
        if not (self.clone and lock and lock.request and lock.tensorflow):
            return None
        if self.clone.request.items() <= lock.request.items():
            return lock.tensorflow.get("commit")
        return None

    def packages(self) -> list[str]:
        """Return the pins as NAME==VERSION. The list is empty unless opbuild manages the venv."""
        lock = self.matching_lock
        if not (lock and lock.packages and self.python.own_venv):
            return []
        return [f"{name}=={version}" for name, version in lock.packages.items()]

    def tensorflow(self, distribution: str | None = None) -> list[str]:
        """Return the pin for `tensorflow.package`, or an empty list if that key names a file.

        `distribution` is the installed name, which may differ from the name in the config.
        """
        lock = self.matching_lock
        if not (lock and lock.tensorflow and self.table.package):
            return []
        name = pip.project_name(self.table.package)
        version = lock.tensorflow.get("version")
        if name and version:
            return [f"{distribution or name}=={version}"]
        return []

    def drift(self, pins: list[str]) -> str | None:
        """Describe the first pin that the environment violates, or return None."""
        if not (pins and self.are_enforced):
            return None
        if unmet := self.python.unmet(pins):
            return f"{unmet} as in {lockfile.FILE_NAME}"
        return None
