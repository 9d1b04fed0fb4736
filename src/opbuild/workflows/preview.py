"""`all --dry-run -v`: the commands that a run would give to configure, Bazel and the compiler."""

import shlex
from collections.abc import Iterator

from opbuild.engine.context import Context
from opbuild.steps.ops.sources import SourcesStep
from opbuild.steps.plan import Plan
from opbuild.steps.project import Project
from opbuild.tf.tree import CONFIGURE_RC


def commands(project: Project, plan: Plan, context: Context) -> Iterator[str]:
    """Each tool is asked its version where that is not known, and nothing is recorded."""
    for tool in (tool for workspace in plan.workspaces.values() for tool in workspace.tools):
        tool.outcome = tool.outcome or tool.identify(project.world, project.query)
    if plan.environment:
        yield f"environment: pip install {shlex.join(plan.environment.requirements())}"
    if plan.configure and plan.tree and project.tree:
        if plan.configure.will_run_script:
            yield f"configure: {plan.configure.command(context)}"
        yield from (
            f"{CONFIGURE_RC}: {line}" for line in project.tree.read(CONFIGURE_RC).splitlines()
        )
        wheel = plan.tree.bazel(context, assume_configured=plan.configure.will_run_script).command(
            ["build", project.tree.wheel_target]
        )
        yield f"build_pip_package: {wheel}"
    for library in project.libraries.values():
        if target := library.table.target:
            bazel = plan.workspaces[project.workspace_of(library)].bazel(
                context, plan.tensorflow.result.facts if plan.tensorflow.outcome else None
            )
            yield f"op:{library.name}: {bazel.command(['build', target])}"
    for step in (verify.needs[0] for verify in plan.verify.values()):
        if isinstance(step, SourcesStep) and all(need.outcome for need in step.needs):
            sources, compiling, linking = step.recipes(context)
            for command in (*map(compiling.command, sources), linking.command(linking.fast_linker)):
                yield f"{step.name}: {command}"
