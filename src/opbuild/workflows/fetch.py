"""`fetch`: do all that needs the network, so that a build can run with --offline."""

from opbuild.steps.plan import Policy
from opbuild.workflows.session import Request, session


def fetch(request: Request, *, refresh: bool) -> None:
    with session(request, policy=Policy(builds_wheel=False)) as run:
        plan = run.plan
        has_tensorflow = not plan.wheel or bool(run.context.last_outcome(plan.wheel))
        run.reach(
            [
                *plan.preflight(),
                *plan.compile_checks(),
                *plan.lock_checks(locked=False),
                *plan.fetches(has_tensorflow=has_tensorflow, refreshes=refresh),
            ]
        )
