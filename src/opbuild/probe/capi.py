"""TensorFlow's C API through ctypes. It loads in a tenth of the time that the import takes."""

import ctypes
import faulthandler
import os
import signal
from collections import Counter
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, Iterator, List, Optional, Sequence, Tuple

LIBRARIES = ("libtensorflow_cc.so.2", "python/_pywrap_tensorflow_internal.so")
Inputs = Sequence[Tuple[int, bool]]
"""For each input of an op, a dtype and whether it is a list."""


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))

    def messages(self) -> List[bytes]:
        return list(leading_fields(ctypes.string_at(self.data, self.length)))


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def leading_fields(message: bytes) -> Iterator[bytes]:
    """The values of a protocol buffer's field 1: the items of a list, or the name of an op."""
    at = 0
    while message[at : at + 1] == b"\x0a":
        size = shift = 0
        while shift == 0 or message[at] & 0x80:
            at += 1
            size, shift = size | (message[at] & 0x7F) << shift, shift + 7
        yield message[at + 1 : at + 1 + size]
        at += 1 + size


class CApi:
    def __init__(self, folder: str, mode: int = os.RTLD_LOCAL) -> None:
        paths = [os.path.join(folder, name) for name in LIBRARIES]
        self._library = ctypes.CDLL(next(filter(os.path.exists, paths), paths[0]), mode)
        self._status = self._new("TF_NewStatus")

    def kernels(self) -> "Counter[bytes]":
        """A multiset: a kernel that is registered twice gives two identical messages."""
        address = self._new("TF_GetAllRegisteredKernels", self._status).value
        return Counter(Buffer.from_address(address or 0).messages())

    def load(self, path: str) -> Optional[List[bytes]]:
        """The ops that TensorFlow accepts from a library; None if it does not load."""
        handle = self._new("TF_LoadLibrary", os.fsencode(path), self._status)
        return self._call(Buffer, "TF_GetOpList", handle).messages() if self._ok() else None

    def shapeless(self, plans: Sequence[Tuple[str, Inputs]]) -> List[str]:
        """The ops whose outputs have an unknown rank, whatever the rank of their inputs.

        The inputs are made up, so a shape function that crashes on them is not at fault: a forked
        process takes that risk.
        """
        reader, writer = os.pipe()
        if os.fork() == 0:
            try:
                faulthandler.disable()
                signal.alarm(10)
                for name, inputs in plans:
                    if {self._knows_rank(name, inputs, n) for n in range(5)} - {None} == {False}:
                        os.write(writer, name.encode() + b"\n")
                os.close(writer)
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader) as stream:
            return stream.read().split()

    def _knows_rank(self, name: str, inputs: Inputs, rank: int) -> Optional[bool]:
        """None where the op cannot be built from inputs of this rank and default attributes."""
        graph = self._new("TF_NewGraph")
        node = self._new("TF_NewOperation", graph, name.encode(), b"op")
        for number, (dtype, is_list) in enumerate(inputs):
            source = self._new("TF_NewOperation", graph, b"Placeholder", b"input%d" % number)
            self._call(None, "TF_SetAttrType", source, b"dtype", dtype)
            self._call(None, "TF_SetAttrShape", source, b"shape", (c_int64 * 4)(2, 2, 2, 2), rank)
            tensor = Output(self._new("TF_FinishOperation", source, self._status), 0)
            if not self._ok():
                return None
            if is_list:
                self._call(None, "TF_AddInputList", node, (Output * 2)(tensor, tensor), 2)
            else:
                self._call(None, "TF_AddInput", node, tensor)
        op = self._new("TF_FinishOperation", node, self._status)
        if b"No shape inference function" in self._call(c_char_p, "TF_Message", self._status):
            return False
        outputs = range(self._call(c_int, "TF_OperationNumOutputs", op) if self._ok() else 0)
        ranks = [
            self._call(c_int, "TF_GraphGetTensorNumDims", graph, Output(op, index), self._status)
            for index in outputs
        ]
        return max(ranks) >= 0 if ranks else None

    def _ok(self) -> bool:
        return not self._call(c_int, "TF_GetCode", self._status)

    def _new(self, name: str, *arguments: Any) -> c_void_p:
        return c_void_p(self._call(c_void_p, name, *arguments))

    def _call(self, returns: Any, name: str, *arguments: Any) -> Any:
        function = self._library[name]
        function.restype = returns
        return function(*arguments)
