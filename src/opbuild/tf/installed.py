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


@dataclass(frozen=True)
class Prober:
    """Each question is put to a fresh process of the target Python."""

    python: Path
    run: Run
    scratch: Path

    def tensorflow(self, *, whole: bool) -> tuple[TensorFlow | None, Completed]:
        """`whole` also proves that it imports, which takes several times as long."""
        facts, done = self._ask(TensorFlow, "describe", whole=whole)
        return (facts, done) if whole or (facts and done.ok) else self.tensorflow(whole=True)

    def builtins(
        self, ops: Sequence[str], python_api: Sequence[str]
    ) -> tuple[Builtins | None, Completed]:
        names = {op: naming.function_name(op) for op in ops}
        return self._ask(Builtins, "builtins", names=names, python_api=python_api)

    def _ask(self, kind: type[T], question: str, **arguments: object) -> tuple[T | None, Completed]:
        result = self.scratch / f"{question}.json"
        done = self.run(probe(self.python, result, f"install.{question}", **arguments))
        return typed_json.load(kind, result), done


def linkage(library: Path, tensorflow: TensorFlow, run: Run) -> Linkage:
    """Compare a library's imports with the exports of all that it would be loaded beside."""
    name = versions.framework_name(tensorflow)
    own, framework = elf.read(library), elf.read(tensorflow.folder / name)
    found = elf.dependencies(library, [tensorflow.folder], run)
    providers = [elf.read(path) for key, path in found.items() if path and key != name]
    missing = own.imports.difference(framework.exports, *(each.exports for each in providers))
    namesakes = defaultdict(list)
    for readable in map(elf.demangle, framework.exports if missing else ()):
        namesakes[_bare_name(readable)].append(readable)
    readables = {symbol: elf.demangle(symbol) for symbol in sorted(missing)}
    return Linkage(
        library=own,
        framework=framework,
        framework_name=name,
        absent_libraries=tuple(key for key, path in found.items() if path is None),
        unresolved=tuple(
            Symbol(symbol, readable, tuple(sorted(namesakes.get(_bare_name(readable), ()))))
            for symbol, readable in readables.items()
        ),
    )


def _bare_name(readable: str) -> str:
    """A function's qualified name, without return type, template arguments, tags or parameters."""
    text, count = re.sub(r"\[abi:\w+\]|operator\W+?(?=[(<])", "", readable), 1
    while count:
        text, count = re.subn(r"<[^<>]*>", "", text)
    return text.partition("(")[0].rpartition(" ")[2]
