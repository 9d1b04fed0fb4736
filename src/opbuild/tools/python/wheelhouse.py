"""The wheels that `fetch` keeps for an install without a network."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import disk, files
from opbuild.engine.digests import digest_of
from opbuild.tools.python import wheelfile
from opbuild.tools.python.pip import Distribution, canonical

_LISTING = "wheels.txt"


@dataclass(frozen=True)
class Wheelhouse:
    shared: Path
    """A folder in the cache."""
    own: Path
    """A folder of the project's, for when the cache cannot be written."""

    @property
    def folders(self) -> list[Path]:
        return [self.own, self.shared]

    def holds(self, package: Distribution) -> bool:
        wheels = [wheel for folder in self.folders for wheel in folder.glob("*.whl")]
        kept = {(canonical(wheel.name.split("-")[0]), wheelfile.version(wheel)) for wheel in wheels}
        return (package.name, package.version) in kept

    def keep(self, wheels: Iterable[Path]) -> None:
        """Copy in wheels that came from an index."""
        _copy(wheels, self._writable_folder())

    def keep_from(self, address: str, wheels: Sequence[Path]) -> None:
        """Copy in what a requirement with a URL gave. It is kept apart, and found only by that."""
        folder = self._writable_folder() / digest_of(address)
        _copy(wheels, folder)
        disk.write(folder / _LISTING, "\n".join(wheel.name for wheel in wheels))

    def wheels_from(self, address: str) -> list[Path] | None:
        """Return a URL's wheel; an empty list if its marker is false; None if it is not fetched."""
        for listing in self.listings_of(address):
            if listing.exists():
                return [listing.with_name(name) for name in listing.read_text().split()]
        return None

    def listings_of(self, address: str) -> list[Path]:
        """Return the places of the file that names a URL's wheel."""
        return [folder / digest_of(address) / _LISTING for folder in self.folders]

    def _writable_folder(self) -> Path:
        return self.shared if files.can_write(self.shared) else self.own


def _copy(wheels: Iterable[Path], folder: Path) -> None:
    for wheel in wheels:
        disk.copy(wheel, folder / wheel.name)
