"""Reading a compiler's command line: the values of its flags, and the files that they name."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from opbuild.engine.api import World
from opbuild.tools.cxx.compiler import HELPERS

_COMMA_LISTS = ("-Wl,", "-Wp,", "-Wa,")
_FORWARDS_THE_NEXT_WORD = ("-Xlinker", "-Xpreprocessor", "-Xassembler", "-Xclang")
# The value of these flags is an output file, or only looks like a file name.
_NOT_AN_INPUT = re.compile(
    r"-(fopt-info|fdump|ftime-trace|foptimization-record|D|MF|MJ|a[a-z]*=).*"
    r"|--?(Map|dependency-file|out-implib|soname|h|serialize-diagnostics|why-extract|MM?D)(=.*)?"
)
_TAKES_THE_NEXT_WORD = re.compile(
    r"--?(D|MF|MJ|Map|dependency-file|out-implib|soname|h|serialize-diagnostics|aux-info)"
)


def values(flags: Sequence[str], *names: str) -> list[str]:
    """Return the values of the flags in `names` ("-Ivalue" or "-I value"), grouped by flag."""
    found = []
    for name in names:
        for flag, following in pairwise([*flags, ""]):
            if flag.startswith(name):
                found.append(flag.removeprefix(name) or following)
    return found


def flatten(flags: Sequence[str], world: World, opened: Sequence[str] = ()) -> Iterator[str]:
    """Yield the individual arguments that the compiler, assembler and linker receive.

    Lists such as `-Wl,a,b` are split, and each `@file` is followed by the arguments in that file.
    """
    for flag in flags:
        if flag.startswith(_COMMA_LISTS):
            yield from flatten(flag.split(",")[1:], world, opened)
        elif flag not in _FORWARDS_THE_NEXT_WORD:
            yield flag
        if flag.startswith("@") and flag not in opened:
            text = world.text(world.path(flag[1:]))
            yield from flatten(_words(text), world, [*opened, flag])


def named_files(flags: Sequence[str], world: World) -> list[Path]:
    """Return the input files named in flags, such as response files, which depfiles omit."""
    words = list(flatten(flags, world))
    names = values(words, "-T")
    for previous, word in pairwise(["", *words]):
        if not (_NOT_AN_INPUT.fullmatch(word) or _TAKES_THE_NEXT_WORD.fullmatch(previous)):
            names += [word, word.removeprefix("@"), *word.split("=")]
    paths = [world.path(name) for name in names if not name.startswith("-")]
    paths += _programs(words, world)
    for folder in values(words, "-fprofile-use="):
        paths += world.glob("**/*", world.path(folder))
    return sorted({path for path in paths if world.is_file(path)})


def _programs(words: Sequence[str], world: World) -> list[Path]:
    """Return the programs that -B and -fuse-ld may select instead of the default helpers."""
    linkers = [f"ld.{name}" for name in values(words, "-fuse-ld=")]
    found = [path for name in linkers if (path := world.which(name))]
    for prefix in values(words, "-B"):
        for name in (*HELPERS, *linkers):
            found += [world.path(prefix) / name, world.path(prefix + name)]
    return found


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # An unclosed quote, which the compiler extends to the end of the file.
        return text.split()
