"""A [generate.NAME] table: the files that its command reads and writes."""

import fnmatch
import glob
import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from pathlib import Path

from opbuild.config.schema import GenerateTable
from opbuild.engine.api import Folder, Output, hash_file
from opbuild.engine.store import Store
from opbuild.model import Failure, Finding
from opbuild.model.credentials import redact_words
from opbuild.project import placeholders
from opbuild.project.sources import Scope

_NOT_INPUTS = r"\.git|\.opbuild|__pycache__|\..*\.sw[a-p]"


@dataclass(frozen=True, eq=False)
class Generator:
    name: str
    table: GenerateTable
    scope: Scope

    @property
    def step_name(self) -> str:
        return f"generate:{self.name}"

    @cached_property
    def outputs(self) -> list[Output]:
        fix = f"Move it away, or let [generate.{self.name}] write into {{generated}}."
        paths = dict.fromkeys(map(self.scope.path, self.table.outputs))
        return [Output(path, self._was_generated, fix) for path in paths]

    def inputs(self) -> list[Path]:
        """Return the files that it reads: its `inputs`, and any that its command names."""
        world = self.scope.world
        found = list(filter(world.is_file, self.named_by_command()))
        for path in self.scope.expand(self.table.inputs):
            if world.is_folder(path):
                contents = Folder(world.name(path), _NOT_INPUTS, skip_marker="pyvenv.cfg")
                found += [path / name for name in world.folder(contents).digests]
            else:
                found.append(path)
        own = {output.path for output in self.outputs}
        return [path for path in dict.fromkeys(found) if path not in own]

    def outputs_read(self, index: "OutputIndex") -> Iterator[str]:
        """Yield the generators' outputs that its command or its `inputs` name, written or not."""
        yield from map(str, self.named_by_command())
        for text in self.table.inputs:
            path = self.scope.path(text)
            yield from index.below[str(path)]
            if glob.has_magic(text):
                # The project's own path may have characters that mean something in a pattern.
                root = str(self.scope.layout.root)
                pattern = str(path).replace(root, glob.escape(root), 1).replace("**/", "*")
                yield from fnmatch.filter(index.makers, pattern)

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

    def _was_generated(self, path: Path) -> bool:
        return Store(self.scope.layout.cache_dir, limit=0).was_written(hash_file(path))

    def named_by_command(self) -> list[Path]:
        """Return the paths that the arguments may stand for: relative ones, as in --in=a.csv."""
        names = []
        words = self.table.command[1:]
        for word, masked in zip(words, redact_words(words), strict=True):
            if word == masked:  # The names of the files that were looked at are kept on disk.
                names += [word, word.partition("=")[2]]
        return [self.scope.path(name) for name in names if name and not name.startswith("/")]


class OutputIndex:
    """The outputs of all generators, by their paths as text."""

    def __init__(self, generators: Sequence[Generator]) -> None:
        self.makers = {str(out.path): each.name for each in generators for out in each.outputs}
        self.below: dict[str, list[str]] = defaultdict(list)
        """By a file or a folder: the outputs that it is or holds."""
        for name in self.makers:
            for place in (name, *map(str, Path(name).parents)):
                self.below[place].append(name)

    def makers_of(self, paths: Iterable[str]) -> list[str]:
        """Return the generators that write any of these paths."""
        return list(dict.fromkeys(self.makers[path] for path in paths if path in self.makers))


def dependencies(generators: Sequence[Generator]) -> dict[str, list[str]]:
    """Return, for each generator, the others whose outputs it names."""
    index = OutputIndex(generators)
    read = {}
    for reader in generators:
        makers = index.makers_of(reader.outputs_read(index))
        read[reader.name] = [name for name in makers if name != reader.name]
    return read


def run_order(reads: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the generators in the config's order, but each after those whose outputs it reads."""
    names = list(reads)
    places = {name: place for place, name in enumerate(names)}
    sorter = TopologicalSorter(reads)
    sorter.prepare()
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, places[name])
        order.append(names[heapq.heappop(ready)])
        sorter.done(order[-1])
    return order
