"""The keys of opbuild.toml. Paths stay as written; `Project` resolves them."""

import keyword
import re
import sys
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    model_validator,
)

from opbuild.config.memory import Ram


def _text(value: str) -> str:
    if not value.strip():
        raise ValueError("it cannot be empty")
    if re.search(r"[\0\r\n]", value):
        raise ValueError("it cannot hold a line break or a NUL")
    return value


def _word(value: str) -> str:
    if "\0" in value:
        raise ValueError("it cannot hold a NUL")
    return value


def _matching(pattern: str, expectation: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(expectation)
        return value

    return AfterValidator(check)


def _abi(value: object) -> int:
    if isinstance(value, int) and value in (0, 1):
        return int(value)
    raise ValueError("write 0, 1, false or true")


def _venv(value: object) -> str | Literal[False]:
    if value is False:
        return False
    if isinstance(value, str):
        return _text(value)
    raise ValueError("write a path, or false to install into `python` itself")


def is_free_module_name(name: str) -> bool:
    """Whether a module of this name can be imported, and hides nothing that TensorFlow needs."""
    taken = {*sys.stdlib_module_names, "tensorflow", "numpy", "keras", "absl", "google"}
    return name.isidentifier() and not keyword.iskeyword(name) and name not in taken


def _module(value: str) -> str:
    if not is_free_module_name(value):
        raise ValueError("write a Python identifier that is not a keyword or a standard module")
    return value


Text = Annotated[str, AfterValidator(_text)]
Word = Annotated[str, AfterValidator(_word)]
Requirement = Annotated[Text, _matching(r"\s*[^-\s].*", "write a requirement, not a pip option")]
Label = Annotated[
    Text, _matching(r"(?!.*(\.\.\.|:all$|:\*))(@|//|:)\S+", "write one label: //package:name.so")
]
PythonName = Annotated[str, _matching(r"(tf|tensorflow)(\.\w+)+", "write a name such as tf.my_op")]
Capability = Annotated[
    str, _matching(r"\d+\.\d|(sm|compute)_\d+[af]?", "write 8.0, sm_80 or compute_80")
]
LibraryName = Annotated[
    str,
    _matching(r"[A-Za-z_][\w.>+-]{0,99}", "a name is a letter, then letters, digits and _ . > + -"),
]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class TensorFlowTable(Table):
    source: Text | None = None
    package: Requirement | None = None
    python: Text | None = None
    venv: Annotated[str | Literal[False], PlainValidator(_venv)] = ".opbuild/venv"
    requirements: list[Requirement] = []
    configure: bool | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> "TensorFlowTable":
        if self.source and self.package:
            raise ValueError("set source or package, not both")
        return self


class BuildTable(Table):
    cxx11_abi: Annotated[int | None, PlainValidator(_abi)] = None
    ram: Annotated[Ram | None, PlainValidator(Ram.parse)] = None
    jobs: Annotated[int, Field(ge=1, le=5000)] | None = None
    compiler: Text | None = None
    copts: list[Text] = []
    pch: bool = True
    output_dir: Text = "build"


class BazelTable(Table):
    path: Text | None = None
    cc: Text | None = None
    configs: list[Text] = ["opt"]
    flags: list[Text] = []
    startup_flags: list[Text] = []
    disk_cache: Text | None = None
    remote_cache: Text | None = None
    remote_executor: Text | None = None


class CudaTable(Table):
    enabled: bool = False
    path: Text | None = None
    version: Annotated[str, _matching(r"\d+(\.\d+)*", "write a version: 12.5.1")] | None = None
    compute_capabilities: list[Capability] = []
    allow_mismatch: bool = False


_KINDS = ("sources", "target", "builtin")
_KEYS_OF_KIND = {
    "sources": {"exclude", "include_dirs", "defines", "copts", "linkopts", "libs", "lib_dirs"}
    | {"output", "module"},
    "target": {"workspace", "output", "module"},
    "builtin": {"python_api"},
}


class OpTable(Table):
    sources: list[Text] = []
    target: Label | None = None
    builtin: bool = False
    provides: list[Text] = []
    test: list[Word] = []
    exclude: list[Text] = []
    include_dirs: list[Text] = []
    defines: list[Text] = []
    copts: list[Text] = []
    linkopts: list[Text] = []
    libs: list[Text] = []
    lib_dirs: list[Text] = []
    output: Text | None = None
    module: Annotated[str, AfterValidator(_module)] | None = None
    workspace: Text | None = None
    python_api: list[PythonName] = []

    @model_validator(mode="after")
    def _one_kind(self) -> "OpTable":
        kinds = [kind for kind in _KINDS if getattr(self, kind)]
        if len(kinds) != 1:
            found = f", but it has {' and '.join(kinds)}" if kinds else ""
            raise ValueError(f"it needs exactly one of sources, target and builtin{found}")
        allowed = {*_KINDS, "provides", "test", *_KEYS_OF_KIND[kinds[0]]}
        if stray := sorted(key for key in self.model_fields_set - allowed if getattr(self, key)):
            raise ValueError(f"{' and '.join(stray)} would have no effect on a `{kinds[0]}` op")
        return self


class Config(Table):
    tensorflow: TensorFlowTable = Field(default_factory=TensorFlowTable.model_construct)
    build: BuildTable = Field(default_factory=BuildTable.model_construct)
    bazel: BazelTable = Field(default_factory=BazelTable.model_construct)
    cuda: CudaTable = Field(default_factory=CudaTable.model_construct)
    ops: dict[LibraryName, OpTable] = {}


TABLES: dict[str, type[Table]] = {
    "tensorflow": TensorFlowTable,
    "build": BuildTable,
    "bazel": BazelTable,
    "cuda": CudaTable,
    "ops": OpTable,
}
