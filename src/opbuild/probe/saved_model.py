"""Lists the ops that a SavedModel uses and the installed TensorFlow does not have."""

import ctypes
import os
from typing import Any, Iterable, Iterator, List, Optional, Set

from . import Facts, Save, chunked_model, registry, riegeli


def custom_ops(save: Save, path: str, form: str, framework: str) -> None:
    """Save a `model.deployment.SavedModel`. The model is only parsed, so none of its code runs.

    `form` is "binary", "text" or "chunked".
    """
    import tensorflow  # noqa: F401
    from google.protobuf import message, text_format

    facts: Facts = {"refusal": refusal(os.path.dirname(path))} if form == "chunked" else {}
    save({"error": "reading it ended the process", **facts})
    damage = (message.DecodeError, text_format.ParseError, ValueError, IndexError, TypeError)
    try:
        parts = chunked_parts(path, framework) if form == "chunked" else [parse(path, form)]
        facts.update(describe(parts))
    except NotImplementedError as error:
        facts["unsupported"] = str(error)
    except (RecursionError, *damage) as error:
        facts["error"] = str(error)
    save(facts)


def unknown_ops(save: Save, names: List[str]) -> None:
    """Save the names for which TensorFlow has no op."""
    save(sorted(set(names) - registry.all_ops().keys()))


def refusal(folder: str) -> Optional[str]:
    """Return the error with which the reader of `tf.saved_model.load` rejects a model, or None."""
    from tensorflow.python.saved_model import loader_impl

    try:
        loader_impl.parse_saved_model(folder)
    except OSError as error:
        return str(error)
    return None


def parse(path: str, form: str) -> Any:
    """Return the SavedModel in a file. A file of another name may hold a bare GraphDef instead."""
    from google.protobuf import message, text_format
    from tensorflow.core.framework.graph_pb2 import GraphDef
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    with open(path, "rb") as stream:
        content = stream.read()

    def parsed_as(kind: Any) -> Any:
        if form == "text":
            return text_format.Parse(content.decode(), kind(), allow_unknown_field=True)
        return kind.FromString(content)

    if not os.path.basename(path).startswith("saved_model."):
        try:
            graph = parsed_as(GraphDef)
            if graph.node and all(node.op for node in graph.node):
                return graph
        except (message.DecodeError, text_format.ParseError):
            pass
    model = parsed_as(SavedModel)
    if not model.meta_graphs:
        raise ValueError("the file contains no graph")
    return model


def chunked_parts(path: str, framework: str) -> Iterator[Any]:
    from tensorflow.core.framework import function_pb2, graph_pb2, node_def_pb2
    from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

    classes = {}
    for module in (function_pb2, graph_pb2, node_def_pb2, meta_graph_pb2, saved_model_pb2):
        classes.update(vars(module))
    with open(path, "rb") as stream:
        reader = riegeli.Reader(stream, riegeli.decompressor(ctypes.CDLL(framework)))
        for kind, serialized in chunked_model.parts(reader):
            yield classes[kind].FromString(serialized)


def describe(parts: Iterable[Any]) -> Facts:
    """Describe a model from its parts. A call of one of the model's functions is not an op."""
    facts: Facts = {"is_bare_graph": True}
    used: Set[str] = set()
    functions = {""}
    for part in parts:
        for each in messages_in(part):
            kind = each.DESCRIPTOR.name
            if kind == "NodeDef":
                used.add(each.op)
            elif kind == "FunctionDef":
                functions.add(each.signature.name)
            elif kind == "MetaGraphDef":
                facts["is_bare_graph"] = False
                facts["has_checkpoint"] = each.HasField("object_graph_def")
                facts.setdefault("saved_by", each.meta_info_def.tensorflow_version)
    facts["custom_ops"] = sorted(used - functions - registry.all_ops().keys())
    return facts


def messages_in(part: Any) -> Iterator[Any]:
    """Yield a message, and each message inside it that is on the way to an op's name."""
    yield part
    for number in chunked_model.FIELDS[part.DESCRIPTOR.name]:
        value = getattr(part, part.DESCRIPTOR.fields_by_number[number].name)
        for inner in [value] if hasattr(value, "DESCRIPTOR") else value:
            yield from messages_in(inner)
