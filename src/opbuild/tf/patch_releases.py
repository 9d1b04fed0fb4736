"""What can differ between two patch releases of TensorFlow, for a library that is built for one."""

import hashlib
import mmap
import re
from pathlib import Path

from opbuild.model import TensorFlow
from opbuild.tools.cxx import sourcefile

_VERSION_HEADER = "include/tensorflow/core/public/version.h"
VERSION_HEADERS = (_VERSION_HEADER, "include/tensorflow/core/public/release_version.h")
"""The headers that define the version's macros. Including one does not use a macro."""
_PATCH_DEFINITION = re.compile(rb"(?m)^#define TF_(PATCH_VERSION|VERSION_SUFFIX)\b.*")
_PATCH_MACRO = re.compile(r"TF_(PATCH_VERSION|VERSION_STRING|VERSION_SUFFIX)\b")
# Token pasting that could make the name of one of those macros.
_PASTED_MACRO = re.compile(r"\bTF_(VERSION_?)?\s*##|##\s*_(PATCH_)?VERSION\b")
_PATCH_PLACEHOLDER = re.compile(r"\{tf_(version|patch)\}")
# Parts of symbols: TensorFlow's C++ namespaces as they are mangled, and the start of its C API.
_SYMBOL_PARTS = (b"10tensorflow", b"N3tsl", b"N3xla", b"NK3tsl", b"NK3xla", b"\0TF_")
_BINARY_STARTS = (b"\x7fELF", b"!<arch>", b"!<thin>", b"BC\xc0\xde")


def header_digest(folder: Path, name: str) -> str | None:
    """Hash a header below TensorFlow's `folder`, as `runtime/patch_release.py` does at import."""
    if not (folder / name).is_file():
        return None
    content = (folder / name).read_bytes()
    if name == _VERSION_HEADER:
        content = _PATCH_DEFINITION.sub(b"", content)
    return hashlib.sha256(content).hexdigest()


def comparable_flags(tensorflow: TensorFlow) -> list[str]:
    """Return the compile flags that TensorFlow asks for, except those that name its folder."""
    return [flag for flag in tensorflow.compile_flags if not flag.startswith("-I")]


def patch_macro_in(source: str, *, may_paste: bool) -> str | None:
    """Return a macro that a source uses in any `#if` branch, and that a patch release changes."""
    source = source.replace("\\\n", "")
    patterns = [_PATCH_MACRO, _PASTED_MACRO] if may_paste else [_PATCH_MACRO]
    for pattern in patterns:
        # Removing the comments is slow, and nearly no file needs it.
        if pattern.search(source) and (use := pattern.search(sourcefile.without_comments(source))):
            return use[0]
    return None


def patch_use_in(setting: str) -> str | None:
    """Return a macro or a placeholder in a config's value that a patch release changes."""
    use = _PATCH_MACRO.search(setting) or _PATCH_PLACEHOLDER.search(setting)
    return use[0] if use else None


def is_compiled_code(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(8).startswith(_BINARY_STARTS)


def uses_tensorflow(binary: Path) -> bool:
    """Return whether an object file, archive or shared library has any symbol of TensorFlow."""
    with binary.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as content:
        return any(content.find(part) >= 0 for part in _SYMBOL_PARTS)
