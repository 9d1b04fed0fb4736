"""Reads and writes opbuild.lock. Users commit the file, so every old format must stay readable."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tomli_w
from pydantic import Field, ValidationError

from opbuild.config.mistakes import error_key
from opbuild.config.schema import Table
from opbuild.config.toml_file import Document, invalid
from opbuild.config.values import VariantName
from opbuild.model import Failure

FILE_NAME = "opbuild.lock"
_NEWEST_FORMAT = 3
_HEADER = "# Written by `opbuild lock`. Commit it.\n"
_REWRITE = "Delete the lock file, and run `opbuild lock`."

# A package's name or version. It is passed to pip, so it must not look like an option.
_Word = Annotated[str, Field(pattern=r"^\w[\w.+!-]*$")]


@dataclass(frozen=True)
class Difference:
    """A lock entry whose pinned value differs from the current value."""

    section: str
    name: str
    locked: str | None
    found: str | None

    def __str__(self) -> str:
        locked = self.locked or "none"
        found = self.found or "none"
        return f"{self.section}.{self.name}: locked {locked}, found {found}"


class Lock(Table):
    """The pins of one variant. A section that is None is unknown, and is never compared."""

    request: dict[str, str] | None = None
    """What the config asked to install. The pins are valid only while that is unchanged."""
    tensorflow: dict[str, _Word] | None = None
    tools: dict[str, str] | None = None
    packages: dict[_Word, _Word] | None = None

    @property
    def sections(self) -> dict[str, dict[str, str]]:
        """The sections that are not None, by name."""
        return self.model_dump(include=set(Lock.model_fields), exclude_none=True)

    def differences(self, now: "Lock") -> list[Difference]:
        """Return the entries that differ in `now`. Only sections present in both are compared."""
        differences = []
        found_sections = now.sections
        for section, locked in self.sections.items():
            found = found_sections.get(section)
            if found is None:
                continue
            for name in locked | found:
                if locked.get(name) != found.get(name):
                    differences.append(Difference(section, name, locked.get(name), found.get(name)))
        return differences


class _File(Lock):
    """The whole lock file: the pins of the base config, and the pins of each variant."""

    variants: dict[VariantName, Lock] = Field({})


Locks = dict[str | None, Lock]
"""Locks by variant name. The key for the base config is None."""


def read(path: Path) -> Locks:
    """Read a lock file, or return {} if it does not exist. Raise a Failure if it is invalid."""
    if not path.exists():
        return {}
    document = Document.read(path)
    try:
        data = document.parse()
    except Failure as failure:
        raise invalid(failure.findings[0].message, _REWRITE) from failure
    number = data.pop("format", None)
    if isinstance(number, int) and number > _NEWEST_FORMAT:
        raise invalid(f"{path} has format {number}, from a newer opbuild.", "Upgrade opbuild.")
    if number not in range(1, _NEWEST_FORMAT + 1):
        raise invalid(f"{path}: format is missing or not valid.", _REWRITE)
    try:
        file = _File.model_validate(data)
    except ValidationError as error:
        key = error_key(error.errors()[0])
        name = ".".join(map(str, key))
        raise invalid(f"{document.place_of(key)}: {name} is not valid.", _REWRITE) from error
    locks: Locks = {}
    if file.sections or not file.variants:
        locks[None] = Lock.model_validate(file.sections)
    return locks | file.variants


def text(locks: Locks) -> str:
    """Return the content of the lock file, in the oldest format that supports these locks."""
    plain = locks.get(None, Lock())
    variants = {name: locks[name].sections for name in sorted(filter(None, locks))}
    tables: dict[str, object] = {
        "format": 2 if "git" in (plain.request or {}) else 1,
        **plain.sections,
    }
    if variants:
        tables |= {"format": 3, "variants": variants}
    return _HEADER + tomli_w.dumps(tables)
