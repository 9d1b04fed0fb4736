"""Imports TensorFlow and reports on it: registry.py RESULT QUESTION [JSON-ARGUMENTS]."""

import difflib
import faulthandler
import functools
import json
import os
import signal
import sys
from collections import Counter
from typing import Any, Callable, Dict, List, Optional, Set

Facts = Dict[str, Any]
Save = Callable[[Facts], None]


def describe_tensorflow(save: Save) -> None:
    import tensorflow as tf

    save(
        {
            "version": tf.__version__,
            "folder": os.path.dirname(tf.__file__),
            "include_dir": tf.sysconfig.get_include(),
            "compile_flags": tf.sysconfig.get_compile_flags(),
            "link_flags": tf.sysconfig.get_link_flags(),
            "cxx11_abi": int(tf.sysconfig.CXX11_ABI_FLAG),
            "is_cuda_build": bool(tf.sysconfig.get_build_info().get("is_cuda_build")),
        }
    )


def describe_load(save: Save, path: str, attempted: List[str], timeout: int) -> None:
    """Load one library. Facts are saved before each stage, since any stage may be the last."""
    import tensorflow as tf
    from tensorflow.python.client import pywrap_tf_session as c_api

    ops_before, kernels_before, mapped_before = all_ops(), all_kernels(), mapped_libraries()
    save({"stage": "load"})
    signal.alarm(timeout)  # Stays armed, for a library that hangs at exit.
    try:
        c_api.TF_LoadLibrary(path)
    except Exception as error:
        save({"stage": "load", "error": raised(error)})
        os._exit(0)  # A failed load can leave TensorFlow's locks held.
    ops = [op for name, op in all_ops().items() if name not in ops_before]
    kernels = parse_kernels(all_kernels() - kernels_before)
    touched = (set(attempted) | {kernel.op for kernel in kernels}) & set(ops_before)
    prior_kernels = parse_kernels(kernels_before) if touched else []
    facts = {
        "stage": "exit",
        "ops": [op_facts(op) for op in sorted(ops, key=lambda op: op.name)],
        "kernels": [kernel_facts(kernel) for kernel in kernels],
        "prior_ops": [op_facts(ops_before[name]) for name in sorted(touched)],
        "prior_kernels": [kernel_facts(k) for k in prior_kernels if k.op in touched],
        "mapped": sorted(mapped_libraries() - mapped_before - {os.path.realpath(path)}),
    }  # type: Facts
    try:
        facts["wrappers"] = dir(tf.load_op_library(path))
    except Exception as error:
        facts["wrapper_error"] = raised(error)
    signal.alarm(0)
    facts["shapeless"] = shapeless_ops(ops)
    save(facts)
    signal.alarm(timeout)


def describe_builtins(save: Save, names: Dict[str, str], python_api: List[str]) -> None:
    """`names` maps each op to the name that TensorFlow would give its Python function."""
    import tensorflow as tf

    ops, kernels = all_ops(), parse_kernels(all_kernels())
    described = [
        {
            "name": name,
            "op": op_facts(ops[name]) if name in ops else None,
            "similar": difflib.get_close_matches(name, list(ops), cutoff=0.8),
            "kernels": [kernel_facts(kernel) for kernel in kernels if kernel.op == name],
            "has_wrapper": hasattr(tf.raw_ops, name.replace(">", "_")),
            "exported_as": exported_names(function),
        }
        for name, function in names.items()
    ]
    save({"ops": described, "missing_names": [name for name in python_api if not exists(name)]})


def exported_names(function: str) -> List[str]:
    import tensorflow as tf

    spaces = [name for name in dir(tf) if isinstance(vars(tf).get(name), type(sys))]
    # Asking a lazily loaded namespace for anything would import it.
    found = ["tf." + space for space in spaces if function in vars(vars(tf)[space])]
    found = (["tf"] if hasattr(tf, function) else []) + found
    return [space + "." + function for space in found if not space.startswith("tf._")]


def exists(dotted: str) -> bool:
    import tensorflow as tf

    try:
        functools.reduce(getattr, dotted.split(".")[1:], tf)
    except (AttributeError, ImportError):
        return False
    return True


def all_ops() -> Dict[str, Any]:
    from tensorflow.core.framework import op_def_pb2
    from tensorflow.python.client import pywrap_tf_session as c_api

    op_list = op_def_pb2.OpList.FromString(c_api.TF_GetBuffer(c_api.TF_GetAllOpList()))
    return {op.name: op for op in op_list.op}


