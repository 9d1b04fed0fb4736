"""Parses the output of a compiler, a linker or Bazel.

A compiler mixes its own messages with text from the user: file names, quoted source lines and the
text of an `#error`. Only the compiler's own messages count as evidence of a cause.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from opbuild.tools.cxx import sourcefile

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
# "a.cc:3:1: error: ..." from gcc and clang, and "a.cu(3): error: ..." from nvcc.
_DIAGNOSTIC = re.compile(
    r"(?P<file>.+?)(?::\d+(?::\d+)?|\(\d+\)): "
    r"(?P<message>(?:fatal )?(?P<severity>error|warning|note)[: ].*)"
)
_LOCATION = re.compile(r"(.+?)(?::(\d+)(?::\d+)?|\((\d+)\)): ")
# gcc says before an error where a template was used. clang says so in a note after the error.
_SCOPE = re.compile(r".+?: (In [a-z ]+ .*|At global scope):")
_USE = re.compile(r": +(recursively )?required (from|by) |: note: in (instantiation|expansion) of ")
_ERROR = re.compile(r"(?:^|: )(?:fatal )?error: |undefined reference to|: cannot find -l")
_MARGIN = re.compile(r" *(?:\d+|\+\+\+| ) \|")
_CARET = re.compile(r"[\s~]*\^[\s~^]*")
_USERS_MESSAGE = re.compile(r"(?:error|warning|note): (?:#|static[ _]assert)")
_MESSAGE_DIRECTIVE = re.compile(r"[\s\d|]*#\s*(?:error|warning|pragma)\b")
_MACRO_CALL = re.compile(r"\b[A-Z][A-Z_]+(?=\()")
_CURLY_QUOTE = re.compile("[\u2018\u2019]")
_MOST_QUOTED_LINES = 4
_MOST_BAZEL_LINES = 12


@dataclass(frozen=True)
class Diagnostic:
    """A compiler's error, warning or note about a line in a file."""

    file: str
    severity: str
    message: str
    """The text after the file and line number: "fatal error: a.h: No such file or directory"."""


@dataclass(frozen=True)
class ToolError:
    """An error of a compiler or a linker, as indexes of the lines that belong to it."""

    index: int
    uses: list[int]
    """Where the template or the macro that has the error was used. The innermost is first."""
    notes: list[int]
    """The notes that follow the error, and the line that names its template or function."""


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

    def location(self, index: int) -> tuple[str, str] | None:
        """Return the file and the line number that a line begins with."""
        match = _LOCATION.match(self.lines[index])
        return (match[1], match[2] or match[3]) if match else None

    def own_words(self, index: int) -> str:
        """Return only what the tool says on a line, without the location or any user text."""
        if self.is_quoted_source(index):
            return ""
        diagnostic = self.diagnostic(index)
        if diagnostic is None:
            scope = _SCOPE.fullmatch(self.lines[index])
            return _CURLY_QUOTE.sub("'", scope[1] if scope else self.lines[index])
        if _USERS_MESSAGE.match(diagnostic.message):
            return ""
        # clang prints an #error like its own errors. Only the quoted source line differs.
        if any(map(_MESSAGE_DIRECTIVE.match, self.lines[index + 1 : index + 2])):
            return ""
        return _CURLY_QUOTE.sub("'", diagnostic.message)

    def evidence(self, error: ToolError) -> str:
        """Return what the tool says about an error.

        A syntax error does not name the unknown macro that caused it. So for a syntax error, the
        result also names each macro on the quoted source line.
        """
        words = list(map(self.own_words, [error.index, *error.notes]))
        if words[0].startswith("error: expected"):
            code = sourcefile.without_comments("\n".join(self.select(self.block(error.index)[1:])))
            words += [f"near the macro {name}" for name in _MACRO_CALL.findall(code)]
        return "\n".join(words)

    def block(self, index: int) -> list[int]:
        """Return the indexes of a diagnostic's line and of the source lines quoted below it."""
        block = [index]
        for following in range(index + 1, len(self.lines))[:_MOST_QUOTED_LINES]:
            is_indented = self.lines[following][:1].isspace()
            if not (is_indented or self.is_quoted_source(following)):
                break
            block.append(following)
        return block

    def errors(self) -> list[ToolError]:
        """Return each error of a compiler or a linker."""
        errors: list[ToolError] = []
        scope: list[int] = []
        uses: list[int] = []
        last = None
        for index, line in enumerate(self.lines):
            diagnostic = self.diagnostic(index)
            if self._is_compiler_error(index):
                last = ToolError(index, list(uses), list(scope))
                errors.append(last)
            elif diagnostic and diagnostic.severity == "warning":
                last = None
            elif diagnostic and last:
                last.notes.append(index)
                if _USE.search(line):
                    last.uses.append(index)
            elif diagnostic or self.is_quoted_source(index):
                continue
            elif _SCOPE.fullmatch(line):
                scope, uses = [index], []
            elif _USE.search(line):
                uses.append(index)
        return errors

    def first_error(self) -> list[int]:
        """Return the line indexes of the first compiler or linker error, or else of Bazel's."""
        for error in self.errors():
            # An error inside a template is useless without the line that used the template.
            return self.block(error.index) + error.uses[-1:]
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

    def _bazel_error(self, start: int) -> list[int]:
        """Return the indexes of a Bazel ERROR line and the lines after it, except progress."""
        found = []
        for index in range(start, len(self.lines)):
            if not self.lines[index].startswith(("INFO:", "[")):
                found.append(index)
        return found[:_MOST_BAZEL_LINES]
