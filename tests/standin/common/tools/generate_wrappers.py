"""generate_wrappers.py LIBRARY API_DEF...: Python for the tree's ops, by TensorFlow's generator."""

import json
import sys
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.framework import load_library

library = str(Path(sys.argv[1]).resolve())
api_defs = {Path(name).stem[len("api_def_") :]: Path(name).read_text() for name in sys.argv[2:]}
defined = op_def_pb2.OpList.FromString(c_api.TF_GetOpList(c_api.TF_LoadLibrary(library)))
ops = op_def_pb2.OpList(op=[op for op in defined.op if "SKIP" not in api_defs.get(op.name, "")])
module = load_library._pywrap_python_op_gen.GetPythonWrappers(ops.SerializeToString()).decode()

loaded = tf.load_op_library(library)
exports = ["", "from tensorflow.python.ops import gen_tree_ops as _tree_ops"]
for op in ops.op:
    exports.append(f"raw_ops.{op.name} = _tree_ops.{op.name}")
    if "HIDDEN" not in api_defs.get(op.name, ""):
        function = getattr(loaded, op.name).__name__
        exports.append(f"{function} = _tree_ops.{function}")
print(json.dumps({"module": module, "exports": "\n".join(exports) + "\n"}))
