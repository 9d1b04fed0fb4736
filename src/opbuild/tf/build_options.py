"""What a tree must be told, by configure and on Bazel's command line, to do as the config says."""

from dataclasses import dataclass
from pathlib import Path

from opbuild.config.schema import Config
from opbuild.model.facts import Interpreter
from opbuild.tf.tree import SourceTree


@dataclass(frozen=True)
class BuildOptions:
    tree: SourceTree
    config: Config
    python: Interpreter
    compiler: str
    is_clang: bool
    toolkit: Path | None = None
    """For a tree whose CUDA is not hermetic."""
    assume_configured: bool = False

    def answers(self) -> dict[str, str]:
        """An answer to every prompt of configure.py. A tree ignores those that it does not ask."""
        return {
            "PYTHON_BIN_PATH": str(self.python.executable),
            "PYTHON_LIB_PATH": str(self.python.purelib),
            "USE_DEFAULT_PYTHON_LIB_PATH": "1",
            "TF_NEED_ROCM": "0",
            "TF_NEED_CUDA": str(int(self.config.cuda.enabled)),
            "TF_NEED_CLANG": str(int(self.is_clang)),
            **({"CLANG_COMPILER_PATH": self.compiler} if self.is_clang else {}),
            "TF_DOWNLOAD_CLANG": "0",
            "CC_OPT_FLAGS": "-Wno-sign-compare",
            "TF_SET_ANDROID_WORKSPACE": "0",
            "TF_CONFIGURE_IOS": "0",
            "TF_IGNORE_MAX_BAZEL_VERSION": "1",
            **(self._cuda_answers() if self.config.cuda.enabled else {}),
        }

    def configs(self) -> list[str]:
        tree, table = self.tree, self.config.bazel
        # Only configure defines the default, `opt`.
        trusted = self.assume_configured or "configs" in table.model_fields_set
        names = [name for name in table.configs if trusted or tree.defines_config(name)]
        # Despite its name, this only turns off a hermetic toolchain that would ignore `cc`.
        extra = ["clang_local"] if table.cc and tree.has_hermetic_compiler else []
        if self.config.cuda.enabled:
            extra += ["cuda", "cuda_wheel"]  # The second must come after every other.
        return [*names, *(n for n in extra if n not in names and tree.defines_config(n))]

    def repository_variables(self) -> dict[str, str]:
        """These go after the configs, some of which set them too."""
        variables = {}
        if "ML_WHEEL_TYPE" in self.tree.read(".bazelrc"):
            # Else the version gains .dev0, sorts below the release, and pip may replace it.
            variables["ML_WHEEL_TYPE"] = "release"
        if self.config.cuda.enabled:
            variables |= self._cuda_choices()
            own_compiler = self.config.bazel.cc or not self.tree.has_hermetic_compiler
            if self.tree.has_hermetic_cuda and own_compiler and not self.is_clang:
                # Hermetic CUDA ignores GCC_HOST_COMPILER_PATH, and assumes clang.
                variables |= {"CUDA_NVCC": "1", "CC": self.compiler}
        return variables

    def _cuda_answers(self) -> dict[str, str]:
        host = "CLANG_CUDA_COMPILER_PATH" if self.is_clang else "GCC_HOST_COMPILER_PATH"
        answers = {"TF_NEED_TENSORRT": "0", "TF_CUDA_CLANG": str(int(self.is_clang))}
        answers |= {host: self.compiler, **self._cuda_choices()}
        if self.tree.has_hermetic_cuda:
            own = {name: self.tree.rc_variable(name) for name in _HERMETIC_VERSIONS}
            return dict.fromkeys(_LOCAL_COPIES, "") | {n: v for n, v in own.items() if v} | answers
        # cuDNN is looked for there too, and is often a system package.
        return answers | {"TF_CUDA_PATHS": f"{self.toolkit},/usr"}

    def _cuda_choices(self) -> dict[str, str]:
        cuda = self.config.cuda
        prefix = "HERMETIC" if self.tree.has_hermetic_cuda else "TF"
        choices = {f"{prefix}_CUDA_COMPUTE_CAPABILITIES": ",".join(cuda.compute_capabilities)}
        if cuda.version and self.tree.has_hermetic_cuda:
            choices["HERMETIC_CUDA_VERSION"] = cuda.version
        return choices


_HERMETIC_VERSIONS = ("HERMETIC_CUDA_VERSION", "HERMETIC_CUDNN_VERSION")
_LOCAL_COPIES = ("LOCAL_CUDA_PATH", "LOCAL_CUDNN_PATH", "LOCAL_NCCL_PATH")
