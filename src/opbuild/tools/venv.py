"""A virtual environment, and whether opbuild made it."""

import re
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.process import Command, Run
from opbuild.model.errors import Failure
from opbuild.model.facts import Interpreter
from opbuild.model.findings import Code

_CONTENTS = ("pyvenv.cfg", "bin", "lib", "lib64", "include", "share", "etc")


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
            for name in _CONTENTS:
                files.remove(self.folder / name)
            self._mark.unlink()
            files.remove_if_empty(self.folder)

    @property
    def _mark(self) -> Path:
        return self.folder / ".made-by-opbuild"

    def _origin(self, base: Interpreter) -> str:
        # A venv's scripts hold its path, so one that has been moved is made again.
        return f"{base.base_executable}\n{base.short_version}\n{self.folder}\n"
