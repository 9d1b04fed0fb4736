"""What a tree's CUDA build asks of the machine and of the config."""

import re
from collections.abc import Sequence
from pathlib import Path

from opbuild.engine.api import World
from opbuild.tf import versions
from opbuild.tf.tree import SourceTree

# Where a tree looks, below each of the folders that it is given.
_HEADER_FOLDERS = (".", "include", "include/cuda", "include/*-linux-gnu")
_LIBRARY_FOLDERS = (".", "lib64", "lib", "lib/*-linux-gnu")
# The repository rule that reads the capabilities has moved from release to release.
_CONFIGURE_RULES = (
    "third_party/gpus/cuda/hermetic/cuda_configure.bzl",
    "third_party/xla/third_party/gpus/cuda/hermetic/cuda_configure.bzl",
    "third_party/xla/third_party/tsl/third_party/gpus/cuda/hermetic/cuda_configure.bzl",
    "third_party/gpus/cuda_configure.bzl",
)

# By compute capability: the first release that compiles for it. A tree's own compilers cannot be
# asked before they are downloaded.
_FIRST_CUDA = {87: (11, 4), 89: (11, 8), 90: (11, 8), 103: (12, 9), 121: (12, 9), 110: (13, 0)}
_FIRST_CUDA |= dict.fromkeys((100, 101, 120), (12, 8))
_FIRST_CLANG = {87: 16, 89: 16, 90: 16, 100: 19, 101: 20, 120: 20, 103: 21, 121: 21, 110: 22}
# By CUDA release: the lowest capability that is left from then on.
_OLDEST_GPU = {(12, 0): 50, (13, 0): 75}


def search_folders(toolkit: Path, cudnn: Path | None) -> list[Path]:
    """Return where a tree is to look for CUDA's libraries. cuDNN is often a system package."""
    return list(filter(None, [cudnn, toolkit, Path("/usr")]))


def missing_of_cudnn(folders: Sequence[Path], world: World) -> list[str]:
    """Return the files of cuDNN that a tree would not find in these folders."""
    wanted = {"cudnn.h": _HEADER_FOLDERS, "libcudnn.so*": _LIBRARY_FOLDERS}
    missing = []
    for name, places in wanted.items():
        if not any(world.glob(f"{place}/{name}", folder) for folder in folders for place in places):
            missing.append(name)
    return missing


def refused_capabilities(tree: SourceTree, capabilities: Sequence[str]) -> list[str]:
    """Return those that the tree refuses. Up to 2.19 its rule takes only two digits."""
    rule = next(filter(None, map(tree.read, _CONFIGURE_RULES)), "")
    if not re.search(r"len\(capability\) == len\(prefix\) \+ 2\b", rule):
        return []
    return [name for name in capabilities if not re.fullmatch(r"\d\.\d|\w+_\d\d", name)]


def unknown_to_nvcc(version: str, capabilities: Sequence[str]) -> list[str]:
    """Return the capabilities that a CUDA release is known not to compile for."""
    release = versions.release(version)[:2]
    unknown = []
    for name in capabilities:
        number = _number(name)
        is_dropped = any(release >= since and number < low for since, low in _OLDEST_GPU.items())
        if is_dropped or release < _FIRST_CUDA.get(number, release):
            unknown.append(name)
    return unknown


def unknown_to_clang(major: int, capabilities: Sequence[str]) -> list[str]:
    """Return the capabilities that a clang release is known not to compile for."""
    return [name for name in capabilities if major < _FIRST_CLANG.get(_number(name), major)]


def _number(capability: str) -> int:
    return int(re.sub(r"\D", "", capability))


def filled_setup_script(tree: SourceTree, script: str, cuda_version: str) -> str:
    """Return setup.py.tpl with its placeholders for NVIDIA's packages filled in, as Bazel does."""
    major = versions.release(cuda_version)[0]
    values: dict[str, object] = {"cuda_version": major}
    values["cuda_wheel_suffix"] = "-cu12" if major == 12 else ""  # CUDA 13's names have none.
    listed = tree.read("ci/official/requirements_updater/nvidia-requirements.txt")
    for name, suffix, specifier in re.findall(
        r"^(nvidia-[a-z-]+?)(-cu\d+)?([<>=!~].*)", listed, re.M
    ):
        if (suffix or "-cu13") == f"-cu{major}":
            values[f"{name.replace('-', '_')}_version"] = specifier.strip()

    def filled(line: re.Match[str]) -> str:
        return f"{line[1]} = {values[line[1]]!r}" if line[1] in values else line[0]

    return re.sub(r"^(\w+) = .*# placeholder$", filled, script, flags=re.MULTILINE)
