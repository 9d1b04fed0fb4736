"""Guessing a config from the text of the sources, when they cannot be compiled or linked."""

from pathlib import Path

from opbuild.project.adoption import grouping, preselection, reading, tables
from opbuild.project.adoption.grouping import SourceGroup
from opbuild.project.adoption.tables import Adoption
from opbuild.project.cxx_files import CxxFiles, likely_first
from opbuild.tools.cxx import sourcefile

# The example that comes with TensorFlow's user_ops.
_STOCK_OPS = ["Fact"]


def add_support(
    group: SourceGroup, project: CxxFiles, *, with_cuda: bool, cuda_only: bool = False
) -> None:
    """Add supporting sources to a group: those in its build rule, and those named alike."""
    tried: set[str] = set()
    while names := _candidates(group, project, tried):
        for name in names:
            if name in group.readings or (cuda_only and not sourcefile.is_cuda(name)):
                continue
            found = reading.of_text(project, name, with_cuda=with_cuda)
            if not (found.ops or found.kernels or found.is_program):
                group.support[name] = found


def _candidates(group: SourceGroup, project: CxxFiles, tried: set[str]) -> list[str]:
    """Return the sources related to the group's files, skipping the files already in `tried`."""
    files = set(group.readings).union(*(found.headers for found in group.readings.values()))
    new = sorted(files - tried)
    tried.update(new)
    if not new:
        return []
    # A rule can be incomplete: it leaves out the sources of the shared libraries that it links.
    names = sorted(group.built.sources.intersection(project.sources)) if group.built else []
    in_rule = {Path(name).name for name in names if name not in group.registering}
    for name in new:
        names += [each for each in _named_after(name, project) if Path(each).name not in in_rule]
    return names


def _named_after(name: str, project: CxxFiles) -> list[str]:
    """For a file x.h, return the nearest x.cc, the nearest x_gpu.cu.cc, and so on."""
    stem = Path(name).name.partition(".")[0]
    prefixes = tuple(f"{stem}{ending}." for ending in ("", "_gpu", "_cuda", "_g", "_kernel"))
    named = [source for source in project.sources if source.rpartition("/")[2].startswith(prefixes)]
    nearest: dict[str, str] = {}
    for source in sorted(named, key=lambda source: likely_first(source, name)):
        nearest.setdefault(Path(source).name, source)
    return list(nearest.values())


def adopt(project: CxxFiles, name: str | None, *, with_cuda: bool, is_tree: bool) -> Adoption:
    """Guess the config's tables from the text. In a TensorFlow tree, use Bazel targets if found."""
    sources, statements = preselection.candidates(project, name, with_cuda=with_cuda)
    readings = {each: reading.of_text(project, each, with_cuda=with_cuda) for each in sources}
    if is_tree:
        readings = {source: found for source, found in readings.items() if found.ops != _STOCK_OPS}
    used, copies = grouping.in_use(readings, statements)
    groups = grouping.selected(grouping.group(used, statements), name)
    targets = []
    for group in groups:
        add_support(group, project, with_cuda=with_cuda)
        targets.append(group.built.target if is_tree and group.built else None)
        if is_tree:  # In a tree, a library is named after its op.
            group.built = group.loaded = None

    adoption = tables.adopt(groups, (), project.root, name)
    adoption.left_out = grouping.left_out(readings, used, copies)
    adoption.unreadable = statements.unreadable
    for library, group, target in zip(list(adoption.ops), groups, targets, strict=True):
        if target:
            adoption.ops[library] = {"target": target, "provides": group.ops}
        elif group.needs_cuda and not with_cuda:
            adoption.need_cuda.append(library)
    return adoption
