"""A [generate.NAME] table: the files that its command reads and writes."""

import fnmatch
import glob
import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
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
        fix = f"Move the file, or make [generate.{self.name}] write into {{generated}}."
        paths = dict.fromkeys(map(self.scope.path, self.table.outputs))
        return [Output(path, self._was_generated, fix) for path in paths]

    def inputs(self) -> list[Path]:
        """Return the files that the generator reads: its `inputs`, and those its command names."""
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
        """Yield the paths, existing or not, that this generator may read from other generators."""
        yield from map(str, self.named_by_command())
        for text in self.table.inputs:
            path = self.scope.path(text)
            yield from index.below[str(path)]
            if glob.has_magic(text):
                # The project's path may contain glob characters.
                root = str(self.scope.layout.root)
                pattern = str(path).replace(root, glob.escape(root), 1).replace("**/", "*")
                yield from fnmatch.filter(index.makers, pattern)

    def validate(self) -> None:
        """Raise if an input neither exists nor is generated, or if an output is invalid."""
        scope = self.scope
        for pattern in self.table.inputs:
            if not (scope.expand([pattern]) or scope.may_be_generated(pattern)):
                raise self.invalid("inputs", f"{pattern} matches nothing in {scope.layout.root}.")
        for name in self.table.outputs:
            path = scope.path(name)
            is_folder = path == scope.layout.generated_dir or scope.world.is_folder(path)
            if glob.has_magic(name) or is_folder:
                fix = "Name each file that the command writes."
                raise self.invalid("outputs", f"{name} is a folder or a glob, not a file.", fix)
            if path in map(scope.path, self.table.inputs):
                fix = "Write the result into {generated}."
                raise self.invalid("outputs", f"{name} is both an input and an output.", fix)

    def warnings(self) -> Iterator[Finding]:
        """Warn of placeholders that stay unfilled. Skip arguments with spaces, such as scripts."""
        words = [word for word in (*self.table.command, *self.table.outputs) if " " not in word]
        for message, fix in placeholders.unfilled(words, with_cuda=self.scope.with_cuda):
            yield self.invalid("command", message, fix).findings[0].as_warning()

    def invalid(self, key: str, message: str, fix: str = "") -> Failure:
        """Return a config error located at `key` in this table."""
        return Failure(self.scope.origin.table_problem("generate", self.name, key, message, fix))

    def _was_generated(self, path: Path) -> bool:
        return Store(self.scope.layout.cache_dir, limit=0).was_written(hash_file(path))

    def named_by_command(self) -> list[Path]:
        """Return each argument that could be a relative path, including a.csv in --in=a.csv."""
        names = []
        words = self.table.command[1:]
        for word, masked in zip(words, redact_words(words), strict=True):
            if word == masked:  # Skip secrets: every path that is checked gets saved on disk.
                names += [word, word.partition("=")[2]]
        return [self.scope.path(name) for name in names if name and not name.startswith("/")]


class OutputIndex:
    """An index of the output files of all generators. Paths are stored as strings."""

    def __init__(self, generators: Sequence[Generator]) -> None:
        self.makers = {str(out.path): each.name for each in generators for out in each.outputs}
        self.below: dict[str, list[str]] = defaultdict(list)
        """Maps a folder to the outputs inside it, and an output file to itself."""
        for name in self.makers:
            for place in (name, *map(str, Path(name).parents)):
                self.below[place].append(name)

    def makers_of(self, paths: Iterable[str]) -> list[str]:
        """Return the names of the generators that write any of these paths."""
        return list(dict.fromkeys(self.makers[path] for path in paths if path in self.makers))


def dependencies(generators: Sequence[Generator]) -> dict[str, list[str]]:
    """Map each generator's name to the other generators whose outputs it reads."""
    index = OutputIndex(generators)
    read = {}
    for reader in generators:
        makers = index.makers_of(reader.outputs_read(index))
        read[reader.name] = [name for name in makers if name != reader.name]
    return read


def find_cycle(edges: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the nodes of a cycle, with the first repeated at the end, or an empty list."""
    try:
        TopologicalSorter(edges).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def run_order(reads: Mapping[str, Iterable[str]]) -> list[str]:
    """Sort the generators so that dependencies come first. Otherwise keep the config's order."""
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
