"""Querying Bazel for a target's actions (`aquery`) and source files (`cquery`)."""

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
"""The value of PWD in a compile or link. It keeps the execution root's path out of the output."""

_SOURCE_LABEL = re.compile(r"^@{0,2}//(.*?):(.+) \(null\)$", re.MULTILINE)


@dataclass(frozen=True)
class Action:
    """A command that Bazel runs. Its paths are relative to the execution root."""

    mnemonic: str
    """The kind of action, such as CppCompile."""
    arguments: list[str]
    variables: dict[str, str | None]
    """The action's whole environment. A value of None is inherited from the Bazel client."""
    inputs: list[str]

    def value_of(self, flag: str) -> str:
        """Return the argument after the last `flag`, or "" if the flag is absent."""
        return dict(pairwise(self.arguments)).get(flag, "")

    @property
    def output(self) -> str:
        return self.value_of("-o")

    def command(self, cwd: Path, client_environment: Mapping[str, str]) -> Command:
        """Return the action as a command that gets only the action's environment variables."""
        env: dict[str, str | None] = {}
        for name, value in self.variables.items():
            env[name] = client_environment.get(name) if value is None else value
        return Command(self.arguments, cwd, env, inherits=False)


def actions_query(target: str) -> list[str]:
    """Return the Bazel arguments that list a target's actions, without its dependencies'."""
    return ["aquery", "--output=jsonproto", "--include_param_files", "--", f'"{target}"']


def parse_actions(
    answer: str, mnemonics: Iterable[str], common: Mapping[str, str | None]
) -> list[Action]:
    """Parse the output of `actions_query`, and return the actions with these mnemonics.

    `common` has the variables of every action, since `aquery` omits some or all of them.
    """
    graph = _Graph(json.loads(answer))
    found = []
    for action in graph.actions:
        if action.get("mnemonic") not in mnemonics:
            continue
        # The arguments include a parameter file's contents. Before Bazel 7 they also name the file.
        repeated = {f"@{file['execPath']}" for file in action.get("paramFiles", [])}
        arguments = [word for word in action.get("arguments", []) if word not in repeated]
        variables = {**common, "PWD": WORKING_FOLDER}
        for variable in action.get("environmentVariables", []):
            variables[variable["key"]] = variable.get("value", "")
        found.append(Action(action["mnemonic"], arguments, variables, graph.inputs(action)))
    return found


def own_files_query(target: str) -> list[str]:
    """Return the Bazel arguments that list the target's `srcs` that no dependency also uses."""
    direct = f'deps("{target}", 1)'
    files = f'kind("source file", labels(srcs, "{target}"))'
    expression = f'{files} except deps({direct} except "{target}" except {files})'
    return ["cquery", "--output=label", "--", expression]


def parse_files(answer: str) -> list[str]:
    """Return the main repository's files in `cquery` output, relative to the workspace."""
    return [f"{package}/{name}".lstrip("/") for package, name in _SOURCE_LABEL.findall(answer)]


class _Graph:
    """Parsed `aquery` output. Actions refer to their files by ID, through lookup tables."""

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
