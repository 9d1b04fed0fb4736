"""What each manylinux tag allows, according to the installed auditwheel."""

import json
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from opbuild.tools.python.own_tools import package_folder

Glibc = tuple[int, int]
_OLD_TAGS = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}


@dataclass(frozen=True)
class Policy:
    """What a wheel with one manylinux tag may expect from the system."""

    glibc: Glibc
    versions: Mapping[str, list[str]]
    """The allowed symbol versions, by their prefix: {"GLIBC": ["2.2.5", ...], ...}."""
    libraries: frozenset[str]
    """The libraries that every such system has. A wheel does not carry them."""
    private_symbols: Mapping[str, list[str]]
    """The symbols of each of those libraries that only some systems export."""

    def allows(self, version: str) -> bool:
        prefix, _, number = version.partition("_")
        return prefix not in self.versions or number in self.versions[prefix]


@cache
def policies() -> list[Policy]:
    """Return the policies for this machine's architecture, with the oldest glibc first."""
    # Read auditwheel's data file, because auditwheel has no public Python API.
    path = Path(package_folder("auditwheel"), "policy", "manylinux-policy.json")
    found = []
    for entry in json.loads(path.read_bytes()):
        glibc = glibc_floor([entry["name"]])
        versions = entry["symbol_versions"].get(platform.machine())
        if glibc and versions:
            libraries = frozenset(entry["lib_whitelist"])
            found.append(Policy(glibc, versions, libraries, entry["blacklist"]))
    return sorted(found, key=lambda policy: policy.glibc)


def system_libraries() -> frozenset[str]:
    """Return the names of the libraries that the newest manylinux tag expects on every system."""
    return frozenset(name for policy in policies() for name in policy.libraries)


def first_glibc_with(version: str) -> Glibc | None:
    """Return the glibc of the oldest tag that allows a symbol version, or None if no tag does."""
    return next((policy.glibc for policy in policies() if policy.allows(version)), None)


def glibc_floor(tags: Iterable[str]) -> Glibc | None:
    """Return the oldest glibc that these wheel tags allow, or None if none is a manylinux tag."""
    floors = []
    for name, major, minor in re.findall(r"(manylinux\d+)|manylinux_(\d+)_(\d+)", " ".join(tags)):
        if not name:
            floors.append((int(major), int(minor)))
        elif name in _OLD_TAGS:
            floors.append(_OLD_TAGS[name])
    return min(floors, default=None)


def dotted(glibc: Glibc) -> str:
    return f"{glibc[0]}.{glibc[1]}"
