"""Comparing requirements and versions.

`packaging` is slow to import, so import this module only in a run that installs or fails.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import PathDistribution

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from opbuild.tools.python.pip import Distribution, canonical, needs_an_extra, parse_pep_508


def parsed(texts: Iterable[str]) -> list[Requirement]:
    """Parse the requirements that name a package. Skip paths and bare URLs."""
    return list(filter(None, map(parse_pep_508, texts)))


def declared_by(package: Distribution) -> list[Requirement]:
    """Return an installed package's requirements for all platforms, except those of extras."""
    declared = parsed(PathDistribution(package.metadata).requires or [])
    return [each for each in declared if not needs_an_extra(each)]


def dependencies(
    roots: Sequence[Distribution], installed: Sequence[Distribution]
) -> list[Distribution]:
    """Return the installed direct and indirect dependencies of `roots`, the direct ones first."""
    by_name = {package.name: package for package in reversed(installed)}
    found = list(roots)
    for package in found:
        for requirement in declared_by(package):
            required = by_name.get(canonical(requirement.name))
            if required and required not in found:
                found.append(required)
    return found[len(roots) :]


def excluding(requirements: Iterable[Requirement], name: str, version: str) -> list[Requirement]:
    """Return the requirements that forbid this version of a package and have no marker."""
    return [
        each
        for each in requirements
        if canonical(each.name) == name
        and not each.marker
        and not each.specifier.contains(version, prereleases=True)
    ]


def releases_before(version: str, releases: Iterable[str]) -> list[str]:
    """Return the final releases that are older than a version, the newest first."""
    older = []
    for release in releases:
        with suppress(InvalidVersion):
            if Version(release) < Version(version) and not Version(release).is_prerelease:
                older.append(release)
    return sorted(older, key=Version, reverse=True)
