"""Builds a run's report from its steps: the findings, the libraries and the table of variants."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opbuild.diagnose.gradients import is_about_gradient_file
from opbuild.diagnose.resources import cache_unusable
from opbuild.engine.api import Node
from opbuild.model import Finding
from opbuild.model.report import Benchmark, LibraryReport, Report, State, StepReport, VariantReport
from opbuild.project.opening import Project
from opbuild.steps.ops.sources import SourcesStep
from opbuild.tools.cxx import fatbin, nvcc
from opbuild.workflows.variant_run import VariantRun

Steps = Mapping[Node[Any], StepReport]


def complete(
    report: Report,
    variants: Sequence[VariantRun],
    refusals: Sequence[tuple[Project, Finding]],
    steps: Steps,
) -> None:
    """Fill in a report. `refusals` are the errors of the variants skipped as invalid."""
    report.steps = list(steps.values())
    findings = [finding for _, finding in refusals]
    for step in report.steps:
        findings += step.findings
    report.findings[:0] = dict.fromkeys(findings)
    store = variants[0].context.state.store
    if store.problem:
        report.findings.append(cache_unusable(store.folder.parent, store.problem))
    for variant in variants:
        libraries = _libraries(variant, findings)
        report.libraries += [_with_timed_devices(each, report.benchmarks) for each in libraries]
        if variant.name:
            report.variants.append(_row(variant.name, variant, steps))
    for project, finding in refusals:
        results = dict.fromkeys(project.libraries, finding.code.value)
        report.variants.append(VariantReport(str(finding.variant), None, results))


def _libraries(variant: VariantRun, findings: Sequence[Finding]) -> list[LibraryReport]:
    """Describe the libraries that have passed verify. Omit a module with a wrong gradient file."""
    own_findings = [finding for finding in findings if finding.variant == variant.name]
    proof, context = variant.plan.proof, variant.context
    libraries = []
    for name, step in proof.verify.items():
        if verified := context.outcome(step):
            library = proof.checks[name].report(step.report(verified.result), context)
            if any(is_about_gradient_file(finding, library) for finding in own_findings):
                library = replace(library, module=None)
            libraries.append(_with_gpu_code(replace(library, variant=variant.name), variant))
    return libraries


def _with_timed_devices(library: LibraryReport, rows: Sequence[Benchmark]) -> LibraryReport:
    own = [row for row in rows if (row.library, row.variant) == (library.name, library.variant)]
    ops = []
    for op in library.ops:
        devices = {*op.ran_on, *(row.device for row in own if row.op == op.name)}
        ops.append(replace(op, ran_on=tuple(sorted(devices))))
    return replace(library, ops=tuple(ops))


def _with_gpu_code(library: LibraryReport, variant: VariantRun) -> LibraryReport:
    if not (variant.plan.nvcc and library.path):
        return library
    code, build = fatbin.gpu_code(Path(library.path)), variant.plan.builds[library.name]
    narrowed_to = (
        variant.context.result(build).narrowed_to if isinstance(build, SourcesStep) else ()
    )
    if narrowed_to:
        # Unedited files may have code for more GPUs, but the whole library cannot run on those.
        code &= {each for capability in narrowed_to for each in nvcc.gpu_code(capability)}
    return replace(library, gpu_code=tuple(map(str, sorted(code))), is_narrowed=bool(narrowed_to))


def _row(name: str, variant: VariantRun, steps: Steps) -> VariantReport:
    own = {node: step for node, step in steps.items() if step.variant == name}
    results = {}
    for library, verify in variant.plan.proof.verify.items():
        if verify in own:
            results[library] = _result(library, verify, own)
    tensorflow = variant.context.outcome(variant.plan.tensorflow)
    return VariantReport(name, tensorflow.result.facts.version if tensorflow else None, results)


def _result(library: str, verify: Node[Any], steps: Steps) -> str:
    """Return a library's result in one variant: "ok", a step state, or the first error's code."""
    state = steps[verify].state
    causes = []
    for node, step in steps.items():
        affects_library = state is State.SKIPPED or verify in node.needs
        for finding in step.findings:
            if finding.library == library or (affects_library and not finding.library):
                causes.append(finding)
    if errors := [finding for finding in causes if finding.is_error]:
        return errors[0].code.value
    if any(step.state is State.STALE for node, step in steps.items() if node.library == library):
        return State.STALE.value
    if state in (State.SKIPPED, State.FAILED):
        return str(state.value)
    return "ok"
