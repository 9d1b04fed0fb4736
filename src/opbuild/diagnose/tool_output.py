"""Parses the output of a compiler, a linker or Bazel.

A compiler mixes its own messages with text from the user: file names, quoted source lines and the
text of an `#error`. Only the compiler's own messages count as evidence of a cause.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
# "a.cc:3:1: error: ..." from gcc and clang, and "a.cu(3): error: ..." from nvcc.
_DIAGNOSTIC = re.compile(
    r"(?P<file>.+?)(?::\d+(?::\d+)?|\(\d+\)): "
    r"(?P<message>(?:fatal )?(?P<severity>error|warning|note)[: ].*)"
)
_ERROR = re.compile(r"(?:^|: )(?:fatal )?error: |undefined reference to|: cannot find -l")
_MARGIN = re.compile(r" *(?:\d+|\+\+\+| ) \|")
_CARET = re.compile(r"[\s~]*\^[\s~^]*")
_USERS_MESSAGE = re.compile(r"(?:error|warning|note): (?:#|static[ _]assert)")
_MESSAGE_DIRECTIVE = re.compile(r"[\s\d|]*#\s*(?:error|warning|pragma)\b")
_MOST_QUOTED_LINES = 4
_MOST_BAZEL_LINES = 12


@dataclass(frozen=True)
class Diagnostic:
    """A compiler's error, warning or note about a line in a file."""

    file: str
    severity: str
    message: str
    """The text after the file and line number: "fatal error: a.h: No such file or directory"."""


class ParsedOutput:
    """A tool's output, split into lines, without colour codes. Methods take a line's index."""

    def __init__(self, text: str) -> None:
        self.lines = _COLOUR.sub("", text).strip("\n").splitlines()

    def select(self, indexes: Sequence[int]) -> list[str]:
        return [self.lines[index] for index in indexes]

    def is_quoted_source(self, index: int) -> bool:
        """Return whether a line is source code that a compiler quotes under a diagnostic.

        New compilers start such a line with a number and "|". Old ones only print "^" below it.
        """
        if _MARGIN.match(self.lines[index]):
            return True
        return any(map(_CARET.fullmatch, self.lines[index : index + 2]))

    def diagnostic(self, index: int) -> Diagnostic | None:
        """Parse a line as a compiler diagnostic. Return None if it is not one."""
        match = _DIAGNOSTIC.match(self.lines[index])
        if not match or self.is_quoted_source(index):
            return None
        return Diagnostic(match["file"], match["severity"], match["message"])

    def own_words(self, index: int) -> str:
        """Return only what the tool says on a line, without the location or any user text."""
        if self.is_quoted_source(index):
            return ""
        diagnostic = self.diagnostic(index)
        if diagnostic is None:
            return self.lines[index]
        if _USERS_MESSAGE.match(diagnostic.message):
            return ""
        # clang prints an #error like its own errors. Only the quoted source line differs.
        if any(map(_MESSAGE_DIRECTIVE.match, self.lines[index + 1 : index + 2])):
            return ""
        return diagnostic.message

    def block(self, index: int) -> list[int]:
        """Return the indexes of a diagnostic's line and of the source lines quoted below it."""
        block = [index]
        for following in range(index + 1, len(self.lines))[:_MOST_QUOTED_LINES]:
            is_indented = self.lines[following][:1].isspace()
            if not (is_indented or self.is_quoted_source(following)):
                break
            block.append(following)
        return block

    def first_error(self) -> list[int]:
        """Return the line indexes of the first compiler or linker error, or else of Bazel's."""
        for index in range(len(self.lines)):
            if self._is_compiler_error(index):
                return self.block(index) + self._instantiation_before(index)
        for index, line in enumerate(self.lines):
            if line.startswith(("ERROR:", "FATAL:")) and not self.is_quoted_source(index):
                return self._bazel_error(index)
        return []

    def _is_compiler_error(self, index: int) -> bool:
        line = self.lines[index]
        if not _ERROR.search(line) or line.startswith(("ERROR:", "WARNING:", "DEBUG:")):
            return False
        if diagnostic := self.diagnostic(index):
            return diagnostic.severity == "error"
        return not self.is_quoted_source(index)

    def _instantiation_before(self, index: int) -> list[int]:
        """Find the "required from here" line. An error inside a template is useless without it."""
        for earlier in reversed(range(index)):
            if self.lines[earlier].endswith("required from here"):
                return [earlier]
        return []

    def _bazel_error(self, start: int) -> list[int]:
        """Return the indexes of a Bazel ERROR line and the lines after it, except progress."""
        found = []
        for index in range(start, len(self.lines)):
            if not self.lines[index].startswith(("INFO:", "[")):
                found.append(index)
        return found[:_MOST_BAZEL_LINES]
