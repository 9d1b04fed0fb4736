"""Small builders for facts, and patterns for the findings that the diagnoses make from them."""

import re
from dataclasses import replace
from pathlib import Path

from opbuild.model import Finding, TensorFlow
from opbuild.model.facts import Argument, Attribute, Elf, Kernel, Linkage, Load, Op, Symbol
from opbuild.tf import naming

FRAMEWORK = "libtensorflow_framework.so.2"
PYTHON = Path("/venv/bin/python")
TYPE = Attribute("T", "type", ("float32", "int32"), inferred=True)


def tensorflow(version="2.15.1", **changes):
    link_flags = ("-L/tf", f"-l:{FRAMEWORK}")
    plain = TensorFlow(version, Path("/tf"), Path("/tf/include"), (), link_flags, 1, False)
    return replace(plain, **changes)


def op(name="Scale", *attributes, inputs=("x",)):
    arguments = tuple(Argument(argument, "T") for argument in inputs)
    return Op(name, arguments, (Argument("y", "T"),), attributes)


def kernel(name="Scale", device="CPU", *, label="", priority=0, host_memory=(), **constraints):
    """Write a constraint as `T="float32 int32"`."""
    dtypes = {attribute: tuple(names.split()) for attribute, names in constraints.items()}
    return Kernel(name, device, label, priority, dtypes, host_memory)


def loaded(*ops, **changes):
    """Return a load that went well: each op has a CPU kernel and a Python function."""
    names = tuple(each.name for each in ops)
    wrappers = tuple(map(naming.function_name, names))
    load = Load("exit", ops=ops, kernels=tuple(map(kernel, names)), wrappers=wrappers)
    return replace(load, **{"attempted": names, **changes})


def symbol(name, *overloads):
    return Symbol(name, name, overloads)


def linkage(*unresolved, needed=(FRAMEWORK,), imports=(), exports=(), **others):
    """`others` may have `absent` libraries, symbol `versions`, and the framework's `offers`."""
    imported = frozenset([*imports, *(each.mangled for each in unresolved)])
    versions = {FRAMEWORK: tuple(others.pop("versions", ()))}
    library = Elf(tuple(needed), imported, frozenset(exports), versions)
    framework = Elf(exports=frozenset(others.pop("offers", ())), versions_defined=("tensorflow",))
    absent = tuple(others.pop("absent", ()))
    assert not others, others
    return Linkage(library, framework, FRAMEWORK, absent, unresolved)


class Words:
    """Equals any text that has these phrases in this order: `Words("needs ... 2.15")`.

    A phrase does not match part of a word. `Words("")` equals only the empty text.
    """

    def __init__(self, phrases):
        self.phrases = phrases

    def __eq__(self, text):
        if not self.phrases or not text:
            return text == self.phrases
        start = 0
        for phrase in self.phrases.split(" ... "):
            if (start := _end_of(phrase, text, start)) is None:
                return False
        return True

    def __repr__(self):
        return f"Words({self.phrases!r})"


def _end_of(phrase, text, start):
    """Return where the first whole-word match of a phrase ends, or None if it has no match."""
    while (found := text.find(phrase, start)) >= 0:
        end = found + len(phrase)
        edges = (text[found - 1 : found] + phrase[0], phrase[-1] + text[end : end + 1])
        if not any(re.fullmatch(r"\w\w", edge) for edge in edges):
            return end
        start = found + 1
    return None


class Expected:
    """Equals any finding that has these fields."""

    def __init__(self, code, severity, message=None, fix=None, detail=None, **fields):
        texts = {"message": message, "fix": fix, "detail": detail}
        words = {name: Words(text) for name, text in texts.items() if text is not None}
        self.fields = {"code": code, "severity": severity, **words, **fields}

    def __eq__(self, finding):
        if not isinstance(finding, Finding):
            return False
        return all(value == getattr(finding, name) for name, value in self.fields.items())

    def __repr__(self):
        return f"Expected({self.fields})"


def error(code, *texts, **fields):
    """Match an error. The texts are `Words` for its message, fix and detail. None matches any."""
    return Expected(code, "error", *texts, **fields)


def warning(code, *texts, **fields):
    """Match a warning, as `error` matches an error."""
    return Expected(code, "warning", *texts, **fields)
