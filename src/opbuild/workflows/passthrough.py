"""`run` and `bazel`: prepare the command that will replace the opbuild process."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from opbuild.engine import freshness
from opbuild.engine.api import BuildState, Command, Context, Step
from opbuild.engine.graph import with_dependencies
from opbuild.model import Code, Failure, Finding
from opbuild.model.report import Notice, Sink
from opbuild.project.opening import Project
from opbuild.project.validation import require_no_cycles, validate
from opbuild.project.variants import open_project
from opbuild.steps.ops.generate import GenerateStep
from opbuild.steps.ops.sources import HelperStep
from opbuild.steps.plan import Plan, Policy
from opbuild.workflows.request import Request
from opbuild.workflows.session import session


def run_command(request: Request, argv: Sequence[str]) -> Command:
    # Built libraries work without their sources, so the project is not validated.
    project, state = open_project(request.options)
    if not argv[0]:
        raise Failure.of(Code.CONFIG_INVALID, "The command's name is empty.")
    venv = project.python.venv
    if venv and not venv.exists:
        message = f"There is no environment yet in {venv.folder}."
        finding = Finding(Code.TENSORFLOW_STALE, message, "Run `opbuild all`.")
        raise Failure(finding.in_variant(state.variant))
    _require_built(project)
    _warn_of_stale_libraries(project, state, request.sink)
    return _with_sanitizer(project.python.command(argv), project, state)


def _require_built(project: Project) -> None:
    """Raise if the selected variant or profile is not built: another build could be imported."""
    layout = project.layout
    paths = [library.path for library in project.loadable_libraries]
    if paths and not layout.is_base_release and not any(map(Path.exists, paths)):
        options = shlex.join(layout.options)
        message = f"No library has been built with {options}."
        raise Failure.of(Code.CONFIG_INVALID, message, f"Run `opbuild all {options}`.")


def _with_sanitizer(command: Command, project: Project, state: BuildState) -> Command:
    """If the libraries were last built with a sanitizer, make the command load its runtime."""
    context = Context(state)
    with suppress(Failure, OSError):  # The config no longer matches the sources.
        require_no_cycles(project)
        for verify in Plan(project, state, Policy(builds_wheel=False)).proof.verify.values():
            step = verify.runtime.sanitizer
            if step and (last := context.last_outcome(step)):
                context.outcomes[step] = last
                return verify.runtime.prepared(command, context)
    return command


def _warn_of_stale_libraries(project: Project, state: BuildState, sink: Sink) -> None:
    """Warn about each library whose sources changed after its build. Do not build or take locks."""
    with suppress(Failure, OSError):  # The sources are gone, or no longer match the config.
        validate(project, state.world)
        context = Context(state)
        builds: Mapping[str, Step[Any]] = Plan(project, state, Policy(builds_wheel=False)).builds
        for name, step in builds.items():
            if not context.last_outcome(step):
                continue
            if reason := _change_since_build(step, context):
                rebuild = shlex.join(["opbuild", "op", name, *project.layout.options])
                sink(Notice(f"{name} is stale: {reason}. Run `{rebuild}`."))


def _change_since_build(build: Step[Any], context: Context) -> str | None:
    """Return why a library, or a helper or generator that it uses, is stale. None means fresh."""
    parts = [
        node for node in with_dependencies([build]) if isinstance(node, HelperStep | GenerateStep)
    ]
    for step in (build, *parts):
        if reason := freshness.changed_since_last_run(step, context):
            return reason
    return None


def bazel_command(request: Request, arguments: Sequence[str]) -> Command | None:
    """Return the Bazel command to run. If a tool is missing, report it and return None."""
    with session(request, builds=False) as run:
        plan, context = run.only.plan, run.only.context
        workspaces = plan.workspaces
        if not workspaces:
            message = "The config has no Bazel workspace."
            raise Failure.of(Code.CONFIG_INVALID, message, "Set tensorflow.source.")
        # Use the innermost workspace that contains the current folder, or else the first workspace.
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
