"""What an artifact was built from. Users keep these files: add fields, and change none."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

RECORD_SUFFIX = ".opbuild.json"
TREE_INPUT = "TensorFlow's source"
"""The entry of `inputs` that stands for a whole tree."""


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
