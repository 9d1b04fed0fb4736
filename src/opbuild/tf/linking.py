"""Gathering facts about how a library links to an installed TensorFlow."""

import re
from collections import defaultdict
from pathlib import Path

from opbuild.engine.api import Run, World
from opbuild.model import TensorFlow
from opbuild.model.facts import Linkage, Symbol
from opbuild.tf import versions
from opbuild.tools.cxx import archive, elf, symbols


def linkage(library: Path, tensorflow: TensorFlow, world: World, run: Run) -> Linkage:
    """Compare a library's imported symbols with the exports of every library loaded with it."""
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
        unresolved=_describe(missing, framework.exports, tensorflow),
    )


def _describe(
    missing: frozenset[str], exports: frozenset[str], tensorflow: TensorFlow
) -> tuple[Symbol, ...]:
    """Return the missing symbols, each with the exported symbols that have the same bare name."""
    if not missing:
        return ()
    exports_by_name = defaultdict(list)
    for readable in map(symbols.demangle, exports):
        exports_by_name[symbols.bare_name(readable)].append(readable)
    # That library has too many symbols to parse, so search its table of names.
    cc_names = b"".join(elf.section_data(tensorflow.folder / versions.CC_LIBRARY, [".dynstr"]))
    found = []
    for mangled in sorted(missing):
        readable = symbols.demangle(mangled)
        overloads = sorted(exports_by_name[symbols.bare_name(readable)])
        is_in_cc = mangled.startswith("_Z") and f"{mangled}\0".encode() in cc_names
        found.append(Symbol(mangled, readable, tuple(overloads), is_in_cc))
    return tuple(found)


def registers_ops(library: Path) -> bool:
    """Return whether a static library has code that registers an op or a kernel."""
    for holder in (library, *archive.thin_members(library)):
        if holder.is_file() and re.search(rb"OpDefBuilder|OpKernelRegistrar", holder.read_bytes()):
            return True
    return False
