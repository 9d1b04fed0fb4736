"""Asks TensorFlow's Lite interpreter whether it has a kernel for each op of a model."""

import importlib
import os
from typing import List

from . import Save
from .modules import prepare_imports


def prepare(
    save: Save, path: str, modules: List[str], folders: List[str], libraries: List[str]
) -> None:
    """Save a `model.deployment.LiteAttempt`. The model is prepared, but never invoked.

    `modules` and `libraries` define the custom TensorFlow ops that the Flex delegate needs.
    """
    import tensorflow as tf

    save({"error": "The interpreter ended the process."})
    prepare_imports(folders)
    options = {}
    resolvers = getattr(tf.lite.experimental, "OpResolverType", None)
    if resolvers:  # The default delegate would read and repack all the weights.
        options["experimental_op_resolver_type"] = resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        for module in modules:
            importlib.import_module(module)
        for library in libraries:
            tf.load_op_library(library)
        tf.lite.Interpreter(model_path=path, **options).allocate_tensors()
    except Exception as error:
        save({"error": str(error) or type(error).__name__})
    else:
        save({})
    os._exit(0)
