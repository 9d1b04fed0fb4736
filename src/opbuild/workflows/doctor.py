"""`doctor`: check a project and the machine before starting a long build."""

import difflib
import os
import re
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from opbuild.diagnose.compiler import kernels_left_out
from opbuild.diagnose.install import (
    abi_contradiction,
    flag_contradicts_abi,
    toolkit_mismatch,
    tree_mismatch,
)
from opbuild.engine import files
from opbuild.engine.api import BuildState, Completed, World, query
from opbuild.engine.runner import Runner
from opbuild.engine.standby import Standby
from opbuild.model import Failure, Finding, Interpreter, TensorFlow
from opbuild.model.formatting import gib
from opbuild.model.report import Report
from opbuild.project.opening import Project
from opbuild.project.validation import require_no_cycles
from opbuild.steps.plan import Plan, Policy
from opbuild.steps.tensorflow import inspection
from opbuild.tf.loading import Loader
from opbuild.tools.bazel import buildedit
from opbuild.tools.bazel.buildfile import Glob
from opbuild.workflows.request import Request
from opbuild.workflows.session import session
from opbuild.workflows.variant_run import VariantRun


@dataclass(frozen=True)
class ExaminedPython:
    """The Python environment that `doctor` inspects."""

    interpreter: Interpreter
    plan: Plan
    world: World

    @classmethod
    def of(cls, project: Project, state: BuildState, request: Request) -> "ExaminedPython":
        """Use the project's venv if it exists, unless --python is given; else the base Python."""
        venv, interpreter = project.python.venv, project.python.base
        if venv and venv.exists and not request.options.python:
            interpreter = project.python.current()
        require_no_cycles(project)
        plan = Plan(project, state, Policy(is_offline=request.is_offline))
        return cls(interpreter, plan, state.world)

    def describe_tensorflow(self, report: Report, *, full_import: bool) -> TensorFlow:
        """Inspect this Python's TensorFlow, and add a one-line description to the report."""
        python = self.interpreter
        facts = inspection.inspect(python, self.world, query, full_import=full_import)
        if isinstance(facts, Completed):
            raise self.unimportable(facts)
        build = "CUDA" if facts.is_cuda_build else "CPU"
        report.notes.append(
            f"tensorflow: {facts.version} ({build}, C++ ABI {facts.cxx11_abi}) "
            f"on Python {python.short_version}, {python.executable}"
        )
        return facts

    def loader(self, tensorflow: TensorFlow, scratch: Path) -> Loader:
        runner = Runner()
        python, start = self.interpreter.executable, partial(Standby, runner)
        return Loader(python, tensorflow, self.world, runner.run, start, scratch)

    def unimportable(self, done: Completed) -> Failure:
        """Return a Failure that explains why the process `done` could not import TensorFlow."""
        return Failure(self.plan.tensorflow.import_failure.explain(self.interpreter, done, query))


def examine_project(request: Request, *, fix: bool) -> None:
    report = request.report
    with session(request, builds=fix) as run:
        if fix:
            diffs = [diff for variant in run.variants for diff in _exclude_from_wheel(variant)]
            report.notes += diffs or ["Nothing to fix."]
        run.reach(
            lambda variant: [*variant.plan.preflight(), *variant.plan.compile_checks()],
            despite_failures=True,
        )
        for variant in run.variants:
            own = Report(notes=list(_describe(variant)))
            try:
                _examine_tensorflow(variant, own)
            except Failure as failure:
                own.findings += failure.findings
            report.notes += map(variant.note, own.notes)
            report.findings += [finding.in_variant(variant.name) for finding in own.findings]


