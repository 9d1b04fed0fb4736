"""A [generate.NAME] table: the files that its command reads and writes."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from opbuild.config.schema import GenerateTable
from opbuild.engine.digests import hash_file
from opbuild.engine.folders import Folder
from opbuild.engine.gate import Output
from opbuild.engine.store import Store
from opbuild.model.credentials import redact_words
from opbuild.model.errors import Failure
from opbuild.model.findings import Finding
from opbuild.project import placeholders
from opbuild.project.sources import Scope


@dataclass(frozen=True, eq=False)
class Generator:
    name: str
    table: GenerateTable
    scope: Scope

    @property
    def outputs(self) -> list[Output]:
        fix = f"Move it away, or let [generate.{self.name}] write into {{generated}}."
        paths = dict.fromkeys(map(self.scope.path, self.table.outputs))
        return [Output(path, self._is_stored, fix) for path in paths]

    def inputs(self) -> list[Path]:
        """Return the files that it reads: its `inputs`, and any that its command names."""
        world = self.scope.world
        found = list(filter(world.is_file, self._named_by_command()))
        for path in self.scope.expand(self.table.inputs):
            if world.is_folder(path):
                contents = Folder(world.name(path), r"\..*|__pycache__", skip_marker="pyvenv.cfg")
                found += [path / name for name in world.folder(contents).digests]
            else:
                found.append(path)
        own = {output.path for output in self.outputs}
        return [path for path in dict.fromkeys(found) if path not in own]

    def reads_from(self, other: "Generator") -> bool:
        """Return whether it may read an output of another generator, written yet or not."""
        if other is self:
            return False
        for output in other.outputs:
            if output.path in self._named_by_command():
                return True
            for path in map(self.scope.path, self.table.inputs):
                pattern = str(path).replace("**/", "*")
                if output.path.is_relative_to(path) or fnmatchcase(str(output.path), pattern):
                    return True
        return False

    def validate(self) -> None:
        """Raise if it names an input that is neither there nor generated, or no file as output."""
        scope = self.scope
        for pattern in self.table.inputs:
            if not (scope.expand([pattern]) or scope.may_be_generated(pattern)):
                raise self.invalid("inputs", f"{pattern} matches nothing in {scope.layout.root}.")
        for name in self.table.outputs:
            path = scope.path(name)
            is_folder = path == scope.layout.generated_dir or scope.world.is_folder(path)
            if glob.has_magic(name) or is_folder:
                fix = "Name each file that the command writes."
                raise self.invalid("outputs", f"{name} is not the name of one file.", fix)
            if path in map(scope.path, self.table.inputs):
                fix = "Write the result into {generated}."
                raise self.invalid("outputs", f"{name} is one of its inputs too.", fix)

    def warnings(self) -> Iterator[Finding]:
        """Yield a warning for each idle placeholder. A word with spaces may be a script."""
        words = [word for word in (*self.table.command, *self.table.outputs) if " " not in word]
        for message, fix in placeholders.unfilled(words, with_cuda=self.scope.with_cuda):
            yield self.invalid("command", message, fix).findings[0].as_warning()

    def invalid(self, key: str, message: str, fix: str = "") -> Failure:
        """Return an error that points at one of the table's keys."""
        return Failure(self.scope.origin.table_problem("generate", self.name, key, message, fix))

    def _is_stored(self, path: Path) -> bool:
        """Return whether the store has a file's very bytes, which shows that a step wrote them."""
        return Store(self.scope.layout.cache_dir, limit=0).holds(hash_file(path))

    def _named_by_command(self) -> list[Path]:
        """Return the paths that the arguments may stand for: relative ones, as in --in=a.csv."""
        names = []
        words = self.table.command[1:]
        for word, masked in zip(words, redact_words(words), strict=True):
            if word == masked:  # The names of the files that were looked at are kept on disk.
                names += [word, word.partition("=")[2]]
        return [self.scope.path(name) for name in names if name and not name.startswith("/")]


def dependencies(generators: Sequence[Generator]) -> dict[str, list[str]]:
    """Return, for each generator, the others whose outputs it reads."""
    read = {}
    for reader in generators:
        read[reader.name] = [other.name for other in generators if reader.reads_from(other)]
    return read
