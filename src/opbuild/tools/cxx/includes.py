"""Files whose absence a compile relied on.

A depfile lists the headers that were found. A new header of the same name, earlier on the search
path, changes the result as well, so each place that was tried and missed is an input too.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

_DIRECTORY_FLAGS = ("-iquote", "-I", "-isystem", "-idirafter")
_QUOTED = re.compile(r'^[ \t]*#[ \t]*(?:include|import)[ \t]*"([^"\n]+)"', re.MULTILINE)
_PROBED = re.compile(r'__has_include(?:_next)?\s*\(\s*["<]([^">\n]+)')
_EMBEDDED = re.compile(r'\.incbin\s+\\?"([^"\\\n]+)')
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")


def flag_values(flags: Sequence[str], *names: str) -> list[str]:
    """The values of these flags, written as "-Ivalue" or "-I value", in the order of `names`."""
    return [
        flag[len(name) :] or following
        for name in names
        for flag, following in pairwise([*flags, ""])
        if flag.startswith(name)
    ]


def tidy(name: str | Path, root: Path) -> str:
    """A path that a tool printed, made absolute.

    One that starts from the project keeps its `..`, since in another checkout it leads elsewhere.
    """
    path = str(root / name)
    resolves = "/../" in f"{path}/" and not path.startswith(f"{root}/")
    return os.path.realpath(path) if resolves else path


def search_path(flags: Sequence[str], built_in: Iterable[Path], cwd: Path) -> list[str]:
    """Where headers are looked for, in order, including folders that do not exist yet."""
    inherited = [part for n in _SEARCH_VARIABLES for part in os.environ.get(n, "").split(":")]
    folders = [*flag_values(flags, *_DIRECTORY_FLAGS), *filter(None, inherited)]
    folders += map(str, built_in)
    return list(dict.fromkeys(tidy(folder, cwd) for folder in folders))


def missed(
    used: Sequence[str], own: Mapping[str, str], search: Sequence[str], cwd: Path
) -> set[str]:
    """Paths that are in no depfile, and would change the compile by appearing or changing.

    `used` is every file that it read, and `own` the text of those to scan for directives.
    """
    tried: set[tuple[str, str]] = set()
    for position, folder in enumerate(search):
        prefix = folder + "/"
        names = [path[len(prefix) :] for path in used if path.startswith(prefix)]
        tried.update((earlier, name) for earlier in search[:position] for name in names)
    for path, text in own.items():
        here = str(Path(path).parent)
        tried.update((here, name) for name in _QUOTED.findall(text))
        tried.update((each, name) for name in _PROBED.findall(text) for each in (here, *search))
        tried.update((each, n) for n in _EMBEDDED.findall(text) for each in (str(cwd), *search))
    return set(_shortest_absent(tried))


def _shortest_absent(tried: Iterable[tuple[str, str]]) -> Iterator[str]:
    """One absent folder stands for all the names below it."""
    is_folder: dict[str, bool] = {}
    for path, name in tried:
        path = "" if name.startswith("/") else path
        for part in filter(None, name.split("/")):
            path = f"{path}/{part}"
            if path not in is_folder:
                is_folder[path] = Path(path).is_dir()
            if not is_folder[path]:
                break
        yield path
