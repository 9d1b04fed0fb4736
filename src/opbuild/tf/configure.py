"""The files that a tree's configure.py writes, and telling opbuild's from the user's."""

import re
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.digests import digest_of
from opbuild.engine.world import World
from opbuild.tf.tree import CONFIGURE_RC

PYTHON_PATH_SCRIPT = "tools/python_bin_path.sh"
OUTPUTS = (CONFIGURE_RC, PYTHON_PATH_SCRIPT)
"""The files that configure.py writes, relative to the tree."""

_SIGNATURE = "# Written by opbuild, which keeps its hands off once you edit it. Checksum: "
# configure.py and TensorFlow's repository rules read these without asking.
_AMBIENT = (
    r"(TF|HERMETIC)_\w+|LOCAL_(CUDA|CUDNN|NCCL)_PATH|PYTHON(PATH|HOME|_BIN_PATH|_LIB_PATH)"
    r"|PREFIX|LIBDIR|INCLUDEDIR|PROTOBUF_INCLUDE_PATH|CLANG_\w*COMPILER_PATH|CC|CXX"
)


def is_output(path: Path) -> bool:
    return any(map(path.match, OUTPUTS))


def is_plain_python_path_script(path: Path) -> bool:
    """Return whether a file holds only the line that configure.py writes there."""
    return bool(re.fullmatch(r'(export PYTHON_BIN_PATH="[^"]*"\s*)?', files.read_text(path)))


def portable_digest(path: Path, root: Path) -> str:
    """Return the digest of a file that configure wrote, as it would be in any project folder."""
    body = files.read_text(path).partition(_SIGNATURE)[0]
    return digest_of(body.replace(f'"{root}/', '"./'))


def is_ambient_setting(name: str) -> bool:
    """Return whether a variable would overrule the config, and so is kept from the build."""
    return bool(re.fullmatch(_AMBIENT, name))


def without_ambient_settings(world: World) -> dict[str, str | None]:
    """Return the changes to the environment that remove all such variables."""
    return dict.fromkeys(world.variables(_AMBIENT))


@dataclass(frozen=True)
class ConfigureRc:
    """.tf_configure.bazelrc. Its last line says who wrote it, so that holds without any state."""

    path: Path

    @property
    def is_users(self) -> bool:
        body, _, checksum = files.read_text(self.path).rpartition(_SIGNATURE)
        return self.path.exists() and checksum.strip() != digest_of(body)

    @property
    def is_complete(self) -> bool:
        return bool(self._last(r"(build:opt)\s"))

    @property
    def python(self) -> str:
        """The Python that it names, if any."""
        return self._last(r"""build\s.*\bPYTHON_BIN_PATH=("[^"]*"|'[^']*'|\S+)""").strip("\"'")

    @property
    def clang(self) -> str:
        """The clang that it names, if any."""
        return self._last(r"""build\s.*\bCLANG_\w*COMPILER_PATH=("[^"]*"|\S+)""").strip('"')

    @property
    def cuda_line(self) -> str:
        """The line that turns CUDA on, if any."""
        return self._last(r"""(build\s.*(?:--config=cuda\w*|TF_NEED_CUDA=["']?1).*)""")

    def is_replaced(self, configure: bool | None) -> bool:
        """Return whether opbuild writes it, given the config's tensorflow.configure."""
        if configure is None:
            return not self.is_users
        return configure

    def signed_text(self) -> str:
        """Return its text, with the line that marks it as opbuild's."""
        body = files.read_text(self.path).rstrip("\n") + "\n"
        return f"{body}{_SIGNATURE}{digest_of(body)}\n"

    def _last(self, pattern: str) -> str:
        return "".join(re.findall(rf"^\s*{pattern}", files.read_text(self.path), re.M)[-1:])
