"""C, C++ and CUDA source files: how they are named, and which headers they include."""

import re
from dataclasses import dataclass
from pathlib import PurePath

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C")
CUDA_SUFFIXES = (".cu", ".cu.cc")
COMPILED_SUFFIXES = (*SOURCE_SUFFIXES, *CUDA_SUFFIXES)
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".cuh", ".inc")

_INCLUDE = re.compile(
    r"""
    ^ [^\S\n]* \# [^\S\n]* (?:include|include_next|import) [^\S\n]*
    (?: "(?P<quoted>[^"\n]+)" | <(?P<bracketed>[^>\n]+)> )
    """,
    re.MULTILINE | re.VERBOSE,
)
_LITERAL_OR_COMMENT = re.compile(
    r"""(?P<literal>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL
)
# Matches balanced parentheses, nested up to five deep, that contain no statement or block.
_PARENTHESES = r"\((?:[^;{}()]|" * 4 + r"\([^;{}()]*\)" + r")*\)" * 4
# Matches a definition of NAME: a function with a body, a variable with a value, a class member, or
# a template instantiation.
_DEFINITION = (
    rf"\bNAME\s*(<[^;{{}}()]*>)?\s*{_PARENTHESES}([\w\s]|{_PARENTHESES})*(\{{|:(?!:)|->)"
    r"|[\w*&>]\s+(\w+::)*NAME\s*(\[[^;]*\])?\s*=(?!=)"
    r"|\bNAME(<[^;{}()]*>)?::(operator|~)"
    r"|\btemplate\s+\w[^;{}]*\bNAME\b"
)


@dataclass(frozen=True)
class Include:
    name: str
    is_quoted: bool
    """True for "name", which is first looked for next to the including file. False for <name>."""

    @property
    def spelling(self) -> str:
        """The name with its quotes or angle brackets."""
        if self.is_quoted:
            return f'"{self.name}"'
        return f"<{self.name}>"


def is_cuda(path: str | PurePath) -> bool:
    return str(path).endswith(CUDA_SUFFIXES)


def is_cxx(name: str) -> bool:
    """Return whether a file is a C, C++ or CUDA source or header."""
    return name.endswith((*COMPILED_SUFFIXES, *HEADER_SUFFIXES))


def includes(text: str) -> list[Include]:
    """Return each `#include`, `#include_next` and `#import` in a source's text, in order.

    Directives in all `#if` branches count. `#include MACRO` is skipped, as nothing is preprocessed.
    """
    found = []
    for quoted, bracketed in _INCLUDE.findall(text):
        found.append(Include(quoted or bracketed, is_quoted=bool(quoted)))
    return found


def without_comments(text: str) -> str:
    """Replace each comment in a source's text with a space."""
    return _LITERAL_OR_COMMENT.sub(lambda match: match["literal"] or " ", text)


def seems_to_define(text: str, name: str) -> bool:
    """Guess whether a source defines `name`, rather than only using it."""
    return name in text and bool(re.search(_DEFINITION.replace("NAME", re.escape(name)), text))
