"""`doctor NAME.whl`: would pip install this wheel, and would its ops then load?

The wheel is unpacked into a temporary folder and imported from there. Nothing is installed.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.diagnose import model_files, op_packages, summary, wheel_fit
from opbuild.engine import disk, files
from opbuild.model import Failure, Finding, listing
from opbuild.model.deployment import ImportAttempt, OpModule, SearchPath, WheelInfo
from opbuild.model.facts import Load
from opbuild.model.formatting import gib
from opbuild.model.report import LibraryReport
from opbuild.project.importable import Importable
from opbuild.tf import naming, versions
from opbuild.tools.cxx import elf
from opbuild.tools.python import given_wheel, pip
from opbuild.workflows.examine import providers
from opbuild.workflows.examine.examination import Examination

_LARGEST_UNPACKED = 4 << 30
_SITE_FOLDER = "lib/python/site-packages"


def examine(exam: Examination, path: Path) -> None:
    report = exam.report
    try:
        wheel = given_wheel.read(path)
    except ValueError as error:
        raise Failure(model_files.damaged(path, "a wheel", str(error))) from error
    report.notes += _describe(wheel)
    report.findings += _why_pip_refuses(exam, path, wheel)
    if report.exit_code:
        return
    if versions.is_distribution(pip.canonical(wheel.name)):
        report.notes.append("The wheel is TensorFlow itself, and its tags fit this Python.")
        return
    prefix = exam.new_folder()
    folder = _unpack(path, wheel, prefix / _SITE_FOLDER)
    contents = Importable.scan(SearchPath((folder,)))
    if not (contents.modules or contents.libraries()):
        raise Failure(wheel_fit.no_op_library(path))

    for site in filter(pip.is_site_dir, exam.search_path.folders):
        _link_installed_libraries(prefix, site)
    requirements = _other_requirements(exam, wheel)
    if contents.modules:
        _import_generated_modules(exam, folder, contents.modules)
    else:
        _import_packages(exam, folder, [each.path for each in contents.libraries()])
    if unmet := pip.unmet(requirements, exam.installed.distributions(), exam.python.interpreter):
        report.findings = [wheel_fit.with_unmet_requirement(f, unmet) for f in report.findings]
    ops = [op.name for library in report.libraries for op in library.ops if op.python]
    own = {library.package for library in contents.libraries()}
    providers.report_duplicate_ops(exam, ops, f"{pip.canonical(wheel.name)} {wheel.version}", own)
    _name_files_by_the_wheel(exam, folder, path)


def _other_requirements(exam: Examination, wheel: WheelInfo) -> list[str]:
    """Return the requirements except TensorFlow. Report any that excludes this TensorFlow."""
    python, version = exam.python.interpreter, exam.tensorflow.version
    requirements = []
    for requirement in wheel.requirements:
        if not versions.is_distribution(pip.required_name(requirement)):
            requirements.append(requirement)
        elif pip.excludes(requirement, version, python):
            exam.report.findings.append(wheel_fit.tensorflow_excluded(requirement, version))
    return requirements


def _describe(wheel: WheelInfo) -> Iterator[str]:
    maker = ", made by opbuild" if wheel.builds else ""
    yield f"wheel: {wheel.name} {wheel.version} for {listing(wheel.tags, most=3)}{maker}"
    for build in wheel.builds:
        kind = "CUDA" if build.cuda else "CPU"
        built_for = f"TensorFlow {build.tensorflow} ({kind}, C++ ABI {build.cxx11_abi})"
        yield f"build: {build.module} for {built_for}, with {listing(build.ops) or 'only kernels'}"


def _why_pip_refuses(exam: Examination, path: Path, wheel: WheelInfo) -> Iterator[Finding]:
    python = exam.python.interpreter
    if not wheel.has_valid_name:
        yield wheel_fit.misnamed(path, wheel)
    yield from wheel_fit.of_tags(
        wheel, python, given_wheel.python_tags(python), given_wheel.platforms()
    )
    if not given_wheel.allows_python(wheel, python):
        yield wheel_fit.python_excluded(wheel, python)


def _unpack(path: Path, wheel: WheelInfo, folder: Path) -> Path:
    if not any(re.search(r"\.so(\.\d+)*$", member) for member in wheel.members):
        raise Failure(wheel_fit.no_op_library(path))
    folder.mkdir(parents=True)
    room = min(_LARGEST_UNPACKED, shutil.disk_usage(folder).free)
    if wheel.unpacked_size > room:
        reason = f"it unpacks to {gib(wheel.unpacked_size)}, and there is room for {gib(room)}"
        fix = "Install the wheel, and pass the path of one of its libraries."
        raise Failure(model_files.too_large(path, reason, fix))
    try:
        given_wheel.unpack(path, folder)
    except ValueError as error:
        raise Failure(model_files.damaged(path, "a wheel", str(error))) from error
    return folder


def _link_installed_libraries(prefix: Path, real_site: Path) -> None:
    """Link the libraries of other packages to where the wheel's run paths expect them."""
    site = prefix / _SITE_FOLDER
    expected = set()
    for library in site.rglob("*.so*"):
        relative = [entry for entry in elf.run_path(library) if entry.startswith("$ORIGIN")]
        expected |= {os.path.normpath(e.replace("$ORIGIN", str(library.parent))) for e in relative}
    for folder in map(Path, expected):
        if folder.is_relative_to(prefix) and not any(folder.glob("*.so*")):
            for installed in (real_site / os.path.relpath(folder, site)).glob("*.so*"):
                disk.link(folder / installed.name, installed)


