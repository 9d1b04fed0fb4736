"""A project's precompiled headers, and the process that builds one in the background.

KEY/prefix.h       the directives
KEY/prefix.h.gch   what the compiler makes of them; gcc and clang both look for it there
KEY/record         what it read, written last; or why it cannot be used
"""

import fcntl
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files, reaper, records, typed_json
from opbuild.engine.records import Record
from opbuild.engine.world import World
from opbuild.tools.cxx import compiler, includes
from opbuild.tools.cxx.compiler import Compiler

_MISFORTUNE = re.compile("Killed|Terminated|No space left|memory exhausted|out of memory")
_MOST_BYTES = 2 << 30


@dataclass(frozen=True)
class Order:
    """All that the builder needs to know."""

    folder: Path
    root: Path
    compiler: Compiler
    flags: Sequence[str]
    is_clang: bool
    search: Sequence[str]
    covered: str
    """Files below this path are in the key, and need no recording."""

    @property
    def header(self) -> Path:
        return self.folder / "prefix.h"

    @property
    def binary(self) -> Path:
        return self.folder / "prefix.h.gch"

    @property
    def text_only(self) -> Path:
        """A copy of the header with no binary beside it, for the preprocessor."""
        return self.folder / "text.h"

    def record(self) -> Record | None:
        return records.read(self.folder / "record")


class Shelf:
    """The folder of them all. One builder at a time holds its lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def start(self, order: Order, prefix: str) -> bool:
        """Start building, unless another is being built. Nothing waits for it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._make_room(order.folder)
            for path in (order.header, order.text_only):
                files.write(path, prefix)
            argv = [sys.executable, "-m", __name__, json.dumps(typed_json.to_json(Order, order))]
            # The shell ends at once, so that the builder is nobody's child to wait for.
            shell = ["sh", "-c", 'nice -n 19 "$@" & echo $$ > builder', "sh", *argv]
            quiet = subprocess.DEVNULL
            subprocess.run(
                shell,
                cwd=self.folder,
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
                pass_fds=[descriptor],
                start_new_session=True,
                check=False,
            )
        except OSError:
            return False
        finally:
            os.close(descriptor)
        return True

    def is_building(self) -> bool:
        try:
            descriptor = os.open(self.folder, os.O_RDONLY)
        except OSError:
            return False
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
        return False

    def erase(self) -> None:
        """Stop the builder, and remove everything."""
        group = files.read_text(self.folder / "builder").strip()
        if group.isdigit() and self.is_building():
            reaper.end_groups([int(group)])
            deadline = time.monotonic() + 5
            while self.is_building() and time.monotonic() < deadline:
                time.sleep(0.02)
        files.remove(self.folder)

    def _make_room(self, wanted: Path) -> None:
        files.remove(wanted)
        total = 0
        folders = [path for path in self.folder.iterdir() if path.is_dir()]
        for folder in sorted(folders, key=lambda path: path.stat().st_mtime, reverse=True):
            total += sum(path.stat().st_size for path in folder.iterdir())
            if total > _MOST_BYTES:
                files.remove(folder)


def build(order: Order) -> Record:
    def run(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
        # In this process's own group, which is what `erase` ends.
        command = order.compiler.command([*order.flags, *arguments], order.root)
        return subprocess.run(
            command.words,
            cwd=command.cwd,
            env=command.environment,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )

    # The source reads its directives again after the header, and that must change nothing.
    text, macros = ["-x", "c++", str(order.text_only)], ["-E", "-dM"]
    once, twice = run(*macros, *text), run(*macros, "-include", order.text_only, *text)
    if sorted(once.stdout.splitlines()) != sorted(twice.stdout.splitlines()):
        return Record(
            untrusted_reason="its leading directives do something else when they are read twice"
        )
    depfile, started_ns = order.folder / "prefix.d", order.text_only.stat().st_ctime_ns
    clang = ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"] * order.is_clang
    done = run(
        *clang,
        "-MD",
        "-MT",
        "pch",
        "-MF",
        depfile,
        "-x",
        "c++-header",
        order.header,
        "-o",
        order.binary,
    )
    if done.returncode < 0 or _MISFORTUNE.search(done.stderr):
        sys.exit(1)  # With no record, the next edit tries again.
    if done.returncode:
        return Record(untrusted_reason="its leading headers do not compile by themselves")
    read = compiler.parse_depfile(files.read_text(depfile))
    used = [includes.tidy(name, order.root) for name in read]
    inputs = {*used, *includes.missed(used, {}, order.search, order.root)}
    digests = World(order.root)
    seen = digests.files(p for p in inputs if not p.startswith((order.covered, f"{order.folder}/")))
    # Inputs that moved meanwhile are recorded as they never were, so the next edit builds again.
    moved = dict.fromkeys(seen.changed_after(started_ns), "moved")
    return Record(discovered=seen.digests | moved, outputs=digests.files([order.binary]).digests)


def main() -> None:
    order = typed_json.from_json(Order, json.loads(sys.argv[1]))
    with suppress(OSError):  # Where the kernel groups by session, `nice` counts only within one.
        Path("/proc/self/autogroup").write_text("19")
    files.write(order.folder / "record", records.encode(build(order)))


if __name__ == "__main__":
    main()
