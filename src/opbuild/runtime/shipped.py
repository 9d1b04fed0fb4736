"""Loading a library from an installed wheel, which may have builds for several TensorFlows."""

import os
from typing import Any, Dict, List

from .gradients import import_gradients
from .xla import serve_under_xla

ShippedBuild = Dict[str, Any]


def load_shipped(module: Dict[str, Any], distribution: str, builds: List[ShippedBuild]) -> None:
    """Load the build for the running TensorFlow, and add its functions to the dict `module`."""
    name = module["__name__"]

    def no_build(reason: str) -> ImportError:
        described = "%(tensorflow)s (C++ ABI %(cxx11_abi)d)"
        available = ", ".join(sorted({described % build for build in builds}))
        return ImportError(
            "%s has builds for TensorFlow %s, but %s. Install one of those versions, or build %s "
            "from source with pip's --no-cache-dir." % (name, available, reason, distribution),
            name=name,
        )

    try:
        import tensorflow as tf
    except ImportError as error:
        if error.name != "tensorflow":
            raise
        raise no_build("no TensorFlow is installed") from None
    running = (tf.__version__, int(tf.sysconfig.CXX11_ABI_FLAG))
    matching = [build for build in builds if (build["tensorflow"], build["cxx11_abi"]) == running]
    if not matching:
        raise no_build("this is TensorFlow %s (C++ ABI %d)" % running)
    has_cuda = bool(tf.sysconfig.get_build_info().get("is_cuda_build"))
    load_build(module, max(matching, key=lambda build: build["cuda"] == has_cuda))


def load_build(module: Dict[str, Any], build: ShippedBuild) -> None:
    import tensorflow as tf

    from .op_library import load_op_library

    name, file = module["__name__"], module["__file__"]
    # Linked op libraries come first. Otherwise their ops would count as this library's.
    for relative_path, ops in [*build["linked"].items(), (build["library"], build["ops"])]:
        path = beside(file, relative_path)
        try:
            library = load_op_library(path, ops)
        except tf.errors.OpError as error:
            message = "%s cannot be loaded by this build of TensorFlow %s: %s"
            raise ImportError(message % (path, tf.__version__, error.message), name=name) from None
    for function in build["names"]:
        module[function] = getattr(library, function)
    module["__all__"] = build["names"]
    if build["xla_bridge"]:
        serve_under_xla(file, build["xla_bridge"], build["xla_constants"])
    if build["gradient"]:
        module["_GRADIENT_FILE"] = import_gradients(name, file, build["gradient"])


def beside(module_file: str, relative_path: str) -> str:
    folder = os.path.dirname(os.path.realpath(module_file))
    return os.path.normpath(os.path.join(folder, relative_path))