def all_kernels() -> "Counter[bytes]":
    """A multiset: a kernel that is registered twice gives two identical messages."""
    from tensorflow.python.framework import kernels

    return Counter(k.SerializeToString() for k in kernels.get_all_registered_kernels().kernel)


def parse_kernels(serialized: "Counter[bytes]") -> List[Any]:
    from tensorflow.core.framework import kernel_def_pb2

    return [kernel_def_pb2.KernelDef.FromString(data) for data in sorted(serialized.elements())]


def mapped_libraries() -> Set[str]:
    with open("/proc/self/maps", "rb") as maps:
        rows = [os.fsdecode(line).rstrip("\n").split(None, 5) for line in maps]
    return {row[5] for row in rows if len(row) == 6 and "x" in row[1] and row[5].startswith("/")}


def raised(error: Exception) -> Facts:
    return {"type": type(error).__name__, "message": str(error)}


def dtype_name(number: int) -> str:
    import tensorflow as tf

    try:
        return str(tf.as_dtype(number).name)
    except TypeError:
        return "dtype%d" % number


def op_facts(op: Any) -> Facts:
    def argument(arg: Any) -> Facts:
        kind = arg.type_attr or arg.type_list_attr or dtype_name(arg.type)
        return {
            "name": arg.name,
            "type": arg.number_attr + " * " + kind if arg.number_attr else kind,
        }

    inferred = {n for a in op.input_arg for n in (a.type_attr, a.type_list_attr, a.number_attr)}
    attributes = [
        {
            "name": attr.name,
            "type": attr.type,
            "allowed_dtypes": [dtype_name(t) for t in attr.allowed_values.list.type],
            "has_default": attr.HasField("default_value"),
            "inferred": attr.name in inferred,
        }
        for attr in op.attr
    ]
    return {
        "name": op.name,
        "inputs": [argument(arg) for arg in op.input_arg],
        "outputs": [argument(arg) for arg in op.output_arg],
        "attributes": attributes,
    }


def kernel_facts(kernel: Any) -> Facts:
    return {
        "op": kernel.op,
        "device": kernel.device_type,
        "label": kernel.label,
        "priority": kernel.priority,
        "constraints": {
            c.name: [dtype_name(t) for t in c.allowed_values.list.type] or [str(c.allowed_values)]
            for c in kernel.constraint
        },
        "host_memory": list(kernel.host_memory_arg),
    }


def shapeless_ops(ops: List[Any]) -> List[str]:
    """The ops whose outputs have an unknown rank, whatever the rank of their inputs.

    The inputs are made up, so a shape function that crashes on them is not at fault: a forked
    process takes that risk.
    """
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            faulthandler.disable()
            signal.alarm(10)
            for op in ops:
                verdicts = {has_known_rank(op, rank) for rank in range(5)} - {None}
                if op.output_arg and verdicts == {False}:
                    os.write(writer, op.name.encode() + b"\n")
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as stream:
        names = stream.read().split()
    os.waitpid(child, 0)
    return names


def has_known_rank(op: Any, rank: int) -> Optional[bool]:
    """None where the op cannot be built from inputs of this rank and default attributes."""
    import tensorflow as tf
    from tensorflow.python.framework import op_def_library

    allowed = {attr.name: list(attr.allowed_values.list.type) for attr in op.attr}

    def placeholder(arg: Any) -> Any:
        dtype = arg.type or (allowed.get(arg.type_attr) or [tf.float32])[0]
        tensor = tf.compat.v1.placeholder(dtype, [2] * rank)
        return [tensor, tensor] if arg.number_attr or arg.type_list_attr else tensor

    try:
        with tf.Graph().as_default() as graph:
            op_def_library.apply_op(op.name, **{a.name: placeholder(a) for a in op.input_arg})
            outputs = graph.get_operations()[-1].outputs
            return any(tensor.shape.rank is not None for tensor in outputs) if outputs else None
    except Exception:
        return None


def main(result: str, question: str, arguments: str = "{}") -> None:
    def save(facts: Facts) -> None:
        with open(result, "w") as stream:
            json.dump(facts, stream)

    questions = {
        "tensorflow": describe_tensorflow,
        "load": describe_load,
        "builtins": describe_builtins,
    }  # type: Dict[str, Callable[..., None]]
    del sys.path[0]
    faulthandler.enable(all_threads=False)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    questions[question](save, **json.loads(arguments))


if __name__ == "__main__":
    main(*sys.argv[1:])
