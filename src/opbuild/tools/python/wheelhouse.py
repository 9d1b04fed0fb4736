"""The wheels saved by `opbuild fetch`, and running pip offline to install from them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from opbuild.engine import disk, files
from opbuild.engine.api import Command, digest_of
from opbuild.model import Failure
from opbuild.model.errors import not_fetched
from opbuild.tools.python import pip, pip_config, wheelfile
from opbuild.tools.python.pip import Distribution, canonical

_LISTING = "wheels.txt"


@dataclass(frozen=True)
class Wheelhouse:
    shared: Path
    """A folder in the cache that all projects share."""
    own: Path
    """A folder in the project, used when the shared cache is not writable."""

    @property
    def folders(self) -> list[Path]:
        return [self.own, self.shared]

    def holds(self, package: Distribution) -> bool:
        wheels = [wheel for folder in self.folders for wheel in folder.glob("*.whl")]
        kept = {(canonical(wheel.name.split("-")[0]), wheelfile.version(wheel)) for wheel in wheels}
        return (package.name, package.version) in kept

    def keep(self, wheels: Iterable[Path]) -> None:
        """Save wheels that were downloaded from a package index."""
        _copy(wheels, self._writable_folder())

    def keep_from(self, address: str, wheels: Sequence[Path]) -> None:
        """Save the wheels of a URL requirement in a separate folder, used only for that URL."""
        folder = self._writable_folder() / digest_of(address)
        _copy(wheels, folder)
        disk.write(folder / _LISTING, "\n".join(wheel.name for wheel in wheels))

    def wheels_from(self, address: str) -> list[Path] | None:
        """Return a URL requirement's wheels: [] if its marker is false, None if never fetched."""
        for listing in self.listings_of(address):
            if listing.exists():
                return [listing.with_name(name) for name in listing.read_text().split()]
        return None

    def listings_of(self, address: str) -> list[Path]:
        """Return the possible paths of the file that lists a URL requirement's saved wheels."""
        return [folder / digest_of(address) / _LISTING for folder in self.folders]

    def _writable_folder(self) -> Path:
        return self.shared if files.can_write(self.shared) else self.own


def _copy(wheels: Iterable[Path], folder: Path) -> None:
    for wheel in wheels:
        disk.copy(wheel, folder / wheel.name)


def offline_variables(python: Path, wheel: Path | None, wheelhouse: Wheelhouse) -> dict[str, str]:
    """Return the variables that limit pip to the wheelhouse and the user's local find-links."""
    links = [folder.as_uri() for folder in wheelhouse.folders]
    links += [link for link in pip_config.find_links(python, wheel) if not pip.is_remote_url(link)]
    # --find-links would add to the user's setting, but the variable replaces it.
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
            words += self._replace_url(argument)
        return super()._command(words).with_env(self._variables)

    def _replace_url(self, argument: str) -> list[str]:
        """Replace a URL requirement with the path of the wheel that was fetched for it."""
        if not pip.is_remote_url(argument):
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
        fix = f"{finding.fix} If the package is still missing, add it to tensorflow.requirements."
        return Failure(replace(finding, fix=fix))
