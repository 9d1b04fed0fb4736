"""`run` and `bazel`: the command that is to take opbuild's place."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from opbuild.engine import freshness
from opbuild.engine.api import BuildState, Command, Context, Step
from opbuild.engine.graph import with_needs
from opbuild.model import Code, Failure, Finding
from opbuild.model.events import Notice, Sink
from opbuild.project.library import LoadableLibrary
from opbuild.project.opening import Project
from opbuild.project.validation import require_no_circles, validate
from opbuild.project.variants import open_project
from opbuild.steps.ops.generate import GenerateStep
from opbuild.steps.ops.sources import HelperStep
from opbuild.steps.plan import Plan, Policy
from opbuild.workflows.request import Request
from opbuild.workflows.session import session


def run_command(request: Request, argv: Sequence[str]) -> Command:
    # What is built can be used without its sources, so the project is not validated.
    project, state = open_project(request.options)
    if not argv[0]:
        raise Failure.of(Code.CONFIG_INVALID, "The command's name is empty.")
    venv = project.python.venv
    if venv and not venv.exists:
        message = f"There is no environment yet in {venv.folder}."
        finding = Finding(Code.TENSORFLOW_STALE, message, "Run `opbuild all`.")
        raise Failure(finding.in_variant(state.variant))
    _require_it_is_built(project)
    _warn_of_stale_libraries(project, state, request.sink)
    return _with_sanitizer(project.python.command(argv), project, state)


def _require_it_is_built(project: Project) -> None:
    """Raise if a variant or a profile has no library. Another build might then be imported."""
    layout = project.layout
    paths = [
        found.path for found in project.libraries.values() if isinstance(found, LoadableLibrary)
    ]
    if paths and not layout.is_plain and not any(map(Path.exists, paths)):
        options = shlex.join(layout.options)
        message = f"No library has been built with {options}."
        raise Failure.of(Code.CONFIG_INVALID, message, f"Run `opbuild all {options}`.")


def _with_sanitizer(command: Command, project: Project, state: BuildState) -> Command:
    """Give the command's Python the sanitizer that the libraries were last built for, if any."""
    context = Context(state)
    with suppress(Failure, OSError):  # The config no longer fits the sources.
        require_no_circles(project)
        for verify in Plan(project, state, Policy(builds_wheel=False)).proof.verify.values():
            step = verify.runtime.sanitizer
            if step and (last := context.last_outcome(step)):
                context.outcomes[step] = last
                return verify.runtime.prepared(command, context)
    return command


def _warn_of_stale_libraries(project: Project, state: BuildState, sink: Sink) -> None:
    """Name each library whose sources have changed since it was built. None is built or locked."""
    with suppress(Failure, OSError):  # Its sources are gone, or the config no longer fits them.
        validate(project, state.world)
        context = Context(state)
        for name, step in Plan(project, state, Policy(builds_wheel=False)).builds.items():
            if not context.last_outcome(step):
                continue
            if reason := _change_since_build(step, context):
                rebuild = shlex.join(["opbuild", "op", name, *project.layout.options])
                sink(Notice(f"{name} is stale: {reason}. Run `{rebuild}`."))


def _change_since_build(build: Step[Any], context: Context) -> str | None:
    """Say how the inputs of a library, or of the steps that make its parts, have changed."""
    parts = [node for node in with_needs([build]) if isinstance(node, HelperStep | GenerateStep)]
    for step in (build, *parts):
        if reason := freshness.changed_since_last_run(step, context):
            return reason
    return None


def bazel_command(request: Request, arguments: Sequence[str]) -> Command | None:
    """Return Bazel's command; None where a tool is missing, which the report then names."""
    with session(request, builds=False) as run:
        plan, context = run.only.plan, run.only.context
        workspaces = plan.workspaces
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
        if not run.reach(lambda _: [*workspace.tools]):
            return None
        if context.state.is_writable:
            workspace.environment.prepare(context)
        installed = context.last_outcome(plan.tensorflow)
        facts = installed.result.facts if installed else None
        return workspace.bazel(context, facts).command(arguments, cwd)
