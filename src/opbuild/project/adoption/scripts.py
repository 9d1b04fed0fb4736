"""Finding libraries in Makefiles and shell scripts, without running them."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from opbuild.engine import files
from opbuild.project.adoption.statement import BuiltLibrary, Statements, expand, library_name

SUFFIXES = ("Makefile", "makefile", ".mk", ".sh")

_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?(\w+)\s*([:?+]*)=(.*)")
# $(NAME), ${NAME}, $NAME, and make's $(NAME:.cc=.o), which is expanded to the sources.
_VARIABLE = re.compile(r"\$[({](\w+)(?::[^(){}]*)?[)}]|\$(\w+)")
_FUNCTION = re.compile(r"\$\((\S+) ([^()]*)\)")
_RULE = re.compile(r"(\S+\.so)\s*:(?!=)(.*)")
_MAX_NESTING = 8
_LONGEST_LINE = 1 << 20


def read(root: Path, name: str, sources: Sequence[str], statements: Statements) -> None:
    """Add each library that the file builds with a make rule or a compiler command."""
    folder = posixpath.dirname(name)
    for line in _expanded_lines(files.read_text(root / name)):
        words = re.sub(r"""["']""", "", line).split()
        statements.add_flags(words)
        outputs = [word for flag, word in pairwise(words) if flag == "-o" and word.endswith(".so")]
        if rule := _RULE.match(line):
            outputs, words = [rule[1]], rule[2].split()
        for output in outputs:
            found: list[str] = []
            for word in words:
                found += _sources_of(word, root, folder, sources)
            statements.built.append(BuiltLibrary(library_name(output), frozenset(found)))


def _expanded_lines(text: str) -> Iterator[str]:
    """Yield each line with its variables expanded. For an assignment, yield only its flags."""
    variables: dict[str, str] = {}
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = _expand(re.sub(r"(^|\s)#.*", "", line), variables)
        assignment = _ASSIGNMENT.fullmatch(line)
        if not assignment or " -o " in line:
            yield line
            continue
        name, operator, value = assignment.groups()
        if operator == "+":
            value = f"{variables.get(name, '')} {value}"
        variables[name] = value.strip()
        yield " ".join(word for word in value.split() if word.startswith("-"))


def _expand(line: str, variables: dict[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        return variables.get(match[1] or match[2], "")

    def result(match: re.Match[str]) -> str:
        """In $(wildcard), $(patsubst) and similar functions, the last argument names the files."""
        return "" if match[1] == "shell" else match[2].rpartition(",")[2]

    line = _VARIABLE.sub(value, line)[:_LONGEST_LINE]
    for _ in range(_MAX_NESTING):
        line = _FUNCTION.sub(result, line)
    return line


def _sources_of(word: str, root: Path, folder: str, sources: Sequence[str]) -> list[str]:
    """Return the sources that a command's argument names. For x.o, return the source of x.o."""
    if word.startswith("-"):
        return []
    if not word.endswith(".o"):
        return expand(root, folder, word)
    stem = posixpath.basename(word).removesuffix(".o")
    below = [name for name in sources if f"/{name}".startswith(f"/{folder}/".replace("//", "/"))]
    return [name for name in below if stem in (Path(name).name, Path(name).stem)]
