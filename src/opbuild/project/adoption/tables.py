"""Converting groups of sources into the [ops] and [helpers] tables of a config."""

import itertools
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opbuild.config.values import LIBRARY_NAME
from opbuild.project.adoption.grouping import SourceGroup
from opbuild.project.adoption.reading import Reading
from opbuild.project.library import default_module_name
from opbuild.project.packaging import package_roots

_HELPER = "common"
OPENMP = "-fopenmp"

TableData = dict[str, Any]


@dataclass
class Adoption:
    """The tables that `init` proposes for an existing project, and what it must warn about."""

    ops: dict[str, TableData] = field(default_factory=dict)
    helpers: dict[str, TableData] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """The sources with ops or kernels that may be in no table, each with the reason."""
    need_cuda: list[str] = field(default_factory=list)
    """The libraries that need CUDA, if CUDA is off."""
    unreadable: list[str] = field(default_factory=list)
    """The Python files that may load a library, but that could not be parsed."""


def adopt(
    groups: Sequence[SourceGroup], shared: Collection[str], root: Path, name: str | None
) -> Adoption:
    """Make the tables. `shared` sources go into a helper. `name` names the only library."""
    adoption = Adoption()
    helper = {}
    for group in groups:
        own = {source: found for source, found in group.readings.items() if source not in shared}
        helper.update({source: group.readings[source] for source in group.readings.keys() - own})
        table = _code_table(own)
        if group.libs:
            table["libs"] = group.libs
        if len(own) < len(group.readings):
            table["uses"] = [_HELPER]
        table["provides"] = group.ops
        library = name or _free_name(group, adoption.ops)
        adoption.ops[library] = table | _placement(group, library, root, adoption.ops)
    if helper:
        adoption.helpers[_HELPER] = _code_table(helper)
    return adoption


def short_name(op: str) -> str:
    """Return an op's name without its namespace."""
    return op.rpartition(">")[2]


def _code_table(readings: Mapping[str, Reading]) -> TableData:
    openmp = any(found.uses_openmp for found in readings.values())
    in_order = [readings[name] for name in sorted(readings)]
    return {"sources": sorted(readings)} | compile_keys(in_order, with_openmp=openmp)


def compile_keys(readings: Sequence[Reading], *, with_openmp: bool) -> TableData:
    """Return the `include_dirs`, `defines` and `copts` that these sources need to compile."""
    keys: dict[str, list[str]] = {"include_dirs": [], "defines": [], "copts": []}
    for found in readings:
        keys["include_dirs"] += found.include_dirs
        keys["defines"] += found.defines
        keys["copts"] += [f"-iquote{folder}" for folder in found.quote_dirs]
    if with_openmp:
        keys["copts"].append(OPENMP)
    return {key: list(dict.fromkeys(values)) for key, values in keys.items() if values}


def _free_name(group: SourceGroup, taken: Collection[str]) -> str:
    """Choose an unused library name: the project's own name for it, or else its first op's name."""
    stated = [found.name for found in (group.built, group.loaded) if found]
    first_op = re.sub(r"\W", "_", short_name(group.ops[0]), flags=re.ASCII)[:90]
    numbered = (f"_{first_op}{number}" for number in itertools.count(2))
    modules = set(map(default_module_name, taken))
    names = itertools.chain(stated, [first_op], numbered)
    valid = filter(re.compile(LIBRARY_NAME).fullmatch, names)
    return next(name for name in valid if default_module_name(name) not in modules)


def _placement(
    group: SourceGroup, library: str, root: Path, others: Mapping[str, TableData]
) -> TableData:
    """Return `output` if Python code loads a fixed path, and `module` if the default is wrong."""
    table = {}
    path = group.loaded.path if group.loaded else None
    is_taken = path in (other.get("output") for other in others.values())
    if path and not is_taken and not os.path.lexists(root / path):
        table["output"] = path
    module = default_module_name(library)
    if (dotted := group.built and group.built.module) and _is_free(dotted, path, root):
        table["module"] = dotted
    elif any((folder / module / "__init__.py").exists() for folder in package_roots(root)):
        table["module"] = f"{module}_ops"
    return table


def _is_free(module: str, output: str | None, root: Path) -> bool:
    """Return whether a dotted module can be written into a package of the project."""
    paths = [folder / module.replace(".", "/") for folder in package_roots(root)]
    if output and root / output.partition(".")[0] in paths:  # Python would import the library.
        return False
    is_taken = any(path.exists() or path.with_suffix(".py").exists() for path in paths)
    return not is_taken and any(path.parent.is_dir() for path in paths)
