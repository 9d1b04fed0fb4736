"""`run` and `bazel`: the command that is to take opbuild's place."""

from collections.abc import Sequence
from pathlib import Path

from opbuild.engine.process import Command
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.workflows.session import Request, open_project, session


def run_command(request: Request, argv: Sequence[str]) -> Command:
    project = open_project(request.options)
    if not argv[0]:
        raise Failure.of(Code.CONFIG_INVALID, "The command's name is empty.")
    if project.venv and not project.venv.python.exists():
        message = f"There is no environment yet in {project.venv.folder}."
        raise Failure.of(Code.TENSORFLOW_STALE, message, "Run `opbuild all`.")
    return project.in_environment(argv)


def bazel_command(request: Request, arguments: Sequence[str]) -> Command | None:
    """None where a tool is missing; the report says which."""
    with session(request, builds=False) as run:
        workspaces = list(run.plan.workspaces.values())
        if not workspaces:
            message = "The config has no Bazel workspace."
            raise Failure.of(Code.CONFIG_INVALID, message, "Set tensorflow.source.")
        here = [each for each in workspaces if Path.cwd().is_relative_to(each.folder)]
        workspace = max(here, key=lambda each: len(each.folder.parts), default=workspaces[0])
        run.run(workspace.tools)
        run.scheduler.adopt(run.plan.tensorflow)
        if run.failed:
            return None
        facts = run.plan.tensorflow.result.facts if run.plan.tensorflow.outcome else None
        return workspace.bazel(run.scheduler.context, facts).command(
            arguments, Path.cwd() if here else None
        )
