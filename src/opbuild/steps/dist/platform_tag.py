"""Explains the platform tag of the wheel of ops: what prevents one, and what raises its floor."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from opbuild.diagnose.manylinux import Obstacles, untaggable
from opbuild.engine.api import Context
from opbuild.model import Finding
from opbuild.steps.dist.preflight import VariantBuild
from opbuild.tools.cxx import elf, symbols
from opbuild.tools.python import manylinux, pip
from opbuild.tools.python.manylinux import Glibc


def why_untaggable(members: Iterable[Path], dependencies: Mapping[str, Path]) -> list[Finding]:
    """Examine the wheel's own libraries, and the `dependencies` that it would carry, by name."""
    if not manylinux.policies():
        return []
    found = [_obstacles(path.name, path, is_dependency=False) for path in members]
    found += [_obstacles(name, path, is_dependency=True) for name, path in dependencies.items()]
    newest = manylinux.dotted(manylinux.policies()[-1].glibc)
    return [finding for obstacles in found for finding in untaggable(obstacles, newest)]


def tensorflow_floor(builds: Sequence[VariantBuild], context: Context) -> Glibc | None:
    """Return the oldest glibc that a variant's TensorFlow allows, if its wheel's tag names one."""
    tags = []
    for build in builds:
        folder = context.result(build.tensorflow).facts.folder
        for package in pip.owners(build.python.current(), folder, context.world):
            tags += context.world.text(package.metadata / "WHEEL").splitlines()
    return manylinux.glibc_floor(line for line in tags if line.startswith("Tag:"))


def symbols_above(floor: Glibc, libraries: Iterable[Path]) -> list[str]:
    """Name each symbol that needs a glibc above `floor`, and a library that uses it."""
    first_glibc, users = {}, defaultdict(list)
    for library in libraries:
        for symbol, version in _versioned_symbols(library):
            glibc = manylinux.first_glibc_with(version)
            if glibc and glibc > floor:
                first_glibc[symbol] = glibc
                users[symbol].append(library.name)
    newest_first = sorted(sorted(first_glibc), key=first_glibc.__getitem__, reverse=True)
    return [f"{symbol} in {min(users[symbol])}" for symbol in newest_first]


def _obstacles(name: str, path: Path, *, is_dependency: bool) -> Obstacles:
    policy = manylinux.policies()[-1]
    too_new = [symbol for symbol, version in _versioned_symbols(path) if not policy.allows(version)]
    library = elf.read(path)
    private = [each for needed in library.needed for each in policy.private_symbols.get(needed, [])]
    used = sorted(library.imports.intersection(private))
    return Obstacles(name, is_dependency, too_new, elf.isa_level(path), used)


def _versioned_symbols(library: Path) -> Iterator[tuple[str, str]]:
    """Yield each import as NAME@VERSION, together with its version."""
    for version, names in elf.imports_by_version(library).items():
        if not names:  # A feature of the dynamic loader, such as GLIBC_ABI_DT_RELR.
            yield version, version
        for name in names:
            readable = symbols.demangle(name).partition("(")[0]
            yield f"{readable}@{version}", version
