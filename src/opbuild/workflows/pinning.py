"""`lock`: write opbuild.lock."""

from opbuild.config import lockfile
from opbuild.config.lockfile import Lock
from opbuild.diagnose import drift
from opbuild.model import listing
from opbuild.model.report import Report
from opbuild.steps.plan import Goals, Policy
from opbuild.tools.python import pip
from opbuild.workflows.request import Request
from opbuild.workflows.session import session
from opbuild.workflows.variant_run import VariantRun


def write_lock(request: Request) -> None:
    """Pin the versions that the selected variants use now, and keep the other variants' pins.

    This installs `tensorflow.package` if needed, but never builds TensorFlow from source.
    """
    report = request.report
    with session(request, policy=Policy(builds_wheel=False, enforces_pins=False)) as run:
        path = run.variants[0].project.layout.lock_file
        before = lockfile.read(path)
        pinned: lockfile.Locks = {}
        for variant in run.reach(_goals):
            if lock := _observe(variant, before.get(variant.name), report):
                pinned[variant.name] = lock
        if not pinned:
            return

        names = [project.origin.variant for project in run.opened.all]
        locks = {name: lock for name, lock in (before | pinned).items() if name in names}
        run.context.state.gate.edit(path, lockfile.text(locks))
        report.notes.append(f"Wrote {lockfile.FILE_NAME}")
        if unpinned := [name for name in names if name and name not in locks]:
            advice = "`opbuild lock --all-variants` pins every variant."
            report.notes.append(f"The lock has no pins for {listing(unpinned)}. {advice}")


def _goals(variant: VariantRun) -> Goals:
    goals = variant.plan.preflight()
    if variant.has_tensorflow:
        goals.append(variant.plan.tensorflow)
    return goals


def _observe(variant: VariantRun, before: Lock | None, report: Report) -> Lock | None:
    """Return a variant's new pins and report what changed. Return None if its packages conflict."""
    python = variant.project.python
    if python.own_venv and not variant.has_tensorflow:
        report.findings.append(drift.no_wheel_to_lock().in_variant(variant.name))
    now = variant.plan.lockable.observe(variant.context)
    if now.packages and (conflicts := pip.conflicts(python.executable)):
        report.findings.append(drift.packages_conflict(conflicts).in_variant(variant.name))
        return None
    if not before:
        return now
    if now.packages is None and before.request == now.request:
        now = now.model_copy(update={"packages": before.packages})
    report.notes += [variant.note(str(difference)) for difference in before.differences(now)]
    return now
