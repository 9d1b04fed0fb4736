"""`cudnn`: find cuDNN, for a tree that does not download its own."""

from pathlib import Path

from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.model.formatting import listing
from opbuild.steps.tensorflow.configure import ConfigureStep
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tf import cuda


class CudnnStep(Step[None]):
    """Looks for cuDNN. It is a step, so that a machine without it can still show a dry run."""

    is_bookkeeping = True

    def __init__(self, tree: Workspace, configure: ConfigureStep) -> None:
        super().__init__("cudnn", tree.tools)
        self._tree = tree
        self._configure = configure

    def key(self, context: Context) -> Key:
        key = Key()
        key.add("missing", " ".join(self._missing(context)), label="what is missing of cuDNN")
        return key

    def run(self, job: Job) -> Outcome[None]:
        if missing := self._missing(job):
            raise Failure.of(
                Code.TOOL_MISSING,
                f"The tree needs cuDNN, and there is no {listing(missing)} "
                f"in {listing(map(str, self._folders(job)))}.",
                "Install cuDNN, and set cuda.cudnn_path to the folder with its include and lib.",
            )
        return Outcome(None)

    def _missing(self, context: Context) -> list[str]:
        folders = self._folders(context)
        if not (folders and self._configure.will_run_script):  # The user's rc has its own paths.
            return []
        if context.world.variable("CUDNN_INSTALL_PATH"):  # The tree looks there instead.
            return []
        return cuda.missing_of_cudnn(folders, context.world)

    def _folders(self, context: Context) -> list[Path]:
        return list(self._tree.tree_options(context).cuda_folders)
