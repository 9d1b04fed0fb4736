"""`fetch`: download everything that a build needs, so that it can run with --offline."""

from opbuild.model import Failure
from opbuild.project import packaging
from opbuild.steps.dist.backend import BackendStep
from opbuild.steps.plan import Goals, Policy
from opbuild.workflows.request import Request
from opbuild.workflows.session import Session, session
from opbuild.workflows.variant_run import VariantRun


def fetch(request: Request, *, refresh: bool) -> None:
    def goals(variant: VariantRun) -> Goals:
        plan = variant.plan
        return [
            *plan.preflight(),
            *plan.compile_checks(),
            *plan.lock_checks(locked=False),
            *plan.fetches(has_tensorflow=variant.has_tensorflow, refreshes=refresh),
        ]

    with session(request, policy=Policy(builds_wheel=False, installs_fetched=True)) as run:
        run.reach(goals, _backend(run, request))


def _backend(run: Session, request: Request) -> Goals:
    """Return the step that installs the build backend from pyproject.toml, which `dist` needs."""
    world, layout = run.context.world, run.opened.plain.layout
    try:
        system = packaging.build_system(run.variants[0].project.config.dist, world)
    except Failure:  # Only `dist` needs pyproject.toml, so leave it to report the error.
        return []
    if not (system and world.is_file(packaging.PYPROJECT)):
        return []
    return [BackendStep(system, layout, is_offline=request.is_offline, is_required=False)]
