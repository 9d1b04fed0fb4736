"""Facts about the files that end users load, and about the packages that define their ops."""

from dataclasses import dataclass, field
from pathlib import Path

from opbuild.model.build_record import ShippedLibrary
from opbuild.model.facts import Kernel, Op, Raised


@dataclass(frozen=True)
class SearchPath:
    """The places from which a Python imports, without its standard library."""

    folders: tuple[Path, ...] = ()
    """`sys.path`, which includes PYTHONPATH, the user's site folder and the lines of .pth files."""
    hooked: dict[str, tuple[Path, ...]] = field(default_factory=dict)
    """The packages and modules that only an editable install's import hook finds."""


@dataclass(frozen=True)
class OpModule:
    """A module that opbuild generated, in an installed wheel or in a project."""

    name: str
    folders: tuple[Path, ...] = ()
    """The folders to put first on `sys.path` before the import."""
    distribution: str = ""
    """The name and the version of the wheel that has the module, if a wheel has it."""
    builds: dict[Path, ShippedLibrary] = field(default_factory=dict)
    """The wheel's builds of the library, by the library's real path."""
    functions: frozenset[str] = frozenset()
    """The functions in the module's stub."""


@dataclass(frozen=True)
class PackagedLibrary:
    """An op library in a package that opbuild did not make."""

    path: Path
    package: str


@dataclass(frozen=True)
class ImportAttempt:
    """What happened when a new process imported TensorFlow, and then some modules."""

    importing: str | None = "tensorflow"
    """The module whose import did not finish, or None if all imports finished."""
    error: Raised | None = None
    traceback: str = ""
    mapped: tuple[Path, ...] = ()
    """The shared libraries that the modules loaded."""
    ops: tuple[Op, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    returncode: int = 0
    timed_out: bool = False
    output: str = ""

    @property
    def ok(self) -> bool:
        return self.importing is None


@dataclass(frozen=True)
class Provider:
    """A library that defines an op."""

    library: Path
    owner: str
    """The distribution or the package that has the library. Empty for the project's own."""
    module: OpModule | None = None

    def __str__(self) -> str:
        if self.module:
            return f"{self.library} (import {self.module.name})"
        return f"{self.library} (in the package {self.owner})"


@dataclass(frozen=True)
class SavedModel:
    """What the probe found in a SavedModel's graph file, or in a bare GraphDef."""

    custom_ops: tuple[str, ...] = ()
    """The ops that the model uses and that the installed TensorFlow does not have."""
    saved_by: str = ""
    """The version of TensorFlow that saved the model."""
    error: str | None = None
    """Why the model cannot be parsed."""
    unsupported: str | None = None
    """Why the ops of a chunked model cannot be listed, though the file may be intact."""
    is_bare_graph: bool = False
    """Whether the file is a GraphDef, such as a frozen graph."""
    has_checkpoint: bool = False
    """Whether loading the model reads variables/variables.index."""
    refusal: str | None = None
    """For a chunked model: why TensorFlow's own reader does not open its folder."""


@dataclass(frozen=True)
class LiteAttempt:
    """What happened when TensorFlow's Lite interpreter prepared a model, without running it."""

    error: str | None = None


@dataclass(frozen=True, order=True)
class KerasObject:
    """A class or a function that a Keras model names, and that is not part of Keras."""

    name: str
    module: str
    """Empty if the file does not name the module."""


@dataclass(frozen=True)
class KerasModel:
    saved_by: str
    """The version of Keras that saved the model."""
    custom_objects: tuple[KerasObject, ...]
    has_lambda: bool


@dataclass(frozen=True)
class WheelInfo:
    """What a wheel file says about itself."""

    name: str
    version: str
    tags: tuple[str, ...]
    """The tags that pip uses: those in the file's name, or else those in its WHEEL file."""
    has_valid_name: bool
    requires_python: str
    requirements: tuple[str, ...]
    members: tuple[str, ...]
    unpacked_size: int
    builds: tuple[ShippedLibrary, ...]
    """The op libraries, if opbuild made the wheel."""
