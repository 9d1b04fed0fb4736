"""Loading a library from an installed wheel, which may have builds for several TensorFlows."""

import os
from typing import Any, Dict, List, Optional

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
    version, abi = tf.__version__, int(tf.sysconfig.CXX11_ABI_FLAG)
    has_cuda = bool(tf.sysconfig.get_build_info().get("is_cuda_build"))

    reasons = ["this is TensorFlow %s (C++ ABI %d)" % (version, abi)]
    for build in candidates(builds, version, abi, has_cuda):
        obstacle = build["tensorflow"] != version and patch_obstacle(module["__file__"], build)
        if not obstacle:
            load_build(module, build)
            return
        reason = "The build for %s does not run on this patch release, because %s"
        reasons.append(reason % (build["tensorflow"], obstacle))
    raise no_build(". ".join(reasons))


def candidates(
    builds: List[ShippedBuild], version: str, abi: int, has_cuda: bool
) -> List[ShippedBuild]:
    """Return the builds for this minor release and C++ ABI. The best comes first."""
    minor = version.split(".")[:2]
    found = [build for build in builds if build["tensorflow"].split(".")[:2] == minor]
    found = [build for build in found if build["cxx11_abi"] == abi]
    return sorted(found, key=lambda each: (each["tensorflow"] != version, each["cuda"] != has_cuda))


def patch_obstacle(module_file: str, build: ShippedBuild) -> Optional[str]:
    """Say why a build for another patch release must not be loaded, or return None."""
    import tensorflow as tf

    from .patch_release import difference

    if not build["headers"]:
        return str(build["exact_because"])
    folder = os.path.dirname(tf.sysconfig.get_include())
    flags = tf.sysconfig.get_compile_flags()
    return difference(beside(module_file, build["headers"]), folder, flags)


def load_build(module: Dict[str, Any], build: ShippedBuild) -> None:
    import tensorflow as tf

    from .nvidia import load_with_nvidia_libraries
    from .op_library import load_op_library

    name, file = module["__name__"], module["__file__"]
    # Linked op libraries come first. Otherwise their ops would count as this library's.
    for relative_path, ops in [*build["linked"].items(), (build["library"], build["ops"])]:
        path = beside(file, relative_path)
        try:
            library = load_with_nvidia_libraries(load_op_library, path, ops)
        except tf.errors.OpError as error:  # The dynamic loader binds every symbol at once.
            message = "%s cannot be loaded by this build of TensorFlow %s: %s"
            message %= (path, tf.__version__, error.message)
            raise ImportError(message + symbol_advice(error.message, build), name=name) from None
    for function in build["names"]:
        module[function] = getattr(library, function)
    module["__all__"] = build["names"]
    if build["xla_bridge"]:
        serve_under_xla(file, build["xla_bridge"], build["xla_constants"])
    if build["gradient"]:
        module["_GRADIENT_FILE"] = import_gradients(name, file, build["gradient"])


def symbol_advice(error: str, build: ShippedBuild) -> str:
    if "undefined symbol" not in error:
        return ""
    built_for = build["requirement"] or "another build of TensorFlow " + build["tensorflow"]
    return ". It was built against %s. Install that in place of this TensorFlow." % built_for


def beside(module_file: str, relative_path: str) -> str:
    folder = os.path.dirname(os.path.realpath(module_file))
    return os.path.normpath(os.path.join(folder, relative_path))
