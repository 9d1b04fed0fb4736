"""The facts about a build that its generated module needs to reload it in a running process."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.api import World
from opbuild.model import TensorFlow
from opbuild.model.facts import Load
from opbuild.tools.cxx import elf, rtti, symbols

# The base classes of objects that TensorFlow keeps between calls: resources, datasets, variants.
_PERSISTENT_BASE = re.compile(
    r"(tensorflow|tsl)::(\w+::)?(ResourceBase|Var|LookupInterface|InitializableLookupTable"
    r"|Queue(Interface|Base)|Reader(Interface|Base)|DatasetBase|ValueInterface|FileSystem)"
)
# Subclasses of those bases that are defined in TensorFlow's headers, and not by the user.
_FROM_HEADERS = re.compile(
    r"tensorflow::(Var|LegacyVar|Variant::Value<"
    r"(bool|int|long|float|double|tensorflow::(Tensor|TensorList|VariantTensorDataProto))>)"
)
# If something is registered twice, TensorFlow, protobuf and Abseil abort or ignore the repeat.
_REGISTERS = re.compile(r"_ZNK?(10tensorflow|3tsl|4absl|6google).*(Regist|AddDescriptors)")
_REGISTERS_OPS_OR_KERNELS = re.compile(r"OpKernelRegistrar|OpRegistrationData|10OpRegistry")


@dataclass(frozen=True)
class Build:
    """One build of a library. `runtime/swap.py` reads these fields."""

    digest: str
    built_for: tuple[str, int]
    """TensorFlow's version and C++ ABI."""
    ops: dict[str, str]
    """The digest of each op's definition."""
    dependencies: dict[str, str]
    """The digest of each shared library that this library loads, by file name.

    If a dependency changes, the module's text changes too, so `%autoreload` reloads the module.
    """
    obstacle: str | None
    """Why this build cannot take part in a reload, or None if it can."""


def describe(
    path: Path, load: Load, searched: Iterable[Path], tensorflow: TensorFlow, world: World
) -> Build:
    """Describe a library that loaded. `searched` lists the paths that the dynamic loader tried."""
    return Build(
        digest=hashlib.sha256(path.read_bytes()).hexdigest(),
        built_for=(tensorflow.version, tensorflow.cxx11_abi),
        ops={op.name: op.digest for op in load.ops},
        dependencies=_dependencies(path, searched, world),
        obstacle=_kernel_obstacle(load) or _class_obstacle(path) or _registration_obstacle(path),
    )


def _dependencies(path: Path, searched: Iterable[Path], world: World) -> dict[str, str]:
    found = {}
    for place in sorted(searched, key=lambda place: place.name):
        real = world.resolve(place)
        if real == world.resolve(path) or place.name == "ld.so.cache" or not world.is_file(real):
            continue
        found[place.name] = world.digest(real)
    return found


def _kernel_obstacle(load: Load) -> str | None:
    """Return an obstacle if a reload would change a kernel's priority relative to other kernels."""
    own_ops = {op.name for op in load.ops}
    for kernel in load.kernels:
        if kernel.priority:
            return f"a kernel of {kernel.op} sets its own priority"
        if kernel.op not in own_ops:
            return f"it has a kernel for {kernel.op}, which it does not define"
    return None


def _class_obstacle(path: Path) -> str | None:
    """Return an obstacle if objects of a library's class could survive a reload with old code."""
    classes = rtti.base_classes(path)
    if not classes:
        return "it has no C++ type information, so opbuild cannot tell if it defines resources"
    for mangled, bases in sorted(classes.items()):
        if not any(_PERSISTENT_BASE.fullmatch(_type_name(base)) for base in bases):
            continue
        name = _type_name(mangled)
        if not _FROM_HEADERS.fullmatch(name) and not _PERSISTENT_BASE.fullmatch(name):
            return f"it defines {name}, and an object that the old code made may still exist"
    return None


def _registration_obstacle(path: Path) -> str | None:
    """Return an obstacle if the library registers anything other than ops and kernels."""
    for symbol in sorted(elf.read(path).imports):
        if _REGISTERS.match(symbol) and not _REGISTERS_OPS_OR_KERNELS.search(symbol):
            function = symbols.demangle(symbol).partition("(")[0]
            return f"it uses {function}, and only ops and kernels can be registered twice"
    return None


def _type_name(mangled: str) -> str:
    return symbols.demangle(f"_ZTI{mangled}").removeprefix("typeinfo for ")
