"""The types of config values, each with its validator."""

import keyword
import re
import sys
from typing import Annotated, Literal

from pydantic import AfterValidator, PlainValidator, WithJsonSchema

from opbuild.config.memory import Ram
from opbuild.model import Profile
from opbuild.model.findings import CHECK_CODES


def _check_text(value: str) -> str:
    if not value.strip():
        raise ValueError("it cannot be empty")
    if re.search(r"[\0\r\n]", value):
        raise ValueError("it cannot contain a line break or a NUL character")
    return value


def _matching(pattern: str, expectation: str) -> AfterValidator:
    """Return a validator that requires a full match of `pattern`. `expectation` is its error."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(expectation)
        return value

    return AfterValidator(check)


def _parse_abi(value: object) -> int:
    """Return the C++ ABI as 0 or 1, which may also be written as a boolean."""
    if isinstance(value, int) and value in (0, 1):
        return int(value)
    raise ValueError("write 0, 1, false or true")


def _check_venv(value: object) -> str | Literal[False]:
    if value is False:
        return False
    if isinstance(value, str):
        return _check_text(value)
    raise ValueError("write a path, or false to install into `python` itself")


def is_usable_module_name(name: str) -> bool:
    """Return whether a module can use this name without shadowing one that Python or TF needs."""
    taken = {*sys.stdlib_module_names, "tensorflow", "numpy", "keras", "absl", "google"}
    return name.isidentifier() and not keyword.iskeyword(name) and name not in taken


def _check_module_name(value: str) -> str:
    first, *rest = value.split(".")
    are_names = all(part.isidentifier() and not keyword.iskeyword(part) for part in rest)
    if not (is_usable_module_name(first) and are_names):
        raise ValueError("write a Python identifier that is not a keyword or a standard module")
    if rest[-1:] == ["__init__"]:
        raise ValueError("name a module in the package, not the package's __init__")
    return value


def _check_silenced(value: str) -> str:
    """Validate a `check_ignore` entry: OP:CODE, where CODE is a finding code of `opbuild check`."""
    op, _, code = value.partition(":")
    codes = [known.value for known in CHECK_CODES]
    if not op or code not in codes:
        raise ValueError(f"write OP:CODE, with one of the codes {', '.join(codes)}")
    return value


def _check_version(value: str) -> str:
    """Validate a Python package version, and return it normalised."""
    from packaging.version import InvalidVersion, Version  # Slow to import, and seldom needed.

    try:
        return str(Version(value))
    except InvalidVersion as error:
        raise ValueError("write a version that pip accepts: 1.0, 2.1rc1") from error


def _check_variant_name(value: str) -> str:
    """Validate a variant's name, which also names an output subfolder and a pip extra."""
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,58}[A-Za-z0-9])?", value):
        raise ValueError("a name is up to 60 letters and digits, with _ . - between them")
    # Released configs may have a variant named "profiling". `validate` refuses only a real clash.
    if value in ("python", Profile.RELEASE, Profile.DEBUG, Profile.ASAN):
        raise ValueError(f"opbuild uses {value}/ in the output folder, so choose another name")
    return value


Text = Annotated[str, AfterValidator(_check_text)]
Word = Annotated[str, _matching(r"[^\0]*", "it cannot contain a NUL character")]
Requirement = Annotated[Text, _matching(r"\s*[^-\s].*", "write a requirement, not a pip option")]
Package = Annotated[Text, _matching(r"\s*[^-\s].*", "write a package's name, not an option")]
LabelText = Annotated[
    Text, _matching(r"(?!.*(\.\.\.|:all$|:\*))(@|//|:)\S+", "write one label: //package:name.so")
]
PythonName = Annotated[str, _matching(r"(tf|tensorflow)(\.\w+)+", "write a name such as tf.my_op")]
Capability = Annotated[
    str, _matching(r"\d+\.\d|(sm|compute)_\d+[af]?", "write 8.0, sm_80 or compute_80")
]
Version = Annotated[str, _matching(r"\d+(\.\d+)*", "write a version: 12.5.1")]
Cpu = Annotated[str, _matching(r"\w[\w.+-]*", "write one -march value: x86-64-v3")]
Address = Annotated[Text, _matching(r"[^-].*", "write an address or a path, not a git option")]
Ref = Annotated[str, _matching(r"\w[\w./+@-]*", "write the name of a tag, branch or commit")]
ModuleName = Annotated[str, AfterValidator(_check_module_name)]
PythonFile = Annotated[Text, _matching(r".*\.py", "write the path of a .py file")]
Silenced = Annotated[str, AfterValidator(_check_silenced)]
VariantName = Annotated[str, AfterValidator(_check_variant_name)]
PackageName = Annotated[
    str,
    _matching(
        r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,98}[A-Za-z0-9])?",
        "a name is letters and digits, with _ . - between them",
    ),
]
PackageVersion = Annotated[str, AfterValidator(_check_version)]
SharedLibrary = Annotated[
    Text, _matching(r"[^/]+", "write a library's file name without its folder: libmkl_rt.so.2")
]
Backend = Annotated[
    str,
    _matching(r"(?!opbuild\b)[\w.]+(:[\w.]+)?", "name the backend to wrap: hatchling.build"),
]
Abi = Annotated[
    int | None, PlainValidator(_parse_abi), WithJsonSchema({"enum": [0, 1, False, True]})
]
Memory = Annotated[
    Ram | None, PlainValidator(Ram.parse), WithJsonSchema({"type": ["string", "number"]})
]
VenvSetting = Annotated[
    str | Literal[False],
    PlainValidator(_check_venv),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"enum": [False]}]}),
]
LIBRARY_NAME = r"[A-Za-z_][\w.>+-]{0,99}"
LibraryName = Annotated[
    str, _matching(LIBRARY_NAME, "a name is a letter, then letters, digits and _ . > + -")
]
