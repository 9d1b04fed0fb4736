"""Choosing, from the text alone, which sources `init` must examine."""

import re
from collections.abc import Sequence
from dataclasses import replace

from opbuild.project.adoption import build_files, grouping, reading
from opbuild.project.adoption.statement import BuiltLibrary, Statements
from opbuild.project.cxx_files import CxxFiles

_LARGEST_WHOLE_LIBRARY = 10
"""`init NAME` takes the op's whole library if it has at most this many registering sources."""


def candidates(
    project: CxxFiles, name: str | None, *, with_cuda: bool
) -> tuple[list[str], Statements]:
    """Return the sources that may register the wanted ops, and the statements that apply."""
    statements = build_files.read(project)
    sources = [source for source in project.sources if reading.may_register(project, source)]
    if not name:
        return sources, statements
    readings = {each: reading.of_text(project, each, with_cuda=with_cuda) for each in sources}
    used, copies = grouping.in_use(readings, statements)
    groups = grouping.group(used, statements)
    found = next((group for group in groups if name in group.ops), None)
    if not found:  # NAME is a new name, or a macro hides the op.
        return sources, statements

    if len(found.registering) > _LARGEST_WHOLE_LIBRARY:
        # Drop the duplicates that the real rules omit now, because `part` replaces those rules.
        is_built = statements.is_built
        dead = {copy for copy in copies if is_built(copies[copy]) and not is_built(copy)}
        live = [source for source in sources if source not in dead]
        kept = _mentioning([name, f"{name}Grad"], live, project)
        # This part of the library must not take the name or the path of the whole.
        part = BuiltLibrary(name, frozenset(kept))
        return kept, replace(statements, built=[part], loaded=[], mentioned=[])
    if len(groups) == 1:
        return sources, statements
    wanted = set(_mentioning(found.ops, sources, project))
    wanted.update(found.built.sources if found.built else ())
    return [source for source in sources if source in wanted], statements


def _mentioning(ops: Sequence[str], sources: Sequence[str], project: CxxFiles) -> list[str]:
    pattern = "|".join(f'"{re.escape(op)}"' for op in ops)
    return [source for source in sources if project.mentions(source, pattern)]
