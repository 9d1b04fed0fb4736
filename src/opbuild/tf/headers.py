"""Searching an installed TensorFlow's headers, to give advice about a missing header."""

import difflib
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from opbuild.engine import files

PREFIXES = ("tensorflow/", "tsl/", "xla/")
"""The path prefixes of TensorFlow's own headers."""

_OF_CUDA = re.compile(
    r"(third_party/gpus/|cub/|thrust/|cuda/).*"
    r"|(cuda\w*|cu(blas|dnn|fft|rand|solver|sparse|Complex)\w*|device_launch_parameters)\.h"
)
_SIMILAR_NAME = 0.8
_FIRST_PROTOC_WITHOUT_MAJOR = 21


def is_of_cuda(header: str) -> bool:
    """Return whether a header comes with the CUDA toolkit."""
    return bool(_OF_CUDA.fullmatch(header))


def nearest(header: str, include_dir: Path) -> str | None:
    """Return the most likely new path of a header that was moved or renamed, or None."""
    by_base_name: dict[str, list[str]] = {}
    for prefix in PREFIXES:
        for folder, _, names in os.walk(include_dir / prefix):
            for name in names:
                path = os.path.relpath(Path(folder, name), include_dir)
                by_base_name.setdefault(name, []).append(path)
    base_name = Path(header).name
    # A similar name in another folder is nearly always an unrelated header.
    neighbours = [path.name for path in (include_dir / header).parent.glob("*.h")]
    similar = difflib.get_close_matches(base_name, neighbours, 1, _SIMILAR_NAME)
    # TensorFlow renamed cuda_*.h to gpu_*.h when it added ROCm support.
    for name in (base_name, base_name.replace("cuda", "gpu"), *similar):
        if name in by_base_name:
            return difflib.get_close_matches(header, sorted(by_base_name[name]), 1, cutoff=0)[0]
    return None


def bundled_folder(header: str, include_dir: Path) -> str | None:
    """Find a header among the third-party code in the wheel. Return the folder to search."""
    if Path(header).is_absolute() or ".." in Path(header).parts:
        return None
    found = include_dir.glob(f"external/**/{glob.escape(header)}")
    folders = [str(path.relative_to(include_dir)).removesuffix(f"/{header}") for path in found]
    # A bare name such as config.h is in many packages, and says nothing about which is meant.
    packages = {Path(folder).parts[1:2] for folder in folders} - {()}
    return min(folders, key=len) if len(packages) == 1 else None


def protoc_version(include_dirs: Sequence[Path]) -> str | None:
    """Return the protoc version that matches the protobuf headers in these folders, or None."""
    for folder in include_dirs:
        text = files.read_text(folder / "google/protobuf/stubs/common.h")
        if match := re.search(r"#define GOOGLE_PROTOBUF_VERSION (\d+)(\d{3})(\d{3})", text):
            major, minor, patch = map(int, match.groups())
            if minor >= _FIRST_PROTOC_WITHOUT_MAJOR:
                return f"{minor}.{patch}"
            return f"{major}.{minor}.{patch}"
    return None
