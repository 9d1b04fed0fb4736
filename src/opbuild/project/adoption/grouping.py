"""Choosing which sources with ops or kernels are in use, and grouping them into libraries."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from opbuild.project.adoption.reading import Reading
from opbuild.project.adoption.statement import BuiltLibrary, LoadedLibrary, Statements
from opbuild.project.cxx_files import is_named_as_test, likely_first
from opbuild.tf import naming


@dataclass(eq=False)
class SourceGroup:
    """The sources of one library."""

    registering: dict[str, Reading]
    built: BuiltLibrary | None = None
    loaded: LoadedLibrary | None = None
    support: dict[str, Reading] = field(default_factory=dict)
    """The sources that register no op or kernel, but that the library seems to need."""
    libs: list[str] = field(default_factory=list)
    calls_cuda: bool = False
    """Whether the library uses a symbol that only a CUDA source defines."""

    @property
    def readings(self) -> dict[str, Reading]:
        return self.registering | self.support

    @property
    def ops(self) -> list[str]:
        """The library's ops with the current CUDA setting. If there are none, its CUDA-only ops."""
        readings = self.registering.values()
        built_now = [reading for reading in readings if not reading.only_with_cuda]
        return _ops_of(built_now) or _ops_of(readings)

    @property
    def needs_cuda(self) -> bool:
        """Whether the library can be built and verified only with CUDA turned on."""
        if self.calls_cuda or any(reading.lacks_cuda for reading in self.readings.values()):
            return True
        for_gpu, for_cpu = set(), set()
        for reading in self.registering.values():
            for kernel in reading.kernels:
                if kernel.is_for_gpu or reading.only_with_cuda:
                    for_gpu.add(kernel.op)
                else:
                    for_cpu.add(kernel.op)
        built_now = [reading for reading in self.registering.values() if not reading.only_with_cuda]
        return not _ops_of(built_now) or bool((for_gpu - for_cpu).intersection(self.ops))


def in_use(
    readings: Mapping[str, Reading], statements: Statements, failing: Collection[str] = ()
) -> tuple[dict[str, Reading], dict[str, str]]:
    """Return the registering sources that are in use, and a map from duplicates to originals.

    If two sources register the same op or kernel, a source in `failing` (it does not compile)
    counts as the duplicate.
    """
    candidates = []
    for name, reading in readings.items():
        if (reading.ops or reading.kernels) and not reading.is_program:
            candidates.append(name)
    real = [name for name in candidates if statements.is_built(name) or not is_named_as_test(name)]
    if _ops_of(readings[name] for name in real):
        candidates = real
    included = set().union(*(readings[name].headers for name in candidates))
    candidates = [name for name in candidates if name not in included]
    candidates.sort(key=likely_first)
    candidates.sort(key=lambda name: (name in failing, not statements.is_built(name)))

    holders: dict[object, str] = {}
    used, copies = {}, {}
    for name in candidates:
        reading = readings[name]
        claims = [*reading.ops, *(kernel for kernel in reading.kernels if kernel.builder)]
        if originals := [holders[claim] for claim in claims if claim in holders]:
            copies[name] = originals[0]
        else:
            holders.update(dict.fromkeys(claims, name))
            used[name] = reading
    return dict(sorted(used.items())), copies


def left_out(
    readings: Mapping[str, Reading], used: Mapping[str, Reading], copies: Mapping[str, str]
) -> dict[str, str]:
    """Map each source that registers an op or a kernel, but is in no library, to the reason."""
    included = set().union(*(reading.headers for reading in used.values()))
    defined = set(_ops_of(used.values()))
    reasons = {}
    for name, reading in readings.items():
        if name in included or not (reading.ops or reading.kernels):
            continue
        if name in copies:
            reasons[name] = f"{copies[name]} registers the same op or kernel"
        elif name not in used:
            reasons[name] = "it seems to be a test or a program"
        elif not reading.ops and defined.isdisjoint(kernel.op for kernel in reading.kernels):
            reasons[name] = f"no source in the project defines its op, {reading.kernels[0].op}"
    return reasons


def group(
    used: Mapping[str, Reading], statements: Statements, inseparable: Sequence[Collection[str]] = ()
) -> list[SourceGroup]:
    """Group sources into libraries. A shared op, a build rule or `inseparable` joins sources."""
    by_op = defaultdict(set)
    for name, reading in used.items():
        for op in (*reading.ops, *(kernel.op for kernel in reading.kernels)):
            by_op[op].add(name)
    links = [*by_op.values(), *inseparable, *(library.sources for library in statements.built)]
    by_loader: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for names in _components(used, links):
        if loaded := _loader_of(_group_of(names, used, statements), statements):
            by_loader[loaded.name, loaded.path] += names
    groups = []
    for names in _components(used, [*links, *by_loader.values()]):
        found = _group_of(names, used, statements)
        found.loaded = _loader_of(found, statements)
        if found.ops:
            groups.append(found)
    return groups


def _group_of(
    names: Sequence[str], used: Mapping[str, Reading], statements: Statements
) -> SourceGroup:
    built = [library for library in statements.built if library.sources.intersection(names)]
    loaded = {library.name for library in statements.loaded}
    built.sort(key=lambda library: library.name not in loaded)
    return SourceGroup({name: used[name] for name in names}, next(iter(built), None))


def _loader_of(found: SourceGroup, statements: Statements) -> LoadedLibrary | None:
    """Return the call in the project's Python that loads the group's ops."""
    if found.built:
        candidates = (*statements.loaded, *statements.mentioned)
        namesakes = [library for library in candidates if library.name == found.built.name]
        return min(namesakes, key=lambda library: not library.path, default=None)
    loaded = sorted(statements.loaded, key=lambda library: not library.path)
    functions = {*map(naming.function_name, found.ops), *map(naming.raw_name, found.ops)}
    for library in loaded:
        if functions & {*library.attributes, library.name}:
            return library
    has_other_sources = any(library.sources for library in statements.built)
    if len({library.name for library in loaded}) == 1 and not has_other_sources:
        return loaded[0]
    return None


def _components(names: Collection[str], links: Iterable[Collection[str]]) -> list[list[str]]:
    """Return the sorted connected components of `names`. Each link connects all its members."""
    component_of = {name: {name} for name in names}
    for link in links:
        joined = set().union(*(component_of[name] for name in link if name in component_of))
        component_of.update(dict.fromkeys(joined, joined))
    distinct = {id(component): component for component in component_of.values()}
    return sorted(map(sorted, distinct.values()))


def _ops_of(readings: Iterable[Reading]) -> list[str]:
    ops: list[str] = []
    for reading in readings:
        ops += reading.ops
    return ops


def selected(groups: list[SourceGroup], name: str | None) -> list[SourceGroup]:
    """Return the groups that `init NAME` selects: the only group, or the one with the op NAME."""
    if name and len(groups) != 1:
        return [found for found in groups if name in found.ops]
    return groups
