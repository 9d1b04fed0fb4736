"""The keys of opbuild.toml. Paths stay as they were written, and are resolved later.

docs/config.md and the JSON Schema are made from this file by scripts/reference.
"""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from opbuild.config.values import (
    Abi,
    Address,
    Backend,
    Capability,
    Cpu,
    LabelText,
    LibraryName,
    Memory,
    ModuleName,
    Package,
    PackageName,
    PackageVersion,
    PythonFile,
    PythonName,
    Ref,
    Requirement,
    Silenced,
    Text,
    VariantName,
    VenvSetting,
    Version,
    Word,
)


def _key(default: object, description: str) -> Any:
    """Declare a key, with its default and its line in the reference."""
    return Field(default, description=description)


class Table(BaseModel):
    """A TOML table that is frozen, converts no types, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class TensorFlowTable(Table):
    """With neither `source` nor `package`, opbuild uses the TensorFlow that `python` has."""

    source: Text | None = _key(None, "A TensorFlow source tree, to be built with Bazel.")
    git: Address | None = _key(None, "The address or path of a repository, to clone into `source`.")
    ref: Ref | None = _key(None, "With `git`: a tag, branch or commit. Default: the server's HEAD.")
    patches: list[Text] = _key([], "With `git`: files or globs, applied in order.")
    package: Requirement | None = _key(None, "A pip requirement, or the path of a wheel.")
    python: Text | None = _key(
        None, "Default: the active venv or conda environment, then `./.venv`, then `python3`."
    )
    venv: VenvSetting = Field(
        default_factory=lambda: ".opbuild/venv",
        description="Where `source` or `package` is installed; `false` means into `python` itself. "
        "Default: `$OPBUILD_VENV`, then `.opbuild/venv`; a variant adds `-NAME` to either.",
    )
    requirements: list[Requirement] = _key([], "Installed beside TensorFlow.")
    configure: bool | None = _key(
        None,
        "Unset, a `.tf_configure.bazelrc` that opbuild did not write is kept. `true` backs it up "
        "and replaces it; `false` never runs `configure.py`.",
    )

    @model_validator(mode="after")
    def _check_one_origin(self) -> "TensorFlowTable":
        """Refuse a table that names two places for TensorFlow to come from."""
        if self.source and self.package:
            raise ValueError("set source or package, not both")
        if self.git and not self.source:
            raise ValueError("git needs source, the folder to clone into")
        if (self.ref or self.patches) and not self.git:
            raise ValueError("ref and patches need git: opbuild changes only a tree that it cloned")
        return self


class BuildTable(Table):
    """What holds for the wheel and for every op."""

    cxx11_abi: Abi = _key(
        None, "`_GLIBCXX_USE_CXX11_ABI`. Unset, a tree gets no flag and ops follow the wheel."
    )
    cpu: Cpu | None = _key(
        None,
        'A `-march` value, such as `"x86-64-v3"` or `"native"`. Unset, the compiler\'s default, '
        "which has no AVX.",
    )
    ram: Memory = _key(
        None,
        'MiB (`4096`), a size (`"6GB"`, `"6 GiB"`, `"6g"`; GB means GiB) or a share (`"75%"`). '
        "Default: all that the machine or container has.",
    )
    jobs: Annotated[int, Field(ge=1, le=5000)] | None = _key(
        None, "Default: one for each 2 GiB of `ram`, and at most one for each CPU."
    )
    compiler: Text | None = _key(None, "For `sources` ops. Default: `$CXX`, then `c++`.")
    copts: list[Text] = _key([], "Compiler flags for every `sources` op.")
    pch: bool = _key(
        True,
        "Precompile the leading headers of a file that is being edited, "
        "and replay Bazel's commands for it.",
    )
    output_dir: Text = _key("build", "Libraries go here, and their modules to `python/` in it.")


class BazelTable(Table):
    """For a source tree and for `target` ops. Home and system rc files are not read."""

    path: Text | None = _key(
        None, "Default: a Bazel or Bazelisk on `PATH` that fits `.bazelversion`, else a download."
    )
    cc: Text | None = _key(
        None, "The C compiler, as one word. Default: a clang or gcc that fits the tree."
    )
    configs: list[Text] = _key(["opt"], "Passed as `--config`, to the tree only.")
    flags: list[Text] = _key([], "For `build`, and each command that takes its flags.")
    startup_flags: list[Text] = _key([], "These go before the command.")
    disk_cache: Text | None = _key(None, "A folder in which Bazel keeps its actions' results.")
    remote_cache: Text | None = _key(None, "The HTTP or gRPC address of a remote cache.")
    remote_executor: Text | None = _key(None, "The gRPC address of a remote executor.")


class CudaTable(Table):
    """GPU kernels, in `sources` ops and in a tree."""

    enabled: bool = _key(False, "Compile `.cu` and `.cu.cc` sources, and build a tree for CUDA.")
    path: Text | None = _key(
        None,
        "The toolkit, for `sources` ops and for trees up to 2.17. Default: `$CUDA_HOME`, then the "
        "nvcc on `PATH`, then `/usr/local/cuda`.",
    )
    cudnn_path: Text | None = _key(
        None,
        "For trees up to 2.17: the folder with cuDNN's `include` and `lib`, if not the toolkit.",
    )
    version: Version | None = _key(
        None, "For trees from 2.18, which download their own CUDA. Default: the tree's."
    )
    compute_capabilities: list[Capability] = _key(
        [], "`8.0`, `sm_80` or `compute_80`. Required with `source`; else the wheel's by default."
    )
    allow_mismatch: bool = _key(
        False, "Accept a toolkit of another major version than the wheel's."
    )


class GenerateTable(Table):
    """A command that writes sources or headers. It runs before the compiles."""

    command: list[Word] = _key(
        [], "An argument list, run in the config's folder. `python` is the target Python."
    )
    inputs: list[Text] = _key([], "The files, folders or globs that it reads.")
    outputs: list[Text] = _key([], "The files that it writes, best in `{generated}`.")

    @model_validator(mode="after")
    def _check_complete(self) -> "GenerateTable":
        """Refuse a table that runs nothing, or makes nothing."""
        if not self.command or not self.command[0].strip():
            raise ValueError("it needs a command")
        if not self.outputs:
            raise ValueError("it needs outputs, the files that the command writes")
        return self


class CodeTable(Table):
    """The keys that say how sources are compiled and linked."""

    sources: list[Text] = _key([], "Files or globs, compiled against the installed TensorFlow.")
    exclude: list[Text] = _key([], "Files, folders or globs to leave out of `sources`.")
    uses: list[Text] = _key([], "The names of `[helpers]` that the sources call.")
    include_dirs: list[Text] = _key([], "Folders for `-I`.")
    defines: list[Text] = _key([], "Macros for `-D`.")
    copts: list[Text] = _key([], "Compiler flags, after those of `[build]`.")
    nvcc_flags: list[Text] = _key([], "Flags for nvcc itself. `-rdc=true` links device code.")
    pkg_config: list[Package] = _key([], "Packages whose flags `pkg-config` knows.")
    linkopts: list[Text] = _key([], "Linker flags.")
    libs: list[Text] = _key([], "Names for `-l`, or the paths of libraries.")
    lib_dirs: list[Text] = _key([], "Folders for `-L`.")


class HelperTable(CodeTable):
    """Code without ops. It is compiled once, and a library takes only the files that it refers to.

    Its `include_dirs` and all that it links with pass to the tables that use it.
    """


KINDS = ("sources", "target", "builtin")
"""The keys that say how a library is built. Each op's table has one of them."""
_KEYS_OF_EVERY_KIND = {"provides", "test", "check", "check_ignore", "examples"}
_KEYS_OF_KIND = {
    "sources": {*CodeTable.model_fields, "output", "module", "gradient"},
    "target": {"workspace", "output", "module", "gradient"},
    "builtin": {"python_api"},
}


