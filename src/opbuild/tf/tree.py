"""A TensorFlow source tree. Its features are told from its files, not from its version."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from opbuild.config.schema import CudaTable
from opbuild.engine import files
from opbuild.engine.folders import Folder
from opbuild.model.facts import Interpreter
from opbuild.tf import versions
from opbuild.tools.bazel import client as bazel

PIP_PACKAGE = "tensorflow/tools/pip_package"
CONFIGURE_RC = ".tf_configure.bazelrc"

_VERSION_LITERALS = (
    ("tensorflow/tf_version.bzl", r'^TF_VERSION = "(\d[^"]*)"'),
    ("tensorflow/tensorflow.bzl", r'^VERSION = "(\d[^"]*)"'),
    (f"{PIP_PACKAGE}/setup.py", r"""^_VERSION = ['"]([1-9][^'"]*)"""),
)
_NOT_SOURCE = (
    r"\.(git|hg|svn|opbuild|venv|idea|vscode|cache|ipynb_checkpoints|DS_Store)"
    r"|\.(pytest|mypy|ruff)_cache|__pycache__|opbuild\.(toml|lock)|MODULE\.bazel\.lock"
    r"|\.tf_configure\.bazelrc\.backup.*|.*(\.pyc|\.sw[op]|~|\.opbuild-tmp)"
)


def source_folder(workspace: Path, outputs: Collection[Path]) -> Folder:
    """Return a workspace without build outputs, and what git, editors and Python keep in it."""
    inside = [path for path in outputs if path.is_relative_to(workspace)]
    skipped = sorted(str(path.relative_to(workspace)) for path in inside)
    return Folder(str(workspace), _NOT_SOURCE, tuple(skipped), "pyvenv.cfg", "/execroot/")


@dataclass(frozen=True)
class SourceTree:
    root: Path

    def defect(self) -> str | None:
        """Why this folder is not a TensorFlow tree, if it is not."""
        if not self.root.is_dir():
            return "it is not a folder"
        if not any((self.root / name).is_file() for name in bazel.WORKSPACE_FILES):
            return "it has no WORKSPACE file"
        if not (self.root / PIP_PACKAGE).is_dir():
            return f"it has no {PIP_PACKAGE}"
        return None

    @property
    def version(self) -> str | None:
        found = (re.search(rule, self.read(name), re.MULTILINE) for name, rule in _VERSION_LITERALS)
        return next((match[1] for match in found if match), None)

    @property
    def packs_with_script(self) -> bool:
        """Up to 2.16 Bazel builds a script that packs the wheel; after that, the wheel itself."""
        return (self.root / PIP_PACKAGE / "build_pip_package.sh").exists()

    @property
    def wheel_target(self) -> str:
        return f"//{PIP_PACKAGE}:{'build_pip_package' if self.packs_with_script else 'wheel'}"

    @property
    def default_compiler(self) -> str:
        return "clang" if "TF_NEED_CLANG" in self.read("configure.py") else "gcc"

    @property
    def has_hermetic_cuda(self) -> bool:
        return "HERMETIC_CUDA_VERSION" in self.read("configure.py")

    @property
    def has_hermetic_compiler(self) -> bool:
        return "USE_HERMETIC_CC_TOOLCHAIN" in self.read(".bazelrc")

    @property
    def needs_patchelf(self) -> bool:
        """From 2.13 to 2.19 the very last step of the build runs it."""
        packer = "".join(self.read(f"{PIP_PACKAGE}/build_pip_package.{e}") for e in ("sh", "py"))
        return "patchelf" in packer and "USE_PYWRAP_RULES" not in self.read(".bazelrc")

    def hermetic_cuda_version(self, cuda: CudaTable) -> str | None:
        """Of the toolkit that the tree will download, if it will."""
        if not (cuda.enabled and self.has_hermetic_cuda):
            return None
        return cuda.version or self.rc_variable("HERMETIC_CUDA_VERSION")

    def rc_variable(self, name: str) -> str | None:
        """A repository variable as the tree's .bazelrc sets it for --config=cuda."""
        pending, value = ["cuda"], None
        lines = re.findall(r"^(?:build|common):(\w+)\s+(.*)", self.read(".bazelrc"), re.MULTILINE)
        for config in pending:
            for text in (text for owner, text in lines if owner == config):
                pending += set(re.findall(r"--config=(\w+)", text)) - set(pending)
                match = re.search(rf'--repo_env[= ]{name}="?([^"\s]+)', text)
                value = value or (match[1] if match else None)
        return value

    def defines_config(self, name: str) -> bool:
        text = "\n".join(map(self.read, (".bazelrc", CONFIGURE_RC, ".bazelrc.user")))
        return bool(re.search(rf"^\s*(build|common):{re.escape(name)}\s", text, re.MULTILINE))

    def supported_pythons(self) -> list[str]:
        """The versions that the tree can build for, as far as it says."""
        locks = self.root.glob("requirements_lock_3_*.txt")
        minors = (re.fullmatch(r"requirements_lock_3_(\d+)", lock.stem) for lock in locks)
        setup = self.read(f"{PIP_PACKAGE}/setup.py")
        found = [m[1] for m in minors if m] or re.findall(r"Language :: Python :: 3\.(\d+)", setup)
        return [f"3.{minor}" for minor in sorted(map(int, found))]

    def build_requirements(self, python: Interpreter) -> list[str]:
        """What the build imports, and what this TensorFlow will need in order to be imported."""
        setup = self.read(f"{PIP_PACKAGE}/setup.py") + self.read(f"{PIP_PACKAGE}/setup.py.tpl")
        # An old tree's API generator imports the TensorFlow that it is building.
        imported = re.findall(r"""^\s*['"](keras_preprocessing[^'"]*)['"]""", setup, re.MULTILINE)
        caps = versions.dependency_caps(self.version) if self.version else []
        return [*self._numpy(python, setup), "wheel", "setuptools", "packaging", *imported, *caps]

    def _numpy(self, python: Interpreter, setup: str) -> list[str]:
        lock = self.read(f"requirements_lock_3_{python.version[1]}.txt")
        locked = re.findall(r"^numpy==[^\\#\n]+", lock, re.MULTILINE)
        declared = re.findall(r"""^\s*(?:'(numpy\b[^']*)'|"(numpy\b[^"]*)")""", setup, re.MULTILINE)
        return [pin.strip() for pin in locked or map("".join, declared)] or ["numpy"]

    def read(self, name: str) -> str:
        return files.read_text(self.root / name)
