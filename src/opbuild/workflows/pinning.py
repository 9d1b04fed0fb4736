"""`lock`, and holding a run against the lock."""

from opbuild.config.lockfile import FILE_NAME, Lock
from opbuild.diagnose import drift
from opbuild.engine import files
from opbuild.model.credentials import redact
from opbuild.model.errors import Failure
from opbuild.model.findings import Finding
from opbuild.tools import git
from opbuild.tools.python import pip
from opbuild.workflows.checks import preflight
from opbuild.workflows.session import Request, Session, session


def write_lock(request: Request) -> None:
    """Pin what is there. A `package` is installed first, but a wheel is never built."""
    with session(request, enforces_pins=False) as run:
        project, plan, report = run.project, run.plan, run.report
        before = plan.pins.lock
        report.findings += preflight(project)
        run.run(plan.tools)
        if not plan.wheel or run.scheduler.adopt(plan.wheel):
            run.run([plan.tensorflow])
        elif project.own_venv:
            report.findings.append(drift.no_wheel_to_lock())
        if run.failed:
            return
        now = _observe(run)
        if now.packages and (conflicts := pip.conflicts(project.target_executable)):
            raise Failure(drift.packages_conflict(conflicts))
        if before and now.packages is None and before.request == now.request:
            now = now.model_copy(update={"packages": before.packages})
        files.write(project.new.layout.lock_file, now.text())
        report.notes += [*map(str, before.differences(now) if before else ()), f"Wrote {FILE_NAME}"]


def check(run: Session, *, locked: bool) -> list[Finding]:
    """Hold all that is known so far against the lock."""
    pins = run.plan.pins
    if locked and not run.failed:
        needed = ["request", "tensorflow", "tools", *["packages"] * bool(run.project.own_venv)]
        return list(drift.against_lock(pins.lock, _observe(run), needed))
    if not locked and run.plan.environment and pins.lock and not pins.followed:
        return [drift.unfollowed(pins.lock, pins.request)]
    return []


def _observe(run: Session) -> Lock:
    return Lock(
        request=run.plan.pins.request,
        tensorflow=_tensorflow(run),
        tools=_tools(run),
        packages=_packages(run),
    )


def _tensorflow(run: Session) -> dict[str, str] | None:
    project, step = run.project, run.plan.tensorflow
    if tree := project.tree:
        # A lock that is committed to the tree cannot name the commit that holds it.
        holds_lock = project.root.is_relative_to(tree.root)
        found = {
            "version": tree.version,
            "commit": None if holds_lock else git.head(tree.root, project.world),
            "cuda": tree.hermetic_cuda_version(project.config.cuda),
        }
    elif step.outcome:
        facts = step.result.facts
        owners = pip.owners(pip.distributions(project.python(), project.world), facts.folder)
        found = {
            "distribution": owners[0].name if owners else None,
            "version": owners[0].version if owners else facts.version,
            "commit": facts.commit,
            "cuda": facts.cuda_version,
        }
    else:
        return None
    return {name: value for name, value in found.items() if value}


def _tools(run: Session) -> dict[str, str]:
    tools = {"python": ".".join(map(str, run.project.planned_python().version))}
    for tool in run.plan.tools:
        tools |= tool.lock_entries(
            (tool.outcome or tool.identify(run.project.world, run.project.query)).result
        )
    return {name: redact(value) for name, value in tools.items() if value}


def _packages(run: Session) -> dict[str, str] | None:
    """Those of opbuild's own venv, once it is complete. TensorFlow itself is pinned apart."""
    project, install, venv = run.project, run.plan.install, run.project.own_venv
    if not (install and venv and venv.was_made_from(project.base_python)):
        return None
    python = project.python()
    if not (python.tensorflow_dir and run.scheduler.context.last_outcome(install)):
        return None
    present = pip.distributions(python, project.world)
    owners = pip.owners(present, python.tensorflow_dir)
    pinned = (each for each in present if each.is_from_index and each not in owners)
    return dict(sorted((each.name, each.version) for each in pinned))
