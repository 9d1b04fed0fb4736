"""`doctor LIB.so`: diagnose any op library, whoever built it."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from opbuild.diagnose import drift, summary
from opbuild.diagnose.library import not_a_library
from opbuild.engine import typed_json
from opbuild.engine.api import hash_file
from opbuild.engine.runner import Runner
from opbuild.engine.standby import Standby
from opbuild.model import Failure
from opbuild.model.build_record import BuildRecord, record_path
from opbuild.model.report import LibraryReport
from opbuild.project.variants import open_project
from opbuild.steps.proof.verify import examine, failed_import
from opbuild.tf.loading import Loader
from opbuild.tools.cxx import elf
from opbuild.tools.places import resolve_path
from opbuild.workflows.examined_python import ExaminedPython
from opbuild.workflows.request import Request


def examine_library(request: Request, given: Path) -> None:
    path, report = resolve_path(str(given), Path.cwd()), request.report
    if defect := elf.defect(path):
        raise Failure(replace(not_a_library(str(path), defect), library=path.name))
    project, state = open_project(request.options, required=False)
    examined = ExaminedPython.of(project, state, request)
    python = examined.interpreter
    facts = examined.describe_tensorflow(report, full_import=False)

    runner = Runner()
    gpu_suffices = facts.is_cuda_build or project.config.cuda.enabled
    with tempfile.TemporaryDirectory() as scratch:
        start = partial(Standby, runner)
        loader = Loader(python.executable, facts, state.world, runner.run, start, Path(scratch))
        load, findings = examine(path, loader, gpu_suffices=gpu_suffices)
    if failed := failed_import(load, findings):
        raise examined.unimportable(failed)
    if record := _read_record(path.resolve(), report.notes):
        about = drift.describe(record, project.python.package_digest(facts.folder))
        report.notes.append(f"record: {about}")
        findings = drift.with_version_mismatch(findings, record, facts)
    report.findings += [replace(finding, library=path.name) for finding in findings]
    if ops := summary.of_load(load):
        report.libraries.append(LibraryReport(path.name.partition(".")[0], str(path), ops))


def _read_record(library: Path, notes: list[str]) -> BuildRecord | None:
    """Return the record beside a library, or note why it is ignored."""
    path = record_path(library)
    if not path.exists():
        return None
    record = typed_json.load(BuildRecord, path)
    if not record:
        notes.append(f"record: ignored, since {path.name} is damaged, or of a later format")
        return None
    if record.digest != hash_file(library):
        notes.append(f"record: ignored, since {path.name} describes another build")
        return None
    return record
