"""Files whose absence a compile relied on.

A depfile lists the headers that were found. A new header of the same name, earlier on the search
path, changes the result as well, so each place that was tried and missed is an input too.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from opbuild.engine.world import World
from opbuild.tools.cxx import flags, sourcefile

_FOLDER_FLAGS = ("-iquote", "-I", "-isystem", "-idirafter")
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")
_PLAIN_PATH = re.compile(r"(/[^/.][^/]*)+")
_PROBED = re.compile(r'__has_include(?:_next)?\s*\(\s*["<]([^">\n]+)')
_BY_MACRO = re.compile(r"^\s*#\s*include\s+\w", re.MULTILINE)
_EMBEDDED = re.compile(r'\.(?:incbin|include)\s+\\?"([^"\\\n]+)')


def absolute(name: str | Path, root: Path) -> str:
    """Return a path that a tool printed, made absolute.

    One that starts from the project keeps its `..`, since in another checkout it leads elsewhere.
    """
    # Nearly all names are plain, and a Path is slow to make.
    if isinstance(name, str) and _PLAIN_PATH.fullmatch(name):
        return name
    path = str(root / name)
    if "/../" in f"{path}/" and not path.startswith(f"{root}/"):
        return os.path.realpath(path)
    return path


def search_path(
    compile_flags: Sequence[str], built_in: Iterable[Path], cwd: Path, world: World
) -> list[str]:
    """Return where headers are looked for, in order, including folders that do not exist yet."""
    folders = flags.values(list(flags.flatten(compile_flags, world)), *_FOLDER_FLAGS)
    for name in _SEARCH_VARIABLES:
        folders += filter(None, (world.variable(name) or "").split(":"))
    folders += map(str, built_in)
    return list(dict.fromkeys(absolute(folder, cwd) for folder in folders))


def has_unlisted_reads(text: str) -> bool:
    """Return whether a source probes for a file, or embeds one. No depfile lists either."""
    return "__has_include" in text or bool(_EMBEDDED.search(text))


def probed(text: str) -> list[str]:
    """Return the names of which a source asks `__has_include`."""
    return _PROBED.findall(text)


def missed(
    used: Sequence[str], own: Mapping[str, str], search: Sequence[str], cwd: Path
) -> set[str]:
    """Return paths that are in no depfile, and would change the compile by appearing or changing.

    `used` is every file that it read, and `own` the text of those to scan for directives.
    """
    tried: set[tuple[str, str]] = set()

    def add(folders: Iterable[str], names: Sequence[str]) -> None:
        for folder in folders:
            tried.update((folder, name) for name in names)

    own_names = []
    for position, folder in enumerate(search):
        prefix = f"{folder}/"
        found_here = [path.removeprefix(prefix) for path in used if path.startswith(prefix)]
        add(search[:position], found_here)
        own_names += [name for name in found_here if prefix + name in own]
    for path, text in own.items():
        here = str(Path(path).parent)
        add([here], [include.name for include in sourcefile.includes(text) if include.is_quoted])
        if _BY_MACRO.search(text):  # It may have named any of them.
            add([here], own_names)
        add([here, *search], probed(text))
        add([str(cwd), *search], _EMBEDDED.findall(text))
    return set(_shortest_absent(tried))


def _shortest_absent(tried: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yield each path, cut at its first absent folder, which stands for all the names below it."""
    is_folder: dict[str, bool] = {}
    for path, name in tried:
        if name.startswith("/"):
            path = ""
        for part in filter(None, name.split("/")):
            path = f"{path}/{part}"
            if path not in is_folder:
                is_folder[path] = os.path.isdir(path)  # noqa: PTH112
            if not is_folder[path]:
                break
        yield path
