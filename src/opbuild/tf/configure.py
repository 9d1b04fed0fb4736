"""The files that a tree's configure.py writes, and whether opbuild may replace them."""

import re
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.api import World, digest_of
from opbuild.engine.digests import ABSENT
from opbuild.tf.tree import CONFIGURE_RC, SourceTree
from opbuild.tools.bazel import flags
from opbuild.tools.bazel.rcfiles import RcOptions

PYTHON_PATH_SCRIPT = "tools/python_bin_path.sh"
OUTPUTS = (CONFIGURE_RC, PYTHON_PATH_SCRIPT)
"""The files that configure.py writes, relative to the tree."""

_SIGNATURE = "# Written by opbuild, which keeps its hands off once you edit it. Checksum: "
_ASSIGNING_FLAGS = ("action_env", "host_action_env", "repo_env", "define")
_TURNS_CUDA_ON = re.compile(r"""--config=cuda|TF_NEED_CUDA=["']?1""")
# configure.py and TensorFlow's repository rules read these environment variables silently.
_AMBIENT = (
    r"(TF|HERMETIC)_\w+|LOCAL_(CUDA|CUDNN|NCCL)_PATH|PYTHON(PATH|HOME|_BIN_PATH|_LIB_PATH)"
    r"|PREFIX|LIBDIR|INCLUDEDIR|PROTOBUF_INCLUDE_PATH|CLANG_\w*COMPILER_PATH|CC|CXX"
)


def is_output(path: Path) -> bool:
    return any(map(path.match, OUTPUTS))


def is_plain_python_path_script(text: str) -> bool:
    """Return whether python_bin_path.sh is empty, or has only the line from configure.py."""
    return bool(re.fullmatch(r'(export PYTHON_BIN_PATH="[^"]*"\s*)?', text))


def portable_digest(path: Path, world: World) -> str:
    """Hash a file that configure.py wrote, ignoring the project's location and the signature."""
    body = world.text(path).partition(_SIGNATURE)[0]
    return digest_of(body.replace(f'"{world.root}/', '"./'))


def is_ambient_setting(name: str) -> bool:
    """Return whether an environment variable overrides the config, so builds must not see it."""
    return bool(re.fullmatch(_AMBIENT, name))


def without_ambient_settings(world: World) -> dict[str, str | None]:
    """Return environment changes that unset every variable that would override the config."""
    return dict.fromkeys(world.variables(_AMBIENT))


@dataclass(frozen=True)
class ConfigureRc:
    """The file .tf_configure.bazelrc. Only a signature in its last line marks it as opbuild's."""

    tree: SourceTree

    @property
    def path(self) -> Path:
        return self.tree.root / CONFIGURE_RC

    @property
    def is_users(self) -> bool:
        if self.tree.world.digest(self.path) == ABSENT:
            return False
        body, _, checksum = self.tree.read(CONFIGURE_RC).rpartition(_SIGNATURE)
        return checksum.strip() != digest_of(body)

    @property
    def is_complete(self) -> bool:
        return self._options.defines_config("opt")

    @property
    def python(self) -> str:
        """The path of Python in the file, or an empty string."""
        return self._variable("PYTHON_BIN_PATH")

    @property
    def clang(self) -> str:
        """The path of clang in the file, or an empty string."""
        return self._variable(r"CLANG_\w*COMPILER_PATH")

    @property
    def cuda_line(self) -> str:
        """The line that turns CUDA on, or an empty string."""
        lines = list(filter(_TURNS_CUDA_ON.search, self._options.lines("build")))
        return f"build {lines[-1]}" if lines else ""

    def is_replaced(self, configure: bool | None) -> bool:
        """Return whether opbuild writes this file. `configure` is the key tensorflow.configure."""
        if configure is None:
            return not self.is_users
        return configure

    def signed_text(self) -> str:
        """Return the file's text, followed by the signature line that marks it as opbuild's."""
        body = self.tree.read(CONFIGURE_RC).rstrip("\n") + "\n"
        return f"{body}{_SIGNATURE}{digest_of(body)}\n"

    @property
    def _options(self) -> RcOptions:
        return RcOptions.of_files([self.path], self.tree.root, self.tree.world)

    def _variable(self, name_pattern: str) -> str:
        """Return the last value that the file gives to a variable whose name matches."""
        value = ""
        for assignment in flags.values(self._options.words("build"), *_ASSIGNING_FLAGS):
            if match := re.fullmatch(f"(?:{name_pattern})=(.*)", assignment):
                value = match[1]
        return value
