"""The keys of opbuild.toml. Paths are stored as written, and are resolved later.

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
    SharedLibrary,
    Silenced,
    Text,
    VariantName,
    VenvSetting,
    Version,
    Word,
)


def _key(default: object, description: str) -> Any:
    """Declare a key, with its default and its description in docs/config.md."""
    return Field(default, description=description)


class Table(BaseModel):
    """An immutable TOML table that rejects unknown keys and does not convert types."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class TensorFlowTable(Table):
    """Which TensorFlow to use. Without `source` or `package`, the one installed in `python`."""

    source: Text | None = _key(None, "A TensorFlow source tree, to be built with Bazel.")
    git: Address | None = _key(None, "The URL or path of a repository to clone into `source`.")
    ref: Ref | None = _key(None, "With `git`: a tag, branch or commit. Default: the server's HEAD.")
    patches: list[Text] = _key([], "With `git`: patch files or globs, applied in order.")
    package: Requirement | None = _key(None, "A pip requirement, or the path of a wheel.")
    python: Text | None = _key(
        None, "Python to use. Default: the active venv or conda env, `./.venv`, then `python3`."
    )
    venv: VenvSetting = Field(
        default_factory=lambda: ".opbuild/venv",
        description="The venv for `source` or `package`; `false` installs into `python` itself. "
        "Default: `$OPBUILD_VENV`, then `.opbuild/venv`. A variant appends `-NAME` to the default.",
    )
    requirements: list[Requirement] = _key([], "Other pip requirements to install.")
    configure: bool | None = _key(
        None,
        "If unset, opbuild keeps a `.tf_configure.bazelrc` that it did not write. `true` backs up "
        "and replaces that file; `false` never runs `configure.py`.",
    )

    @model_validator(mode="after")
    def _check_one_origin(self) -> "TensorFlowTable":
        if self.source and self.package:
            raise ValueError("set source or package, not both")
        if self.git and not self.source:
            raise ValueError("git needs source, the folder to clone into")
        if (self.ref or self.patches) and not self.git:
            raise ValueError("ref and patches need git: opbuild changes only a tree that it cloned")
        return self


class BuildTable(Table):
    """Settings for TensorFlow's wheel and for every op."""

    cxx11_abi: Abi = _key(
        None, "`_GLIBCXX_USE_CXX11_ABI`. If unset, a tree gets no flag and ops match TensorFlow."
    )
    cpu: Cpu | None = _key(
        None,
        'A `-march` value, such as `"x86-64-v3"` or `"native"`. If unset, the compiler\'s default '
        "is used, which has no AVX.",
    )
    ram: Memory = _key(
        None,
        'Memory limit: MiB (`4096`), a size (`"6GB"`, `"6 GiB"`, `"6g"`; GB means GiB) or a '
        'percentage (`"75%"`). Default: all the memory of the machine or container.',
    )
    jobs: Annotated[int, Field(ge=1, le=5000)] | None = _key(
        None, "Parallel jobs. Default: one for each 2 GiB of `ram`, and at most one for each CPU."
    )
    compiler: Text | None = _key(None, "Compiles `sources` ops. Default: `$CXX`, then `c++`.")
    copts: list[Text] = _key([], "Compiler flags for every `sources` op.")
    pch: bool = _key(
        True,
        "Precompile the leading headers that files share, and those of a file that is being "
        "edited. Run Bazel's compile commands for such a file directly.",
    )
    output_dir: Text = _key("build", "The folder for libraries. Modules go in its `python/`.")


class BazelTable(Table):
    """Settings for a source tree and for `target` ops. Home and system rc files are not read."""

    path: Text | None = _key(
        None,
        "Default: a Bazel or Bazelisk on `PATH` that matches `.bazelversion`, else a download.",
    )
    cc: Text | None = _key(
        None, "The C compiler, without arguments. Default: a clang or gcc that the tree supports."
    )
    configs: list[Text] = _key(["opt"], "`--config` values, for TensorFlow's tree only.")
    flags: list[Text] = _key([], "Flags for `bazel build`, and for commands that inherit them.")
    startup_flags: list[Text] = _key([], "Bazel's startup options, placed before the command.")
    disk_cache: Text | None = _key(None, "A folder in which Bazel caches the results of actions.")
    remote_cache: Text | None = _key(None, "The HTTP or gRPC address of a remote cache.")
    remote_executor: Text | None = _key(None, "The gRPC address of a remote executor.")


class CudaTable(Table):
    """Settings for GPU kernels, in `sources` ops and in a TensorFlow source tree."""

    enabled: bool = _key(False, "Compile `.cu` and `.cu.cc` sources, and build a tree for CUDA.")
    path: Text | None = _key(
        None,
        "The CUDA toolkit, for `sources` ops and for trees up to 2.17. Default: `$CUDA_HOME`, then "
        "the nvcc on `PATH`, then `/usr/local/cuda`.",
    )
    cudnn_path: Text | None = _key(
        None,
        "For trees up to 2.17: the folder with cuDNN's `include` and `lib`, if not in the toolkit.",
    )
    version: Version | None = _key(
        None, "The CUDA version that trees from 2.18 download. Default: the tree's own default."
    )
    compute_capabilities: list[Capability] = _key(
        [], "`8.0`, `sm_80` or `compute_80`. Required with `source`. Default: TensorFlow's list."
    )
    allow_mismatch: bool = _key(
        False, "Accept a toolkit whose major version differs from TensorFlow's CUDA version."
    )


