"""A TensorFlow source tree. Its features are detected from its files, not from its version."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.config.schema import CudaTable
from opbuild.engine.api import World
from opbuild.model import Interpreter
from opbuild.tools.bazel import client as bazel
from opbuild.tools.bazel import flags
from opbuild.tools.bazel.rcfiles import RcOptions
from opbuild.tools.python import pip

PIP_PACKAGE = "tensorflow/tools/pip_package"
_PYTHON_LOCKS = "requirements_lock_3_*.txt"
CONFIGURE_RC = ".tf_configure.bazelrc"
HERMETIC_VARIABLE = "USE_HERMETIC_CC_TOOLCHAIN"

_VERSION_LITERALS = (
    ("tensorflow/tf_version.bzl", r'^TF_VERSION = "(\d[^"]*)"'),
    ("tensorflow/tensorflow.bzl", r'^VERSION = "(\d[^"]*)"'),
    (f"{PIP_PACKAGE}/setup.py", r"""^_VERSION = ['"]([1-9][^'"]*)"""),
)
# These variables are set by the shell, or only say where the script works.
_NOT_SETTINGS = {"HOME", "OLDPWD", "PATH", "PWD", "RANDOM", "TMPDIR", "USER", "LINENO", "SECONDS"}


@dataclass(frozen=True)
class SourceTree:
    root: Path
    world: World = field(compare=False)

    def defect(self) -> str | None:
        """Return why this folder is not a TensorFlow source tree, or None if it is one."""
        if not self.world.is_folder(self.root):
            return "it is not a folder"
        if not any(self.world.is_file(self.root / name) for name in bazel.WORKSPACE_FILES):
            return "it has no WORKSPACE file"
        if not self.world.is_folder(self.root / PIP_PACKAGE):
            return f"it has no {PIP_PACKAGE}"
        return None

    @property
    def version(self) -> str | None:
        for name, pattern in _VERSION_LITERALS:
            if match := re.search(pattern, self.read(name), re.MULTILINE):
                return match[1]
        return None

    @property
    def packs_with_script(self) -> bool:
        """Whether Bazel builds only a script that packs TensorFlow's wheel, as up to 2.16."""
        return self.world.exists(self.root / PIP_PACKAGE / "build_pip_package.sh")

    @property
    def wheel_target(self) -> str:
        if self.packs_with_script:
            return f"//{PIP_PACKAGE}:build_pip_package"
        return f"//{PIP_PACKAGE}:wheel"

    @property
    def setup_script(self) -> Path | None:
        """TensorFlow's setup.py, or from 2.20 on its template, setup.py.tpl."""
        paths = [self.root / PIP_PACKAGE / name for name in ("setup.py", "setup.py.tpl")]
        return next(filter(self.world.is_file, paths), None)

    def packer_variables(self) -> list[str]:
        """Return the environment variables that TensorFlow's packing script and setup.py read.

        Both run outside Bazel, so scanning their text is the only way to find these inputs.
        """
        script = self.read(f"{PIP_PACKAGE}/build_pip_package.sh")
        names = set(re.findall(r"\$\{?([A-Za-z_]\w*)", script))
        # A variable that the script assigns is no input, unless the assignment uses its old value.
        names -= set(re.findall(r"\b(\w+)=(?![\"']?\$\{?\1\b)", script))
        names -= set(re.findall(r"\bfor (\w+) in\b", script))
        setup = self.read(f"{PIP_PACKAGE}/setup.py")
        names.update(re.findall(r"""(?:environ\[|environ\.get\(|getenv\()\s*['"](\w+)""", setup))
        return sorted(names - _NOT_SETTINGS)

    @property
    def prefers_clang(self) -> bool:
        return "TF_NEED_CLANG" in self.read("configure.py")

    @property
    def has_hermetic_python(self) -> bool:
        """Whether the build downloads its own Python, with packages from a lock file."""
        return any(self.world.glob(_PYTHON_LOCKS, self.root))

    @property
    def has_hermetic_cuda(self) -> bool:
        return "HERMETIC_CUDA_VERSION" in self.read("configure.py")

    @property
    def has_hermetic_compiler(self) -> bool:
        return self.rc_options().mentions(HERMETIC_VARIABLE)

    @property
    def needs_patchelf(self) -> bool:
        """Whether the build's very last step runs patchelf, as it does from 2.13 to 2.19."""
        packer = self.read(f"{PIP_PACKAGE}/build_pip_package.sh")
        packer += self.read(f"{PIP_PACKAGE}/build_pip_package.py")
        return "patchelf" in packer and not self.rc_options().mentions("USE_PYWRAP_RULES")

    def hermetic_cuda_version(self, cuda: CudaTable) -> str | None:
        """Return the version of the CUDA toolkit that the tree will download, or None."""
        if not (cuda.enabled and self.has_hermetic_cuda):
            return None
        return cuda.version or self.rc_variable("HERMETIC_CUDA_VERSION")

    def rc_variable(self, name: str) -> str | None:
        """Return a repository variable as the tree's .bazelrc sets it for --config=cuda."""
        return flags.repository_variable(self.rc_options().of_config("cuda"), name)

    def rc_options(self, startup_flags: Sequence[str] = ()) -> RcOptions:
        return RcOptions(self.root, self.world, startup_flags)

    def supported_pythons(self) -> list[str]:
        """Return the Python versions that the tree declares support for."""
        locks = " ".join(path.name for path in self.world.glob(_PYTHON_LOCKS, self.root))
        minors = re.findall(r"requirements_lock_3_(\d+)\.txt", locks)
        if not minors:
            setup = self.read(f"{PIP_PACKAGE}/setup.py")
            minors = re.findall(r"Language :: Python :: 3\.(\d+)", setup)
        return [f"3.{minor}" for minor in sorted(map(int, minors))]

    def build_requirements(self, python: Interpreter, users: Sequence[str] = ()) -> list[str]:
        """Return the build's pip requirements. `users`, the user's requirements, take priority."""
        setup = self.read(f"{PIP_PACKAGE}/setup.py") + self.read(f"{PIP_PACKAGE}/setup.py.tpl")
        numpy = self._numpy(python, setup)
        # The tree is compiled against numpy's C API, which changes with its major version.
        caps = list(filter(None, map(pip.first_major_series, numpy)))
        own = [text for text in users if pip.required_name(text) == "numpy"]
        if all(map(pip.project_name, own)):  # Otherwise the user installs numpy from a URL.
            numpy += [cap for cap in caps if pip.can_be_met([cap, *numpy, *own], python)]
        return [
            *numpy,
            "wheel",
            "setuptools",
            "packaging",
            *self._api_generator_requirements(setup),
        ]

    def _api_generator_requirements(self, setup: str) -> list[str]:
        """Return what the API generator needs, since it imports the TensorFlow being built.

        Bazel provides its other imports. With a hermetic Python, Bazel provides all of them.
        """
        if self.has_hermetic_python:
            return []
        pattern = r"""^\s*['"]((?:keras_preprocessing|opt_einsum)[^'"]*)['"]"""
        return [*re.findall(pattern, setup, re.MULTILINE), "requests"]

    def _numpy(self, python: Interpreter, setup: str) -> list[str]:
        lock = self.read(f"requirements_lock_3_{python.version[1]}.txt")
        locked = re.findall(r"^numpy==[^\\#\n]+", lock, re.MULTILINE)
        declared = re.findall(r"""^\s*(?:'(numpy\b[^']*)'|"(numpy\b[^"]*)")""", setup, re.MULTILINE)
        return [pin.strip() for pin in locked or map("".join, declared)] or ["numpy"]

    def read(self, name: str) -> str:
        return self.world.text(self.root / name)
