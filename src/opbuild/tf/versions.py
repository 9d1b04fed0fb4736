"""What each TensorFlow release requires of an op's build, beyond what `tf.sysconfig` reports."""

import re
from pathlib import Path

from opbuild.model import TensorFlow

ABSL_RELEASES = {
    "lts_2020_02_25": "2.3 and 2.4",
    "lts_2020_09_23": "2.5",
    "lts_20210324": "2.6 to 2.8",
    "lts_20211102": "2.9",
    "lts_20220623": "2.10 to 2.12",
    "lts_20230125": "2.13 to 2.15",
    "lts_20230802": "2.16 to 2.19",
    "lts_20250127": "2.20",
    "lts_20250814": "2.21",
    "lts_20260526": "2.22",
}
"""Maps Abseil's inline namespace to the official TensorFlow releases that use it."""

CC_LIBRARY = "libtensorflow_cc.so.2"
"""The library with most of TensorFlow's kernels, and with XLA. Older wheels lack it."""

OFFICIAL_CPU = {"x86_64": "sandybridge"}
"""The -march level of the official wheels for each architecture. On x86 they use -mavx."""

_DISTRIBUTION = re.compile(
    r"(intel-)?(tensorflow|tf-nightly)(-(cpu|gpu|rocm|aarch64|cpu-aws|intel|avx512))?"
)


def release(version: str) -> tuple[int, int, int]:
    """Return a version's major, minor and patch numbers. A missing number is 0."""
    numbers = [int(digits) for digits in re.findall(r"\d+", version)]
    major, minor, patch, *_ = [*numbers, 0, 0, 0]
    return major, minor, patch


def cxx_standard(tensorflow: TensorFlow) -> str:
    """Return the C++ standard that TensorFlow was built with, and that an op must use too.

    A newer standard changes the types in TensorFlow's own signatures.
    """
    if stated := re.search(r"-std=(\S+)", " ".join(tensorflow.compile_flags)):
        return stated[1]
    if release(tensorflow.version) < (2, 10):
        return "c++14"
    return "c++17"


def compile_flags(tensorflow: TensorFlow) -> list[str]:
    """Return `tf.sysconfig`'s compile flags plus the flags it omits, without any -std flag."""
    flags = [flag for flag in tensorflow.compile_flags if "-std=" not in flag]
    # The wheel was built with these flags. Inline code compiled without them aborts at run time.
    flags += ["-DNDEBUG", "-DEIGEN_MAX_ALIGN_BYTES=64"]
    if (tensorflow.include_dir / "tensorflow/core/public/release_version.h").exists():
        # These headers expect the version macros from the command line. Without them
        # `#if TF_MAJOR_VERSION >= 2` is silently false.
        major, minor, patch = release(tensorflow.version)
        suffix = re.sub(r"^[\d.]+", "", tensorflow.version)
        flags += [
            f"-DTF_MAJOR_VERSION={major}",
            f"-DTF_MINOR_VERSION={minor}",
            f"-DTF_PATCH_VERSION={patch}",
            f'-DTF_VERSION_SUFFIX="{suffix}"',
        ]
    return list(dict.fromkeys(flags))


def include_shims(tensorflow: TensorFlow, cuda_include: Path | None) -> dict[str, Path]:
    """Map each include prefix that TensorFlow's wheel lacks to the folder to link in its place."""
    include = tensorflow.include_dir
    wanted = {}
    if (include / "unsupported/Eigen").is_dir():
        wanted["third_party/eigen3"] = include
    if cuda_include:
        wanted["third_party/gpus/cuda/include"] = cuda_include
    return {name: folder for name, folder in wanted.items() if not (include / name).is_dir()}


def workspace_variables(tensorflow: TensorFlow) -> dict[str, str]:
    """Return the variables that Addons and the custom-op template use to find TensorFlow."""
    return {
        "TF_HEADER_DIR": str(tensorflow.include_dir),
        "TF_SHARED_LIBRARY_DIR": str(tensorflow.folder),
        "TF_SHARED_LIBRARY_NAME": framework_name(tensorflow),
        "TF_CXX11_ABI_FLAG": str(tensorflow.cxx11_abi),
        "TF_CPLUSPLUS_VER": cxx_standard(tensorflow),
    }


def framework_name(tensorflow: TensorFlow) -> str:
    """Return the file name of the TensorFlow library that ops link with."""
    for flag in tensorflow.link_flags:
        if flag.startswith("-l:"):
            return flag.removeprefix("-l:")
    return "libtensorflow_framework.so.2"


def is_distribution(name: str) -> bool:
    """Return whether a canonical pip package name is a build of TensorFlow itself."""
    return bool(_DISTRIBUTION.fullmatch(name))
