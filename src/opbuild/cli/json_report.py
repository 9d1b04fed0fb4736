"""Reports as JSON. Users' scripts depend on the field names: add fields, but never change any."""

from typing import Any

from opbuild.model import Finding
from opbuild.model.report import Benchmark, LibraryReport, ModelOp, OpReport, Report, StepReport


def document(report: Report) -> dict[str, Any]:
    """Return the document that --json prints. The caller must mask credentials in it."""
    return {
        "schema": 1,
        "ok": report.exit_code == 0,
        "exit_code": report.exit_code,
        "cache_key": report.cache_key,
        "wheel": str(report.wheel.path) if report.wheel else None,
        "glibc": report.wheel.glibc if report.wheel else None,
        "glibc_symbols": report.wheel.newer_symbols if report.wheel else [],
        "external": report.wheel.external if report.wheel else [],
        "packed": report.wheel.members if report.wheel else [],
        "left_out": report.wheel.left_out if report.wheel else [],
        "sdist": str(report.sdist.path) if report.sdist else None,
        "sdist_packed": report.sdist.members if report.sdist else [],
        "sdist_left_out": report.sdist.left_out if report.sdist else [],
        "model_ops": [_model_op(op) for op in report.model_ops],
        "steps": [_step(step) for step in report.steps],
        "libraries": [_library(library) for library in report.libraries],
        "benchmarks": [_benchmark(row) for row in report.benchmarks],
        "findings": [_finding(finding) for finding in report.findings],
    }


def _step(step: StepReport) -> dict[str, Any]:
    return {
        "name": step.name,
        "variant": step.variant,
        "state": step.state.value,
        "reason": step.reason,
        "seconds": None if step.seconds is None else round(step.seconds, 3),
        "log": step.log,
        "peak_memory": step.peak_memory,
        "actions": step.actions,
    }


def _library(library: LibraryReport) -> dict[str, Any]:
    return {
        "name": library.name,
        "variant": library.variant,
        "path": library.path,
        "module": library.module,
        "gpu_code": list(library.gpu_code),
        "ops": [_op(op) for op in library.ops],
    }


def _op(op: OpReport) -> dict[str, Any]:
    return {
        "name": op.name,
        "python": op.python,
        "devices": op.devices,
        "signature": op.signature,
        "dtypes": op.dtypes,
        "checked": op.checked,
        "not_checked": op.not_checked,
    }


def _benchmark(row: Benchmark) -> dict[str, Any]:
    return {
        "op": row.op,
        "library": row.library,
        "variant": row.variant,
        "device": row.device,
        "inputs": row.inputs,
        "seconds": row.seconds,
        "spread": row.spread,
        "overhead_seconds": row.overhead_seconds,
        "only_overhead": row.is_overhead,
        "reference_seconds": row.reference.seconds if row.reference else None,
        "against_reference": row.reference.verdict if row.reference else None,
        "previous_seconds": row.previous.seconds if row.previous else None,
        "against_previous": row.previous.verdict if row.previous else None,
        "notes": row.notes,
    }


def _model_op(op: ModelOp) -> dict[str, Any]:
    return {"name": op.name, "path": str(op.library) if op.library else None, "module": op.module}


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "code": finding.code.value,
        "severity": finding.severity,
        "variant": finding.variant,
        "library": finding.library,
        "op": finding.op,
        "message": finding.full_text,
        "fix": finding.fix,
        "log": finding.log,
        "script": finding.script,
    }
