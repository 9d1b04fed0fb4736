"""Loading an op library into a process where other code may load op libraries too.

TensorFlow remembers a library's ops under the exact text of the path that first loaded it. Any
other spelling of that path gets no ops. A library that repeats an op's name loses its definition
but keeps its kernels, and so breaks the earlier op.
"""

import functools
import hashlib
import os
import sys
from types import ModuleType
from typing import Any, Dict, List

import tensorflow as tf
from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import load_library, op_def_registry

from .process import describe_library, handle_if_loaded, loaded_library_names


def load_op_library(path: str, ops: List[str]) -> Any:
    """Return an object with the functions of `ops`, which the library at `path` defines.

    Raise `tf.errors.OpError` if the dynamic loader rejects the library.
    """
    if handle_if_loaded(path):
        if set(ops) <= set(ops_loaded_by(path)):
            return tf.load_op_library(path)
        return functions_of_registered_ops(path, ops)
    for op in ops:
        if op_def_registry.get(op) is not None:
            raise name_clash(path, op)
    library = tf.load_op_library(path)
    redirect_other_spellings(path)
    return library


def functions_of_registered_ops(path: str, ops: List[str]) -> ModuleType:
    """Generate the functions of a library that was loaded by another path, or as a dependency."""
    everything = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    registered = {op.name: op for op in OpList.FromString(everything).op}
    for op in ops:
        if op not in registered:
            message = "This process has loaded %s, but TensorFlow has no op %s. Restart Python."
            raise ImportError(message % (path, op))
    definitions = OpList(op=[registered[op] for op in ops]).SerializeToString()
    code = load_library._pywrap_python_op_gen.GetPythonWrappers(definitions)
    name = "_opbuild_functions_" + hashlib.sha256(code).hexdigest()
    if name not in sys.modules:
        module = ModuleType(name)
        exec(code, vars(module))
        vars(module)["_IS_TENSORFLOW_PLUGIN"] = True  # AutoGraph then leaves the functions alone.
        sys.modules[name] = module
    return sys.modules[name]


def redirect_other_spellings(path: str) -> None:
    """Make a later `tf.load_op_library` of this library return its ops, whatever the spelling."""
    # Stored on `sys`, so that all generated modules share one table and one wrapper.
    first_spellings: Dict[int, str] = vars(sys).setdefault("_opbuild_first_spellings_1", {})
    if not first_spellings:
        load = pywrap_tf_session.TF_LoadLibrary

        @functools.wraps(load)
        def load_by_first_spelling(spelling: Any) -> Any:
            is_text = isinstance(spelling, (str, bytes))
            handle = handle_if_loaded(os.fsdecode(spelling)) if is_text else 0
            return load(first_spellings.get(handle, spelling))

        pywrap_tf_session.TF_LoadLibrary = load_by_first_spelling
    handle = handle_if_loaded(path)
    if handle:
        first_spellings[handle] = path


def name_clash(path: str, op: str) -> ImportError:
    owners = (name for name in loaded_library_names() if op in ops_loaded_by(name))
    owner = next(map(describe_library, owners), "TensorFlow itself, or a library that it loaded")
    return ImportError(
        "Two libraries define the op %s, and one process can have only one op of that name. It is "
        "already defined by %s, which still works. So %s was not loaded. Import only one of them "
        "in each process, or rename the op in one, for example to Mine>%s."
        % (op, owner, describe_library(path), op.rpartition(">")[2])
    )


def ops_loaded_by(spelling: str) -> List[str]:
    """Return the ops that TensorFlow remembers for a library that is already in the process."""
    try:
        handle = pywrap_tf_session.TF_LoadLibrary(spelling)
    except (tf.errors.OpError, TypeError):  # TypeError: the path is not UTF-8.
        return []
    definitions = OpList.FromString(pywrap_tf_session.TF_GetOpList(handle))
    pywrap_tf_session.TF_DeleteLibraryHandle(handle)
    return [op.name for op in definitions.op]
