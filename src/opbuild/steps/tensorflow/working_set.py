"""`fetch:installed`: the wheels of the very packages with which TensorFlow was seen to import."""

from contextlib import suppress

from opbuild.engine.api import Context, Job, Key, Outcome, Step
from opbuild.model import Failure
from opbuild.project.downloads import Downloads
from opbuild.steps.tensorflow.inspection import TensorFlowStep


class FetchInstalledStep(Step[None]):
    """Where the newest release of a dependency breaks the import, keeps the one that works."""

    always_runs = True
    is_bookkeeping = True

    def __init__(self, downloads: Downloads, tensorflow: TensorFlowStep) -> None:
        super().__init__("fetch:installed", [tensorflow])
        self._downloads = downloads
        self._tensorflow = tensorflow

    def key(self, context: Context) -> Key:
        return Key()

    def run(self, job: Job) -> Outcome[None]:
        from opbuild.tools.python import requirements  # Slow to import.

        python, wheelhouse = self._downloads.python, self._downloads.wheelhouse
        owners = python.owners(job.result(self._tensorflow).facts.folder)
        for package in requirements.dependencies(owners, python.packages()):
            if package.is_from_index(job.world) and not wheelhouse.holds(package):
                # An index need not have what came with Python, or from conda.
                with job.scratch() as scratch, suppress(Failure):
                    wanted = ["--no-deps", package.requirement]
                    wheelhouse.keep(self._downloads.pip(job).make_wheels(scratch, *wanted))
        return Outcome(None)
