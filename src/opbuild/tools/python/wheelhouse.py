"""The wheels that `fetch` keeps for an install without a network."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.digests import digest_of
from opbuild.engine.gate import Gate


@dataclass(frozen=True)
class Wheelhouse:
    shared: Path
    """A folder in the cache."""
    own: Path
    """A folder of the project's, for when the cache cannot be written."""

    @property
    def folders(self) -> list[Path]:
        return [folder for folder in (self.shared, self.own) if folder.is_dir()]

    def keep(self, wheels: Iterable[Path], address: str | None = None) -> None:
        """Copy wheels in. One that came from an `address` is kept apart, and found only by that."""
        folder = self.shared if files.can_write(self.shared) else self.own
        if address:
            folder /= digest_of(address)
        for wheel in wheels:
            Gate([folder]).copy(wheel, folder / wheel.name)

    def wheel_from(self, address: str) -> Path | None:
        """Return the wheel that was kept for a requirement with a URL."""
        for folder in self.folders:
            for wheel in folder.glob(f"{digest_of(address)}/*.whl"):
                return wheel
        return None


def is_address(requirement: str) -> bool:
    """Return whether pip would go to the network for a requirement, even without an index."""
    return bool(re.search(r"(?<!\bfile)://", requirement))
