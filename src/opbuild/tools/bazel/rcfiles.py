"""The rc files that Bazel reads, or would read if they were there, and the options in them."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from opbuild.engine import files
from opbuild.tools.bazel import flags


class RcOptions:
    """The options in a workspace's .bazelrc and its imports, for use before Bazel has started."""

    def __init__(self, workspace: Path, without: str | None = None) -> None:
        """`without` is the name of a file to pass over."""
        self._lines: dict[str, list[str]] = defaultdict(list)
        for path in with_imports([workspace / ".bazelrc"], workspace):
            if path.name == without:
                continue
            for scope, rest in _lines(path):
                self._lines[scope].append(rest)

    def startup(self) -> list[str]:
        return self._words("startup")

    def of_build(self, configs: Sequence[str] = ()) -> list[str]:
        """Return the options of a build on Linux that is given these configs."""
        words = self._words("common", "build")
        if flags.is_on(words, "enable_platform_specific_config"):
            words.append("--config=linux")
        return self._expand([*words, *(f"--config={name}" for name in configs)])

    def of_config(self, name: str) -> list[str]:
        """Return the options that `--config=NAME` stands for."""
        return self._expand([f"--config={name}"])

    def _expand(self, words: Sequence[str]) -> list[str]:
        """Return the options, followed by those of every config that they lead to."""
        expanded = list(words)
        seen: set[str] = set()
        while names := [name for name in flags.values(expanded, "config") if name not in seen]:
            seen.add(names[0])
            expanded += self._words(f"common:{names[0]}", f"build:{names[0]}")
        return expanded

    def _words(self, *scopes: str) -> list[str]:
        words = []
        for scope in scopes:
            for line in self._lines[scope]:
                words += _split(line)
        return words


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
        for name in _imports(path):
            imported = workspace / name.removeprefix("%workspace%/")
            if imported not in found:
                found.append(imported)
    return found


def _imports(path: Path) -> list[str]:
    names = []
    for scope, rest in _lines(path):
        if scope.startswith(("import", "try-import")):
            names += _split(rest)[-1:]
    return names


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each line as its first word, such as `build:cuda`, and the rest."""
    text = files.read_text(path).replace("\\\r\n", "").replace("\\\n", "")
    for line in text.splitlines():
        parts = line.split(maxsplit=1)
        if len(parts) == 2 and not parts[0].startswith("#"):
            yield parts[0], parts[1]


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:  # It has an open quote.
        return []
