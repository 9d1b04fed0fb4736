"""Checks that take a moment, and go before steps that may take hours."""

from collections.abc import Iterator

from opbuild.diagnose import project as diagnose
from opbuild.model.errors import Failure
from opbuild.model.findings import Code, Finding
from opbuild.steps.project import Project


def preflight(project: Project) -> list[Finding]:
    findings: list[Finding] = []
    for check in (_libraries, _python, _layout, _resources):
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
    foreign = project.venv and project.venv.is_foreign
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


def _layout(project: Project) -> Iterator[Finding]:
    if project.tree:
        yield from map(diagnose.in_the_wheel, project.ownership().hazards())


def _resources(project: Project) -> Iterator[Finding]:
    disk = project.free_disk() if project.installs_tensorflow else None
    yield from diagnose.resources(
        project.machine, project.budget, disk, from_tree=bool(project.tree)
    )
