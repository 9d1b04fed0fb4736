"""Reads TensorFlow's op and kernel registries, and converts their entries to plain data."""

import hashlib
from collections import Counter
from typing import Any, Dict, List

from . import Facts


def all_ops() -> Dict[str, Any]:
    """Return every registered OpDef, by name."""
    from tensorflow.core.framework import op_def_pb2
    from tensorflow.python.client import pywrap_tf_session as c_api

    op_list = op_def_pb2.OpList.FromString(c_api.TF_GetBuffer(c_api.TF_GetAllOpList()))
    return {op.name: op for op in op_list.op}


def all_kernels() -> "Counter[bytes]":
    """Return every registered KernelDef, serialized, with its number of registrations."""
    from tensorflow.python.framework import kernels

    registered = kernels.get_all_registered_kernels().kernel
    return Counter(kernel.SerializeToString() for kernel in registered)


def parse_kernels(serialized: "Counter[bytes]") -> List[Any]:
    """Return a KernelDef for each registration, in a fixed order."""
    from tensorflow.core.framework import kernel_def_pb2

    return list(map(kernel_def_pb2.KernelDef.FromString, sorted(serialized.elements())))


def dtype_name(number: int) -> str:
    """Return Python's name for a value of the DataType enum."""
    import tensorflow as tf

    try:
        return str(tf.as_dtype(number).name)
    except TypeError:
        return "dtype%d" % number


def op_facts(op: Any) -> Facts:
    """Return an OpDef in the form of `model.facts.Op`."""
    inferred = set()
    for arg in op.input_arg:
        inferred.update([arg.type_attr, arg.type_list_attr, arg.number_attr])
    return {
        "name": op.name,
        "inputs": list(map(argument_facts, op.input_arg)),
        "outputs": list(map(argument_facts, op.output_arg)),
        "attributes": [attribute_facts(attr, attr.name in inferred) for attr in op.attr],
        "digest": definition_digest(op.name),
        "description": "\n\n".join(filter(None, [op.summary, op.description])),
    }


def definition_digest(name: str) -> str:
    """Return the hash of an op's definition. Generated modules compute the same hash on reload."""
    from tensorflow.python.framework import op_def_registry

    return hashlib.sha256(op_def_registry.get(name).SerializeToString()).hexdigest()


def argument_facts(arg: Any) -> Facts:
    """Return an op's input or output in the form of `model.facts.Argument`."""
    type_name = arg.type_attr or arg.type_list_attr or dtype_name(arg.type)
    if arg.number_attr:
        type_name = arg.number_attr + " * " + type_name
    return {"name": arg.name, "type": type_name, "description": arg.description}


def attribute_facts(attr: Any, is_inferred: bool) -> Facts:
    """Return an op's attribute in the form of `model.facts.Attribute`."""
    return {
        "name": attr.name,
        "type": attr.type,
        "allowed_dtypes": list(map(dtype_name, attr.allowed_values.list.type)),
        "has_default": attr.HasField("default_value"),
        "inferred": is_inferred,
        "description": attr.description,
    }


def kernel_facts(kernel: Any) -> Facts:
    """Return a KernelDef in the form of `model.facts.Kernel`."""
    constraints = {}
    for constraint in kernel.constraint:
        dtypes = list(map(dtype_name, constraint.allowed_values.list.type))
        constraints[constraint.name] = dtypes or [str(constraint.allowed_values)]
    return {
        "op": kernel.op,
        "device": kernel.device_type,
        "label": kernel.label,
        "priority": kernel.priority,
        "constraints": constraints,
        "host_memory": list(kernel.host_memory_arg),
    }