class GenerateTable(Table):
    """A command that writes sources or headers. It runs before anything is compiled."""

    command: list[Word] = _key(
        [], "An argument list, run in the config's folder. `python` is the target Python."
    )
    inputs: list[Text] = _key([], "The files, folders or globs that the command reads.")
    outputs: list[Text] = _key([], "The files that the command writes, ideally in `{generated}`.")

    @model_validator(mode="after")
    def _check_complete(self) -> "GenerateTable":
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
    """Shared code without ops. It is compiled once, and each library links only the files it needs.

    Tables that use a helper inherit the helper's `include_dirs` and link settings.
    """


KINDS = ("sources", "target", "builtin")
"""The keys that say how a library is built. Each op's table has one of them."""
_KEYS_OF_EVERY_KIND = {"provides", "test", "check", "check_ignore", "examples", "reference"}
_KEYS_OF_KIND = {
    "sources": {*CodeTable.model_fields, "output", "module", "gradient", "xla"},
    "target": {"workspace", "output", "module", "gradient", "xla"},
    "builtin": {"python_api"},
}


class OpTable(CodeTable):
    """A library of one or more ops. Set exactly one of `sources`, `target` and `builtin`.

    The keys from `exclude` to `lib_dirs` apply only with `sources`.
    """

    target: LabelText | None = _key(None, "The label of a library that Bazel builds.")
    builtin: bool = _key(False, "The op is built into TensorFlow, and is only verified.")
    provides: list[Text] = _key([], "The names of ops that the library must define.")
    test: list[Word] = _key([], "A test command, run in the Python environment after verify.")
    check: bool = _key(False, "Let `all` and `op --test` run `check` too.")
    check_ignore: list[Silenced] = _key([], 'Findings to ignore, like `"Noise:result-differs"`.')
    examples: PythonFile | None = _key(None, "A file whose `examples()` gives `check` valid calls.")
    reference: PythonFile | None = _key(
        None, "A file of Python functions. `check` compares each op with the function of its name."
    )
    gradient: PythonFile | None = _key(None, "A file of gradients, which the op's module imports.")
    xla: bool = _key(
        False,
        "Let the kernels run under `jit_compile=True`. Writing `false` silences the warning that "
        "Keras will ask for XLA.",
    )
    output: Text | None = _key(
        None, "The library's path. Variants and profiles ignore it. Default: `output_dir/NAME.so`."
    )
    module: ModuleName | None = _key(
        None,
        "The name to import. A dotted name is inside your package. Default: NAME in snake case.",
    )
    workspace: Text | None = _key(None, "With `target`: your own workspace, instead of the tree.")
    python_api: list[PythonName] = _key([], "With `builtin`: required names, like `tf.my_op`.")

    @property
    def python_files(self) -> dict[str, str]:
        """The user's Python files that `check` runs, by their keys."""
        files = {"gradient": self.gradient, "examples": self.examples, "reference": self.reference}
        return {key: file for key, file in files.items() if file}

    @model_validator(mode="after")
    def _check_one_kind(self) -> "OpTable":
        """Require exactly one of `sources`, `target` and `builtin`, and no unrelated keys."""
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
    """A named set of overrides for any key above. Tables are merged, and lists are replaced."""

    tensorflow: dict[str, Any] = _key({}, "Setting `package` unsets `source`, and the reverse.")
    build: dict[str, Any] = _key({}, "Keys of `[build]`.")
    bazel: dict[str, Any] = _key({}, "Keys of `[bazel]`.")
    cuda: dict[str, Any] = _key({}, "Keys of `[cuda]`.")
    ops: dict[str, Any] = _key({}, "Keys of any `[ops.NAME]`, or an additional library.")
    helpers: dict[str, Any] = _key({}, "Keys of any `[helpers.NAME]`.")
    generate: dict[str, Any] = _key({}, "Keys of any `[generate.NAME]`.")


class DistTable(Table):
    """The wheel of the ops. `name` and `version` are for a project with no `pyproject.toml`."""

    name: PackageName | None = _key(None, "Default: the first library's module, or its package.")
    version: PackageVersion = _key("0.0.0", "The wheel's version.")
    backend: Backend = _key(
        "setuptools.build_meta", "The backend to wrap, if `build-backend` is `opbuild.backend`."
    )
    include: list[Text] = _key(
        [], "Files, folders or globs to ship even if git-ignored or outside the project."
    )
    external: list[SharedLibrary] = _key(
        [], "File names or globs of shared libraries that the wheel does not carry."
    )
    manylinux: bool = _key(
        True, "If false, the wheel's tag is `linux_ARCH`, for systems like the one that built it."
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
"""The tables that can appear several times with different names, such as [ops.NAME]."""


def heading(table: str) -> str:
    """Return a table's heading as the manual writes it: [build], or [ops.NAME]."""
    if table in NAMED_TABLES:
        return f"[{table}.NAME]"
    return f"[{table}]"
