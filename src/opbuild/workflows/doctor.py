"""`doctor`: check a project before hours are spent, or diagnose any library."""

import difflib
import tempfile
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from opbuild.config.load import load
from opbuild.diagnose import build_record, summary
from opbuild.diagnose import project as diagnose
from opbuild.diagnose.library import not_a_library
from opbuild.engine import files, typed_json
from opbuild.engine.digests import hash_file
from opbuild.engine.runner import Runner
from opbuild.engine.standby import Standby
from opbuild.model.build_record import BuildRecord, record_path
from opbuild.model.errors import Failure
from opbuild.model.facts import Interpreter, TensorFlow
from opbuild.model.report import LibraryReport
from opbuild.steps.project import Project
from opbuild.steps.proof.verify import examine
from opbuild.steps.tensorflow import inspection
from opbuild.tf.installed import Prober
from opbuild.tf.loading import Loader
from opbuild.tools.bazel import buildedit
from opbuild.tools.bazel.buildfile import Glob
from opbuild.tools.cxx import elf
from opbuild.tools.programs import resolve_path
from opbuild.workflows.checks import preflight, toolkit_against_tree
from opbuild.workflows.session import Request, Session, graph_of, open_project, session


def examine_library(request: Request, given: Path) -> None:
    path, report = resolve_path(str(given), Path.cwd()), request.report
    if defect := elf.defect(path):
        raise Failure(replace(not_a_library(str(path), defect), library=path.name))
    project = Project(*load(request.options, required=False))
    in_venv = project.venv and project.venv.python.exists() and not request.options.python
    python = project.python() if in_venv else project.base_python
    with tempfile.TemporaryDirectory() as scratch:
        facts = _inspect(project, python, whole=False)
        report.notes.append(_describe(facts, python))
        runner = Runner()
        loader = Loader(
            python.executable, facts, runner.run, partial(Standby, runner), Path(scratch)
        )
        gpu_suffices = facts.is_cuda_build or project.config.cuda.enabled
        loaded, findings = examine(path, loader, gpu_suffices=gpu_suffices)
    if record := _read_record(path.resolve(), report.notes):
        about = build_record.describe(record, project.installed_digest(facts.folder))
        report.notes.append(f"record: {about}")
        findings = build_record.reconsider(findings, record, facts)
    report.findings += [replace(finding, library=path.name) for finding in findings]
    if ops := summary.of_load(loaded):
        report.libraries.append(LibraryReport(path.name.partition(".")[0], str(path), ops))


def _read_record(library: Path, notes: list[str]) -> BuildRecord | None:
    if not (path := record_path(library)).exists():
        return None
    record = typed_json.load(BuildRecord, path)
    if record and record.digest == hash_file(library):
        return record
    why = "describes another build" if record else "is damaged, or of a later format"
    notes.append(f"record: ignored, since {path.name} {why}")
    return None


def examine_project(request: Request, *, fix: bool) -> None:
    if fix:
        request.report.notes += _exclude_from_wheel(open_project(request.options))
    with session(request, builds=False) as run:
        project, plan, notes = run.project, run.plan, run.report.notes
        run.report.findings += preflight(project)
        run.scheduler.settle(graph_of(plan.tools))
        run.report.findings += toolkit_against_tree(project, plan)
        notes += [f"{step.name}: {step.result}" for step in plan.tools if step.outcome]
        memory, disk = diagnose.gib(project.budget.ram), diagnose.gib(project.free_disk())
        notes.append(
            f"machine: {project.budget.jobs} jobs in {memory} of memory, {disk} of disk free"
        )
        if project.tree:
            version = project.tree.version or "of an unknown version"
            notes.append(f"tree: TensorFlow {version}, built with {project.tree.wheel_target}")
        _examine_tensorflow(run)


def _examine_tensorflow(run: Session) -> None:
    project, plan = run.project, run.plan
    if plan.install:
        unmade = project.venv and not project.venv.python.exists()
        if unmade or not (project.python().tensorflow_dir and run.scheduler.adopt(plan.install)):
            run.report.notes.append("tensorflow: not installed yet; `opbuild all` will do that")
            return
    facts = _inspect(project, project.python(), whole=True)
    run.report.notes.append(_describe(facts, project.python()))
    contradictions = list(diagnose.abi_contradiction(project.config.build.cxx11_abi, facts))
    if plan.nvcc and plan.nvcc.outcome:
        toolkit, allowed = plan.nvcc.result.version, project.config.cuda.allow_mismatch
        contradictions += filter(
            None, [diagnose.toolkit_mismatch(toolkit, facts.cuda_version, allowed)]
        )
    # From a tree, that only means that the wheel is due to be built again.
    run.report.findings += [each.as_warning() if project.tree else each for each in contradictions]


def _inspect(project: Project, python: Interpreter, *, whole: bool) -> TensorFlow:
    with tempfile.TemporaryDirectory() as scratch:
        prober = Prober(python.executable, project.query, Path(scratch))
        return inspection.inspect(prober, python, project.world, whole=whole)


def _describe(facts: TensorFlow, python: Interpreter) -> str:
    build = "CUDA" if facts.is_cuda_build else "CPU"
    return (
        f"tensorflow: {facts.version} ({build}, C++ ABI {facts.cxx11_abi}) "
        f"on Python {python.short_version}, {python.executable}"
    )


def _exclude_from_wheel(project: Project) -> list[str]:
    """Add each wrongly linked source to the `exclude` of the globs that take it in."""
    wanted: dict[Path, dict[Glob, set[str]]] = defaultdict(lambda: defaultdict(set))
    for build_file, glob, name in project.ownership().exclusions() if project.tree else ():
        wanted[build_file.path][glob].add(name)
    diffs = []
    for path, exclusions in wanted.items():
        before = files.read_text(path)
        after = buildedit.exclude(before, exclusions)
        mode = path.stat().st_mode
        files.write(path.resolve(), after)
        path.chmod(mode)
        old, new = before.splitlines(), after.splitlines()
        diffs.append("\n".join(difflib.unified_diff(old, new, str(path), str(path), lineterm="")))
    return diffs or ["Nothing to fix."]
