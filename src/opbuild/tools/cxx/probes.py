"""Finding inputs that no depfile lists: files tested with `__has_include`, or embedded."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from opbuild.tools.cxx import flags, sourcefile

_LITERAL = r'["<]([^">\n]+)[">]'
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(\([^)]*\))?(.*)", re.MULTILINE)
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:el)?if\b.*", re.MULTILINE)
_INCLUDE_BY_MACRO = re.compile(r"^[ \t]*#[ \t]*include[ \t]+(\w+)", re.MULTILINE)
_EMBEDDED = re.compile(r'\.(?:incbin|include)\s+\\?"([^"\\\n]+)\\?"')
# A macro supplies the file name between two string literals: ".incbin \"" FILE "\"".
_EMBEDDED_BY_MACRO = re.compile(r'\.incbin\s+(?:\\")?"')
_STRING = re.compile(r'"([\w./+-]+)"')


@dataclass
class Probes:
    """The file names that sources test for, embed or include by macro, in any `#if` branch."""

    probed: list[str] = field(default_factory=list)
    """The names passed to `__has_include`."""
    embedded: list[str] = field(default_factory=list)
    included_by_macro: list[str] = field(default_factory=list)
    unresolved: str | None = None
    """A `__has_include` call whose file name only the real preprocessor could work out."""

    @classmethod
    def of(cls, texts: Iterable[str], compile_flags: Sequence[str] = ()) -> "Probes":
        text = "\n".join(texts)
        if not (has_any(text) or _INCLUDE_BY_MACRO.search(text)):
            return cls()
        for define in flags.values(compile_flags, "-D"):
            text += f"\n#define {define.replace('=', ' ', 1)}"
        text = sourcefile.without_comments(re.sub(r"\\\r?\n", "", text))
        macros = _Macros(text)
        found = cls(embedded=_EMBEDDED.findall(text))
        if _EMBEDDED_BY_MACRO.search(text):  # Any string literal may be the file name.
            found.embedded += _STRING.findall(text)
        for name in _INCLUDE_BY_MACRO.findall(text):
            found.included_by_macro += macros.header_names(name) or []
        for condition in _CONDITION.findall(text):  # A library's macro may wrap `__has_include`.
            found.probed += re.findall(rf"\w\s*\(\s*{_LITERAL}\s*\)", condition)
        for call, argument in macros.probes():
            names = macros.header_names(argument)
            found.probed += names or []
            if names is None:
                found.unresolved = call
        return found

    @property
    def reason_to_rerun(self) -> str | None:
        if not self.unresolved:
            return None
        return f"runs every time: opbuild cannot tell which file {self.unresolved} looks for"


def has_any(text: str) -> bool:
    """Return whether a source uses `__has_include`, or embeds a file through the assembler."""
    return "__has_include" in text or ".incbin" in text or bool(_EMBEDDED.search(text))


class _Macros:
    """All definitions of each macro in a text, including those in inactive `#if` branches."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._definitions = _DEFINE.findall(text)
        self._values = defaultdict(list)
        for name, parameters, body in self._definitions:
            if not parameters:
                self._values[name].append(body.strip())

    def header_names(self, argument: str, seen: Sequence[str] = ()) -> list[str] | None:
        """Return the header names that a macro argument can expand to, or None if unknown."""
        if literal := re.fullmatch(_LITERAL, argument):
            return [literal[1]]
        if argument in seen or argument not in self._values:
            return None
        each = [self.header_names(value, [*seen, argument]) for value in self._values[argument]]
        return None if None in each else [name for names in each for name in names or []]

    def probes(self) -> Iterator[tuple[str, str]]:
        """Yield each call of `__has_include`, or of a macro that wraps it, with its argument."""
        probers = {"__has_include", "__has_include_next"}
        for name, parameters, body in self._definitions:
            called = re.findall(
                rf"(\w+)\s*{re.escape(parameters)}" if parameters else r"^\s*(\w+)\s*$", body
            )
            if probers.intersection(called):
                probers.add(name)
        text = _DEFINE.sub(lambda match: "" if match[1] in probers else match[0], self._text)
        for call in re.finditer(rf"\b(?:{'|'.join(probers)})\s*\(([^)\n]*)\)", text):
            yield call[0], call[1].strip()
