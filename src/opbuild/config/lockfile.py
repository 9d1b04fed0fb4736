"""opbuild.lock. Users commit it, so a later format must go on reading this one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from opbuild.config.document import Document, dump, invalid
from opbuild.config.schema import Table
from opbuild.model.errors import Failure

FILE_NAME = "opbuild.lock"
_FORMAT = 1
_HEADER = f"# Written by `opbuild lock`. Commit it.\nformat = {_FORMAT}\n\n"
_REWRITE = "Delete it, and run `opbuild lock`."

# These reach pip's command line.
_Word = Annotated[str, Field(pattern=r"^\w[\w.+!-]*$")]


class Lock(Table):
    """A section that is None is not known, and so differs from nothing."""

    format: Literal[1]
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
        if isinstance(number := data.get("format"), int) and number > _FORMAT:
            raise invalid(f"{path} has format {number}, of a later opbuild.", "Upgrade opbuild.")
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            key = [part for part in error.errors()[0]["loc"] if part != "[key]"]
            line = f", line {number}" if (number := document.line_of(key)) else ""
            message = f"{path}{line}: {'.'.join(map(str, key))} is missing or not valid."
            raise invalid(message, _REWRITE) from error

    @property
    def sections(self) -> dict[str, dict[str, str]]:
        return self.model_dump(exclude={"format"}, exclude_none=True)

    def text(self) -> str:
        return _HEADER + dump(self.sections)

    def differences(self, now: "Lock") -> Iterator[str]:
        found = now.sections
        for section, locked in self.sections.items():
            values = found.get(section, locked)
            for name in dict.fromkeys([*locked, *values]):
                if locked.get(name) != values.get(name):
                    before, after = (side.get(name, "none") for side in (locked, values))
                    yield f"{section}.{name}: locked {before}, found {after}"
