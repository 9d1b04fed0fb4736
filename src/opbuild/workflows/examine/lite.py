"""`doctor MODEL.tflite`: list a Lite model's custom ops, and ask the interpreter about them."""

from collections.abc import Sequence
from pathlib import Path

from opbuild.diagnose import model_files
from opbuild.model import Failure, listing
from opbuild.model.deployment import Provider
from opbuild.model.report import ModelOp
from opbuild.tf import lite_file
from opbuild.workflows.examine import providers
from opbuild.workflows.examine.examination import Examination


def examine(exam: Examination, path: Path) -> None:
    report = exam.report
    try:
        ops = lite_file.custom_ops(path)
    except ValueError as damage:
        raise Failure(model_files.damaged(path, "a TensorFlow Lite model", str(damage))) from damage
    needs = f"the custom ops {listing(ops, most=20)}" if ops else "no custom op"
    report.notes.append(f"model: a TensorFlow Lite model (.tflite). It needs {needs}.")

    flex = [op for op in ops if op.startswith(lite_file.FLEX_PREFIX)]
    without_kernel = [op for op in ops if op not in (*flex, *lite_file.INTERPRETERS_OWN)]
    report.model_ops += map(ModelOp, without_kernel)
    # A Python with only a Lite runtime cannot be asked, so its stock kernels are assumed.
    if not exam.python.interpreter.tensorflow_dir:
        report.notes.append("This Python has no TensorFlow, so no interpreter was tried.")
        report.findings += map(model_files.lite_kernel_missing, without_kernel)
        return
    tensorflow = exam.tensorflow
    found = _providers_of_flex_ops(exam, flex)
    error = None if report.exit_code else _interpreters_error(exam, path, found)
    if error or report.exit_code:
        report.findings += map(model_files.lite_kernel_missing, without_kernel)
    if error and not any(op in error for op in without_kernel):
        report.findings.append(model_files.lite_refused(ops, error, tensorflow))


def _providers_of_flex_ops(exam: Examination, flex: Sequence[str]) -> list[Provider]:
    if not flex:
        return []
    names = [op.removeprefix(lite_file.FLEX_PREFIX) for op in flex]
    unknown, done = exam.prober().unknown_ops(names)
    if unknown is None:
        raise exam.python.unimportable(done)
    return providers.report_model_ops(exam, unknown)


def _interpreters_error(exam: Examination, path: Path, found: Sequence[Provider]) -> str | None:
    modules = [provider.module for provider in found if provider.module]
    attempt, done = exam.prober().lite_model(
        path,
        [module.name for module in modules],
        [folder for module in modules for folder in module.folders],
        [provider.library for provider in found if not provider.module],
    )
    if not attempt:
        raise exam.python.unimportable(done)
    return attempt.error
