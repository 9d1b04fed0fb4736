"""`doctor PATH`: say why an op library, a wheel or a model does not load here."""

from dataclasses import replace
from pathlib import Path

from opbuild.diagnose import model_files, saved_model
from opbuild.engine import disk
from opbuild.model import Failure
from opbuild.tf import file_kinds
from opbuild.tf.file_kinds import Kind
from opbuild.tools.cxx import elf
from opbuild.tools.places import resolve_path
from opbuild.workflows.examine import graph, keras, library, lite, wheel
from opbuild.workflows.examine.examination import Examination
from opbuild.workflows.request import Request


def examine_path(request: Request, given: Path) -> None:
    path = resolve_path(str(given), Path.cwd())
    with disk.scratch() as scratch:
        exam = Examination(request, scratch)
        if not path.is_dir():
            _examine_file(exam, path)
        elif files := _graph_files(path):
            _examine_file(exam, files[0])
        elif all((path / name).is_file() for name in file_kinds.KERAS_FILES):
            keras.examine(exam, path)
        else:
            inside = {
                file.parent for name in file_kinds.MODEL_FILES for file in path.glob(f"*/{name}")
            }
            raise Failure(saved_model.not_a_model(path, sorted(inside)))


def _graph_files(folder: Path) -> list[Path]:
    return [folder / name for name in file_kinds.MODEL_FILES if (folder / name).is_file()]


def _examine_file(exam: Examination, path: Path) -> None:
    try:
        _examine_by_kind(exam, path)
    except Failure as failure:
        if file_kinds.is_git_lfs_pointer(path):
            raise Failure(*map(model_files.with_git_lfs_fix, failure.findings)) from failure
        raise


def _examine_by_kind(exam: Examination, path: Path) -> None:
    kind = file_kinds.of_file(path) if path.is_file() else None
    match kind:
        case Kind.LIBRARY:
            library.examine(exam, path)
        case Kind.WHEEL:
            wheel.examine(exam, path)
        case Kind.GRAPH | Kind.TEXT_GRAPH | Kind.CHUNKED_GRAPH:
            graph.examine(exam, path, kind)
        case Kind.KERAS:
            keras.examine(exam, path)
        case Kind.HDF5:
            keras.examine_hdf5(exam)
        case Kind.LITE:
            lite.examine(exam, path)
        case Kind.ARCHIVE:
            raise Failure(model_files.archive(path))
        case None:
            is_special = path.exists() and not path.is_file()
            defect = "is not a regular file" if is_special else elf.defect(path)
            raise Failure(replace(model_files.unknown_kind(path, str(defect)), library=path.name))
