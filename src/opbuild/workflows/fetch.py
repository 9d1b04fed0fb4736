"""`fetch`: do all that needs the network, so that a build can run with --offline."""

from opbuild.steps.plan import Goals, Policy
from opbuild.workflows.request import Request
from opbuild.workflows.session import session
from opbuild.workflows.variant_run import VariantRun


def fetch(request: Request, *, refresh: bool) -> None:
    def goals(variant: VariantRun) -> Goals:
        plan = variant.plan
        has_tensorflow = not plan.wheel or bool(variant.context.last_outcome(plan.wheel))
        return [
            *plan.preflight(),
            *plan.compile_checks(),
            *plan.lock_checks(locked=False),
            *plan.fetches(has_tensorflow=has_tensorflow, refreshes=refresh),
        ]

    with session(request, policy=Policy(builds_wheel=False)) as run:
        run.reach(goals)
