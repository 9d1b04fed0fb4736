"""What a tree's CUDA build asks of the machine and of the config."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.world import World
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


def wheel_libraries(tree: SourceTree, extras: Mapping[str, list[str]]) -> list[str]:
    """Return the requirements of the wheel's [and-cuda], given the extras in its setup.py."""
    # Where the script has only placeholders, Bazel fills them in from this file.
    listed = tree.read("ci/official/requirements_updater/nvidia-requirements.txt")
    if listed and tree.setup_script and "# placeholder" in files.read_text(tree.setup_script):
        return re.findall(r"^nvidia-\S+", listed, re.MULTILINE)
    return extras.get("and-cuda", [])
