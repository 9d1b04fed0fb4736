"""The tables that the sources' text alone suggests, for where they cannot be compiled."""

from opbuild.project.adoption import build_files, grouping, guessing, reading, tables
from opbuild.project.adoption.tables import Adoption
from opbuild.project.cxx_files import CxxFiles

# The example that comes with TensorFlow's user_ops.
_STOCK_OPS = ["Fact"]


def adopt(project: CxxFiles, name: str | None, *, with_cuda: bool, is_tree: bool) -> Adoption:
    """Return the best tables that can be had. In a TensorFlow tree, they name their rules."""
    statements = build_files.read(project)
    readings = {}
    for source in project.sources:
        if reading.may_register(project, source):
            readings[source] = reading.of_text(project, source, with_cuda=with_cuda)
    if is_tree:
        readings = {source: found for source, found in readings.items() if found.ops != _STOCK_OPS}
    used, copies = grouping.in_use(readings, statements)
    groups = grouping.selected(grouping.group(used, statements), name)
    targets = []
    for group in groups:
        guessing.add_support(group, project, with_cuda=with_cuda)
        targets.append(group.built.target if is_tree and group.built else None)
        if is_tree:  # There, a library is named after its op.
            group.built = group.loaded = None

    adoption = tables.adopt(groups, (), project.root, name)
    adoption.left_out = grouping.left_out(readings, used, copies)
    for library, group, target in zip(list(adoption.ops), groups, targets, strict=True):
        if target:
            adoption.ops[library] = {"target": target, "provides": group.ops}
        elif group.needs_cuda and not with_cuda:
            adoption.need_cuda.append(library)
    return adoption
