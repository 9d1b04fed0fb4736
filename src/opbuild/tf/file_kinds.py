"""Recognising what kind of file a user has, by its content first, and then by its name."""

import re
from enum import Enum, auto
from pathlib import Path

from opbuild.tools import archives

MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt", "saved_model.cpb")
"""The names of a SavedModel's graph, in the order in which TensorFlow looks for them."""
KERAS_FILES = ("config.json", "metadata.json")


class Kind(Enum):
    LIBRARY = auto()
    WHEEL = auto()
    KERAS = auto()
    HDF5 = auto()
    LITE = auto()
    GRAPH = auto()
    TEXT_GRAPH = auto()
    CHUNKED_GRAPH = auto()
    ARCHIVE = auto()


_STARTS = {
    rb"\x7fELF|!<arch>": Kind.LIBRARY,
    rb"....TFL3": Kind.LITE,
    rb"\x89HDF\r\n\x1a\n": Kind.HDF5,
    rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": Kind.CHUNKED_GRAPH,  # A Riegeli file.
    rb"\x08\x01\x12": Kind.GRAPH,  # The schema's version, and the start of the first MetaGraphDef.
    rb"\s*(saved_model_schema_version:|meta_graphs \{|node \{)": Kind.TEXT_GRAPH,
    rb"\x1f\x8b|\xfd7zXZ|BZh[1-9]|\x28\xb5\x2f\xfd|.{257}ustar": Kind.ARCHIVE,
}
_SUFFIXES = {
    ".whl": Kind.WHEEL,
    ".keras": Kind.KERAS,
    ".tflite": Kind.LITE,
    ".pb": Kind.GRAPH,
    ".pbtxt": Kind.TEXT_GRAPH,
    ".cpb": Kind.CHUNKED_GRAPH,
    ".zip": Kind.ARCHIVE,
}


def of_file(path: Path) -> Kind | None:
    """Return a regular file's kind. A damaged file has the kind that its name claims, if any."""
    with path.open("rb") as stream:
        start = stream.read(512)
    for pattern, kind in _STARTS.items():
        if re.match(pattern, start, re.DOTALL):
            return kind
    if start.startswith(b"PK") and (zipped := _of_zip(path)):
        return zipped
    return _SUFFIXES.get(path.suffix.lower())


def _of_zip(path: Path) -> Kind | None:
    try:
        with archives.open_zip(path) as archive:
            names = archive.namelist()
    except ValueError:
        return None if path.suffix.lower() in _SUFFIXES else Kind.ARCHIVE
    if any(map(archives.WHEEL_MEMBER.fullmatch, names)):
        return Kind.WHEEL
    if set(KERAS_FILES) <= set(names):
        return Kind.KERAS
    return Kind.ARCHIVE


def is_git_lfs_pointer(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(64).startswith(b"version https://git-lfs")
