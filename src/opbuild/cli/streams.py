"""Standard streams whose failure is remembered and not raised, so that it cannot end a build."""

import errno
import io
import os
import select
import sys
from dataclasses import dataclass, field
from typing import Any, TextIO

_STDOUT, _STDERR = 1, 2


@dataclass
class Transcript:
    """All that has been written, each piece with its descriptor. None once it is abandoned."""

    pieces: list[tuple[int, bytes]] | None = field(default_factory=list)

    def add(self, descriptor: int, data: bytes) -> None:
        if self.pieces is not None:
            self.pieces.append((descriptor, data))

    def abandon(self) -> None:
        self.pieces = None


class OutputFile(io.FileIO):
    """An output that keeps its first error in `error`, and discards all that follows it."""

    error: OSError | None = None

    def __init__(self, descriptor: int, transcript: Transcript) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._transcript = transcript

    @property
    def has_no_reader(self) -> bool:
        """Whether the output failed because it was closed, as by `>&-` or `| head`."""
        return self.error is not None and self.error.errno in (errno.EBADF, errno.EPIPE)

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
    """Put `sys.stdout` and `sys.stderr` on an `OutputFile` each, and return that of stdout."""
    _reserve_closed_descriptors()
    stdout = OutputFile(_STDOUT, transcript)
    stderr = OutputFile(_STDERR, transcript)
    sys.stdout = _text_stream(stdout, sys.stdout)
    sys.stderr = _text_stream(stderr, sys.stderr)
    return stdout


def _reserve_closed_descriptors() -> None:
    """Occupy any of 0, 1 and 2 that is closed, or the next file opened would receive the output.

    The placeholder is read-only and is not inherited, so it still behaves as a closed one.
    """
    descriptor = os.open(os.devnull, os.O_RDONLY)
    while descriptor <= _STDERR:
        descriptor = os.open(os.devnull, os.O_RDONLY)
    os.close(descriptor)


def _text_stream(file: OutputFile, original: TextIO | None) -> TextIO:
    """Return a text stream on `file`, in the encoding that Python chose for the original."""
    encoding = original.encoding if original else "utf-8"
    buffer = io.BufferedWriter(file)
    return io.TextIOWrapper(buffer, encoding, errors="backslashreplace", line_buffering=True)
