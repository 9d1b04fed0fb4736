"""Running a tree's configure.py without a prompt, and telling its rc from the user's."""

import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.digests import digest_of
from opbuild.tf.tree import CONFIGURE_RC

PYTHON_PATH_SCRIPT = "tools/python_bin_path.sh"
OUTPUTS = (CONFIGURE_RC, PYTHON_PATH_SCRIPT)
"""The files that configure.py writes, relative to the tree."""
_SIGNATURE = "# Written by opbuild, which keeps its hands off once you edit it. Checksum: "
# configure.py and TensorFlow's repository rules read these without asking.
_AMBIENT = re.compile(
    r"(TF|HERMETIC)_\w+|LOCAL_(CUDA|CUDNN|NCCL)_PATH|PYTHON(PATH|HOME|_BIN_PATH|_LIB_PATH)"
    r"|PREFIX|LIBDIR|INCLUDEDIR|PROTOBUF_INCLUDE_PATH|CLANG_\w*COMPILER_PATH|CC|CXX"
)


def is_configure_output(path: Path) -> bool:
    return path.match(CONFIGURE_RC) or path.match(PYTHON_PATH_SCRIPT)


def portable_digest(path: Path, root: Path) -> str:
    """Of a file that configure wrote, as it would be for a project in any folder."""
    return digest_of(files.read_text(path).partition(_SIGNATURE)[0].replace(f'"{root}/', '"./'))


def without_ambient_settings() -> dict[str, str | None]:
    return {name: None for name in os.environ if _AMBIENT.fullmatch(name)}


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
        return bool(self._find(r"(build:opt)\s"))

    @property
    def python(self) -> str | None:
        value = self._find(r"""build\s.*\bPYTHON_BIN_PATH=("[^"]*"|'[^']*'|\S+)""")
        return value.strip("\"'") if value else None

    @property
    def cuda_line(self) -> str | None:
        return self._find(r"""(build\s.*(?:--config=cuda\w*|TF_NEED_CUDA=["']?1).*)""")

    def sign(self) -> None:
        body = files.read_text(self.path).rstrip("\n") + "\n"
        files.write(self.path, f"{body}{_SIGNATURE}{digest_of(body)}\n")

    def back_up(self) -> Path:
        """Copy it to a name that holds nothing else."""
        content = self.path.read_bytes()
        suffixes = itertools.chain([""], (f"-{n}" for n in itertools.count(2)))
        names = (self.path.with_name(f"{self.path.name}.backup{suffix}") for suffix in suffixes)
        backup = next(name for name in names if not name.exists() or name.read_bytes() == content)
        files.write(backup, content)
        return backup

    def _find(self, pattern: str) -> str | None:
        matches = re.findall(rf"^\s*{pattern}", files.read_text(self.path), re.MULTILINE)
        return matches[-1] if matches else None
