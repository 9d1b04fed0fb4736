"""`lock`: write opbuild.lock."""

from opbuild.config.lockfile import FILE_NAME
from opbuild.diagnose import drift
from opbuild.model.errors import Failure
from opbuild.steps.plan import Policy
from opbuild.tools.python import pip
from opbuild.workflows.session import Request, session


def write_lock(request: Request) -> None:
    """Pin what is there. A `package` is installed first, but a wheel is never built."""
    report = request.report
    with session(request, policy=Policy(builds_wheel=False, enforces_pins=False)) as run:
        plan, python = run.plan, run.project.python
        before = plan.pins.lock
        goals = plan.preflight()
        if not plan.wheel or run.context.last_outcome(plan.wheel):
            goals.append(plan.tensorflow)
        elif python.own_venv:
            report.findings.append(drift.no_wheel_to_lock())
        if not run.reach(goals):
            return

        now = plan.lockable.observe(run.context)
        if now.packages and (conflicts := pip.conflicts(python.executable)):
            raise Failure(drift.packages_conflict(conflicts))
        if before and now.packages is None and before.request == now.request:
            now = now.model_copy(update={"packages": before.packages})
        run.context.state.gate.edit(run.project.layout.lock_file, now.text())
        if before:
            report.notes += map(str, before.differences(now))
        report.notes.append(f"Wrote {FILE_NAME}")
