"""Translating the config into answers for TensorFlow's configure.py and options for Bazel."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opbuild.config.schema import Config
from opbuild.model import Interpreter
from opbuild.tf import compilers
from opbuild.tf.configure import ConfigureRc
from opbuild.tf.tree import SourceTree
from opbuild.tools.bazel import flags

_HERMETIC_VERSIONS = ("HERMETIC_CUDA_VERSION", "HERMETIC_CUDNN_VERSION")
_LOCAL_COPIES = ("LOCAL_CUDA_PATH", "LOCAL_CUDNN_PATH", "LOCAL_NCCL_PATH")


@dataclass(frozen=True)
class BuildOptions:
    tree: SourceTree
    config: Config
    python: Interpreter
    compiler: Path | None
    """The local compiler, or None if the tree downloads its own."""
    is_clang: bool
    cuda_folders: Sequence[Path] = ()
    """The folders to search for CUDA, if the tree does not download CUDA itself."""

    def answers(self) -> dict[str, str]:
        """Return an answer for every prompt of configure.py. A tree ignores unknown answers."""
        answers = {
            "PYTHON_BIN_PATH": str(self.python.executable),
            "PYTHON_LIB_PATH": str(self.python.purelib),
            "USE_DEFAULT_PYTHON_LIB_PATH": "1",
            "TF_NEED_ROCM": "0",
            "TF_NEED_CUDA": str(int(self.config.cuda.enabled)),
            "TF_NEED_CLANG": str(int(self._uses_local_clang)),
            "TF_DOWNLOAD_CLANG": "0",
            "CC_OPT_FLAGS": "-Wno-sign-compare",
            "TF_SET_ANDROID_WORKSPACE": "0",
            "TF_CONFIGURE_IOS": "0",
            "TF_IGNORE_MAX_BAZEL_VERSION": "1",
        }
        if self._uses_local_clang:
            answers["CLANG_COMPILER_PATH"] = str(self.compiler)
        if self.config.cuda.enabled:
            answers |= self._cuda_answers()
        return answers

    def configs(self, *, assume_configured: bool = False) -> list[str]:
        """Return the names for --config, in order."""
        table = self.config.bazel
        rc_options = self.tree.rc_options()
        names = list(table.configs)
        is_default = "configs" not in table.model_fields_set
        if is_default and not assume_configured:  # Only configure defines the default, `opt`.
            names = list(filter(rc_options.defines_config, names))
        added = []
        if table.cc and self.tree.has_hermetic_compiler:
            added.append(compilers.LOCAL_CONFIG)
        if self.config.cuda.enabled and not self._rc_turns_cuda_on(assume_configured):
            added.append("cuda")
        if self.config.cuda.enabled and not self.compiler and "cuda_clang" not in names:
            added.append("cuda_nvcc")  # The tree's clang is too old for the newest GPUs.
        if self.config.cuda.enabled:
            added.append("cuda_wheel")  # This config must be the last.
        for name in added:
            if name not in names and rc_options.defines_config(name):
                names.append(name)
        return names

    def toolchain_flags(self) -> list[str]:
        """Return the flags that enable nvcc when a local compiler replaces the hermetic one."""
        if self.config.cuda.enabled and self.compiler and self.tree.has_hermetic_compiler:
            return ["--crosstool_top=@local_config_cuda//crosstool:toolchain"]
        return []

    def repository_variables(self) -> dict[str, str]:
        """Return the --repo_env variables. They come after --config, so that they override it."""
        variables = {}
        if self.tree.rc_options().mentions("ML_WHEEL_TYPE"):
            # Otherwise the version ends in .dev0, so pip may replace it with the release.
            variables["ML_WHEEL_TYPE"] = "release"
        gcc = None if self.is_clang else self.compiler
        if gcc and gcc.name != "gcc":  # configure.py records only a clang's path.
            variables["CC"] = str(gcc)
        if self.config.cuda.enabled:
            variables |= self._cuda_settings()
            if self._implies_tensorrt():
                variables["TF_NEED_TENSORRT"] = "0"
            if self.tree.has_hermetic_cuda and gcc:
                # Hermetic CUDA ignores GCC_HOST_COMPILER_PATH, and assumes clang.
                variables |= {"CUDA_NVCC": "1", "CC": str(gcc)}
        return variables

    @property
    def compiles_cuda_with_clang(self) -> bool:
        """Whether clang compiles the GPU code instead of nvcc."""
        options = compilers.build_options(self.tree, self.config, is_source=True)
        configs = set(flags.values(options, "config"))
        if not self.compiler:
            return "cuda_clang" in self.config.bazel.configs and "cuda_nvcc" not in configs
        is_users = not ConfigureRc(self.tree).is_replaced(self.config.tensorflow.configure)
        uses_clang = self.is_clang and ("cuda_clang" in configs or not is_users)
        return uses_clang and configs.isdisjoint({"cuda_nvcc", "nvcc_clang"})

    @property
    def _uses_local_clang(self) -> bool:
        return self.is_clang and bool(self.compiler)

    def _rc_turns_cuda_on(self, assume_configured: bool) -> bool:
        """Return whether the rc files have --config=cuda. Repeating it would undo later flags."""
        if assume_configured:
            return "--config=cuda" in self.tree.read("configure.py")
        return "cuda" in flags.values(self.tree.rc_options().of_build(), "config")

    def _implies_tensorrt(self) -> bool:
        """Return whether `cuda_clang` turns TensorRT on, as it does in 2.15 and 2.16."""
        if not self._uses_local_clang or ConfigureRc(self.tree).is_users:
            return False
        if "tensorrt" in self.config.bazel.configs:
            return False
        options = self.tree.rc_options().of_config("cuda_clang")
        return any(option.endswith("TF_NEED_TENSORRT=1") for option in options)

    def _cuda_answers(self) -> dict[str, str]:
        answers = {"TF_NEED_TENSORRT": "0", "TF_CUDA_CLANG": str(int(self._uses_local_clang))}
        if self._uses_local_clang:
            answers["CLANG_CUDA_COMPILER_PATH"] = str(self.compiler)
        else:  # configure.py requires an existing file, even if the tree never runs it.
            answers["GCC_HOST_COMPILER_PATH"] = str(self.compiler or "/bin/false")
        if self.tree.has_hermetic_cuda:
            answers |= dict.fromkeys(_LOCAL_COPIES, "")
            for name in _HERMETIC_VERSIONS:
                if version := self.tree.rc_variable(name):
                    answers[name] = version
        else:
            answers["TF_CUDA_PATHS"] = ",".join(map(str, self.cuda_folders))
        return answers | self._cuda_settings()

    def _cuda_settings(self) -> dict[str, str]:
        cuda = self.config.cuda
        capabilities = ",".join(cuda.compute_capabilities)
        if not self.tree.has_hermetic_cuda:
            return {"TF_CUDA_COMPUTE_CAPABILITIES": capabilities}
        choices = {"HERMETIC_CUDA_COMPUTE_CAPABILITIES": capabilities}
        if cuda.version:
            choices["HERMETIC_CUDA_VERSION"] = cuda.version
        return choices
