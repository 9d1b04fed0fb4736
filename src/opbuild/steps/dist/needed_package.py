"""Finds the libraries of a wheel that load under `tensorflow`, but not under `tensorflow-cpu`."""

from collections.abc import Iterable, Iterator

from opbuild.diagnose import linkage
from opbuild.model import Finding, TensorFlow
from opbuild.project.library import LoadableLibrary
from opbuild.tf import packages
from opbuild.tools.cxx import elf, symbols
from opbuild.tools.python import pip


def warnings(
    libraries: Iterable[LoadableLibrary], tensorflow: TensorFlow, requirements: Iterable[str]
) -> Iterator[Finding]:
    """Yield a warning for each such library, unless the wheel always requires `tensorflow`."""
    parsed = filter(None, map(pip.parse_pep_508, requirements))
    required = {pip.canonical(each.name) for each in parsed if not pip.needs_an_extra(each)}
    if "tensorflow" in required or not tensorflow.is_cuda_build:
        return
    for library in libraries:
        used = []
        for symbol in elf.read(library.path).imports:
            if packages.is_left_out_of_cpu_package(symbol, tensorflow.version):
                used.append(symbols.demangle(symbol))
        if used:
            yield linkage.ships_for_full_package(library.name, sorted(used), tensorflow)
