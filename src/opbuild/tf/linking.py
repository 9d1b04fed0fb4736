"""Gathering facts about how a library links to an installed TensorFlow."""

import re
from collections import defaultdict
from pathlib import Path

from opbuild.engine.process import Run
from opbuild.engine.world import World
from opbuild.model.facts import Linkage, Symbol, TensorFlow
from opbuild.tf import versions
from opbuild.tools.cxx import elf

_ABI_TAG_OR_OPERATOR = re.compile(r"\[abi:\w+\]|operator\W+?(?=[(<])")
_INNERMOST_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")


def linkage(library: Path, tensorflow: TensorFlow, world: World, run: Run) -> Linkage:
    """Compare a library's imports with the exports of all that it would be loaded beside."""
    framework_name = versions.framework_name(tensorflow)
    own = elf.read(library)
    framework = elf.read(tensorflow.folder / framework_name)
    missing = own.imports - framework.exports
    absent_libraries = []
    for name, path in elf.dependencies(library, [tensorflow.folder], world, run).items():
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
