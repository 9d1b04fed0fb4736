"""Reading the names of the custom ops in a .tflite file, without reading its weights."""

import mmap
import struct
from dataclasses import dataclass
from pathlib import Path

FLEX_PREFIX = "Flex"
"""A custom op with this prefix is a TensorFlow op, which the Flex delegate runs."""
INTERPRETERS_OWN = ("AudioSpectrogram", "Mfcc", "NumericVerify", "TFLite_Detection_PostProcess")
"""The custom ops for which every stock interpreter has a kernel."""
# Field numbers in TensorFlow's schema.fbs: Model.operator_codes and OperatorCode.custom_code.
_OPERATOR_CODES, _CUSTOM_CODE = 1, 1
_LONGEST_NAME = 1024


def custom_ops(path: Path) -> list[str]:
    """Return the names of a model's custom ops. Raise ValueError if the file is damaged."""
    with path.open("rb") as stream:
        if stream.read(8)[4:] != b"TFL3":
            raise ValueError("it does not have the identifier TFL3")
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return _custom_ops(_FlatBuffer(content))


@dataclass(frozen=True)
class _FlatBuffer:
    content: mmap.mmap

    def bytes_at(self, position: int, size: int) -> bytes:
        if not 0 <= position <= len(self.content) - size:
            raise ValueError("it refers to data beyond its end")
        return self.content[position : position + size]

    def number(self, position: int, layout: str = "<I") -> int:
        return int(struct.unpack(layout, self.bytes_at(position, struct.calcsize(layout)))[0])

    def follow(self, position: int) -> int:
        return position + self.number(position)

    def field(self, table: int, index: int) -> int | None:
        """Return the position of the string or vector in a table's field, if the field is set."""
        vtable = table - self.number(table, "<i")
        entry = 4 + 2 * index
        offset = self.number(vtable + entry, "<H") if entry < self.number(vtable, "<H") else 0
        return self.follow(table + offset) if offset else None


def _custom_ops(buffer: _FlatBuffer) -> list[str]:
    codes = buffer.field(buffer.follow(0), _OPERATOR_CODES)
    if codes is None:
        return []
    count = buffer.number(codes)
    if count > 1 << 16:
        raise ValueError(f"it claims to have {count} kinds of op")
    names = set()
    for index in range(count):
        if name := buffer.field(buffer.follow(codes + 4 + 4 * index), _CUSTOM_CODE):
            size = min(buffer.number(name), _LONGEST_NAME)
            names.add(buffer.bytes_at(name + 4, size).decode(errors="replace"))
    return sorted(names - {""})
