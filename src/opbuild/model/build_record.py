"""Build records, and the manifest of a wheel of ops.

Users keep these files across releases, so add fields, but never change one.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

RECORD_SUFFIX = ".opbuild.json"
TREE_INPUT = "TensorFlow's source"
"""The entry of `inputs` that stands for a whole tree."""
MANIFEST = "opbuild.json"
"""The file in a wheel's .dist-info folder that lists its libraries."""


@dataclass(frozen=True)
class BuiltFor:
    """A TensorFlow."""

    version: str
    commit: str | None = None
    cxx11_abi: int | None = None
    cuda: str | None = None
    digest: str | None = None
    """Of its installed files. A wheel's own record has none."""


@dataclass(frozen=True, kw_only=True)
class BuildRecord:
    """What an artifact was built from. It is as reproducible: it holds no time, and no folder."""

    format: Literal[1] = 1
    opbuild: str = ""
    digest: str = ""
    tensorflow: BuiltFor
    cpu: str | None = None
    """What build.cpu came to."""
    tools: dict[str, str] = field(default_factory=dict)
    flags: dict[str, list[str]] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)


def record_path(artifact: Path) -> Path:
    return artifact.with_name(artifact.name + RECORD_SUFFIX)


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
