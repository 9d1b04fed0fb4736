"""Editing a BUILD file in place, leaving every other byte of it as it is."""

import ast
import itertools
import json
import os
from collections.abc import Collection, Mapping

from opbuild.tools.bazel.buildfile import Glob


def exclude(text: str, exclusions: Mapping[Glob, Collection[str]]) -> str:
    """Add file names to the `exclude` of globs that were read from this text."""
    data = os.fsencode(text)
    starts = [0, *itertools.accumulate(map(len, data.splitlines(keepends=True)))]

    def end_of(node: ast.expr) -> int:
        assert node.end_lineno
        assert node.end_col_offset is not None
        return starts[node.end_lineno - 1] + node.end_col_offset

    insertions = []
    for glob, names in exclusions.items():
        after, addition = _insertion(glob.call, json.dumps(sorted(names), ensure_ascii=False))
        insertions.append((end_of(after), os.fsencode(addition)))
    for at, added in sorted(insertions, reverse=True):
        data = data[:at] + added + data[at:]
    return os.fsdecode(data)


def _insertion(call: ast.Call, names: str) -> tuple[ast.expr, str]:
    """The node after which to insert, and what."""
    given = [*call.args[1:2], *(each.value for each in call.keywords if each.arg == "exclude")]
    match given:
        case [ast.List(elts=[*_, last])]:
            return last, f", {names[1:-1]}"
        case [other]:
            return other, f" + {names}"
    return [*call.args, *(each.value for each in call.keywords)][-1], f", exclude = {names}"
