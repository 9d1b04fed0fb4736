"""A pip for which the wheelhouse takes the place of the network."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from opbuild.engine.process import Command
from opbuild.model.errors import Failure, not_fetched
from opbuild.tools.python import pip, pip_config
from opbuild.tools.python.wheelhouse import Wheelhouse


def offline_variables(python: Path, wheel: Path | None, wheelhouse: Wheelhouse) -> dict[str, str]:
    """Return the variables that limit pip to the wheelhouse and the user's local find-links."""
    links = [folder.as_uri() for folder in wheelhouse.folders]
    links += [link for link in pip_config.find_links(python, wheel) if not pip.is_address(link)]
    # An option would add to the user's find-links. The variable replaces them.
    return {"PIP_FIND_LINKS": " ".join(links), "PIP_NO_INDEX": "1", "PIP_RETRIES": "0"}


@dataclass(frozen=True, kw_only=True)
class OfflinePip(pip.Pip):
    wheelhouse: Wheelhouse

    @cached_property
    def _variables(self) -> dict[str, str]:
        return offline_variables(self.python, self.wheel, self.wheelhouse)

    def _command(self, arguments: Sequence[str | Path]) -> Command:
        words: list[str] = []
        for argument in map(str, arguments):
            words += self._without_address(argument)
        command = super()._command(words)
        return replace(command, env={**command.env, **self._variables})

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
