"""Detects an environment, such as conda's, whose libstdc++ is too old for the code it loads."""

import os
import re
import shlex
from pathlib import Path

_TOO_OLD = re.compile(
    r"(/[^:\n]*)/libstdc\+\+\.so\.6: version `((?:GLIBCXX|CXXABI)_[\d.]+)' not found"
)
_SYSTEM_FOLDER = re.compile(r"(/usr)?/lib(64|/\w+-linux-\w+)?")
# For each symbol version, the first gcc release whose libstdc++ defines it.
_FIRST_GCC = {
    "GLIBCXX_3.4.26": "9.1",
    "GLIBCXX_3.4.28": "9.3",
    "GLIBCXX_3.4.29": "11.1",
    "GLIBCXX_3.4.30": "12.1",
    "GLIBCXX_3.4.31": "13.1",
    "GLIBCXX_3.4.32": "13.2",
    "GLIBCXX_3.4.33": "14.1",
    "GLIBCXX_3.4.34": "15.1",
    "CXXABI_1.3.13": "11.1",
    "CXXABI_1.3.14": "13.1",
    "CXXABI_1.3.15": "14.1",
}


def old_libstdcxx(loader_output: str) -> tuple[str, str] | None:
    """Return (cause, fix) if the loader error blames an old libstdc++ that is not the system's."""
    match = _TOO_OLD.search(loader_output)
    if not match:
        return None
    folder, version = Path(os.path.normpath(match[1])), match[2]
    if _SYSTEM_FOLDER.fullmatch(str(folder)):
        return None
    update = f"conda update -p {shlex.quote(str(folder.parent))} libstdcxx-ng"
    if gcc := _FIRST_GCC.get(version):
        update = f"conda install -p {shlex.quote(str(folder.parent))} 'libstdcxx-ng>={gcc}'"
    cause = f"the libstdc++ in {folder} is older than the compiler's, and does not have {version}"
    return cause, f"Update libstdc++. In a conda environment, run `{update}`."
