"""Finding the paths where a compile looked for a header and found nothing.

A depfile lists only the headers that were found. A new header with the same name, earlier on the
search path, would change the object too. So each path that was tried without success is an input.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from opbuild.engine.api import World
from opbuild.tools.cxx import flags, sourcefile
from opbuild.tools.cxx.probes import Probes

FOLDER_FLAGS = ("-iquote", "-I", "-isystem", "-idirafter")
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")
_PLAIN_PATH = re.compile(r"(/\.?[^/.][^/]*)+")
_BY_MACRO = re.compile(r"^\s*#\s*include\s+\w", re.MULTILINE)


def absolute(name: str | Path, root: Path) -> str:
    """Make a path from a tool's output absolute.

    A path that starts in the project keeps its `..`, since its target differs in another checkout.
    """
    # Nearly all names need no change, and creating a Path is slow.
    if isinstance(name, str) and _PLAIN_PATH.fullmatch(name):
        return name
    path = str(root / name)
    if "/../" in f"{path}/" and not path.startswith(f"{root}/"):
        return os.path.realpath(path)
    return path


def search_path(
    compile_flags: Sequence[str], built_in: Iterable[Path], cwd: Path, world: World
) -> list[str]:
    """Return the header search path in order, including folders that do not exist yet."""
    folders = flags.values(list(flags.flatten(compile_flags, world)), *FOLDER_FLAGS)
    for name in _SEARCH_VARIABLES:
        folders += filter(None, (world.variable(name) or "").split(":"))
    folders += map(str, built_in)
    return list(dict.fromkeys(absolute(folder, cwd) for folder in folders))


def missed(
    used: Sequence[str], own: Mapping[str, str], probes: Probes, search: Sequence[str], cwd: Path
) -> set[str]:
    """Return paths that are not in the depfile, but affect the compile if created or changed.

    `used` lists every file that the compile read. `own` maps the files to scan to their text.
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
        if _BY_MACRO.search(text):  # `#include MACRO` may refer to any of these headers.
            add([here], own_names)
        add([here], probes.probed)
    add(search, probes.probed)
    add([str(cwd), *search], probes.embedded)
    return set(_shortest_absent(tried))


def reachable(
    sources: Iterable[Path], search: Sequence[Path], compile_flags: Sequence[str], world: World
) -> tuple[set[Path], set[Path]]:
    """Scan sources, and return the files that they read and the files they only test for.

    Paths keep their `..`. Headers are looked for only in `search` and next to the including file.
    """
    texts: dict[Path, str] = {}
    read, optional = set(), set()

    def find(name: str, folders: Iterable[Path]) -> list[Path]:
        return [folder / name for folder in folders if world.is_file(folder / name)][:1]

    pending = list(sources)
    while pending:
        while pending:
            path = pending.pop()
            read.add(path)
            if world.resolve(path) not in texts:
                text = texts[world.resolve(path)] = sourcefile.without_comments(world.text(path))
                for include in sourcefile.includes(text):
                    beside = [path.parent] if include.is_quoted else []
                    pending += find(include.name, [*beside, *search])
        probes = Probes.of(texts.values(), compile_flags)
        for folder in {path.parent for path in read}:
            for name in probes.included_by_macro:
                pending += set(find(name, [folder, *search])) - read
            for name in probes.probed:
                optional.update(find(name, [folder, *search]))
    for name in Probes.of(texts.values(), compile_flags).embedded:
        read.update(find(name, [world.root, *search]))
    return read - optional, optional


def _shortest_absent(tried: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yield each path up to its first missing folder, which covers every path under it."""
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
