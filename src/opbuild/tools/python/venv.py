"""A virtual environment, and whether opbuild made it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.process import Command, Run
from opbuild.model.errors import Failure
from opbuild.model.facts import Interpreter
from opbuild.model.findings import Code

_CONTENTS = [
    "pyvenv.cfg",
    ".gitignore",
    "lib64",
    "lib/python3.*",
    "include/site",
    "bin/__pycache__",
]
_CONTENTS += ["bin/[Aa]ctivate*", "bin/python*", "bin/pip*", "bin/\U0001d70bthon"]


@dataclass(frozen=True)
class Venv:
    folder: Path

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def is_ours(self) -> bool:
        return self._mark.is_file()

    @property
    def is_foreign(self) -> bool:
        """Whether someone else has put anything at this path."""
        if self.is_ours or not self.folder.exists():
            return False
        return not self.folder.is_dir() or any(self.folder.iterdir())

    def was_made_from(self, base: Interpreter) -> bool:
        return files.read_text(self._mark) == self._origin(base) and self.python.exists()

    def create(self, base: Interpreter, run: Run) -> None:
        self.remove()
        files.write(self._mark, "")
        done = run(Command([base.base_executable, "-I", "-m", "venv", self.folder]))
        if not done.ok:
            hint = re.search(r"apt(-get)? install \S+", done.output)
            raise Failure.of(
                Code.TOOL_MISSING,
                f"{base.executable} could not make a venv in {self.folder}.",
                f"Run `{hint[0]}`." if hint else "Install its venv module, or set venv = false.",
                done.output.strip()[-800:],
            )
        files.write(self._mark, self._origin(base))

    def remove(self) -> None:
        """Remove a venv that opbuild made. Whatever else was put in its folder stays."""
        if self.is_ours:
            sites = list(self.folder.glob("lib/python*/site-packages"))
            # What pip put outside site-packages is known from its records.
            rows = (row for site in sites for row in _records(site) if row.startswith("../../../"))
            installed = [
                self.folder / row[9:].rsplit(",", 2)[0] for row in rows if ".." not in row[9:]
            ]
            standard = [path for pattern in _CONTENTS for path in self.folder.glob(pattern)]
            for path in (*installed, *standard):
                files.remove(path)
            for folder, _, _ in os.walk(self.folder, topdown=False):
                files.remove_if_empty(Path(folder))
            self._mark.unlink()
            files.remove_if_empty(self.folder)

    @property
    def _mark(self) -> Path:
        return self.folder / ".made-by-opbuild"

    def _origin(self, base: Interpreter) -> str:
        # A venv's scripts hold its path, so one that has been moved is made again.
        return f"{base.base_executable}\n{base.short_version}\n{self.folder}\n"


def _records(site: Path) -> list[str]:
    return [row for path in site.glob("*/RECORD") for row in files.read_text(path).splitlines()]
