"""Facts about a Python, a TensorFlow or a library. The `diagnose` package interprets them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    base_executable: Path
    """The interpreter that created the virtual environment. Outside one, equal to `executable`."""
    version: tuple[int, int, int]
    site_dirs: tuple[Path, ...]
    """The import path, without PYTHONPATH."""
    purelib: Path
    tensorflow_dir: Path | None
    """The package folder that `import tensorflow` would find."""
    include_dir: Path
    """The folder that should contain Python.h."""
    is_free_threaded: bool = False

    @property
    def short_version(self) -> str:
        return f"{self.version[0]}.{self.version[1]}"

    @property
    def full_version(self) -> str:
        return ".".join(map(str, self.version))


@dataclass(frozen=True)
class TensorFlow:
    """An installed TensorFlow that can be imported."""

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
    """The place in the code at which `import tensorflow` failed."""

    file: str
    line: int
    involved: tuple[str, ...]
    """The files in the traceback, and the files of modules named in its lines or in the error."""


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    description: str = field(default="", compare=False)


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str
    allowed_dtypes: tuple[str, ...] = ()
    has_default: bool = False
    inferred: bool = False
    """Whether the value is inferred from an input, so the Python function has no such parameter."""
    description: str = field(default="", compare=False)


@dataclass(frozen=True)
class Op:
    name: str
    inputs: tuple[Argument, ...] = ()
    outputs: tuple[Argument, ...] = ()
    attributes: tuple[Attribute, ...] = ()
    digest: str = field(default="", compare=False)
    """The digest of the op's whole definition, including defaults and constraints."""
    description: str = field(default="", compare=False)
    """The text of the op's `.Doc()`, without the parts that describe arguments and attributes."""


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
    """An exception that was raised in the probe, the script that runs in the target Python."""

    type: str
    message: str

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


@dataclass(frozen=True)
class Load:
    """What happened when a new process imported TensorFlow and loaded one library."""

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
    """Every op that the library defines, even if TensorFlow rejected it. None if unknown."""
    prior_ops: tuple[Op, ...] = ()
    """The ops that existed before the load, and that the library redefines or adds a kernel to."""
    prior_kernels: tuple[Kernel, ...] = ()
    wrappers: tuple[str, ...] = ()
    """The names in the module that `tf.load_op_library` returned, such as the ops' functions."""
    shapeless: tuple[str, ...] = ()
    """The ops whose outputs have an unknown rank for every rank of input."""
    mapped: tuple[Path, ...] = ()
    """The other shared libraries that were loaded together with the library."""
    fingerprint: str | None = None
    """A hash of everything that the library registered. Computing it needs no TensorFlow import."""
    shape_plans: tuple[tuple[str, tuple[tuple[int, bool], ...]], ...] = ()
    """The inputs with which the probe tests each op's shape function. Only the probe reads them."""
    xla_constants: dict[str, str] = field(default_factory=dict)
    """With `xla = true`: each op, with its inputs that must be constants, separated by spaces."""
    xla_obstacles: dict[str, str] = field(default_factory=dict)
    """Why the XLA bridge cannot serve an op, as a phrase that can follow "because"."""
    xla_error: str = ""
    """Why the XLA bridge did not load."""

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


@dataclass(frozen=True, order=True)
class GpuCode:
    """One kind of GPU code in a library: machine code or PTX, for one compute capability."""

    capability: int
    """Without the dot: 86 for 8.6."""
    is_ptx: bool
    suffix: str = ""
    """As in sm_90a and sm_100f: "a" for only this capability, or "f" for only its family."""

    def __str__(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.capability}{self.suffix}"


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
    overloads: tuple[str, ...] = ()
    """The demangled symbols that TensorFlow exports with the same name but another signature."""
    is_in_cc_library: bool = False
    """Whether libtensorflow_cc has the symbol. An op does not link that library by default."""


@dataclass(frozen=True)
class Linkage:
    """The symbols and libraries that a library needs, compared with what TensorFlow provides."""

    library: Elf
    framework: Elf
    framework_name: str
    absent_libraries: tuple[str, ...]
    unresolved: tuple[Symbol, ...]
    """Imported symbols that neither TensorFlow's framework nor any needed library defines."""


@dataclass(frozen=True)
class Imported:
    """What happened when a new process imported TensorFlow and then a wheel of ops."""

    importing: str | None = "tensorflow"
    """The module whose import did not finish, or None if all imports finished."""
    error: str = ""
    """The traceback, if that import raised an exception."""
    ops: tuple[str, ...] = ()
    """The ops that the modules added."""
    kernels: tuple[Kernel, ...] = ()
