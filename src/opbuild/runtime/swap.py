"""Replacing the loaded build of a library with a new build, if that is safe.

`build` describes the new build, and comes from `tf/reloadability.py`. `loaded` describes the loaded
build. See `loader.load`, which creates `loaded`, for its fields.
"""

import hashlib
import os
import warnings
from types import SimpleNamespace
from typing import Any, Dict

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from .kernel_registry import (
    builder_with_priority,
    describe_kernel,
    disable_ops,
    forget_constructed_kernels,
    next_priority,
    registered_kernels,
)
from .library_copy import load_copy

BuildFields = Dict[str, Any]
OLDEST_GLIBC = (2, 28)  # The first version that supports absolute symbols (SHN_ABS).


class Refusal(Exception):
    """Raised if a new build cannot replace the loaded build. The message gives the reason."""

    advice = "Restart Python, or the notebook's kernel."


class Unverified(Refusal):
    """Raised if the library is not the build that the Python module was generated for."""

    advice = "Run `opbuild all` until it passes and reload again, or restart Python."


def reload_library(loaded: SimpleNamespace, module_path: str, path: str, build: BuildFields) -> Any:
    """Switch to the library at `path`, and return an object with its functions.

    If that is impossible, disable the ops as well as raising ImportError, because `%autoreload`
    reports an error only once and then runs the cell anyway.
    """
    if loaded.kernels is None:
        loaded.kernels = set(map(describe_kernel, registered_kernels(loaded.ops)))
    try:
        bring_up_to_date(loaded, module_path, path, build)
    except Refusal as refusal:
        message = "{} cannot be reloaded: {}. {}".format(path, refusal, refusal.advice)
        loaded.callbacks.append(disable_ops(loaded.ops, message))
        loaded.is_disabled = True
        raise ImportError(message) from refusal.__cause__
    return loaded.functions


def bring_up_to_date(
    loaded: SimpleNamespace, module_path: str, path: str, build: BuildFields
) -> None:
    """Replace the loaded build with the library at `path`, unless they are identical."""
    check_dependencies(loaded, build["dependencies"])
    try:
        with open(path, "rb") as library:
            content = library.read()
    except OSError as error:
        raise Unverified("it cannot be read") from error
    digest = hashlib.sha256(content).hexdigest()
    if digest == running_digest(loaded) and not loaded.is_disabled:
        return
    if digest != build["digest"]:
        run_current_source(module_path, digest)
        return

    check_build(loaded, build)
    swap(loaded, content, os.path.dirname(path), build)
    notice = (
        "Reloaded the kernels of {}. Shape functions still come from the first build that this "
        "process loaded. Dataset iterators and sessions that are already open keep their old "
        "kernels, and XLA keeps results that it computed from constants. Restart Python to update "
        "these too.".format(path)
    )
    # Unlike `warn`, this shows the notice every time, and does not print a source line.
    warnings.warn_explicit(notice, UserWarning, module_path, lineno=0)


def running_digest(loaded: SimpleNamespace) -> Any:
    """Return the digest of the loaded build. It is computed here, not during the first import."""
    if loaded.digest is None:
        with open(loaded.descriptor, "rb") as library:
            library.seek(0)  # A forked process shares the file position.
            loaded.digest = hashlib.sha256(library.read()).hexdigest()
    return loaded.digest


def run_current_source(module_path: str, digest: str) -> None:
    """Execute the module's source file, if it was generated for the library with this digest.

    The source calls `reload_library` again, with the current build. This avoids stale bytecode,
    which Python uses if the source has the same size and the same mtime in whole seconds. That
    happens if two builds come in quick succession.
    """
    with open(module_path, "rb") as module:
        source = module.read()
    if digest.encode() not in source:
        raise Unverified("it has changed, and has not passed opbuild's verification")
    exec(compile(source, module_path, "exec"), {"__file__": module_path, "__name__": __name__})


def check_dependencies(loaded: SimpleNamespace, digests: Dict[str, str]) -> None:
    """Raise `Refusal` if the process has loaded an older build of any of these shared libraries."""
    for name, digest in digests.items():
        if loaded.dependencies.get(name, digest) != digest:
            raise Refusal("its dependency {} has changed".format(name))
    # A library may also have been replaced after verification, or been loaded by other code.
    suffix = " (deleted)\n"
    with open("/proc/self/maps", "rb") as maps:
        for line in map(os.fsdecode, maps):
            name = os.path.basename(line)
            if line.endswith(suffix) and name.startswith(tuple(digests)):
                raise Refusal("its dependency {} has changed".format(name[: -len(suffix)]))


def check_build(loaded: SimpleNamespace, build: BuildFields) -> None:
    """Raise `Refusal` for any problem that can be detected without loading the new build."""
    if build["built_for"] != (tf.__version__, int(tf.sysconfig.CXX11_ABI_FLAG)):
        raise Refusal("it is now built for TensorFlow {} (C++ ABI {})".format(*build["built_for"]))
    _, _, glibc = str(os.confstr("CS_GNU_LIBC_VERSION")).partition(" ")
    if os.uname().machine != "x86_64" or tuple(map(int, glibc.split(".")[:2])) < OLDEST_GLIBC:
        raise Refusal("reloading needs x86-64 and glibc {}.{} or later".format(*OLDEST_GLIBC))
    if loaded.obstacle or build["obstacle"]:
        raise Refusal(loaded.obstacle or build["obstacle"])

    for op in loaded.ops:
        if op not in build["ops"]:
            raise Refusal("the op {} was removed".format(op))
    for op, digest in build["ops"].items():
        definition = op_def_registry.get(op)
        if definition is None:
            continue
        if op not in loaded.ops:
            raise Refusal("the op {} is already loaded from another library".format(op))
        if hashlib.sha256(definition.SerializeToString()).hexdigest() != digest:
            raise Refusal("the definition of {} changed".format(op))


def swap(loaded: SimpleNamespace, content: bytes, folder: str, build: BuildFields) -> None:
    """Load a new build, and give its kernels a higher priority than all earlier kernels."""
    priority = next_priority(build["ops"])
    loaded.dependencies = {**loaded.dependencies, **build["dependencies"]}
    try:
        builder = builder_with_priority(priority)
        loaded.callbacks.append(builder)
        new_wrappers = load_copy(content, folder, builder, list(build["dependencies"]))
    except (tf.errors.OpError, OSError) as error:
        raise Refusal("the new build does not load into this process") from error
    # TensorFlow generates wrappers only for ops that were not registered before.
    loaded.functions = SimpleNamespace(**{**vars(new_wrappers), **vars(loaded.functions)})
    loaded.ops = list(build["ops"])

    new_kernels = set()
    for kernel in registered_kernels(loaded.ops):
        if kernel.priority == priority:
            new_kernels.add(describe_kernel(kernel))
    if not loaded.kernels <= new_kernels:
        raise Refusal("it no longer has the kernel " + min(loaded.kernels - new_kernels))
    forget_constructed_kernels()
    loaded.kernels = new_kernels
    loaded.digest = build["digest"]
    loaded.is_disabled = False
