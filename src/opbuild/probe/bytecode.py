"""Caches the bytecode of installed packages in an archive. Needs Python 3.7 or later.

Each module's bytecode is stored under the hash of its source. So any venv can use the archive, and
a module never gets the bytecode of a different version.
"""

import csv
import hashlib
import importlib.util
import io
import marshal
import multiprocessing
import os
import struct
import warnings
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import List, Optional

from . import Save

_SOURCES_PER_TASK = 16


def pack(save: Save, records: List[str], archive: str, jobs: int) -> None:
    """Compile the modules that these RECORD files list, in parallel, into an archive."""
    by_entry = {}
    for record in records:
        for path in listed_sources(record):
            by_entry[entry_name(Path(path).read_bytes())] = path
    # Use fork, because a spawned worker could not import this module.
    pool = ProcessPoolExecutor(jobs, mp_context=multiprocessing.get_context("fork"))
    with pool, zipfile.ZipFile(archive, "w") as packed:
        compiled = pool.map(compile_file, by_entry.values(), chunksize=_SOURCES_PER_TASK)
        for name, code in zip(by_entry, compiled):
            if code:
                packed.writestr(zipfile.ZipInfo(name), code)


def unpack(save: Save, records: List[str], archive: str) -> None:
    """Write a .pyc file for each module in these RECORD files, and list it there as pip does."""
    with zipfile.ZipFile(archive) as packed:
        for record in records:
            written = []
            for path in listed_sources(record):
                code = find_code(path, packed)
                if code:
                    written.append(write_bytecode(path, code))
            add_to_record(record, written)


def listed_sources(record: str) -> List[str]:
    """Return the paths of the modules in a RECORD file."""
    with open(record, encoding="utf-8", newline="") as stream:
        names = [row[0] for row in csv.reader(stream) if row and row[0].endswith(".py")]
    paths = [os.path.join(site_of(record), name) for name in names]
    return [os.path.normpath(path) for path in paths if os.path.isfile(path)]


def site_of(record: str) -> str:
    return os.path.dirname(os.path.dirname(record))


def entry_name(source: bytes) -> str:
    return hashlib.sha256(importlib.util.MAGIC_NUMBER + source).hexdigest()


def find_code(path: str, packed: zipfile.ZipFile) -> Optional[bytes]:
    try:
        return packed.read(entry_name(Path(path).read_bytes()))
    except KeyError:
        return compile_file(path)


def compile_file(path: str) -> Optional[bytes]:
    """Return a module's marshalled bytecode, or None if this Python cannot compile it."""
    warnings.simplefilter("ignore")
    try:
        source = Path(path).read_bytes()
        # On import, Python replaces this file name with the module's real path.
        code = compile(source, os.path.basename(path), "exec", dont_inherit=True, optimize=0)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return marshal.dumps(code)


def write_bytecode(source: str, code: bytes) -> str:
    """Write a module's .pyc file, which holds the source's mtime and size. Return its path."""
    status = os.stat(source)
    stamp = struct.pack("<3I", 0, int(status.st_mtime) % 2**32, status.st_size % 2**32)
    path = importlib.util.cache_from_source(source, optimization="")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_atomically(path, importlib.util.MAGIC_NUMBER + stamp + code)
    return path


def add_to_record(record: str, paths: List[str]) -> None:
    with open(record, encoding="utf-8", newline="") as stream:
        rows = list(csv.reader(stream))
    rows += [[os.path.relpath(path, site_of(record)), "", ""] for path in paths]
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    write_atomically(record, text.getvalue().encode())


def write_atomically(path: str, content: bytes) -> None:
    """Write via a temporary file, because a half-written .pyc would break every later import."""
    temporary = path + ".tmp"
    Path(temporary).write_bytes(content)
    os.replace(temporary, path)
