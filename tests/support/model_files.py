"""Writers of small model files, for the formats that no installed TensorFlow can write."""

import json
import struct
import zipfile

BLOCK = 1 << 16
_RIEGELI_START = bytes.fromhex(
    "83af70d10d884a3f 0000000000000000 4000000000000000 91bac23c9287e1a9"
    "0000000000000000 e19f13c0e9b1c372 7300000000000000 0000000000000000"
)


def varint(number):
    encoded = b""
    while number >= 0x80:
        encoded += bytes([number & 0x7F | 0x80])
        number >>= 7
    return encoded + bytes([number])


def field(number, value):
    """Serialise one field of a protobuf message: an integer, or else bytes."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def stored_as_brotli(data):
    """Return a Brotli stream of one uncompressed block, which holds up to 64 KiB."""
    header = (len(data) - 1) << 4 | 1 << 20
    return header.to_bytes(3, "little") + data + b"\x03"


class RiegeliFile:
    """Follows Riegeli's specification, except that every hash is zero."""

    def __init__(self, with_brotli=False):
        self.content = bytearray(_RIEGELI_START)
        self._with_brotli = with_brotli

    def add(self, *records):
        """Append one chunk, and return the position of its first record."""
        start = len(self.content)
        sizes, values = b"".join(varint(len(each)) for each in records), b"".join(records)
        header_end = struct.pack("<8xQQ", ord("r") | len(records) << 8, len(values))
        if self._with_brotli:
            sizes, values = (varint(len(each)) + stored_as_brotli(each) for each in (sizes, values))
        data = (b"b" if self._with_brotli else b"\0") + varint(len(sizes)) + sizes + values
        for byte in struct.pack("<8xQ", len(data)) + header_end + data:
            if len(self.content) % BLOCK == 0:
                self.content += b"\xee" * 24
            self.content.append(byte)
        return start


def chunked_model(parts, with_brotli=False):
    """Return a saved_model.cpb. `parts` pairs each path of field numbers with its record."""
    file = RiegeliFile(with_brotli)
    metadata, root = b"", b""
    for index, (numbers, record) in enumerate(parts):
        metadata += field(2, field(3, file.add(record)))
        steps = [step for number in numbers for step in (field(1, number), field(3, 0))]
        path = b"".join(field(1, step) for step in steps)
        root += field(2, path + field(3, field(1, index))) if index else field(1, 0)
    file.add(metadata + field(3, root))
    return bytes(file.content)


def lite_model(*custom_ops):
    """Return a .tflite file that has only its table of op codes. None is a built-in op."""
    vtables = struct.pack("<8H", 8, 8, 0, 4, 4, 8, 0, 0)  # One with field 1, and one with no field.
    tables_start = 36 + 4 * len(custom_ops)
    offsets, tables = b"", b""
    for name in custom_ops:
        position = tables_start + len(tables)
        offsets += struct.pack("<I", position - 36 - len(offsets))
        text = (name or "").encode()
        tables += struct.pack("<iII", position - (8 if name else 16), 4, len(text))
        tables += text + bytes(4 - len(text) % 4)
    root = struct.pack("<iII", 16, 4, len(custom_ops))
    return struct.pack("<I4s", 24, b"TFL3") + vtables + root + offsets + tables


def write_keras(path, *layers, version="3.1.0"):
    config = {"module": "keras", "class_name": "Sequential", "config": {"layers": layers}}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("config.json", json.dumps(config))
        archive.writestr("metadata.json", json.dumps({"keras_version": version}))
    return path
