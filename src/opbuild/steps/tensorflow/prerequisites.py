"""Checks that cuDNN and Python's headers are installed, which compiling TensorFlow needs."""

from pathlib import Path

from opbuild.engine.api import Check, Context, Job, Key, Outcome, Step
from opbuild.model import Code, Failure, listing
from opbuild.project.python import TargetPython
from opbuild.steps.tensorflow.configure import ConfigureStep
from opbuild.steps.toolchain.source import SourceStep
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tf import cuda
from opbuild.tf.tree import SourceTree


class CudnnStep(Step[None]):
    """Looks for cuDNN. This is a step, not a check, so a dry run works without cuDNN."""

    is_bookkeeping = True

    def __init__(self, tree: Workspace, configure: ConfigureStep) -> None:
        super().__init__("cudnn", tree.tools)
        self._tree = tree
        self._configure = configure

    def key(self, context: Context) -> Key:
        key = Key()
        key.add("missing", " ".join(self._missing(context)), label="the missing cuDNN files")
        return key

    def run(self, job: Job) -> Outcome[None]:
        if missing := self._missing(job):
            raise Failure.of(
                Code.TOOL_MISSING,
                f"Building TensorFlow needs cuDNN, but there is no {listing(missing)} "
                f"in {listing(map(str, self._folders(job)))}.",
                "Install cuDNN, and set cuda.cudnn_path to the folder with its include/ and lib/.",
            )
        return Outcome(None)

    def _missing(self, context: Context) -> list[str]:
        folders = self._folders(context)
        if not (folders and self._configure.will_run_script):  # The user's rc file has the paths.
            return []
        if context.world.variable("CUDNN_INSTALL_PATH"):  # TensorFlow looks there instead.
            return []
        return cuda.missing_of_cudnn(folders, context.world)

    def _folders(self, context: Context) -> list[Path]:
        return list(self._tree.tree_options(context).cuda_folders)


class PythonHeadersCheck(Check[None]):
    """Checks that Python.h exists, unless TensorFlow's wheel is up to date or cached."""

    def __init__(
        self, python: TargetPython, tree: SourceTree, source: SourceStep | None = None
    ) -> None:
        super().__init__("preflight:headers", [source])
        self._python = python
        self._tree = tree

    def evaluate(self, context: Context) -> Outcome[None]:
        python = self._python.planned()
        header = python.include_dir / "Python.h"
        if self._tree.has_hermetic_python or context.world.exists(header):
            return Outcome(None)
        raise Failure.of(
            Code.TOOL_MISSING,
            f"Building TensorFlow needs Python's headers, but there is no {header}.",
            f"Install Python.h (Debian, Ubuntu: `apt install python{python.short_version}-dev`).",
        )
