"""`doctor MODEL`: find the libraries that a SavedModel, or a bare graph, needs."""

from pathlib import Path

from opbuild.diagnose import model_files, saved_model
from opbuild.model import Failure
from opbuild.model.formatting import gib
from opbuild.tf import file_kinds, versions
from opbuild.tf.file_kinds import Kind
from opbuild.workflows.examine import providers
from opbuild.workflows.examine.examination import Examination

_FORMS = {Kind.GRAPH: "binary", Kind.TEXT_GRAPH: "text", Kind.CHUNKED_GRAPH: "chunked"}
_LARGEST_MESSAGE = (1 << 31) - 1


def examine(exam: Examination, file: Path, kind: Kind) -> None:
    report, size = exam.report, file.stat().st_size
    is_chunked = kind is Kind.CHUNKED_GRAPH
    if size > _LARGEST_MESSAGE and not is_chunked:
        reason = f"it has {gib(size)}, and protobuf cannot parse a graph of 2 GiB or more"
        fix = "Save the model again, with its large constants in variables."
        raise Failure(model_files.too_large(file, reason, fix))
    tensorflow = exam.tensorflow
    framework = tensorflow.folder / versions.framework_name(tensorflow)
    model, done = exam.prober().saved_model(file, _FORMS[kind], framework)
    if not model:
        raise exam.python.unimportable(done)
    what = "a chunked SavedModel" if is_chunked else "a SavedModel"
    if model.refusal:
        report.findings.append(saved_model.chunked_is_refused(file, model.refusal, tensorflow))
    if model.error is not None:
        raise Failure(model_files.damaged(file, f"{what} file", model.error))
    if model.unsupported:
        report.notes.append(f"The model's ops cannot be listed, because {model.unsupported}.")
        return

    saved_by = f", saved by TensorFlow {model.saved_by}" if model.saved_by else ""
    report.notes.append(f"model: {'a GraphDef' if model.is_bare_graph else what}{saved_by}")
    if not model.custom_ops:
        report.notes.append("The model needs no custom op.")
    providers.report_model_ops(exam, model.custom_ops, model.saved_by)
    index = file.parent / "variables/variables.index"
    if model.has_checkpoint and file.name in file_kinds.MODEL_FILES and not index.exists():
        report.findings.append(saved_model.checkpoint_missing(index))
