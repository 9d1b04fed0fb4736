"""`fetch:bazel`: download the external repositories that a workspace's targets need."""

from collections.abc import Sequence

from opbuild.engine.api import Job, Outcome, UncachedStep
from opbuild.model import Code, Failure, Finding
from opbuild.steps.tensorflow.configure import ConfigureStep
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.toolchain.workspace import Workspace


class FetchRepositoriesStep(UncachedStep[None]):
    """Fetches by analysing the targets. `bazel fetch` would download for every platform."""

    def __init__(
        self,
        workspace: Workspace,
        labels: Sequence[str],
        configure: ConfigureStep | None,
        tensorflow: TensorFlowStep | None,
    ) -> None:
        """`tensorflow` is None if TensorFlow's wheel has not been built yet."""
        name = f"fetch:{workspace.bazel_step.name}"
        super().__init__(name, [*workspace.tools, configure, tensorflow])
        self._workspace = workspace
        self._labels = labels
        self._tensorflow = tensorflow

    def run(self, job: Job) -> Outcome[None]:
        workspace = self._workspace
        if workspace.is_tree:
            workspace.analyse(job, [workspace.tree.wheel_target, *self._labels])
        elif self._tensorflow:
            workspace.analyse(job, self._labels, job.result(self._tensorflow).facts)
        else:
            self._fetch_without_tensorflow(job)
        return Outcome(None)

    def _fetch_without_tensorflow(self, job: Job) -> None:
        """Fetch as much as possible. A repository rule that needs TensorFlow installed may fail."""
        try:
            self._workspace.analyse(job, self._labels, keep_going=True)
        except Failure as failure:
            (cause,) = failure.findings
            if cause.code is Code.DOWNLOAD_FAILED:
                raise
            message = (
                f"{self._workspace.folder} cannot be analysed before TensorFlow is built, "
                "so some of its repositories may not be fetched yet."
            )
            fix = "Run `opbuild fetch` again after TensorFlow is installed."
            job.warnings.append(
                Finding(Code.TENSORFLOW_STALE, message, fix, cause.full_text).as_warning()
            )
