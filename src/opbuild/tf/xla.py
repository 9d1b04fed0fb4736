"""How to build the XLA bridge for an installed TensorFlow, and which releases can have one."""

from pathlib import Path

import opbuild
from opbuild.model import TensorFlow
from opbuild.tf import versions
from opbuild.tools.cxx import elf

SOURCE_DIR = Path(opbuild.__file__).with_name("xla_bridge")
MAIN_SOURCE = SOURCE_DIR / "bridge.cc"
OLDEST_RELEASE = (2, 18)
"""XLA calls the bridge through its FFI. Wheels before 2.17 do not export the FFI, and the code that
2.17 generates for the CPU crashes when it reads a result of an FFI call that returns a tuple."""
FIRST_WITH_KERAS_3 = (2, 16)
# XLA's headers include these libraries' headers, which are not in the wheel's usual include folder.
_MORE_INCLUDE_DIRS = ("external/highwayhash", "external/farmhash_archive/src")


def can_have_bridge(version: str) -> bool:
    return versions.release(version) >= OLDEST_RELEASE


def registers_xla_kernels(library: Path) -> bool:
    """Return whether a library has a REGISTER_XLA_OP of its own."""
    return any("XlaOpRegistrar" in symbol for symbol in elf.read(library).imports)


def compile_flags(tensorflow: TensorFlow) -> list[str]:
    """Return the bridge's flags. Without the user's flags, all projects can share one build."""
    flags = [f"-std={versions.cxx_standard(tensorflow)}", "-O2", "-fPIC", "-w"]
    flags.append("-fvisibility=hidden")  # Two wheels may each load a bridge of their own.
    flags += versions.compile_flags(tensorflow)
    return flags + [f"-I{tensorflow.include_dir / name}" for name in _MORE_INCLUDE_DIRS]


def link_flags(tensorflow: TensorFlow) -> list[str]:
    return ["-shared", "-Wl,-z,defs", *tensorflow.link_flags, f"-l:{versions.CC_LIBRARY}", "-ldl"]
