"""Finding libraries in CMakeLists.txt files, without running CMake or evaluating loops."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from opbuild.engine import files
from opbuild.project.adoption.statement import BuiltLibrary, Statements, expand

FILE_NAME = "CMakeLists.txt"

_COMMAND = re.compile(r"^[^\S\n]*(\w+)\s*\(([^()]*)\)", re.MULTILINE)
_COMMENT = re.compile(r"#.*")
_ARGUMENT = re.compile(r'"([^"]*)"|([^\s"]+)')
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_TARGET_OBJECTS = re.compile(r"\$<TARGET_OBJECTS:(.+)>")
_LONGEST_VALUE = 1 << 20


def read(root: Path, names: Sequence[str], statements: Statements) -> None:
    """Add these files' libraries and flags. Each file inherits its parent folders' variables."""
    reader = _Reader(root)
    for name in sorted(names, key=lambda name: name.count("/")):
        reader.read_file(name)
    for target in reader.shared:
        properties = reader.properties[target]
        name = properties.get("PREFIX", "lib") + properties.get("OUTPUT_NAME", target)
        statements.built.append(BuiltLibrary(name, reader.all_sources(target)))
    statements.add_flags(reader.flags)
    for linked in reader.links.values():
        statements.libs += [name.removeprefix("-l") for name in linked]


class _Reader:
    def __init__(self, root: Path) -> None:
        self.shared: list[str] = []
        self.flags: list[str] = []
        self.properties: dict[str, dict[str, str]] = defaultdict(dict)
        self.links: dict[str, list[str]] = defaultdict(list)
        self._sources: dict[str, set[str]] = defaultdict(set)
        self._root = root
        self._folder = ""
        self._variables_by_folder: dict[str, dict[str, str]] = {}

    def all_sources(self, target: str) -> frozenset[str]:
        """Return a target's sources, plus the sources of the static libraries that it links."""
        targets = [target]
        for user in targets:  # The loop appends to this list.
            linked = set(self.links.get(user, ())).difference(targets, self.shared)
            targets += sorted(linked)
        return frozenset().union(*(self._sources[name] for name in targets))

    def read_file(self, name: str) -> None:
        self._folder = posixpath.dirname(name)
        here = str(self._root / self._folder)
        variables = {"CMAKE_SOURCE_DIR": here}
        for parent in reversed(Path(name).parents[1:]):
            variables.update(self._variables_by_folder.get(str(parent), {}))
        variables.update(CMAKE_CURRENT_SOURCE_DIR=here, CMAKE_CURRENT_LIST_DIR=here)
        self._variables_by_folder[self._folder or "."] = variables
        text = _COMMENT.sub("", files.read_text(self._root / name))
        for command, arguments in _COMMAND.findall(text):
            words = [command.lower(), *_words(arguments, variables)]
            self.flags += " ".join(words).split()
            self._assign(words, variables)
            self._declare(words)

    def _assign(self, words: list[str], variables: dict[str, str]) -> None:
        """If the CMake command sets a variable, update `variables`."""
        match words:
            case ["project", name, *_]:
                variables["PROJECT_NAME"] = name
                variables["PROJECT_SOURCE_DIR"] = str(self._root / self._folder)
            case ["set", name, *values]:
                variables[name] = ";".join(values)
            case ["list", "APPEND", name, *values]:
                variables[name] = ";".join([variables.get(name, ""), *values])
            case ["list", "REMOVE_ITEM", name, *values]:
                kept = set(self._paths(variables.get(name, "").split(";")))
                variables[name] = ";".join(sorted(kept.difference(self._paths(values))))
            case ["file", "GLOB", name, *patterns]:
                variables[name] = ";".join(self._paths(patterns))
            case ["file", "GLOB_RECURSE", name, *patterns]:
                deep = [re.sub(r"[^/]*$", r"**/\g<0>", pattern, count=1) for pattern in patterns]
                variables[name] = ";".join(self._paths(deep))
            case ["aux_source_directory", folder, name]:
                variables[name] = ";".join([variables.get(name, ""), *self._paths([f"{folder}/*"])])

    def _declare(self, words: list[str]) -> None:
        """If the CMake command declares or configures a library, record that."""
        match words:
            case ["add_library" | "cuda_add_library" | "target_sources", target, *rest]:
                for path in self._paths(rest):
                    self._sources[target].add(posixpath.relpath(path, self._root))
                self.links[target] += _TARGET_OBJECTS.findall("\n".join(rest))
                if "SHARED" in rest or "MODULE" in rest:
                    self.shared.append(target)
            case ["add_compile_definitions", *macros] | ["target_compile_definitions", _, *macros]:
                self.flags += [f"-D{macro.removeprefix('-D')}" for macro in macros]
            case ["target_link_libraries", target, *names]:
                self.links[target] += names
            case ["set_target_properties", target, "PROPERTIES", *pairs]:
                self.properties[target].update(zip(pairs[::2], pairs[1::2], strict=False))
            case ["set_property", "TARGET", target, "PROPERTY", name, value]:
                self.properties[target][name] = value

    def _paths(self, patterns: Sequence[str]) -> list[str]:
        """Return the absolute paths of the project's files that match the patterns."""
        paths = []
        for pattern in filter(None, patterns):
            paths += [f"{self._root}/{name}" for name in expand(self._root, self._folder, pattern)]
        return paths


def _words(arguments: str, variables: dict[str, str]) -> list[str]:
    """Split a command's arguments, expanding variables and lists."""
    words: list[str] = []
    for quoted, bare in _ARGUMENT.findall(arguments):
        text = _VARIABLE.sub(lambda match: variables.get(match[1], ""), quoted or bare)
        parts = text[:_LONGEST_VALUE].split(";")
        words += filter(None, parts) if bare else parts
    return words
