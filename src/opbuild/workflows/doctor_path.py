"""`doctor PATH`: diagnose any op library, or find the libraries that a SavedModel needs."""

import mmap
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.diagnose import drift, saved_model, summary
from opbuild.diagnose.library import not_a_library
from opbuild.engine import typed_json
from opbuild.engine.api import hash_file, query
from opbuild.model import Failure, Interpreter, TensorFlow
from opbuild.model.build_record import MANIFEST, BuildRecord, Manifest, record_path
from opbuild.model.report import LibraryReport, ModelOp
from opbuild.project.opening import Project
from opbuild.project.variants import open_project
from opbuild.steps.proof.verify import failed_import, load_and_diagnose
from opbuild.tf.installed import Prober
from opbuild.tools.cxx import elf
from opbuild.tools.places import resolve_path
from opbuild.workflows.doctor import ExaminedPython
from opbuild.workflows.request import Request

_FILE_NAMES = ("saved_model.pb", "saved_model.pbtxt")
_FRAMEWORK = b"libtensorflow_framework.so"


@dataclass(frozen=True)
class _Candidate:
    """A library that may define some of the ops that a SavedModel needs."""

    path: Path
    module: str | None = None
    """The generated module that loads the library, if opbuild built the library."""
    package: str | None = None
    """The installed package that contains the library, if there is no generated module."""

    def describe(self) -> str:
        if self.module:
            return f"{self.path} (import {self.module})"
        return f"{self.path} (in the package {self.package})"


def examine_path(request: Request, given: Path) -> None:
    """Examine a SavedModel (its folder or its graph file), or else an op library."""
    path = resolve_path(str(given), Path.cwd())
    for file in (path, *(path / name for name in _FILE_NAMES)):
        if file.name in _FILE_NAMES and file.is_file():
            _examine_model(request, file)
            return
    if path.is_dir():
        inside = {file.parent for name in _FILE_NAMES for file in path.glob(f"*/{name}")}
        raise Failure(saved_model.not_a_model(path, sorted(inside)))
    _examine_library(request, path)


def _examine_library(request: Request, path: Path) -> None:
    report = request.report
    if defect := elf.defect(path):
        raise Failure(replace(not_a_library(str(path), defect), library=path.name))
    project, state = open_project(request.options, required=False)
    examined = ExaminedPython.of(project, state, request)
    facts = examined.describe_tensorflow(report, full_import=False)

    allows_gpu_only = facts.is_cuda_build or project.config.cuda.enabled
    with tempfile.TemporaryDirectory() as scratch:
        loader = examined.loader(facts, Path(scratch))
        load, findings = load_and_diagnose(path, loader, allows_gpu_only=allows_gpu_only)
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


def _examine_model(request: Request, file: Path) -> None:
    report = request.report
    project, state = open_project(request.options, required=False)
    examined = ExaminedPython.of(project, state, request)
    python = examined.interpreter
    tensorflow = examined.describe_tensorflow(report, full_import=False)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        model, done = Prober(python.executable, query, scratch).saved_model(file)
        if not model:
            raise examined.unimportable(done)
        if model.error:
            raise Failure(saved_model.unreadable(file, model.error))
        missing = list(model.custom_ops)
        found: dict[str, ModelOp] = {}
        unloadable: dict[str, Path] = {}
        for candidate in _candidates(project, python, tensorflow):
            if not missing:
                break
            named = _names_in(candidate.path, missing)
            if not named:
                continue
            own_scratch = Path(tempfile.mkdtemp(dir=scratch))  # So that no earlier result is read.
            defined = examined.loader(tensorflow, own_scratch).defined_ops(candidate.path.resolve())
            if defined is None:
                unloadable.update(dict.fromkeys(named, candidate.path))
                continue
            for op in [name for name in named if name in defined]:
                report.notes.append(f"{op}: {candidate.describe()}")
                found[op] = ModelOp(op, candidate.path, candidate.module)
                missing.remove(op)
    report.model_ops = [found.get(op, ModelOp(op)) for op in model.custom_ops]
    if not model.custom_ops:
        report.notes.append("The model needs no custom op.")
    unbuilt = [library.name for library in project.loadable_libraries if not library.path.exists()]
    for op in missing:
        promised = [each.name for each in project.libraries.values() if op in each.table.provides]
        finding = saved_model.op_missing(
            op, model, tensorflow, unloadable.get(op), promised, unbuilt
        )
        report.findings.append(finding.in_variant(project.origin.variant))


def _candidates(
    project: Project, python: Interpreter, tensorflow: TensorFlow
) -> Iterator[_Candidate]:
    """Yield libraries to search: in the project, in wheels made by opbuild, then in any package."""
    for library in project.loadable_libraries:
        yield _Candidate(library.path, library.module_name)
    for site_dir in python.site_dirs:
        for path in sorted(site_dir.glob(f"*.dist-info/{MANIFEST}")):
            manifest = typed_json.load(Manifest, path) or Manifest(libraries=())
            for shipped in manifest.libraries:
                if shipped.tensorflow == tensorflow.version:
                    yield _Candidate(site_dir / shipped.path, shipped.module)
    for site_dir in python.site_dirs:
        for package in sorted(site_dir.glob("*/")):
            if package != tensorflow.folder:
                paths = sorted(package.rglob("*.so"))
                yield from (_Candidate(path, package=package.name) for path in paths)


def _names_in(library: Path, ops: Sequence[str]) -> list[str]:
    """Return the `ops` whose names occur in an op library's bytes, without loading the library."""
    with (
        suppress(OSError, ValueError),  # The file is missing or empty.
        library.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        if content.find(_FRAMEWORK) >= 0:
            return [op for op in ops if content.find(op.encode()) >= 0]
    return []
