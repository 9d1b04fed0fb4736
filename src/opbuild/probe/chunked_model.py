"""Finds the parts of a chunked SavedModel that can name an op.

The last record of saved_model.cpb is a ChunkMetadata message. It says where each other record
belongs in the SavedModel. TensorFlow's wheel has no Python classes for it, so it is read here.
"""

from collections import defaultdict
from typing import Any, Dict, Iterator, List, Optional, Tuple

from .capi import read_varint
from .riegeli import Reader

# For each message on the way to an op's name: the types of the fields that lead on, by number.
FIELDS = {
    "SavedModel": {2: "MetaGraphDef"},
    "MetaGraphDef": {2: "GraphDef"},
    "GraphDef": {1: "NodeDef", 2: "FunctionDefLibrary"},
    "FunctionDefLibrary": {1: "FunctionDef"},
    "FunctionDef": {3: "NodeDef"},
    "NodeDef": {},
}
VARINT, LENGTH_DELIMITED = 0, 2


def parts(reader: Reader) -> Iterator[Tuple[str, bytes]]:
    """Yield (message type, bytes) for each part that can name an op. Constants are not read."""
    metadata = fields(reader.last_record())
    positions = [last(fields(info)[3], 0) for info in metadata[2]]  # ChunkInfo.offset
    pending = [("SavedModel", message) for message in metadata[3]]
    while pending:
        kind, serialized = pending.pop()
        message = fields(serialized)  # A ChunkedMessage: a chunk's index, and its chunked fields.
        for index in message[1]:
            yield kind, reader.record_at(positions[index])
        for field in map(fields, message[2]):
            inner = kind_at(kind, field[1])
            if inner:
                pending += [(inner, each) for each in field[3]]


def kind_at(kind: str, path: List[bytes]) -> Optional[str]:
    """Follow a path of FieldIndex messages. Return None if it leads away from the ops' names."""
    for step in path:
        for number in fields(step)[1]:  # The other steps are indexes and map keys.
            if number not in FIELDS[kind]:
                return None
            kind = FIELDS[kind][number]
    return kind


def fields(message: bytes) -> Dict[int, List[Any]]:
    """Return the values of each field of a message that has only integers and messages."""
    found: Dict[int, List[Any]] = defaultdict(list)
    position = 0
    while position < len(message):
        tag, position = read_varint(message, position)
        value, position = read_varint(message, position)
        if tag & 7 == VARINT:
            found[tag >> 3].append(value)
        elif tag & 7 == LENGTH_DELIMITED:
            found[tag >> 3].append(message[position : position + value])
            position += value
        else:
            raise ValueError("its last record does not describe the chunks")
    return found


def last(values: List[int], default: int) -> int:
    return values[-1] if values else default
