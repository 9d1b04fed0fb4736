"""The files that sources name and that no depfile lists: those they probe for, or embed."""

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
# The assembler's directive is cut off, and the name is pasted in: ".incbin \"" FILE "\"".
_EMBEDDED_BY_MACRO = re.compile(r'\.incbin\s+(?:\\")?"')
_STRING = re.compile(r'"([\w./+-]+)"')


@dataclass
class Probes:
    """What some sources and their headers name, in any branch of an `#if`."""

    probed: list[str] = field(default_factory=list)
    """The names of which they ask `__has_include`."""
    embedded: list[str] = field(default_factory=list)
    included_by_macro: list[str] = field(default_factory=list)
    unresolved: str | None = None
    """A probe whose name only the preprocessor could work out."""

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
        if _EMBEDDED_BY_MACRO.search(text):  # Any string may be the name.
            found.embedded += _STRING.findall(text)
        for name in _INCLUDE_BY_MACRO.findall(text):
            found.included_by_macro += macros.header_names(name) or []
        for condition in _CONDITION.findall(text):  # Another library's macro may wrap the probe.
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
    """Return whether a source probes for a file, or embeds one."""
    return "__has_include" in text or ".incbin" in text or bool(_EMBEDDED.search(text))


class _Macros:
    """Every definition of each macro in a text, whichever of them is in force."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._definitions = _DEFINE.findall(text)
        self._values = defaultdict(list)
        for name, parameters, body in self._definitions:
            if not parameters:
                self._values[name].append(body.strip())

    def header_names(self, argument: str, seen: Sequence[str] = ()) -> list[str] | None:
        """Return the names that an argument may stand for; None if that is not plain."""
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
