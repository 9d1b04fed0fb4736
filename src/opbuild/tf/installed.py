"""Gathering facts about an installed TensorFlow, and about libraries loaded into it."""

import json
import os
import re
import signal
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from opbuild.engine import records
from opbuild.engine.digests import Digests, digest_of
from opbuild.engine.process import Completed, Run
from opbuild.model.errors import Failure
from opbuild.model.facts import Builtins, Linkage, Load, Symbol, TensorFlow
from opbuild.model.findings import Code
from opbuild.tf import naming, versions
from opbuild.tools import elf
from opbuild.tools.python import probe

T = TypeVar("T")
LOAD_TIMEOUT_VARIABLE = "OPBUILD_LOAD_TIMEOUT"
_DEFAULT_LOAD_TIMEOUT = 30


def content_digest(folder: Path, digests: Digests) -> str:
    """An install by its files: a rebuilt TensorFlow keeps its version number."""
    snapshot = digests.folder(folder, lambda name: name.endswith("__pycache__"))
    return digest_of(snapshot.digests)


def load_timeout() -> int:
    text = os.environ.get(LOAD_TIMEOUT_VARIABLE) or str(_DEFAULT_LOAD_TIMEOUT)
    if not re.fullmatch(r"[1-9]\d{0,5}", text):
        message = f"{LOAD_TIMEOUT_VARIABLE} cannot be {text!r}: write a whole number of seconds."
        raise Failure.of(Code.CONFIG_INVALID, message)
    return int(text)


@dataclass(frozen=True)
class Prober:
    """Each question is put to a fresh process of the target Python."""

    python: Path
    run: Run
    scratch: Path

    def tensorflow(self) -> tuple[TensorFlow | None, Completed]:
        return self._ask(TensorFlow, "tensorflow")

    def builtins(
        self, ops: Sequence[str], python_api: Sequence[str]
    ) -> tuple[Builtins | None, Completed]:
        names = {op: naming.function_name(op) for op in ops}
        return self._ask(Builtins, "builtins", names=names, python_api=python_api)

    def load(self, library: Path, tensorflow: TensorFlow) -> Load:
        timeout = load_timeout()
        result = self.scratch / "attempted.json"
        framework = tensorflow.folder / versions.framework_name(tensorflow)
        self.run(probe(self.python, "attempted", result, framework, library, timeout=timeout))
        attempted = records.load(list[str], result)
        load, done = self._ask(
            Load, "load", path=str(library), attempted=attempted or [], timeout=timeout
        )
        return replace(
            load or Load(),
            attempted=None if attempted is None else tuple(attempted),
            returncode=done.returncode,
            timed_out=done.timed_out or done.returncode == -signal.SIGALRM,
            output=done.output,
        )

    def _ask(self, kind: type[T], question: str, **arguments: object) -> tuple[T | None, Completed]:
        result = self.scratch / f"{question}.json"
        done = self.run(probe(self.python, "registry", result, question, json.dumps(arguments)))
        return records.load(kind, result), done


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
