"""Wrappers for stdout and stderr that store write errors, so that these cannot stop a build."""

import io
import os
import select
import sys
from dataclasses import dataclass, field
from typing import Any, TextIO

_STDOUT, _STDERR = 1, 2


@dataclass
class Transcript:
    """A copy of all output, as (file descriptor, data) pairs. `pieces` is None after `abandon`."""

    pieces: list[tuple[int, bytes]] | None = field(default_factory=list)

    def add(self, descriptor: int, data: bytes) -> None:
        if self.pieces is not None:
            self.pieces.append((descriptor, data))

    def abandon(self) -> None:
        self.pieces = None


class OutputFile(io.FileIO):
    """An output file that stores its first write error in `error`, and discards later writes."""

    error: OSError | None = None

    def __init__(self, descriptor: int, transcript: Transcript) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._transcript = transcript

    def write(self, data: Any) -> int:
        while self.error is None:
            try:
                written = os.write(self.fileno(), data)
                self._transcript.add(self.fileno(), bytes(data[:written]))
                return written
            except BlockingIOError:  # The parent left a pipe non-blocking, and it is full.
                select.select([], [self], [])
            except OSError as error:
                self.error = error
                self._transcript.abandon()
        return len(data)


def install(transcript: Transcript) -> OutputFile:
    """Redirect `sys.stdout` and `sys.stderr` through `OutputFile`s, and return stdout's file."""
    _reserve_closed_descriptors()
    stdout = OutputFile(_STDOUT, transcript)
    stderr = OutputFile(_STDERR, transcript)
    sys.stdout = _text_stream(stdout, sys.stdout)
    sys.stderr = _text_stream(stderr, sys.stderr)
    return stdout


def _reserve_closed_descriptors() -> None:
    """Open /dev/null on each closed descriptor from 0 to 2, so that no other file gets the output.

    The placeholder is read-only and not inherited, so it still behaves like a closed descriptor.
    """
    descriptor = os.open(os.devnull, os.O_RDONLY)
    while descriptor <= _STDERR:
        descriptor = os.open(os.devnull, os.O_RDONLY)
    os.close(descriptor)


def _text_stream(file: OutputFile, original: TextIO | None) -> TextIO:
    """Return a text stream on `file`, with the same encoding as the `original` stream."""
    encoding = original.encoding if original else "utf-8"
    buffer = io.BufferedWriter(file)
    return io.TextIOWrapper(buffer, encoding, errors="backslashreplace", line_buffering=True)
