"""Keeping a cache folder under a size, by removing what was used longest ago."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import disk
from opbuild.engine.gate import Gate

# Evicting a little more than is needed spares the next runs the work.
_TRIM_TO = 0.8


@dataclass(frozen=True, order=True)
class _Item:
    used_at: float
    size: int
    path: Path


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def evict(paths: Iterable[Path], limit: int, gate: Gate, *, in_use_since: float) -> int:
    """Remove some of these files or flat folders, and return the size of the rest.

    What has been used since `in_use_since` goes only to get under the limit itself.
    """
    items = []
    for path in paths:
        with suppress(OSError):  # Another run has just evicted it.
            items.append(_Item(path.stat().st_mtime, _size(path), path))
    total = sum(item.size for item in items)
    if total <= limit:
        return total
    for item in sorted(items):
        is_in_use = item.used_at >= in_use_since
        if total <= limit * _TRIM_TO or (is_in_use and total <= limit):
            break
        with suppress(OSError):
            gate.remove(item.path)
            disk.remove_if_empty(item.path.parent)
        total -= item.size
    return total


def _size(path: Path) -> int:
    if path.is_dir():
        return sum(file.stat().st_size for file in path.iterdir())
    return path.stat().st_size
