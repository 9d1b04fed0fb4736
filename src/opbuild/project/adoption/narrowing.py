"""Choosing, from the text alone, which sources `init` must examine."""

import re
from dataclasses import replace

from opbuild.project.adoption import build_files, grouping, reading
from opbuild.project.adoption.statement import Statements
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
    groups = grouping.group(grouping.in_use(readings, statements)[0], statements)
    found = next((group for group in groups if name in group.ops), None)
    if not found:  # NAME is a new name, or a macro hides the op.
        return sources, statements

    if len(found.registering) > _LARGEST_WHOLE_LIBRARY:
        # This part of the library must not take the name or the path of the whole.
        statements = replace(statements, built=[], loaded=[], mentioned=[])
        ops, listed = [op for op in found.ops if op in (name, f"{name}Grad")], frozenset[str]()
    elif len(groups) > 1:
        ops, listed = found.ops, found.built.sources if found.built else frozenset()
    else:
        return sources, statements
    pattern = "|".join(rf'"{re.escape(op)}"' for op in ops)
    kept = [each for each in sources if each in listed or project.mentions(each, pattern)]
    return kept, statements