class OpTable(CodeTable):
    """One library of one or more ops. It needs just one of `sources`, `target` and `builtin`.

    The keys from `exclude` to `lib_dirs` go with `sources`.
    """

    target: LabelText | None = _key(None, "The label of a library that Bazel builds.")
    builtin: bool = _key(False, "The op is compiled into the wheel, and checked after the install.")
    provides: list[Text] = _key([], "Ops that must be in it.")
    test: list[Word] = _key([], "A command, run in the environment after verify.")
    check: bool = _key(False, "Let `all` and `op --test` run `check` too.")
    check_ignore: list[Silenced] = _key([], 'Findings to leave out, as `"Noise:result-differs"`.')
    examples: PythonFile | None = _key(None, "A file whose `examples()` gives `check` valid calls.")
    gradient: PythonFile | None = _key(None, "A file of gradients, which the module imports.")
    output: Text | None = _key(
        None, "The library's path, with no variant or profile. Default: `NAME.so` in `output_dir`."
    )
    module: ModuleName | None = _key(
        None,
        "The name to import. A dotted one lies in your own package. Default: NAME in snake case.",
    )
    workspace: Text | None = _key(None, "With `target`: your own workspace, in place of the tree.")
    python_api: list[PythonName] = _key([], "With `builtin`: names that must exist, as `tf.my_op`.")

    @model_validator(mode="after")
    def _check_one_kind(self) -> "OpTable":
        """Refuse a table that is not of exactly one kind, or that sets another kind's keys."""
        kinds = [kind for kind in KINDS if getattr(self, kind)]
        if len(kinds) != 1:
            message = "it needs exactly one of sources, target and builtin"
            if kinds:
                message += f", but it has {' and '.join(kinds)}"
            raise ValueError(message)
        (kind,) = kinds
        allowed = {*KINDS, *_KEYS_OF_EVERY_KIND, *_KEYS_OF_KIND[kind]}
        unused = sorted(key for key in self.model_fields_set - allowed if getattr(self, key))
        if unused:
            raise ValueError(f"{' and '.join(unused)} would have no effect on a `{kind}` op")
        return self


