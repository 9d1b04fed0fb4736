"""`dist`: put a wheel that has been proven where the user wants it."""

import platform
from collections.abc import Sequence
from pathlib import Path

from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.model.report import WheelReport
from opbuild.project import outputs
from opbuild.steps.dist.assemble import AssembleStep
from opbuild.steps.dist.installed import InstalledWheelStep
from opbuild.tools.python.unpacked_wheel import glibc_floor

DEFAULT_FOLDER = "dist"


class DistStep(Step[WheelReport]):
    result_type = WheelReport

    def __init__(
        self, assemble: AssembleStep, proofs: Sequence[InstalledWheelStep], out_dir: Path
    ) -> None:
        super().__init__("dist", [assemble, *proofs])
        self._assemble = assemble
        self._out_dir = out_dir

    def key(self, context: Context) -> Key:
        key = Key()
        key.add("wheel", context.world.digest(context.result(self._assemble).path), "the wheel")
        key.add("out", self._out_dir, label="the folder")
        return key

    def run(self, job: Job) -> Outcome[WheelReport]:
        wheel = job.result(self._assemble)
        path = self._out_dir / wheel.path.name
        job.gate.one_offs.add(path)  # No op makes it, and yet it is no leftover.
        job.gate.copy(wheel.path, outputs.wheel_of_ops(path))
        if self._out_dir != job.world.path(DEFAULT_FOLDER):  # Then `clean` must not remove it.
            job.gate.forget([path])
        self._remove_rivals(path, job)
        return Outcome(WheelReport(path, glibc_floor(path), wheel.carried), outputs=[path])

    def _remove_rivals(self, wheel: Path, job: Job) -> None:
        """Remove an earlier wheel whose name differs only in its glibc. pip might prefer it."""
        without_platform = wheel.name.rpartition("-")[0]
        for path in wheel.parent.glob(f"{without_platform}-*_{platform.machine()}.whl"):
            if path != wheel and job.gate.remove(outputs.wheel_of_ops(path)):
                job.announce(f"Removed {job.world.name(path)}, an earlier build of this version.")
