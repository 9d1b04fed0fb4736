"""The rc files that Bazel reads, or would read if they were there."""

import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from opbuild.engine import files


def with_imports(rc_files: Iterable[Path], workspace: Path) -> list[Path]:
    """Return these files and all that they import, each as it is named.

    Bazel's own list is not enough. It leaves out a file that is absent or has no options, and it
    names a link by its target.
    """
    found = list(dict.fromkeys(rc_files))
    opened = set()
    for path in found:  # The list grows.
        if os.path.realpath(path) in opened:
            continue
        opened.add(os.path.realpath(path))
        for name in _imports(files.read_text(path)):
            imported = workspace / name.removeprefix("%workspace%/")
            if imported not in found:
                found.append(imported)
    return found


def _imports(text: str) -> list[str]:
    names = []
    for line in text.replace("\\\r\n", "").replace("\\\n", "").splitlines():
        if "import" not in line:
            continue
        with suppress(ValueError):  # It has an open quote.
            words = shlex.split(line, comments=True)
            if len(words) >= 2 and words[0].startswith(("import", "try-import")):
                names.append(words[-1])
    return names
