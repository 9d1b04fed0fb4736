"""Whether a new build can take over from the one that is running, and making it do so.

`build` is what `tf/reloadability.py` found out about the new build. `held` is what the process
knows of the running one; `loader.load` makes it, and names its fields.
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
OLDEST_GLIBC = (2, 28)  # The first to take a symbol's address as absolute.


class Refusal(Exception):
    """Raised with the reason why a build cannot take over."""

    advice = "Restart Python, or the notebook's kernel."


class Unverified(Refusal):
    """Raised when the library is not the one for which the module was written."""

    advice = "Run `opbuild all` until it passes and reload again, or restart Python."


def reload_library(held: SimpleNamespace, module_path: str, path: str, build: BuildFields) -> Any:
    """Make the library at `path` the one that runs, and return an object with its functions.

    Where that cannot be done, the ops are disabled: `%autoreload` reports an error only once, and
    then runs the cell.
    """
    if held.kernels is None:
        held.kernels = set(map(describe_kernel, registered_kernels(held.ops)))
    try:
        bring_up_to_date(held, module_path, path, build)
    except Refusal as refusal:
        message = "{} cannot be reloaded: {}. {}".format(path, refusal, refusal.advice)
        held.callbacks.append(disable_ops(held.ops, message))
        held.is_disabled = True
        raise ImportError(message) from refusal.__cause__
    return held.functions


def bring_up_to_date(
    held: SimpleNamespace, module_path: str, path: str, build: BuildFields
) -> None:
    """Swap in the library unless it is running already."""
    check_dependencies(held, build["dependencies"])
    try:
        with open(path, "rb") as library:
            content = library.read()
    except OSError as error:
        raise Unverified("it cannot be read") from error
    digest = hashlib.sha256(content).hexdigest()
    if digest == running_digest(held) and not held.is_disabled:
        return
    if digest != build["digest"]:
        run_current_source(module_path, digest)
        return

    check_build(held, build)
    swap(held, content, os.path.dirname(path), build)
    notice = (
        "Reloaded the kernels of {}. Shape functions stay those of the first build that this "
        "process loaded, and dataset iterators and sessions that are already open keep their "
        "kernels. Restart Python to change those.".format(path)
    )
    # Unlike `warn`, this shows the notice each time, and with no line of source.
    warnings.warn_explicit(notice, UserWarning, module_path, lineno=0)


def running_digest(held: SimpleNamespace) -> Any:
    """Return the digest of the running build. A first import leaves it to be computed here."""
    if held.digest is None:
        with open(held.descriptor, "rb") as library:
            library.seek(0)  # A forked process shares the position.
            held.digest = hashlib.sha256(library.read()).hexdigest()
    return held.digest


def run_current_source(module_path: str, digest: str) -> None:
    """Run the module from its source, provided that this was written for the library.

    That calls `reload_library` again, with the current build. Python takes cached bytecode for
    current if the source has kept its size and its time in whole seconds, as it does when two
    builds come in quick succession.
    """
    with open(module_path, "rb") as module:
        source = module.read()
    if digest.encode() not in source:
        raise Unverified("it has changed, and has not passed opbuild's verification")
    exec(compile(source, module_path, "exec"), {"__file__": module_path, "__name__": __name__})


def check_dependencies(held: SimpleNamespace, digests: Dict[str, str]) -> None:
    """Refuse if the process holds an older build of one of these shared libraries."""
    for name, digest in digests.items():
        if held.dependencies.get(name, digest) != digest:
            raise Refusal("{}, which it needs, has changed".format(name))
    # One may have been replaced since verify, or loaded by something else.
    suffix = " (deleted)\n"
    with open("/proc/self/maps", "rb") as maps:
        for line in map(os.fsdecode, maps):
            name = os.path.basename(line)
            if line.endswith(suffix) and name.startswith(tuple(digests)):
                raise Refusal("{}, which it needs, has changed".format(name[: -len(suffix)]))


def check_build(held: SimpleNamespace, build: BuildFields) -> None:
    """Refuse a build for all that can be told without loading it."""
    if build["built_for"] != (tf.__version__, int(tf.sysconfig.CXX11_ABI_FLAG)):
        raise Refusal("it is now built for TensorFlow {} (C++ ABI {})".format(*build["built_for"]))
    _, _, glibc = str(os.confstr("CS_GNU_LIBC_VERSION")).partition(" ")
    if os.uname().machine != "x86_64" or tuple(map(int, glibc.split(".")[:2])) < OLDEST_GLIBC:
        raise Refusal("that needs x86-64, and glibc {}.{} or later".format(*OLDEST_GLIBC))
    if held.obstacle or build["obstacle"]:
        raise Refusal(held.obstacle or build["obstacle"])

    for op in held.ops:
        if op not in build["ops"]:
            raise Refusal("the op {} was removed".format(op))
    for op, digest in build["ops"].items():
        definition = op_def_registry.get(op)
        if definition is None:
            continue
        if op not in held.ops:
            raise Refusal("this process has {} from another library".format(op))
        if hashlib.sha256(definition.SerializeToString()).hexdigest() != digest:
            raise Refusal("the definition of {} changed".format(op))


def swap(held: SimpleNamespace, content: bytes, folder: str, build: BuildFields) -> None:
    """Load a build, with kernels that outrank all earlier ones."""
    priority = next_priority(build["ops"])
    held.dependencies = {**held.dependencies, **build["dependencies"]}
    try:
        builder = builder_with_priority(priority)
        held.callbacks.append(builder)
        new_wrappers = load_copy(content, folder, builder, list(build["dependencies"]))
    except (tf.errors.OpError, OSError) as error:
        raise Refusal("the new build does not load into this process") from error
    # TensorFlow writes wrappers only for the ops that it did not have.
    held.functions = SimpleNamespace(**{**vars(new_wrappers), **vars(held.functions)})
    held.ops = list(build["ops"])

    new_kernels = set()
    for kernel in registered_kernels(held.ops):
        if kernel.priority == priority:
            new_kernels.add(describe_kernel(kernel))
    if not held.kernels <= new_kernels:
        raise Refusal("it no longer has the kernel " + min(held.kernels - new_kernels))
    forget_constructed_kernels()
    held.kernels = new_kernels
    held.digest = build["digest"]
    held.is_disabled = False
