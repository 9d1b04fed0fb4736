"""`all --dry-run -v`: list the pip, configure, Bazel and compiler commands that would run."""

import shlex
from collections.abc import Iterator

from opbuild.engine.api import Context
from opbuild.steps.ops.sources_plan import SourcesPlan
from opbuild.steps.ops.target import TargetStep
from opbuild.steps.plan import Plan
from opbuild.steps.tensorflow.configure import ConfigureStep
from opbuild.steps.tensorflow.wheel import WheelStep
from opbuild.tf.tree import CONFIGURE_RC


def commands(plan: Plan, context: Context) -> Iterator[str]:
    """Yield a line for each command. The tool steps must already have results in `context`."""
    if plan.install and (requirements := plan.environment.requirements()):
        yield f"environment: pip install {shlex.join(requirements)}"
    will_configure = False
    if plan.configure and plan.wheel:
        will_configure = plan.configure.will_run_script
        yield from _tree_commands(plan.configure, plan.wheel, context)
    tensorflow = context.outcome(plan.tensorflow)
    facts = tensorflow.result.facts if tensorflow else None
    if tensorflow:
        yield from _shared_commands(plan.sources, context)
    for step in plan.builds.values():
        if isinstance(step, TargetStep):
            bazel = step.bazel(context, facts, assume_configured=will_configure)
            yield f"{step.name}: {bazel.command(['build', step.label])}"
        elif tensorflow:  # The compiler flags are unknown until TensorFlow is installed.
            for command in step.commands(context):
                yield f"{step.name}: {command}"


def _shared_commands(plan: SourcesPlan, context: Context) -> Iterator[str]:
    for generator in plan.generators:
        yield f"{generator.name}: {generator.command(context)}"
    for helper in plan.helpers.values():
        recipe = helper.recipe(context)
        for source in helper.code.sources():
            yield f"{helper.name}: {recipe.command(source)}"


def _tree_commands(configure: ConfigureStep, wheel: WheelStep, context: Context) -> Iterator[str]:
    if configure.will_run_script:
        yield f"{configure.name}: {configure.command(context)}"
    for line in wheel.tree.read(CONFIGURE_RC).splitlines():
        yield f"{CONFIGURE_RC}: {line}"
    bazel = wheel.workspace.bazel(context, assume_configured=configure.will_run_script)
    yield f"{wheel.name}: {bazel.command(['build', wheel.tree.wheel_target])}"
