"""The ops and kernels of an imported TensorFlow, as facts."""

from collections import Counter
from typing import Any, Callable, Dict, List

Facts = Dict[str, Any]
Save = Callable[[Any], None]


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
