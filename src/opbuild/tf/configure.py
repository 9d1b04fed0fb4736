"""Running a tree's configure.py without a prompt, and telling its rc from the user's."""

import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.digests import digest_of
from opbuild.model.facts import Interpreter
from opbuild.tf.tree import CONFIGURE_RC

PYTHON_PATH_SCRIPT = "tools/python_bin_path.sh"
_SIGNATURE = "# Written by opbuild, which keeps its hands off once you edit it. Checksum: "
# configure.py and TensorFlow's repository rules read these without asking.
_AMBIENT = re.compile(
    r"(TF|HERMETIC)_\w+|LOCAL_(CUDA|CUDNN|NCCL)_PATH|PYTHON(PATH|HOME|_BIN_PATH|_LIB_PATH)"
    r"|PREFIX|LIBDIR|INCLUDEDIR|PROTOBUF_INCLUDE_PATH|CLANG_\w*COMPILER_PATH|CC|CXX"
)


def is_configure_output(path: Path) -> bool:
    return path.match(CONFIGURE_RC) or path.match(PYTHON_PATH_SCRIPT)


def without_ambient_settings() -> dict[str, str | None]:
    return {name: None for name in os.environ if _AMBIENT.fullmatch(name)}


def answers(python: Interpreter, clang: str | None) -> dict[str, str]:
    """An answer to every prompt. A tree ignores those that it does not ask."""
    return {
        "PYTHON_BIN_PATH": str(python.executable),
        "PYTHON_LIB_PATH": str(python.purelib),
        "USE_DEFAULT_PYTHON_LIB_PATH": "1",
        "TF_NEED_ROCM": "0",
        "TF_NEED_CUDA": "0",
        "TF_NEED_CLANG": "1" if clang else "0",
        **({"CLANG_COMPILER_PATH": clang} if clang else {}),
        "TF_DOWNLOAD_CLANG": "0",
        "CC_OPT_FLAGS": "-Wno-sign-compare",
        "TF_SET_ANDROID_WORKSPACE": "0",
        "TF_CONFIGURE_IOS": "0",
        "TF_IGNORE_MAX_BAZEL_VERSION": "1",
    }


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
