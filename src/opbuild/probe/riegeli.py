"""Reads the records of a Riegeli file, which is the container of a chunked SavedModel.

The file is a sequence of chunks, each with some records. A block header interrupts that sequence
every 64 KiB. Hashes are not checked.
"""

import ctypes
import os
import struct
from typing import BinaryIO, Callable, Dict, List, NamedTuple, Tuple

from .capi import read_varint

SIGNATURE = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"
BLOCK, BLOCK_HEADER = 1 << 16, 24
# The size of the data, the type and the number of records in one word, and the records' size.
CHUNK_HEADER = struct.Struct("<8xQ8xQQ")
SIMPLE, TRANSPOSED = ord("r"), ord("t")
LARGEST_CHUNK = 1 << 32

Decompress = Callable[[int, bytes, int], bytes]
"""Takes the letter of a compression method, the compressed bytes, and their size once unpacked."""


class Chunk(NamedTuple):
    start: int
    data_start: int
    data_size: int
    records: int


class Reader:
    """Reads only the chunks whose records are asked for. Raises ValueError for a damaged file."""

    def __init__(self, stream: BinaryIO, decompress: Decompress) -> None:
        self._stream = stream
        self._size = stream.seek(0, os.SEEK_END)
        self._decompress = decompress
        self._decoded: Dict[Chunk, List[bytes]] = {}
        stream.seek(0)
        if stream.read(len(SIGNATURE)) != SIGNATURE:
            raise ValueError("it is not a Riegeli file")
        self._chunks = self._find_chunks()
        if not self._chunks:
            raise ValueError("it has no records")

    def last_record(self) -> bytes:
        return self._records(self._chunks[-1])[-1]

    def record_at(self, position: int) -> bytes:
        """Return a record by its position: its chunk's start, plus its index in the chunk."""
        for chunk in self._chunks:
            if 0 <= position - chunk.start < chunk.records:
                return self._records(chunk)[position - chunk.start]
        raise ValueError("it has no record at position %d" % position)

    def _find_chunks(self) -> List[Chunk]:
        chunks = []
        start = 0
        while start < self._size:
            header, data_start = self._read(start, CHUNK_HEADER.size)
            data_size, word, _ = CHUNK_HEADER.unpack(header)
            kind, records = word & 0xFF, word >> 8
            if kind not in b"smprt":
                raise ValueError("it has no chunk at position %d" % start)
            if kind == TRANSPOSED:
                raise NotImplementedError("its records are transposed")
            if kind == SIMPLE and records:
                chunks.append(Chunk(start, data_start, data_size, records))
            # Padding gives a chunk at least one byte for each record.
            start = max(position_after(data_start, data_size), chunk_boundary(start + records))
        if start > self._size:
            raise ValueError("it is truncated")
        return chunks

    def _read(self, position: int, size: int) -> Tuple[bytes, int]:
        """Return `size` bytes without the block headers among them, and the position after them."""
        end = position_after(position, size)
        if end > self._size:
            raise ValueError("it is truncated")
        parts = []
        while position < end:
            if position % BLOCK == 0:
                position += BLOCK_HEADER
            self._stream.seek(position)
            parts.append(self._stream.read(min(end - position, BLOCK - position % BLOCK)))
            position += len(parts[-1])
        return b"".join(parts), end

    def _records(self, chunk: Chunk) -> List[bytes]:
        if chunk not in self._decoded:
            data, _ = self._read(chunk.data_start, chunk.data_size)
            sizes_size, start = read_varint(data, 1)
            sizes = self._unpack(data[0], data[start : start + sizes_size])
            values = self._unpack(data[0], data[start + sizes_size :])
            records, in_sizes, in_values = [], 0, 0
            for _ in range(chunk.records):
                size, in_sizes = read_varint(sizes, in_sizes)
                records.append(values[in_values : in_values + size])
                in_values += size
            self._decoded = {chunk: records}  # Keep only one chunk, since it may be gigabytes.
        return self._decoded[chunk]

    def _unpack(self, method: int, data: bytes) -> bytes:
        if not method:
            return data
        size, start = read_varint(data, 0)
        if size > LARGEST_CHUNK:
            raise ValueError("one of its chunks claims to have %d bytes" % size)
        return self._decompress(method, data[start:], size)


def position_after(position: int, size: int) -> int:
    """Return where `size` bytes end, if they start at `position` and skip the block headers."""
    usable = BLOCK - BLOCK_HEADER
    headers = (size + (position + usable - 1) % BLOCK) // usable
    return position + size + headers * BLOCK_HEADER


def chunk_boundary(position: int) -> int:
    """Return the first position from here on at which a chunk may start."""
    in_block = position % BLOCK
    return position + BLOCK_HEADER + 1 - in_block if 0 < in_block <= BLOCK_HEADER else position


def decompressor(library: ctypes.CDLL) -> Decompress:
    """Return a function that uses the Brotli or Zstandard decoder in TensorFlow's framework."""

    def decompress(method: int, data: bytes, size: int) -> bytes:
        name = {ord("b"): "BrotliDecoderDecompress", ord("z"): "ZSTD_decompress"}.get(method)
        if not name or not hasattr(library, name):
            raise NotImplementedError("this TensorFlow has no decoder for its compression")
        decode = library[name]
        output = ctypes.create_string_buffer(size)
        given, room = ctypes.c_size_t(len(data)), ctypes.c_size_t(size)
        if method == ord("b"):
            is_whole = decode(given, data, ctypes.byref(room), output) == 1 and room.value == size
        else:
            decode.restype = ctypes.c_size_t
            is_whole = decode(output, room, data, given) == size
        if not is_whole:
            raise ValueError("one of its chunks does not decompress")
        return output.raw

    return decompress
