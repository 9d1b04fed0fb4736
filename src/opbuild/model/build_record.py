"""Build records, and the manifest of a wheel that contains ops.

Users keep these files across releases. You may add a field, but never change an existing field.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

RECORD_SUFFIX = ".opbuild.json"
TREE_INPUT = "TensorFlow's source"
"""The name in `BuildRecord.inputs` that represents TensorFlow's whole source tree."""
MANIFEST = "opbuild.json"
"""The file in a wheel's .dist-info folder that lists the wheel's op libraries."""


@dataclass(frozen=True)
class BuiltFor:
    """The TensorFlow that an artifact was built for."""

    version: str
    commit: str | None = None
    cxx11_abi: int | None = None
    cuda: str | None = None
    digest: str | None = None
    """The digest of TensorFlow's installed files. None in the record of a TensorFlow wheel."""


@dataclass(frozen=True, kw_only=True)
class BuildRecord:
    """What an artifact was built from. To be reproducible, it has no times or absolute paths."""

    format: Literal[1] = 1
    opbuild: str = ""
    digest: str = ""
    tensorflow: BuiltFor
    cpu: str | None = None
    """The resolved value of the `build.cpu` setting."""
    tools: dict[str, str] = field(default_factory=dict)
    flags: dict[str, list[str]] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)


def record_path(artifact: Path) -> Path:
    return artifact.with_name(artifact.name + RECORD_SUFFIX)


@dataclass(frozen=True)
class ShippedLibrary:
    """One build of one library. Its paths are relative to the root of the wheel of ops."""

    name: str
    module: str
    tensorflow: str
    cxx11_abi: int
    cuda: bool
    """Whether the library was built for a CUDA build of TensorFlow."""
    path: str
    gradient: str | None
    ops: tuple[str, ...]
    xla_bridge: str | None = None
    xla_constants: dict[str, str] = field(default_factory=dict)
    """Each op that the bridge serves, with its constant inputs separated by spaces."""
    linked: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The path and the ops of each op library that this one links, in the order to load them."""
    requirement: str | None = None
    """The pip package that the library was built against, such as "tensorflow-cpu==2.22.0"."""
    headers: str | None = None
    """The file that lists the TensorFlow headers that were compiled in, and their digests.

    With this file, the library runs on each patch release that has the same headers.
    """
    exact_because: str | None = None
    """Why the library has no `headers`, and so runs only on the release in `tensorflow`."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: Literal[1] = 1
    libraries: tuple[ShippedLibrary, ...]
