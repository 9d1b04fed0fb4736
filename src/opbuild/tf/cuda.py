"""What the CUDA build of a TensorFlow tree requires from the machine and from the config."""

import re
from collections.abc import Sequence
from pathlib import Path

from opbuild.engine.api import World
from opbuild.tf import versions
from opbuild.tf.tree import SourceTree

# The subfolders that a tree searches in each CUDA folder.
_HEADER_FOLDERS = (".", "include", "include/cuda", "include/*-linux-gnu")
_LIBRARY_FOLDERS = (".", "lib64", "lib", "lib/*-linux-gnu")
# The path of the repository rule that reads the compute capabilities differs between releases.
_CONFIGURE_RULES = (
    "third_party/gpus/cuda/hermetic/cuda_configure.bzl",
    "third_party/xla/third_party/gpus/cuda/hermetic/cuda_configure.bzl",
    "third_party/xla/third_party/tsl/third_party/gpus/cuda/hermetic/cuda_configure.bzl",
    "third_party/gpus/cuda_configure.bzl",
)

# The first CUDA or clang release that supports each compute capability. Tables are needed because a
# tree's own compilers cannot be queried before they are downloaded.
_FIRST_CUDA = {87: (11, 4), 89: (11, 8), 90: (11, 8), 103: (12, 9), 121: (12, 9), 110: (13, 0)}
_FIRST_CUDA |= dict.fromkeys((100, 101, 120), (12, 8))
_FIRST_CLANG = {87: 16, 89: 16, 90: 16, 100: 19, 101: 20, 120: 20, 103: 21, 121: 21, 110: 22}
# The lowest compute capability that CUDA supports, from each release on.
_OLDEST_GPU = {(12, 0): 50, (13, 0): 75}


def search_folders(toolkit: Path, cudnn: Path | None) -> list[Path]:
    """Return the folders to search for CUDA's libraries. cuDNN is often installed in /usr."""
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
    """Return the compute capabilities that the tree rejects. Up to 2.19 it allows two digits."""
    rule = next(filter(None, map(tree.read, _CONFIGURE_RULES)), "")
    if not re.search(r"len\(capability\) == len\(prefix\) \+ 2\b", rule):
        return []
    return [name for name in capabilities if not re.fullmatch(r"\d\.\d|\w+_\d\d", name)]


def unknown_to_nvcc(version: str, capabilities: Sequence[str]) -> list[str]:
    """Return the compute capabilities that this CUDA release is known not to support."""
    release = versions.release(version)[:2]
    unknown = []
    for name in capabilities:
        number = _number(name)
        is_dropped = any(release >= since and number < low for since, low in _OLDEST_GPU.items())
        if is_dropped or release < _FIRST_CUDA.get(number, release):
            unknown.append(name)
    return unknown


def unknown_to_clang(major: int, capabilities: Sequence[str]) -> list[str]:
    """Return the compute capabilities that this clang release is known not to support."""
    return [name for name in capabilities if major < _FIRST_CLANG.get(_number(name), major)]


def _number(capability: str) -> int:
    return int(re.sub(r"\D", "", capability))


def filled_setup_script(tree: SourceTree, script: str, cuda_version: str) -> str:
    """Return setup.py.tpl with its placeholders for NVIDIA's packages filled in, as Bazel does."""
    major = versions.release(cuda_version)[0]
    values: dict[str, object] = {"cuda_version": major}
    values["cuda_wheel_suffix"] = "-cu12" if major == 12 else ""  # CUDA 13 uses no suffix.
    listed = tree.read("ci/official/requirements_updater/nvidia-requirements.txt")
    for name, suffix, specifier in re.findall(
        r"^(nvidia-[a-z-]+?)(-cu\d+)?([<>=!~].*)", listed, re.M
    ):
        if (suffix or "-cu13") == f"-cu{major}":
            values[f"{name.replace('-', '_')}_version"] = specifier.strip()

    def filled(line: re.Match[str]) -> str:
        return f"{line[1]} = {values[line[1]]!r}" if line[1] in values else line[0]

    return re.sub(r"^(\w+) = .*# placeholder$", filled, script, flags=re.MULTILINE)
