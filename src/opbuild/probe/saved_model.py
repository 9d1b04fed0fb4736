"""Lists the ops that a SavedModel uses and the installed TensorFlow does not have."""

from typing import Any, Set

from . import registry
from .registry import Save


def custom_ops(save: Save, path: str) -> None:
    """Save a `model.facts.SavedModel`. The model is only parsed, so none of its code runs."""
    from google.protobuf import message, text_format
    from tensorflow.core.protobuf import saved_model_pb2

    model = saved_model_pb2.SavedModel()
    with open(path, "rb") as stream:
        content = stream.read()
    try:
        if path.endswith(".pbtxt"):
            text_format.Parse(content, model, allow_unknown_field=True)
        else:
            model.ParseFromString(content)
    except (message.DecodeError, text_format.ParseError, UnicodeDecodeError) as error:
        save({"error": str(error)})
        return
    if not model.meta_graphs:
        save({"error": "the file contains no graph"})
        return
    used: Set[str] = set()
    for meta_graph in model.meta_graphs:
        used |= ops_in(meta_graph.graph_def)
    saved_by = model.meta_graphs[0].meta_info_def.tensorflow_version
    save({"custom_ops": sorted(used - registry.all_ops().keys()), "saved_by": saved_by})


def ops_in(graph: Any) -> Set[str]:
    """Return the ops used by a graph and its functions. Calls of those functions are not ops."""
    ops = {node.op for node in graph.node}
    for function in graph.library.function:
        ops.update(node.op for node in function.node_def)
    return ops - {function.signature.name for function in graph.library.function}
