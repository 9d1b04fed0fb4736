"""`run` and `bazel`: the command that is to take opbuild's place."""

from collections.abc import Sequence
from pathlib import Path

from opbuild.engine.process import Command
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.project.opening import open_project
from opbuild.workflows.session import Request, session


def run_command(request: Request, argv: Sequence[str]) -> Command:
    # What is built can be used without its sources, so the project is not validated.
    project, _ = open_project(request.options)
    if not argv[0]:
        raise Failure.of(Code.CONFIG_INVALID, "The command's name is empty.")
    venv = project.python.venv
    if venv and not venv.exists:
        message = f"There is no environment yet in {venv.folder}."
        raise Failure.of(Code.TENSORFLOW_STALE, message, "Run `opbuild all`.")
    return project.python.command(argv)


def bazel_command(request: Request, arguments: Sequence[str]) -> Command | None:
    """Return Bazel's command; None where a tool is missing, which the report then names."""
    with session(request, builds=False) as run:
        workspaces = run.plan.workspaces
        if not workspaces:
            message = "The config has no Bazel workspace."
            raise Failure.of(Code.CONFIG_INVALID, message, "Set tensorflow.source.")
        # The innermost workspace around the working folder, or else the first.
        workspace = next(iter(workspaces.values()))
        cwd = None
        for folder in (Path.cwd(), *Path.cwd().parents):
            if folder in workspaces:
                workspace, cwd = workspaces[folder], Path.cwd()
                break
        if not run.reach([*workspace.tools]):
            return None
        if run.context.state.is_writable:
            workspace.environment.prepare(run.context)
        installed = run.context.last_outcome(run.plan.tensorflow)
        facts = installed.result.facts if installed else None
        return workspace.bazel(run.context, facts).command(arguments, cwd)