def _import_generated_modules(exam: Examination, folder: Path, modules: Sequence[OpModule]) -> None:
    """Import what `dist` proved: each op module, and then each top-level package."""
    packages = sorted(path.parent.name for path in folder.glob("*/__init__.py"))
    names = [*(module.name for module in modules), *filter(str.isidentifier, packages)]
    attempt = exam.attempt_import(names, [folder])
    if not attempt.ok:
        # Importing one module of a package may import the others too.
        builds = {path: build for module in modules for path, build in module.builds.items()}
        failed = next((each for each in modules if each.name == attempt.importing), modules[0])
        if attempt.error and any(str(path) in attempt.error.message for path in builds):
            failed = replace(failed, builds=builds)
        exam.report.findings.append(exam.why_unimportable(failed, attempt))
        return
    exam.report.notes.append(f"Importing {listing(names)} works here.")
    for module in modules:
        for path in filter(module.builds.__contains__, attempt.mapped):
            report = _library_report(path, module.builds[path].ops, attempt)
            exam.report.libraries.append(replace(report, module=module.name))
        if op_packages.is_exact_only(module):
            exam.report.notes.append(f"{module.name} accepts only those exact TensorFlow versions.")


def _import_packages(exam: Examination, folder: Path, libraries: Sequence[Path]) -> None:
    """Import the packages around the libraries. Then load any library that no import loaded."""
    report = exam.report
    names = list(dict.fromkeys(name for path in libraries for name in _loaders(path, folder)))
    attempt = exam.attempt_import(names, [folder])
    if names and attempt.ok:
        report.notes.append(f"Importing {listing(names)} works here.")
    defined = {path: exam.loader().defined_ops(path) for path in libraries}
    loaded = [path for path in libraries if path in attempt.mapped and attempt.ok]
    report.libraries += [
        _library_report(p, defined[p] or (), attempt) for p in loaded if defined[p]
    ]

    error_text = attempt.error.message if attempt.error else ""
    doubtful = [path for path in libraries if defined[path] is None and path not in loaded]
    doubtful.sort(key=lambda path: str(path) not in error_text)
    finding = _first_unloadable(exam, doubtful)
    if not attempt.ok and not (finding and (not error_text or str(doubtful[0]) in error_text)):
        module = OpModule(attempt.importing or "")
        report.findings.append(op_packages.failed_import(module, attempt, exam.tensorflow))
    if finding:
        # A wheel may have a build for each of several TensorFlows, and load only one of them.
        has_other_build = any(defined[p] and p.name == finding.library for p in libraries)
        is_unused = attempt.ok and (bool(loaded) or has_other_build)
        report.findings.append(finding.as_warning() if is_unused else finding)
    elif attempt.ok and not loaded:
        for path in filter(defined.__getitem__, libraries):
            _load_by_path(exam, path)


def _loaders(library: Path, folder: Path) -> list[str]:
    """Return the outermost package around a library, or else the modules that load op libraries."""
    for parent in reversed(library.relative_to(folder).parents[:-1]):
        if (folder / parent / "__init__.py").is_file() and all(map(str.isidentifier, parent.parts)):
            return [".".join(parent.parts)]
    modules = sorted(path for path in folder.glob("*.py") if path.stem.isidentifier())
    return [path.stem for path in modules if "load_op_library" in files.read_text(path)]


def _first_unloadable(exam: Examination, libraries: Sequence[Path]) -> Finding | None:
    """Diagnose only one library that fails, since the others nearly always fail in the same way."""
    for index, path in enumerate(libraries):
        if finding := exam.why_unloadable(path):
            if others := [each.name for each in libraries[index + 1 :]]:
                exam.report.notes.append(f"Also in doubt, but not diagnosed: {listing(others)}")
            return replace(finding, library=path.name)
    return None


def _load_by_path(exam: Examination, path: Path) -> None:
    load, findings = exam.load(path)
    exam.report.findings += [replace(finding, library=path.name) for finding in findings]
    if ops := summary.of_load(load):
        exam.report.libraries.append(LibraryReport(path.name.partition(".")[0], str(path), ops))


def _library_report(path: Path, names: Collection[str], attempt: ImportAttempt) -> LibraryReport:
    ops = tuple(op for op in attempt.ops if op.name in names)
    functions = tuple(map(naming.function_name, names))
    load = Load("exit", ops=ops, kernels=attempt.kernels, wrappers=functions)
    return LibraryReport(path.name.partition(".")[0], str(path), summary.of_load(load))


def _name_files_by_the_wheel(exam: Examination, folder: Path, wheel: Path) -> None:
    """Replace the temporary folder in the report with the wheel's path."""

    def renamed(text: str) -> str:
        return text.replace(str(folder), str(wheel))

    report = exam.report
    report.libraries = [replace(each, path=renamed(each.path or "")) for each in report.libraries]
    report.findings = [
        replace(each, message=renamed(each.message), detail=renamed(each.detail))
        for each in report.findings
    ]
