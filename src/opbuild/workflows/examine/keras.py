"""`doctor MODEL.keras`: find the code that a Keras model names, and the ops that the code loads.

The file holds no ops, only the names of classes and their modules. Such a name may be anything, so
the module is only read, never imported. Only opbuild's generated modules are imported.
"""

import itertools
from dataclasses import replace
from pathlib import Path

from opbuild.diagnose import model_files, op_packages
from opbuild.model import Failure, listing
from opbuild.model.deployment import OpModule
from opbuild.model.report import ModelOp
from opbuild.project.importable import Importable
from opbuild.tf import keras_file
from opbuild.workflows.examine.examination import Examination
from opbuild.workflows.examine.providers import libraries_by_op

_UNPLACED = ("", "__main__")  # These module names do not say where an object is defined.


def examine(exam: Examination, path: Path) -> None:
    report = exam.report
    try:
        model = keras_file.read(path)
    except ValueError as error:
        raise Failure(model_files.damaged(path, "a Keras model", str(error))) from error
    report.notes.append(
        f"model: a Keras model (.keras), saved by Keras {model.saved_by or '(version unknown)'}. "
        "It names its layers' classes, but holds no ops."
    )
    if not model.custom_objects:
        report.notes.append("The model has only Keras's own layers, so it needs no custom op.")
    installed = exam.installed
    keras = next((each.version for each in installed.distributions() if each.name == "keras"), None)
    report.findings += model_files.keras_obstacles(model, keras)
    if unplaced := [each for each in model.custom_objects if each.module in _UNPLACED]:
        report.findings.append(model_files.keras_objects_unplaced(unplaced))

    # A script can also import the modules beside it.
    folders = (*exam.project_folders, *installed.path.folders, Path.cwd())
    modules = [*exam.project_modules(), *installed.modules]
    sources = Importable(replace(installed.path, folders=folders), modules)
    reached: set[str] = set()
    for name in sorted({each.module for each in model.custom_objects}.difference(_UNPLACED)):
        objects = [each for each in model.custom_objects if each.module == name]
        if source := sources.source_of(name):
            report.notes.append(
                f"{listing(each.name for each in objects)}: {source} (import {name})"
            )
            imports = sources.imports_of(name)
            reached |= imports.found
            if imports.missing:
                finding = model_files.keras_import_missing(name, sorted(imports.missing))
                report.findings.append(finding)
        else:
            python = exam.python.interpreter.executable
            report.findings.append(model_files.keras_module_missing(name, objects, python))
    for name in sorted(reached):
        _import_first_that_works(exam, [module for module in modules if module.name == name])
    _load_other_libraries(exam, {name.partition(".")[0] for name in reached})


def examine_hdf5(exam: Examination) -> None:
    exam.report.notes.append(
        "model: an HDF5 file, as Keras writes for weights and for its older models. It holds no "
        "ops, and does not name its layers' modules, so opbuild cannot tell which ops it needs. "
        "Import your layers before you load it."
    )


def _import_first_that_works(exam: Examination, copies: list[OpModule]) -> None:
    """Import an op module from the project, or else from the installed packages."""
    failure = None
    for folders, same in itertools.groupby(copies, key=lambda module: module.folders):
        module = next(same)
        attempt = exam.attempt_import([module.name], folders)
        if attempt.ok:
            for op, library in libraries_by_op(module, attempt).items():
                exam.report.notes.append(f"{op}: {library} (import {module.name})")
                exam.report.model_ops.append(ModelOp(op, library, module.name))
            return
        failure = (module, attempt)
    if failure:
        finding = exam.why_unimportable(*failure)
        exam.report.findings.append(op_packages.needed_by_layers(finding, failure[0]))


def _load_other_libraries(exam: Examination, packages: set[str]) -> None:
    """Load the op libraries that opbuild did not make, in the packages that the layers import."""
    known = {op.library for op in exam.report.model_ops}
    with_modules = {module.name.partition(".")[0] for module in exam.installed.modules}
    for library in exam.installed.libraries():
        if library.package not in packages - with_modules or library.path in known:
            continue
        ops = exam.loader().defined_ops(library.path)
        if ops:
            exam.report.notes.append(f"The model's layers may call {listing(ops)}: {library.path}")
        elif ops is None and (finding := exam.why_unloadable(library.path)):
            # The package may load a library only when one of its ops is called.
            exam.report.findings.append(replace(finding, library=str(library.path)).as_warning())
            packages = packages - {library.package}
