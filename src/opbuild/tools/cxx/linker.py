"""Choosing a linker, and finding out from its output which files it read."""

import os
import re
from pathlib import Path

FAST_LINKERS = ("mold", "lld", "gold")
"""Linkers in order of speed. GNU ld is slower: it needs a second for TensorFlow's symbols."""

_VERSION = re.compile(r"^((?:GNU (?:ld|gold)|mold|(?:\w+ )?LLD) .*)\n?", re.MULTILINE)
_COLLECT2_BANNER = re.compile(r"^collect2 version .*\n.*\n?", re.MULTILINE)


def selection(name: str | None) -> list[str]:
    """Return the compiler flag that selects a linker, or [] for the default linker."""
    if name is None:
        return []
    return [f"-fuse-ld={name}"]


def run_path(folder: str | Path) -> list[str]:
    """Return the flags that add a folder to a library's run-time search path (rpath)."""
    return ["-Xlinker", f"-rpath={folder}"]  # -Wl would split a name at its commas.


def version(output: str) -> str:
    """Return the version line in a linker's -v or --version output, or "" if there is none."""
    return "".join(_VERSION.findall(output)[:1])


def split_trace(output: str, cwd: Path) -> tuple[list[Path], str]:
    """Split the output of a link with --trace and -v into input files and other messages."""
    inputs = []
    messages = []
    for line in _VERSION.sub("", _COLLECT2_BANNER.sub("", output)).splitlines():
        if path := _traced_file(line.removeprefix("trace: "), cwd):
            inputs.append(path)
        else:
            messages.append(line)
    return list(dict.fromkeys(inputs)), "\n".join(messages)


def depfile_inputs(text: str, cwd: Path) -> list[Path]:
    """Return the input files in a linker's --dependency-file, except deleted temporary files.

    GNU ld does not escape names, so read them from the empty rules, which have one name per line.
    """
    inputs = []
    for name in re.findall(r"^(.+):$", text, re.MULTILINE):
        unescaped = re.sub(r"\\([ #])", r"\1", name).replace("$$", "$")
        inputs += [cwd / spelling for spelling in (name, unescaped)]
    return [path for path in dict.fromkeys(inputs) if os.path.isfile(path)]  # noqa: PTH113


def _traced_file(line: str, cwd: Path) -> Path | None:
    # An archive member is "lib.a(x.o)" or "(lib.a)x.o". A library from -l is "-lm (libm.so)".
    for name in (line, re.sub(r"\([^()]*\)$", "", line), *re.findall(r"\((.+)\)", line)):
        if name and os.path.isfile(cwd / name):  # noqa: PTH113
            return cwd / name
    return None
