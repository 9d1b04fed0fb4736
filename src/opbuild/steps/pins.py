"""What opbuild.lock asks of the installs."""

import shlex
from functools import cached_property

from opbuild.config import lockfile
from opbuild.config.lockfile import Lock
from opbuild.model.credentials import redact
from opbuild.steps.project import Project
from opbuild.tools.python import pip


class Pins:
    """They are in no key, so writing a lock of what is installed redoes nothing."""

    def __init__(self, project: Project) -> None:
        self.path = project.root / lockfile.FILE_NAME
        self._project = project
        self._enforced = True

    def relax(self) -> None:
        """Installs still follow them, but an environment that has moved away is left as it is."""
        self._enforced = False

    @cached_property
    def lock(self) -> Lock | None:
        return Lock.read(self.path)

    @cached_property
    def request(self) -> dict[str, str]:
        project, table = self._project, self._project.config.tensorflow
        if not project.installs_tensorflow:
            return {}
        asked = {
            "package": table.package,
            "tree": project.tree and (project.tree.version or "unknown"),
            "requirements": shlex.join(table.requirements),
            "python": project.planned_python().short_version,
        }
        return {name: redact(value) for name, value in asked.items() if value}

    @property
    def followed(self) -> Lock | None:
        return self.lock if self.lock and self.lock.request == self.request else None

    def packages(self) -> list[str]:
        """None in an environment that is not opbuild's own."""
        pinned = self.followed.packages if self.followed and self._project.own_venv else None
        return [f"{name}=={version}" for name, version in (pinned or {}).items()]

    def tensorflow(self) -> list[str]:
        """The release that a `package` came to, unless it names a file."""
        lock, package = self.followed, self._project.config.tensorflow.package
        version = (lock.tensorflow or {}).get("version") if lock else None
        name = pip.project_name(package) if package else None
        return [f"{name}=={version}"] if name and version else []

    def drift(self, pins: list[str]) -> str | None:
        if not (pins and self._enforced):
            return None
        unmet = pip.unmet(pins, pip.distributions(self._project.python(), self._project.world))
        return unmet and f"{unmet} as in {lockfile.FILE_NAME}"