def _describe(variant: VariantRun) -> Iterator[str]:
    """Yield lines that describe each tool, the machine and the TensorFlow source tree."""
    project, plan = variant.project, variant.plan
    for tool in plan.tools:
        if identified := variant.context.outcome(tool):
            yield f"{tool.name}: {identified.result}"
    jobs, memory = project.budget.jobs, gib(project.budget.ram)
    disk = gib(shutil.disk_usage(project.layout.root).free)
    yield f"machine: {jobs} jobs in {memory} of memory, {disk} of disk free"
    if project.tree:
        version = project.tree.version or "of an unknown version"
        yield f"tree: TensorFlow {version}, built with {project.tree.wheel_target}"
    compiler = plan.wheel and variant.context.outcome(plan.wheel.workspace.compiler)
    if compiler and (notice := kernels_left_out(compiler.result.lacking)):
        yield f"xnnpack: {notice}"
    if project.tree and not project.config.build.cpu:
        yield "cpu: build.cpu is unset, so TensorFlow will be slower than an official wheel"


def _is_still_to_be_installed(variant: VariantRun) -> bool:
    python, install = variant.project.python, variant.plan.install
    if not install:
        return False
    if python.venv and not python.venv.exists:
        return True
    return not (python.current().tensorflow_dir and variant.context.last_outcome(install))


def _examine_tensorflow(variant: VariantRun, report: Report) -> None:
    project, config = variant.project, variant.project.config
    if _is_still_to_be_installed(variant):
        command = shlex.join(["opbuild", "all", *project.layout.options])
        report.notes.append(f"tensorflow: not installed yet; `{command}` will install it")
        if pinned := re.search(r"==\s*(\d+\.\d[\w.]*)", config.tensorflow.package or ""):
            report.findings += _mismatched_trees(variant, pinned[1])
        return
    examined = ExaminedPython(project.python.current(), variant.plan, variant.context.world)
    facts = examined.describe_tensorflow(report, full_import=True)
    findings = list(abi_contradiction(config.build.cxx11_abi, facts))
    if nvcc := variant.context.outcome(variant.plan.nvcc):
        is_allowed = config.cuda.allow_mismatch
        if mismatch := toolkit_mismatch(nvcc.result.version, facts.cuda_version, is_allowed):
            findings.append(mismatch)
    # With a source tree, these findings only mean that TensorFlow's wheel is stale.
    if project.tree:
        findings = [finding.as_warning() for finding in findings]
    report.findings += [*findings, *_mismatched_trees(variant, facts.version)]
    if any(not workspace.is_tree for workspace in variant.plan.workspaces.values()):
        report.findings += flag_contradicts_abi(config.bazel.flags, facts)


def _mismatched_trees(variant: VariantRun, installed: str) -> list[Finding]:
    """Warn about each workspace that is a TensorFlow tree of a version other than `installed`."""
    if variant.project.tree:  # The preflight has already compared the workspaces with this tree.
        return []
    findings = []
    for workspace in variant.plan.workspaces.values():
        if mismatch := tree_mismatch(workspace.tree, installed):
            findings.append(mismatch.as_warning())
    return findings


def _exclude_from_wheel(variant: VariantRun) -> list[str]:
    """Exclude op sources from the BUILD globs that link them into TensorFlow. Return the diffs."""
    if not variant.plan.tree_files:
        return []
    wanted: dict[Path, dict[Glob, set[str]]] = defaultdict(lambda: defaultdict(set))
    for build_file, glob, name in variant.plan.tree_files.ownership().exclusions():
        wanted[build_file.path][glob].add(name)
    # Compute all edits before writing any file, because an edit may fail.
    edited = {path: buildedit.exclude(files.read_text(path), wanted[path]) for path in wanted}
    diffs = []
    for path, after in edited.items():
        before = files.read_text(path)
        old, new = before.splitlines(), after.splitlines()
        diffs.append("\n".join(difflib.unified_diff(old, new, str(path), str(path), lineterm="")))
        byte_order_mark = path.read_bytes().removesuffix(os.fsencode(before))
        variant.context.state.gate.edit(path, byte_order_mark + os.fsencode(after))
    variant.context.world.invalidate()
    return diffs
