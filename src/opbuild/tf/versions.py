"""What each release of TensorFlow needs, beyond what it says itself."""

import re
from pathlib import Path

from opbuild.model.facts import TensorFlow

# A dependency's later releases break the import of every TensorFlow before the given one.
_CAPS = {"protobuf<3.21": (2, 10), "numpy<2": (2, 18)}


def release(version: str) -> tuple[int, int, int]:
    major, minor, patch, *_ = [*map(int, re.findall(r"\d+", version)), 0, 0, 0]
    return major, minor, patch


def dependency_caps(version: str) -> list[str]:
    return [cap for cap, fixed_in in _CAPS.items() if release(version) < fixed_in]


def cxx_standard(tensorflow: TensorFlow) -> str:
    """Exactly this one: a newer standard changes the types in TensorFlow's own signatures."""
    stated = re.search(r"-std=(\S+)", " ".join(tensorflow.compile_flags))
    return stated[1] if stated else "c++14" if release(tensorflow.version) < (2, 10) else "c++17"


def compile_flags(tensorflow: TensorFlow) -> list[str]:
    """`tf.sysconfig`'s flags and what they leave out, but for the language standard."""
    flags = [flag for flag in tensorflow.compile_flags if "-std=" not in flag]
    # The wheel was built with these two, and inline code that disagrees aborts at run time.
    flags += ["-DNDEBUG", "-DEIGEN_MAX_ALIGN_BYTES=64"]
    if (tensorflow.include_dir / "tensorflow/core/public/release_version.h").exists():
        # These headers expect the version macros from the command line. Without them
        # `#if TF_MAJOR_VERSION >= 2` is silently false.
        numbers = zip(("MAJOR", "MINOR", "PATCH"), release(tensorflow.version), strict=True)
        flags += [f"-DTF_{part}_VERSION={number}" for part, number in numbers]
        suffix = re.sub(r"^[\d.]+", "", tensorflow.version)
        flags.append(f'-DTF_VERSION_SUFFIX="{suffix}"')
    return list(dict.fromkeys(flags))


def include_shims(tensorflow: TensorFlow, cuda_include: Path | None) -> dict[str, Path]:
    """Folders that sources include by these names, where the wheel does not have them."""
    include = tensorflow.include_dir
    wanted = {"third_party/eigen3": include} if (include / "unsupported/Eigen").is_dir() else {}
    wanted |= {"third_party/gpus/cuda/include": cuda_include} if cuda_include else {}
    return {name: folder for name, folder in wanted.items() if not (include / name).is_dir()}


def workspace_variables(tensorflow: TensorFlow) -> dict[str, str]:
    """How workspaces made from the custom-op template, and Addons, find an installed TensorFlow."""
    return {
        "TF_HEADER_DIR": str(tensorflow.include_dir),
        "TF_SHARED_LIBRARY_DIR": str(tensorflow.folder),
        "TF_SHARED_LIBRARY_NAME": framework_name(tensorflow),
        "TF_CXX11_ABI_FLAG": str(tensorflow.cxx11_abi),
        "TF_CPLUSPLUS_VER": cxx_standard(tensorflow),
    }


def framework_name(tensorflow: TensorFlow) -> str:
    linked = (flag[3:] for flag in tensorflow.link_flags if flag.startswith("-l:"))
    return next(linked, "libtensorflow_framework.so.2")
