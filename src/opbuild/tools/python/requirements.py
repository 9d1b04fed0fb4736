"""Reasoning about requirements and versions.

`packaging` is slow to import, so only a run that installs or fails should import this module.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import PathDistribution

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from opbuild.tools.python.pip import Distribution, canonical, needs_an_extra, parse_pep_508


def parsed(texts: Iterable[str]) -> list[Requirement]:
    """Return the requirements that name a package. Paths and bare URLs are left out."""
    return list(filter(None, map(parse_pep_508, texts)))


def declared_by(package: Distribution) -> list[Requirement]:
    """Return what an installed package requires without extras, whatever the platform."""
    declared = parsed(PathDistribution(package.metadata).requires or [])
    return [each for each in declared if not needs_an_extra(each)]


def dependencies(
    roots: Sequence[Distribution], installed: Sequence[Distribution]
) -> list[Distribution]:
    """Return all that some packages require, directly or not, the nearest first."""
    by_name = {package.name: package for package in reversed(installed)}
    found = list(roots)
    for package in found:
        for requirement in declared_by(package):
            required = by_name.get(canonical(requirement.name))
            if required and required not in found:
                found.append(required)
    return found[len(roots) :]


def excluding(requirements: Iterable[Requirement], name: str, version: str) -> list[Requirement]:
    """Return the requirements that rule out a version of a package on every platform."""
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
