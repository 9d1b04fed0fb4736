"""A pip for which the wheelhouse takes the place of the network."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from opbuild.engine.process import Command
from opbuild.model.errors import Failure
from opbuild.model.offline import not_fetched
from opbuild.tools.python import pip, pip_config
from opbuild.tools.python.wheelhouse import Wheelhouse


@dataclass(frozen=True, kw_only=True)
class OfflinePip(pip.Pip):
    wheelhouse: Wheelhouse

    @cached_property
    def _local_links(self) -> list[str]:
        """The user's find-links on this machine. --no-index would leave the others in use."""
        links = pip_config.find_links(self.python, self.wheel)
        return [link for link in links if not pip.is_address(link)]

    def _command(self, arguments: Sequence[str | Path]) -> Command:
        words: list[str] = []
        for argument in map(str, arguments):
            words += self._without_address(argument)
        command = super()._command(words)
        links = [folder.as_uri() for folder in self.wheelhouse.folders] + self._local_links
        # An option would add to the user's find-links. The variable replaces them.
        offline = {"PIP_FIND_LINKS": " ".join(links), "PIP_NO_INDEX": "1", "PIP_RETRIES": "0"}
        return replace(command, env={**command.env, **offline})

    def _without_address(self, argument: str) -> list[str]:
        """Replace a requirement that has a URL by the wheel that was fetched for it."""
        if not pip.is_address(argument):
            return [argument]
        wheels = self.wheelhouse.wheels_from(argument)
        if wheels is None:
            raise Failure(not_fetched(argument))
        return [f"{wheel}{pip.extras(argument)}" for wheel in wheels]

    def _failure(self, verb: str, output: str) -> Failure:
        absent = re.search(r"No matching distribution found for (.+)", output)
        if not absent:
            return super()._failure(verb, output)
        finding = not_fetched(f"the package {absent[1].strip()}")
        fix = f"{finding.fix} If that does not bring it, add it to tensorflow.requirements."
        return Failure(replace(finding, fix=fix))
