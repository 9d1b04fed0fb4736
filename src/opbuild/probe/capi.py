"""Calls TensorFlow's C API through ctypes. It loads ten times faster than `import tensorflow`."""

import ctypes
import os
from collections import Counter
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, Iterator, List, Optional, Sequence, Tuple

# The library that contains the C API, in new and in old TensorFlow releases.
LIBRARY = "libtensorflow_cc.so.2"
OLD_LIBRARY = "python/_pywrap_tensorflow_internal.so"
FIELD_ONE_TAG = b"\x0a"

Inputs = Sequence[Tuple[int, bool]]
"""For each input of an op: its dtype, and whether the input is a list of tensors."""


class Buffer(ctypes.Structure):
    """A TF_Buffer."""

    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))

    def messages(self) -> List[bytes]:
        """Return the items of the serialized OpList or KernelList that the buffer holds."""
        return list(leading_fields(ctypes.string_at(self.data, self.length)))


class TfOutput(ctypes.Structure):
    """A TF_Output: one tensor of a graph."""

    _fields_ = (("operation", c_void_p), ("index", c_int))


def leading_fields(message: bytes) -> Iterator[bytes]:
    """Yield the field 1 values at the start of a protobuf: a list's items, or an op's name."""
    position = 0
    while message.startswith(FIELD_ONE_TAG, position):
        size, start = read_varint(message, position + 1)
        position = start + size
        yield message[start:position]


def read_varint(message: bytes, position: int) -> Tuple[int, int]:
    """Return the variable-length integer at a position, and the position after it."""
    value = 0
    shift = 0
    while True:
        byte = message[position]
        position += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if not byte & 0x80:
            return value, position


class CApi:
    """The C API of the TensorFlow that is installed in a folder."""

    def __init__(self, folder: str, mode: int = os.RTLD_LOCAL) -> None:
        path = os.path.join(folder, LIBRARY)
        old_path = os.path.join(folder, OLD_LIBRARY)
        if not os.path.exists(path) and os.path.exists(old_path):
            path = old_path
        self._library = ctypes.CDLL(path, mode)
        self._status = self._new("TF_NewStatus")

    def kernels(self) -> "Counter[bytes]":
        """Return every registered KernelDef, serialized, with its number of registrations."""
        address = self._new("TF_GetAllRegisteredKernels", self._status).value
        return Counter(Buffer.from_address(address or 0).messages())

    def load(self, path: str) -> Optional[List[bytes]]:
        """Load a library. Return the OpDefs that TensorFlow accepts, or None if it fails."""
        handle = self._new("TF_LoadLibrary", os.fsencode(path), self._status)
        if not self._ok():
            return None
        op_list: Buffer = self._call(Buffer, "TF_GetOpList", handle)
        return op_list.messages()

    def knows_output_rank(self, name: str, inputs: Inputs, rank: int) -> Optional[bool]:
        """Return whether an op's shape function infers any output's rank from inputs of `rank`.

        Return None if the op cannot be built from such inputs and its default attributes.
        """
        graph = self._new("TF_NewGraph")
        description = self._new("TF_NewOperation", graph, name.encode(), b"op")
        for number, (dtype, is_list) in enumerate(inputs):
            tensor = self._placeholder(graph, b"input%d" % number, dtype, rank)
            if not self._ok():
                return None
            if is_list:
                self._call(None, "TF_AddInputList", description, (TfOutput * 2)(tensor, tensor), 2)
            else:
                self._call(None, "TF_AddInput", description, tensor)

        op = self._new("TF_FinishOperation", description, self._status)
        if b"No shape inference function" in self._call(c_char_p, "TF_Message", self._status):
            return False
        if not self._ok():
            return None
        output_count = self._call(c_int, "TF_OperationNumOutputs", op)
        if not output_count:
            return None
        return any(self._has_rank(graph, TfOutput(op, index)) for index in range(output_count))

    def _placeholder(self, graph: c_void_p, name: bytes, dtype: int, rank: int) -> TfOutput:
        """Add a placeholder to a graph. `rank` is at most 4, and every dimension has size 2."""
        description = self._new("TF_NewOperation", graph, b"Placeholder", name)
        dimensions = (c_int64 * 4)(2, 2, 2, 2)
        self._call(None, "TF_SetAttrType", description, b"dtype", dtype)
        self._call(None, "TF_SetAttrShape", description, b"shape", dimensions, rank)
        return TfOutput(self._new("TF_FinishOperation", description, self._status), 0)

    def _has_rank(self, graph: c_void_p, tensor: TfOutput) -> bool:
        rank: int = self._call(c_int, "TF_GraphGetTensorNumDims", graph, tensor, self._status)
        return rank >= 0

    def _ok(self) -> bool:
        """Return whether the last C call that was given `self._status` succeeded."""
        return not self._call(c_int, "TF_GetCode", self._status)

    def _new(self, name: str, *arguments: Any) -> c_void_p:
        """Call a C function that returns a pointer."""
        return c_void_p(self._call(c_void_p, name, *arguments))

    def _call(self, returns: Any, name: str, *arguments: Any) -> Any:
        function = self._library[name]
        function.restype = returns
        return function(*arguments)
