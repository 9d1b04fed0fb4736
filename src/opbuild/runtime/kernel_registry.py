"""TensorFlow's kernel registry. Kernels cannot be removed, but the highest priority wins."""

import ctypes
import mmap
import os
import sys
from ctypes import c_int, c_void_p
from typing import Any, Iterable, List

from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.eager import context
from tensorflow.python.framework import kernels

# KernelDefBuilder::Build(), which ends each REGISTER_KERNEL_BUILDER, and ::Priority(int).
BUILD_SYMBOL = "_ZN10tensorflow16KernelDefBuilder5BuildEv"
PRIORITY_SYMBOL = "_ZN10tensorflow16KernelDefBuilder8PriorityEi"
FAILED_PRECONDITION = 9
Callback = ctypes.CFUNCTYPE(c_void_p, c_void_p)


def tensorflow_library() -> ctypes.CDLL:
    """Return a handle for looking up symbols in any of TensorFlow's shared libraries."""
    extension = sys.modules[pywrap_tf_session.TF_LoadLibrary.__module__]
    return ctypes.CDLL(extension.__file__, os.RTLD_NOLOAD)


def c_function(name: str, returns: Any = None) -> Any:
    """Return the C or C++ function in TensorFlow that has this symbol name."""
    function = tensorflow_library()[name]
    function.restype = returns
    return function


def registered_kernels(ops: Iterable[str]) -> List[Any]:
    """Return the KernelDef of every kernel of these ops, including overridden kernels."""
    found: List[Any] = []
    for op in ops:
        found += kernels.get_registered_kernels_for_op(op).kernel
    return [kernel for kernel in found if not is_from_the_xla_bridge(kernel)]


def is_from_the_xla_bridge(kernel: Any) -> bool:
    """The bridge calls whichever ordinary kernel is current, so a reload must leave it alone."""
    return bool(kernel.device_type.endswith("_JIT") and kernel.priority < 0)


def next_priority(ops: Iterable[str]) -> int:
    """Return a priority that is higher than that of any registered kernel of these ops."""
    priorities: List[int] = [kernel.priority for kernel in registered_kernels(ops)]
    return max(priorities, default=0) + 1


def describe_kernel(kernel: Any) -> str:
    """Describe a kernel by its op, device, type constraints and label."""
    terms = []
    for constraint in kernel.constraint:
        values = " ".join(str(constraint.allowed_values.list).split())
        terms.append("{} of {}".format(constraint.name, values))
    if kernel.label:
        terms.append("label " + kernel.label)
    return ", ".join(["{} on {}".format(kernel.op, kernel.device_type), *sorted(terms)])


def builder_with_priority(priority: int) -> mmap.mmap:
    """Return x86-64 machine code that sets a kernel's priority, and then calls Build().

    The code is called while the dynamic loader holds its lock. A Python callback could deadlock
    there with any thread that imports an extension module.
    """
    set_priority = ctypes.cast(c_function(PRIORITY_SYMBOL), c_void_p)
    build = ctypes.cast(c_function(BUILD_SYMBOL), c_void_p)
    instructions = [
        b"\x57",  # push rdi: the builder
        b"\xbe" + bytes(c_int(priority)),  # mov esi, priority
        b"\x48\xb8" + bytes(set_priority),  # mov rax, set_priority
        b"\xff\xd0",  # call rax
        b"\x5f",  # pop rdi
        b"\x48\xb8" + bytes(build),  # mov rax, build
        b"\xff\xe0",  # jmp rax
    ]
    access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    function = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, access)
    function.write(b"".join(instructions))
    return function


def disable_ops(ops: List[str], message: str) -> Any:
    """Override the kernels of these ops with kernels that fail with `message`.

    Return a C callback. The caller must keep a reference to it until the process exits.
    """
    new_status = c_function("TF_NewStatus", c_void_p)
    failure = c_void_p(new_status())
    c_function("TF_SetStatus")(failure, FAILED_PRECONDITION, message.encode(errors="replace"))
    fail = c_function("TF_OpKernelConstruction_Failure")
    construct = Callback(lambda construction: fail(c_void_p(construction), failure))

    new_builder = c_function("TF_NewKernelBuilder", c_void_p)
    priority = next_priority(ops)
    status = c_void_p(new_status())
    for op, device in {(kernel.op, kernel.device_type) for kernel in registered_kernels(ops)}:
        builder = c_void_p(new_builder(op.encode(), device.encode(), construct, None, None))
        c_function("TF_KernelBuilder_Priority")(builder, priority)
        c_function("TF_RegisterKernelBuilder")(b"Disabled", builder, status)
    forget_constructed_kernels()
    return construct


def forget_constructed_kernels() -> None:
    """Make eager calls and traced functions choose their kernels again."""
    eager = context.context()
    if eager._context_handle is not None:
        eager.clear_kernel_cache()
