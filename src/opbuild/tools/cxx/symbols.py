"""Demangling C++ symbols."""

import ctypes
import re
from collections.abc import Callable
from functools import cache

_ABI_TAG_OR_OPERATOR = re.compile(r"\[abi:\w+\]|operator\W+?(?=[(<])")
_INNERMOST_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")


def demangle(symbol: str) -> str:
    """Return the readable form of a mangled C++ symbol. Return any other symbol unchanged."""
    return _demangler()(symbol) if symbol.startswith("_Z") else symbol


def bare_name(readable: str) -> str:
    """Return a qualified name without return type, template arguments, tags or parameters."""
    text = _ABI_TAG_OR_OPERATOR.sub("", readable)
    while _INNERMOST_TEMPLATE_ARGUMENTS.search(text):
        text = _INNERMOST_TEMPLATE_ARGUMENTS.sub("", text)
    before_parameters, _, _ = text.partition("(")
    _, _, name = before_parameters.rpartition(" ")
    return name


def name_parts(symbol: str) -> list[str]:
    """Return the identifiers in a symbol's qualified name: ["ns", "Class", "Method"]."""
    return re.findall(r"\w+", bare_name(demangle(symbol))) or ["operator"]


@cache
def _demangler() -> Callable[[str], str]:
    """Return libstdc++'s demangler. If it is unavailable, return an identity function."""
    try:
        cxa_demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        free = ctypes.CDLL(None).free
    except (OSError, AttributeError):
        return str
    cxa_demangle.restype = ctypes.c_void_p

    def call(symbol: str) -> str:
        address = cxa_demangle(symbol.encode(), None, None, None)
        if not address:
            return symbol
        text = ctypes.string_at(address).decode(errors="replace")
        free(ctypes.c_void_p(address))
        return text

    return call
