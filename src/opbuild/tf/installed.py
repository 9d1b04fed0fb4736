"""Gathering facts about an installed TensorFlow, and how a library links to it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from opbuild.engine import typed_json
from opbuild.engine.process import Completed, Run
from opbuild.model.facts import Builtins, Linkage, Symbol, TensorFlow
from opbuild.tf import naming, versions
from opbuild.tools.cxx import elf
from opbuild.tools.python.interpreter import probe

T = TypeVar("T")

_ABI_TAG_OR_OPERATOR = re.compile(r"\[abi:\w+\]|operator\W+?(?=[(<])")
_INNERMOST_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")


@dataclass(frozen=True)
class Prober:
    """Asks about the installed TensorFlow, each time in a fresh process of the target Python."""

    python: Path
    run: Run
    scratch: Path

    def tensorflow(self, *, whole: bool) -> tuple[TensorFlow | None, Completed]:
        """Return a description of TensorFlow, if there is one, and how the probe ended.

        `whole` imports all of it, which proves that it imports and takes several times as long.
        That is also tried when the quick way fails.
        """
        facts, done = self._ask(TensorFlow, "describe", whole=whole)
        if whole or (facts and done.ok):
            return facts, done
        return self.tensorflow(whole=True)

    def builtins(
        self, ops: Sequence[str], python_api: Sequence[str]
    ) -> tuple[Builtins | None, Completed]:
        """Return what TensorFlow has of these ops and Python names, and how the probe ended."""
        names = {op: naming.function_name(op) for op in ops}
        return self._ask(Builtins, "builtins", names=names, python_api=python_api)

    def _ask(self, kind: type[T], question: str, **arguments: object) -> tuple[T | None, Completed]:
        result = self.scratch / f"{question}.json"
        done = self.run(probe(self.python, result, f"install.{question}", **arguments))
        return typed_json.load(kind, result), done


def linkage(library: Path, tensorflow: TensorFlow, run: Run) -> Linkage:
    """Compare a library's imports with the exports of all that it would be loaded beside."""
    framework_name = versions.framework_name(tensorflow)
    own = elf.read(library)
    framework = elf.read(tensorflow.folder / framework_name)
    missing = own.imports - framework.exports
    absent_libraries = []
    for name, path in elf.dependencies(library, [tensorflow.folder], run).items():
        if path is None:
            absent_libraries.append(name)
        elif name != framework_name:
            missing -= elf.read(path).exports
    return Linkage(
        library=own,
        framework=framework,
        framework_name=framework_name,
        absent_libraries=tuple(absent_libraries),
        unresolved=_with_namesakes(missing, framework.exports),
    )


def _with_namesakes(missing: frozenset[str], exports: frozenset[str]) -> tuple[Symbol, ...]:
    """Return the missing symbols, each with the exports that have its name."""
    if not missing:
        return ()
    exports_by_name = defaultdict(list)
    for readable in map(elf.demangle, exports):
        exports_by_name[_bare_name(readable)].append(readable)
    symbols = []
    for mangled in sorted(missing):
        readable = elf.demangle(mangled)
        namesakes = sorted(exports_by_name[_bare_name(readable)])
        symbols.append(Symbol(mangled, readable, tuple(namesakes)))
    return tuple(symbols)


def _bare_name(readable: str) -> str:
    """Return a qualified name without return type, template arguments, tags or parameters."""
    text = _ABI_TAG_OR_OPERATOR.sub("", readable)
    while _INNERMOST_TEMPLATE_ARGUMENTS.search(text):
        text = _INNERMOST_TEMPLATE_ARGUMENTS.sub("", text)
    before_parameters, _, _ = text.partition("(")
    _, _, name = before_parameters.rpartition(" ")
    return name