class VariantTable(Table):
    """A name for a set of overrides of any key above. Tables merge, and lists replace."""

    tensorflow: dict[str, Any] = _key({}, "`package` unsets `source`, and `source` `package`.")
    build: dict[str, Any] = _key({}, "Keys of `[build]`.")
    bazel: dict[str, Any] = _key({}, "Keys of `[bazel]`.")
    cuda: dict[str, Any] = _key({}, "Keys of `[cuda]`.")
    ops: dict[str, Any] = _key({}, "Keys of any `[ops.NAME]`, or a library of its own.")
    helpers: dict[str, Any] = _key({}, "Keys of any `[helpers.NAME]`.")
    generate: dict[str, Any] = _key({}, "Keys of any `[generate.NAME]`.")


class DistTable(Table):
    """The wheel of the ops. `name` and `version` are for a project with no `pyproject.toml`."""

    name: PackageName | None = _key(None, "Default: the first library's module, or its package.")
    version: PackageVersion = _key("0.0.0", "The wheel's version.")
    backend: Backend = _key(
        "setuptools.build_meta", "What to wrap, where `build-backend` is `opbuild.backend`."
    )
    include: list[Text] = _key(
        [], "Files, folders or globs to ship, though git ignores them or they lie outside."
    )


class Config(Table):
    """The whole of opbuild.toml."""

    tensorflow: TensorFlowTable = Field(default_factory=TensorFlowTable.model_construct)
    build: BuildTable = Field(default_factory=BuildTable.model_construct)
    bazel: BazelTable = Field(default_factory=BazelTable.model_construct)
    cuda: CudaTable = Field(default_factory=CudaTable.model_construct)
    generate: dict[LibraryName, GenerateTable] = {}
    helpers: dict[LibraryName, HelperTable] = {}
    ops: dict[LibraryName, OpTable] = {}
    variants: dict[VariantName, VariantTable] = {}
    dist: DistTable = Field(default_factory=DistTable.model_construct)


TABLES: dict[str, type[Table]] = {
    "tensorflow": TensorFlowTable,
    "build": BuildTable,
    "bazel": BazelTable,
    "cuda": CudaTable,
    "ops": OpTable,
    "helpers": HelperTable,
    "generate": GenerateTable,
    "variants": VariantTable,
    "dist": DistTable,
}
NAMED_TABLES = ("ops", "helpers", "generate", "variants")
"""The tables of which a config may have several, each under a name."""


def heading(table: str) -> str:
    """Return a table's heading as the manual writes it: [build], or [ops.NAME]."""
    if table in NAMED_TABLES:
        return f"[{table}.NAME]"
    return f"[{table}]"
