"""Collecting what a project's build files and Python files say about its libraries."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from opbuild.project.adoption import cmake, python_files, scripts
from opbuild.project.adoption.statement import BuiltLibrary, Statements, library_name
from opbuild.project.cxx_files import CxxFiles, is_named_as_test
from opbuild.tools.bazel import buildfile
from opbuild.tools.bazel.buildfile import Label, Rule


def read(project: CxxFiles) -> Statements:
    root, statements = project.root, Statements()
    by_name = {name: Path(name).name for name in project.all_names}
    _read_bazel(project, [name for name in by_name if by_name[name] in buildfile.NAMES], statements)
    cmake.read(root, [name for name in by_name if by_name[name] == cmake.FILE_NAME], statements)
    for name in project.all_names:
        if name.endswith(scripts.SUFFIXES):
            scripts.read(root, name, project.sources, statements)
        elif name.endswith(".py"):
            python_files.read(root, name, statements)
    names = {library.name for library in statements.built}
    if len(names) == 1 and not any(map(statements.is_built, project.sources)):
        # The only library's source list could not be parsed, for example $(shell find ...).
        sources = frozenset(name for name in project.sources if not is_named_as_test(name))
        statements.built = [BuiltLibrary(names.pop(), sources)]
    return statements


def _read_bazel(project: CxxFiles, names: Sequence[str], statements: Statements) -> None:
    """Add each Bazel rule whose name ends in .so, whichever macro defines it."""
    rules = {}
    for name in names:
        for rule in buildfile.read(project.root / name, posixpath.dirname(name)).rules:
            rules[rule.label] = rule
    for label, rule in rules.items():
        for attribute, value in rule.attributes.items():
            statements.add_flags(value.strings)
            if attribute.endswith("defines"):
                statements.defines += value.strings
        if label.name.endswith(".so"):
            sources = _sources_of(rule, rules, project.sources)
            target = str(label) if rule.kind == "tf_custom_op_library" else None
            statements.built.append(BuiltLibrary(library_name(label.name), sources, target))


def _sources_of(top: Rule, rules: dict[Label, Rule], sources: Sequence[str]) -> frozenset[str]:
    """Return the files of a rule and of its dependencies, excluding other shared libraries."""
    found: set[str] = set()
    reached = [top]
    for rule in reached:  # The loop appends to this list.
        prefix = posixpath.join(rule.label.package, "")
        below = [name for name in sources if name.startswith(prefix)]
        for attribute, value in rule.attributes.items():
            for glob in value.globs:
                found.update(name for name in below if glob.matches(name.removeprefix(prefix)))
            for label in rule.labels(attribute):
                if label not in rules:
                    found.add(label.path)
                elif rules[label] not in reached and not label.name.endswith(".so"):
                    reached.append(rules[label])
    return frozenset(found)
