"""opbuild.lock. Users commit it, so a later format must go on reading this one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from opbuild.config.schema import Table
from opbuild.config.toml_file import Document, invalid
from opbuild.config.writing import dump
from opbuild.model.errors import Failure

FILE_NAME = "opbuild.lock"
_FORMAT = 1
_HEADER = f"# Written by `opbuild lock`. Commit it.\nformat = {_FORMAT}\n\n"
_REWRITE = "Delete it, and run `opbuild lock`."

# These reach pip's command line.
_Word = Annotated[str, Field(pattern=r"^\w[\w.+!-]*$")]


@dataclass(frozen=True)
class Difference:
    section: str
    name: str
    locked: str | None
    found: str | None

    def __str__(self) -> str:
        locked, found = self.locked or "none", self.found or "none"
        return f"{self.section}.{self.name}: locked {locked}, found {found}"


class Lock(Table):
    """A section that is None is not known, and so differs from nothing."""

    request: dict[str, str] | None = None
    """What the config asked pip for. The pins are an answer to that, and to nothing else."""
    tensorflow: dict[str, _Word] | None = None
    tools: dict[str, str] | None = None
    packages: dict[_Word, _Word] | None = None

    @classmethod
    def read(cls, path: Path) -> "Lock | None":
        if not path.exists():
            return None
        document = Document.read(path)
        try:
            data = document.parse()
        except Failure as failure:
            raise invalid(failure.findings[0].message, _REWRITE) from failure
        if isinstance(number := data.pop("format", None), int) and number > _FORMAT:
            raise invalid(f"{path} has format {number}, of a later opbuild.", "Upgrade opbuild.")
        if number != _FORMAT:
            raise invalid(f"{path}: format is missing or not valid.", _REWRITE)
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            key = [part for part in error.errors()[0]["loc"] if part != "[key]"]
            line = f", line {number}" if (number := document.line_of(key)) else ""
            message = f"{path}{line}: {'.'.join(map(str, key))} is not valid."
            raise invalid(message, _REWRITE) from error

    @property
    def sections(self) -> dict[str, dict[str, str]]:
        return self.model_dump(exclude_none=True)

    def text(self) -> str:
        return _HEADER + dump(self.sections)

    def differences(self, now: "Lock") -> list[Difference]:
        found = now.sections
        return [
            Difference(section, name, locked.get(name), found[section].get(name))
            for section, locked in self.sections.items()
            if section in found
            for name in dict.fromkeys([*locked, *found[section]])
            if locked.get(name) != found[section].get(name)
        ]
