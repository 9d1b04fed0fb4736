"""Checks that take a moment, and go before steps that may take hours."""

import os
import shutil
from collections.abc import Iterator

from opbuild.diagnose import project as diagnose
from opbuild.model.errors import Failure
from opbuild.model.findings import Code, Finding
from opbuild.steps.plan import Plan
from opbuild.steps.project import Project


def preflight(project: Project) -> list[Finding]:
    findings: list[Finding] = []
    for check in (_libraries, _python, _tree_tools, _layout, _resources):
        try:
            findings += check(project)
        except Failure as failure:
            findings += failure.findings
    return findings


def _libraries(project: Project) -> Iterator[Finding]:
    for library in project.libraries.values():
        try:
            if library.table.sources:
                library.sources()
            if library.outputs:
                library.check_outputs()
        except Failure as failure:
            yield from failure.findings


def _python(project: Project) -> Iterator[Finding]:
    foreign = project.venv and not project.own_venv
    python = project.python() if foreign else project.base_python
    if foreign and project.config.tensorflow.python:
        asked = project.base_python.short_version
        if asked != python.short_version:
            message = f"the venv has Python {python.short_version}, but `python` is {asked}."
            raise project.invalid(
                "tensorflow.venv", message, "Name another venv, or drop `python`."
            )
    supported = project.tree.supported_pythons() if project.tree else []
    if supported and python.short_version not in supported:
        yield Finding(
            Code.TOOL_MISSING,
            f"The tree builds for Python {', '.join(supported)}, but {python.executable} is "
            f"{python.short_version}.",
            "Name one of those with tensorflow.python or --python.",
        )


def _tree_tools(project: Project) -> Iterator[Finding]:
    """What the tree's build would miss only at its end."""
    tree = project.tree
    # The :wheel rule packs with an empty environment.
    folders = None if tree and tree.packs_with_script else os.defpath
    if tree and tree.needs_patchelf and not shutil.which("patchelf", path=folders):
        message = f"The last step of this tree's build needs patchelf in {folders or 'PATH'}."
        yield Finding(Code.TOOL_MISSING, message, "Install it (`apt install patchelf`).")


def toolkit_against_tree(project: Project, plan: Plan) -> list[Finding]:
    """A hermetic tree brings its own CUDA, which `sources` ops must match."""
    tree, cuda = project.tree, project.config.cuda
    if not (tree and plan.nvcc and plan.nvcc.outcome):
        return []
    wheel = tree.hermetic_cuda_version(cuda)
    mismatch = diagnose.toolkit_mismatch(plan.nvcc.result.version, wheel, cuda.allow_mismatch)
    return [mismatch] if mismatch else []


def _layout(project: Project) -> Iterator[Finding]:
    if project.tree:
        yield from map(diagnose.in_the_wheel, project.ownership().hazards())


def _resources(project: Project) -> Iterator[Finding]:
    disk = project.free_disk() if project.installs_tensorflow else None
    yield from diagnose.resources(
        project.machine, project.budget, disk, from_tree=bool(project.tree)
    )
