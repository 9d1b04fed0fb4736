"""Real Bazels, Pythons and TensorFlows, fetched once into .tools/ (or $OPBUILD_TEST_TOOLS).

Nothing here skips: a tool that cannot be had fails the test that needs it. So does a tool whose
marker the test lacks.
"""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from support import needs

REPOSITORY = Path(__file__).parents[2]
TOOLS = Path(os.environ.get("OPBUILD_TEST_TOOLS") or REPOSITORY / ".tools")
BAZEL = "7.7.1"
_CONDA_INSTALL = """
import asyncio, os, sys
from rattler import Override, VirtualPackage, VirtualPackageOverrides, install, solve

async def main(prefix, *specs):
    # The channel's packages do not know the names of the newest processors.
    machine = VirtualPackage.detect(VirtualPackageOverrides(archspec=Override.string("x86_64_v3")))
    records = await solve(["conda-forge"], specs, virtual_packages=machine)
    await install(records, target_prefix=prefix, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
os._exit(0)
"""


def call(*argv, **options):
    """A command's output. It must succeed."""
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{argv} failed:\n{done.stdout}\n{done.stderr}"
    return done.stdout


def once(name, make):
    """The folder TOOLS/name, filled by `make` in whichever process asks first."""
    needs.require(*needs.MARKERS)
    folder, done = TOOLS / name, TOOLS / f"{name}.done"
    TOOLS.mkdir(parents=True, exist_ok=True)
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            done.touch()
    return folder


def conda(name, *specs):
    return once(name, lambda prefix: install_conda(prefix, *specs))


def install_conda(prefix, *specs):
    needs.require(*needs.MARKERS)
    call(sys.executable, "-c", _CONDA_INSTALL, prefix, *specs)


def compiler(name):
    """The machine's g++, or a clang++: the machine's if it has one, else conda-forge's."""
    if name.startswith("clang"):
        needs.require("clang")
    names = [name, *(f"{name}-{version}" for version in range(25, 13, -1))]
    if found := next(filter(None, map(shutil.which, names)), None):
        return Path(found)
    prefix = conda("clang-18", "clangxx=18", "compiler-rt=18")
    # It must use the system's libstdc++ and libc, as TensorFlow does.
    flags = "--no-default-config --sysroot=/ --gcc-toolchain=/usr --target=$(g++ -dumpmachine)"

    def wrap(folder):
        for each in ("clang", "clang++"):
            script(folder / each, f'exec {shlex.quote(str(prefix))}/bin/{each} {flags} "$@"')

    return once("clang-18-wrappers", wrap) / name


def strace():
    return shutil.which("strace") or conda("strace", "strace") / "bin/strace"


def pkg_config():
    needs.require("download")
    return shutil.which("pkg-config") or conda("pkg-config", "pkg-config") / "bin/pkg-config"


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def empty(folder):
    """Free a folder's disk space. Keep the folder, so that no other test gets the same path."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)


def bazel(version, path, output_root):
    """Write a `bazel` at `path` that runs conda-forge's build, and logs each call."""
    needs.require("bazel")
    prefix = conda(f"bazel-{version}", f"bazel={version}")
    (install_base,) = filter(Path.is_dir, (prefix / "share/bazel/install").iterdir())

    def postdate(marker):
        # Bazel calls its installation corrupt unless every file is dated nine years ahead.
        future = time.time() + 10 * 366 * 86400
        for file in install_base.rglob("*"):
            os.utime(file, (future, future), follow_symlinks=False)

    once(f"bazel-{version}-dated-{time.strftime('%Y-%m')}", postdate)
    # The package's own wrapper splits arguments at spaces, and its helpers run only from there.
    real, base, root = (shlex.quote(str(p)) for p in (prefix, install_base, output_root))
    return script(
        path,
        f'echo "bazel $*" >> "${{TOOL_CALLS:-/dev/null}}"\n'
        f"export JAVA_HOME={real}/lib/jvm\n"
        f'[ "$1" = --version ] && exec {real}/bin/bazel-real --version\n'
        f"exec {real}/bin/bazel-real --install_base={base} --output_user_root={root} "
        '--max_idle_secs=900 "$@"',
    )


@dataclass(frozen=True)
class Release:
    """An official TensorFlow wheel."""

    version: str
    python_version: str | None
    """None for the Python that runs the tests."""
    abi: int
    standard: str
    caps: tuple[str, ...] = ()
    distribution: str = "tensorflow-cpu"

    def __str__(self):
        return self.version

    @property
    def requirement(self):
        return f"{self.distribution}=={self.version}"

    @property
    def base_python(self):
        """A Python without TensorFlow."""
        needs.require("tensorflow")
        if self.python_version is None:
            return Path(sys.executable)
        return (
            conda(f"python-{self.python_version}", f"python={self.python_version}", "pip")
            / "bin/python"
        )

    @property
    def wheelhouse(self):
        """Every wheel that an install needs, and the newest protobuf, for pip to use offline."""
        needs.require("tensorflow")

        def fetch(folder):
            python = once(f"pip-{self}", self._venv) / "bin/python"
            for wanted in (
                [self.requirement, *self.caps, "wheel", "setuptools", "packaging", "pip"],
                ["--no-deps", "protobuf", "iniconfig"],
            ):
                call(python, "-m", "pip", "wheel", "--wheel-dir", folder, *wanted)

        return once(f"wheels-{self}", fetch)

    @property
    def wheel(self):
        return next(self.wheelhouse.glob(f"{self.distribution.replace('-', '_')}-*.whl"))

    @property
    def python(self):
        """A Python that has this TensorFlow. Tests share it, and must not change it."""
        needs.require("tensorflow")

        def install(folder):
            self._venv(folder)
            offline = ["--no-index", "--find-links", self.wheelhouse]
            call(folder / "bin/python", "-m", "pip", "install", *offline, self.wheel, *self.caps)

        return once(f"tensorflow-{self}", install) / "bin/python"

    @property
    def ipython(self):
        """A folder for PYTHONPATH, with the newest IPython that runs on this release's Python."""
        install = [self.python, "-m", "pip", "install", "ipython", "--target"]
        return once(f"ipython-{self}", lambda folder: call(*install, folder))

    @property
    def folder(self):
        return next(self.python.parents[1].glob("lib/python*/site-packages/tensorflow"))

    def _venv(self, folder):
        call(self.base_python, "-m", "venv", folder)
        pip = "pip==21.3.1" if self.python_version == "3.6" else "pip"
        call(folder / "bin/python", "-m", "pip", "install", pip)
        call(folder / "bin/python", "-m", "pip", "install", "wheel")


def cuda_toolkit(version):
    needs.require("cuda")
    parts = ("nvcc-tools", "nvcc-dev_linux-64", "cudart-dev", "cudart-static", "cccl")
    return conda(f"cuda-{version}", *(f"cuda-{part}={version}" for part in parts))


CUDA = Release("2.20.0", None, abi=1, standard="c++17", distribution="tensorflow")
OLDEST_PYTHON = Release("2.5.2", "3.6", abi=0, standard="c++14", caps=("protobuf<3.21",))
NEW = Release("2.22.0", None, abi=1, standard="c++17")
OLD = Release("2.5.3", "3.9", abi=0, standard="c++14", caps=("protobuf<3.21",))
NEW_PATCH = Release("2.22.1", None, abi=1, standard="c++17")
