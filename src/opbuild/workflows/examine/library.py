"""`doctor LIB.so`: load an op library, and list its ops or explain why it does not load."""

from dataclasses import replace
from pathlib import Path

from opbuild.diagnose import drift, op_packages, summary
from opbuild.diagnose.library import not_a_library
from opbuild.engine import typed_json
from opbuild.engine.api import hash_file
from opbuild.model import Failure, Finding
from opbuild.model.build_record import BuildRecord, record_path
from opbuild.model.deployment import OpModule
from opbuild.model.report import LibraryReport
from opbuild.project.importable import module_that_ships
from opbuild.tools.cxx import elf
from opbuild.workflows.examine import providers
from opbuild.workflows.examine.examination import Examination


def examine(exam: Examination, path: Path) -> None:
    if defect := elf.defect(path):
        raise Failure(replace(not_a_library(str(path), defect), library=path.name))
    report, real_path = exam.report, path.resolve()
    load, findings = exam.load(path)
    module = module_that_ships(real_path)
    if module:
        findings = _with_verdict_of_import(exam, real_path, module, findings)
    elif record := _read_record(real_path, report.notes):
        digest = exam.project.python.package_digest(exam.tensorflow.folder)
        report.notes.append(f"record: {drift.describe(record, digest)}")
        findings = drift.with_version_mismatch(findings, record, exam.tensorflow)
    report.findings += [replace(finding, library=path.name) for finding in findings]
    if ops := summary.of_load(load):
        name, module_name = path.name.partition(".")[0], module.name if module else None
        report.libraries.append(LibraryReport(name, str(path), ops, module_name))
    if module:
        providers.report_duplicate_ops(exam, module.builds[real_path].ops, module.distribution)
    elif load.ops and (package := _installed_package(exam, real_path)):
        providers.report_duplicate_ops(exam, [op.name for op in load.ops], package, [package])


def _installed_package(exam: Examination, library: Path) -> str | None:
    """Return the package that has the library, if the examined Python can import that package."""
    if not any(map(library.is_relative_to, exam.search_path.folders)):
        return None  # This saves listing every installed file.
    return next((each.package for each in exam.installed.libraries() if each.path == library), None)


def _with_verdict_of_import(
    exam: Examination, library: Path, module: OpModule, findings: list[Finding]
) -> list[Finding]:
    """Import the module of a wheel's library. It may refuse a library that would load."""
    build, tensorflow = module.builds[library], exam.tensorflow
    about = f"built for TensorFlow {build.tensorflow}, and loaded by `import {module.name}`"
    exam.report.notes.append(f"wheel: part of {module.distribution}, {about}")
    attempt = exam.attempt_import([module.name], module.folders)
    errors = [finding for finding in findings if finding.is_error]
    if not attempt.ok:
        if errors and op_packages.suspect(module, attempt, tensorflow) == library:
            return [op_packages.failed_import(module, attempt, tensorflow, errors[0])]
        return [exam.why_unimportable(module, attempt)]
    if library in attempt.mapped:
        return [finding.as_warning() for finding in findings]
    for chosen in set(module.builds).intersection(attempt.mapped):
        exam.report.notes.append(f"`import {module.name}` works here. It loads {chosen} instead.")
    return findings


def _read_record(library: Path, notes: list[str]) -> BuildRecord | None:
    """Return the library's build record. If the record is unusable, add the reason to `notes`."""
    path = record_path(library)
    if not path.exists():
        return None
    record = typed_json.load(BuildRecord, path)
    if not record:
        notes.append(f"record: ignored, since {path.name} is damaged or has a newer format")
        return None
    if record.digest != hash_file(library):
        notes.append(f"record: ignored, since {path.name} describes another build")
        return None
    return record
