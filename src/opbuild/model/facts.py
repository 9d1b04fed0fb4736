"""What was observed about an interpreter, a TensorFlow or a library. No judgement is made here."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    base_executable: Path
    """The interpreter that a venv was made from; outside a venv, `executable`."""
    version: tuple[int, int, int]
    site_dirs: tuple[Path, ...]
    """The import path, without PYTHONPATH."""
    purelib: Path
    tensorflow_dir: Path | None
    """What `import tensorflow` would find."""
    include_dir: Path
    """Where Python.h belongs."""
    is_free_threaded: bool = False

    @property
    def short_version(self) -> str:
        return f"{self.version[0]}.{self.version[1]}"


@dataclass(frozen=True)
class TensorFlow:
    """An installed TensorFlow that imports."""

    version: str
    folder: Path
    include_dir: Path
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    cxx11_abi: int
    is_cuda_build: bool
    cuda_version: str | None = None
    cuda_capabilities: tuple[str, ...] = ()
    commit: str | None = None


@dataclass(frozen=True)
class FailedImport:
    """Where `import tensorflow` failed."""

    file: str
    line: int
    involved: tuple[str, ...]
    """The files in the traceback, and those of the modules that its lines and the error name."""


@dataclass(frozen=True)
class Argument:
    name: str
    type: str


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str
    allowed_dtypes: tuple[str, ...] = ()
    has_default: bool = False
    inferred: bool = False
    """Taken from an input, so not a parameter of the Python function."""


@dataclass(frozen=True)
class Op:
    name: str
    inputs: tuple[Argument, ...] = ()
    outputs: tuple[Argument, ...] = ()
    attributes: tuple[Attribute, ...] = ()
    digest: str = field(default="", compare=False)
    """Of its whole definition, with defaults and constraints."""


@dataclass(frozen=True)
class Kernel:
    op: str
    device: str
    label: str = ""
    priority: int = 0
    constraints: dict[str, tuple[str, ...]] = field(default_factory=dict)
    host_memory: tuple[str, ...] = ()


@dataclass(frozen=True)
class Raised:
    """A Python exception in the probe."""

    type: str
    message: str

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


@dataclass(frozen=True)
class Load:
    """What happened when a fresh process imported TensorFlow and loaded one library."""

    stage: Literal["import", "load", "exit"] = "import"
    """The last stage that the process began."""
    returncode: int = 0
    timed_out: bool = False
    output: str = ""
    error: Raised | None = None
    wrapper_error: Raised | None = None
    ops: tuple[Op, ...] = ()
    """The ops that TensorFlow accepted from the library."""
    kernels: tuple[Kernel, ...] = ()
    """The kernels that the library added."""
    attempted: tuple[str, ...] | None = None
    """Every op that the library defines, accepted or not; None where that could not be seen."""
    prior_ops: tuple[Op, ...] = ()
    """Ops that were there before, and that the library defines or adds a kernel to."""
    prior_kernels: tuple[Kernel, ...] = ()
    wrappers: tuple[str, ...] = ()
    shapeless: tuple[str, ...] = ()
    mapped: tuple[Path, ...] = ()
    """The shared libraries that came in with it."""
    fingerprint: str | None = None
    """Of all that it registered, in a form that can be had without importing TensorFlow."""
    shape_plans: tuple[tuple[str, tuple[tuple[int, bool], ...]], ...] = ()
    """The probe's own notes on how to try each op's shape function."""

    def redefines(self, prior: Op) -> bool:
        """Return whether the library defines an op that TensorFlow already had."""
        return prior.name in (self.attempted or ())


@dataclass(frozen=True)
class BuiltinOp:
    name: str
    op: Op | None
    similar: tuple[str, ...]
    kernels: tuple[Kernel, ...]
    has_wrapper: bool
    exported_as: tuple[str, ...]


@dataclass(frozen=True)
class Builtins:
    """Ops that should be part of the installed TensorFlow."""

    ops: tuple[BuiltinOp, ...]
    missing_names: tuple[str, ...]


@dataclass(frozen=True)
class Elf:
    """The dynamic section and symbols of a shared library."""

    needed: tuple[str, ...] = ()
    imports: frozenset[str] = frozenset()
    exports: frozenset[str] = frozenset()
    versions_needed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    versions_defined: tuple[str, ...] = ()


@dataclass(frozen=True)
class Symbol:
    mangled: str
    readable: str
    namesakes: tuple[str, ...] = ()
    """TensorFlow's exports that have this name and another signature, demangled."""


@dataclass(frozen=True)
class Linkage:
    """How a library's needs compare with what the installed TensorFlow offers."""

    library: Elf
    framework: Elf
    framework_name: str
    absent_libraries: tuple[str, ...]
    unresolved: tuple[Symbol, ...]
    """Imports that neither TensorFlow's framework nor any needed library defines."""


@dataclass(frozen=True)
class SavedModel:
    custom_ops: tuple[str, ...] = ()
    """Those that it uses, and that the installed TensorFlow lacks."""
    saved_by: str = ""
    """The version of the TensorFlow that wrote it."""
    error: str | None = None
    """Why it cannot be parsed."""


@dataclass(frozen=True)
class Imported:
    """What happened when a fresh process imported TensorFlow, and then a wheel's modules."""

    importing: str | None = "tensorflow"
    """The import that did not end; None when all of them did."""
    error: str = ""
    """Its traceback, if it raised."""
    ops: tuple[str, ...] = ()
    """The ops that the modules added."""
    kernels: tuple[Kernel, ...] = ()
