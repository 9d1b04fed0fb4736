"""Bazel's account of a target: its actions, from `aquery`, and its files, from `cquery`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from opbuild.engine.api import Command

WORKING_FOLDER = "/proc/self/cwd"
"""The PWD of a compile or a link, which keeps the execution root out of its output."""

_SOURCE_LABEL = re.compile(r"^@{0,2}//(.*?):(.+) \(null\)$", re.MULTILINE)


@dataclass(frozen=True)
class Action:
    """A command of Bazel's. Its paths start from the execution root."""

    mnemonic: str
    """Its kind, such as CppCompile."""
    arguments: list[str]
    variables: dict[str, str | None]
    """Its whole environment. None stands for the value that Bazel's client has."""
    inputs: list[str]

    def value_of(self, flag: str) -> str:
        """Return the word after the last `flag`; nothing where there is no such flag."""
        return dict(pairwise(self.arguments)).get(flag, "")

    @property
    def output(self) -> str:
        return self.value_of("-o")

    def command(self, cwd: Path, client_environment: Mapping[str, str]) -> Command:
        """Return its command, with its variables and no others."""
        env: dict[str, str | None] = {}
        for name, value in self.variables.items():
            env[name] = client_environment.get(name) if value is None else value
        return Command(self.arguments, cwd, env, inherits=False)


def actions_query(target: str) -> list[str]:
    """Return the arguments that make Bazel print a target's own actions."""
    return ["aquery", "--output=jsonproto", "--include_param_files", "--", f'"{target}"']


def parse_actions(
    answer: str, mnemonics: Iterable[str], common: Mapping[str, str | None]
) -> list[Action]:
    """Return the actions of these kinds in the answer to `actions_query`.

    `common` are the variables of every action. The answer leaves out some, or in Bazel 4 all.
    """
    graph = _Graph(json.loads(answer))
    found = []
    for action in graph.actions:
        if action.get("mnemonic") not in mnemonics:
            continue
        # A parameter file's words are among the arguments, and before Bazel 7 its name is too.
        repeated = {f"@{file['execPath']}" for file in action.get("paramFiles", [])}
        arguments = [word for word in action.get("arguments", []) if word not in repeated]
        variables = {**common, "PWD": WORKING_FOLDER}
        for variable in action.get("environmentVariables", []):
            variables[variable["key"]] = variable.get("value", "")
        found.append(Action(action["mnemonic"], arguments, variables, graph.inputs(action)))
    return found


def own_files_query(target: str) -> list[str]:
    """Return the arguments that make Bazel print the `srcs` that only this target names."""
    direct = f'deps("{target}", 1)'
    files = f'kind("source file", labels(srcs, "{target}"))'
    expression = f'{files} except deps({direct} except "{target}" except {files})'
    return ["cquery", "--output=label", "--", expression]


def parse_files(answer: str) -> list[str]:
    """Return the main repository's files in a `cquery` answer, by their paths in the workspace."""
    return [f"{package}/{name}".lstrip("/") for package, name in _SOURCE_LABEL.findall(answer)]


class _Graph:
    """An `aquery` answer, whose actions name their files through tables of numbered entries."""

    def __init__(self, answer: dict[str, Any]) -> None:
        self.actions = answer.get("actions", [])
        self._artifacts = _by_id(answer, "artifacts")
        self._fragments = _by_id(answer, "pathFragments")
        self._file_sets = _by_id(answer, "depSetOfFiles")
        self._path = cache(self._join_fragments)

    def inputs(self, action: dict[str, Any]) -> list[str]:
        artifacts = dict.fromkeys(self._artifacts_in(action.get("inputDepSetIds", [])))
        return [self._path(self._artifacts[number]["pathFragmentId"]) for number in artifacts]

    def _artifacts_in(self, file_sets: list[int]) -> Iterator[int]:
        pending, seen = list(file_sets), set(file_sets)
        while pending:
            file_set = self._file_sets[pending.pop()]
            yield from file_set.get("directArtifactIds", [])
            nested = set(file_set.get("transitiveDepSetIds", [])) - seen
            seen |= nested
            pending += nested

    def _join_fragments(self, number: int) -> str:
        fragment = self._fragments[number]
        if "parentId" not in fragment:
            return str(fragment["label"])
        return f"{self._path(fragment['parentId'])}/{fragment['label']}"


def _by_id(answer: dict[str, Any], table: str) -> dict[int, Any]:
    return {entry["id"]: entry for entry in answer.get(table, [])}
