"""What a wheel of ops holds. Wheels outlive releases: add fields, and change none."""

from dataclasses import dataclass
from typing import Literal

MANIFEST = "opbuild.json"
"""The file in a wheel's .dist-info folder that lists its libraries."""


@dataclass(frozen=True)
class ShippedLibrary:
    """One build of one library. Its paths are relative to the wheel's root."""

    name: str
    module: str
    tensorflow: str
    cxx11_abi: int
    cuda: bool
    """Whether that TensorFlow is a CUDA build."""
    path: str
    gradient: str | None
    ops: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: Literal[1] = 1
    libraries: tuple[ShippedLibrary, ...]
