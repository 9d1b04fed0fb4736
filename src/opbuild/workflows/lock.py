"""`lock`, and holding a run against the lock."""

from opbuild.config.lockfile import FILE_NAME, Lock
from opbuild.engine import files
from opbuild.model.credentials import redact
from opbuild.model.findings import Code, Finding
from opbuild.tools import git, pip
from opbuild.workflows.checks import preflight
from opbuild.workflows.session import Request, Session, session


def write(request: Request) -> None:
    """Pin what is there. A `package` is installed first, but a wheel is never built."""
    with session(request) as run:
        plan, report = run.plan, run.report
        before, plan.pins.enforced = plan.pins.lock, False
        report.findings += preflight(run.project)
        run.run(plan.tools)
        if not plan.wheel or run.scheduler.adopt(plan.wheel):
            run.run([plan.tensorflow])
        elif run.project.venv:
            message = "There is no wheel yet, so its packages cannot be pinned."
            fix = "Run `opbuild lock` again after `opbuild all`."
            report.findings.append(Finding(Code.TENSORFLOW_STALE, message, fix).as_warning())
        if run.failed:
            return
        now = _observe(run)
        if before and now.packages is None and before.request == now.request:
            now = now.model_copy(update={"packages": before.packages})
        files.write(plan.pins.path, now.text())
        report.notes += [*(before.differences(now) if before else ()), f"Wrote {FILE_NAME}"]


def unfollowed(run: Session) -> list[Finding]:
    """For a run without --locked."""
    pins = run.plan.pins
    if not (run.plan.environment and pins.lock) or pins.followed:
        return []
    message = f"{FILE_NAME} was written for another config, so the installs do not follow it."
    detail = "\n".join(pins.lock.differences(Lock(format=1, request=pins.request)))
    return [Finding(Code.LOCK_DRIFT, message, "Run `opbuild lock`.", detail).as_warning()]


def drift(run: Session) -> list[Finding]:
    """For --locked: the differences in all that is known so far."""
    if run.failed:
        return []
    if not (lock := run.plan.pins.lock):
        message = f"--locked was given, but there is no {run.plan.pins.path}."
        return [Finding(Code.LOCK_DRIFT, message, "Run `opbuild lock`, and commit the file.")]
    if not (differences := list(lock.differences(_observe(run)))):
        return []
    fix = "Restore what is locked, or accept the change with `opbuild lock`."
    if all(line.startswith("packages.") for line in differences):
        fix = "Run `opbuild clean`, so that the venv is made from the lock; or `opbuild lock`."
    message = f"What is here differs from {FILE_NAME}."
    return [Finding(Code.LOCK_DRIFT, message, fix, "\n".join(differences))]


def _observe(run: Session) -> Lock:
    return Lock(
        format=1,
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
            "commit": None if holds_lock else git.head(tree.root, project.query),
            "cuda": tree.hermetic_cuda_version(project.config.cuda),
        }
    elif step.outcome:
        facts = step.result.facts
        owners = pip.owners(pip.distributions(project.python()), facts.folder)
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
    venv = run.project.venv
    python = run.project.python() if venv and venv.is_foreign else run.project.base_python
    tools = {"python": ".".join(map(str, python.version))}
    for tool in run.plan.tools:
        tools |= tool.locked((tool.outcome or tool.identify(run.project.query)).result)
    return {name: redact(value) for name, value in tools.items() if value}


def _packages(run: Session) -> dict[str, str] | None:
    """Those of opbuild's own venv, once it is complete. TensorFlow itself is pinned apart."""
    project, install = run.project, run.plan.install
    if not (install and project.venv and project.venv.was_made_from(project.base_python)):
        return None
    python = project.python()
    if not (python.tensorflow_dir and run.scheduler.freshness.last(install)):
        return None
    present = pip.distributions(python)
    owners = pip.owners(present, python.tensorflow_dir)
    pinned = (each for each in present if each.is_from_index and each not in owners)
    return dict(sorted((each.name, each.version) for each in pinned))
