"""`dist`: copy the tested wheel of ops to the output folder."""

import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opbuild.diagnose.resources import cache_unusable
from opbuild.engine.api import Check, Context, Gate, Job, Key, Node, Outcome, Step, digest_of
from opbuild.model import listing
from opbuild.model.report import WheelReport
from opbuild.project import outputs
from opbuild.steps.dist.assemble import AssembleStep
from opbuild.tools.python import manylinux

DEFAULT_FOLDER = "dist"


class StoreCheck(Check[None]):
    """Reports an unusable store before the wheel is copied, so that `--strict` can prevent that."""

    def __init__(self, proofs: Sequence[Node[Any]]) -> None:
        super().__init__("dist:store", proofs)

    def evaluate(self, context: Context) -> Outcome[None]:
        store = context.state.store
        if not store.problem:
            return Outcome(None)
        return Outcome(None, findings=[cache_unusable(store.folder.parent, store.problem)])


class DistStep(Step[WheelReport]):
    result_type = WheelReport

    def __init__(self, assemble: AssembleStep, proofs: Sequence[Node[Any]], out_dir: Path) -> None:
        super().__init__("dist", [assemble, *proofs])
        self._assemble = assemble
        self._out_dir = out_dir

    def key(self, context: Context) -> Key:
        wheel = context.result(self._assemble)
        key = Key()
        key.add("wheel", context.world.digest(wheel.path), "the wheel")
        key.add("left_out", digest_of(list(wheel.left_out)), "the list of omitted files")
        key.add("glibc", wheel.tensorflow_glibc, label="TensorFlow's oldest glibc")
        key.add("out", self._out_dir, label="the folder")
        return key

    def run(self, job: Job) -> Outcome[WheelReport]:
        wheel = job.result(self._assemble)
        path = self._out_dir / wheel.path.name
        dropped = outputs.supported_tensorflows(path) - outputs.supported_tensorflows(wheel.path)

        # Keep the wheel out of the ledger, so `clean` leaves it. A release may be irreplaceable.
        Gate().copy(wheel.path, outputs.wheel_of_ops(path))
        without_platform = path.name.rpartition("-")[0]  # Match any glibc version.
        same_version = sorted(self._out_dir.glob(f"{without_platform}-*_{platform.machine()}.whl"))
        if others := [other.name for other in same_version if other != path]:
            job.announce(
                f"{job.world.name(self._out_dir)} also has {listing(others)}, of the same version. "
                "pip picks among them by their tags."
            )
        if dropped:
            job.announce(
                f"The earlier wheel of ops also supported TensorFlow {listing(sorted(dropped))}, "
                "and the new wheel does not. To keep both wheels, give each its own --out."
            )
        floor = manylinux.glibc_floor([path.name.rpartition("-")[2]])
        report = WheelReport(
            path,
            manylinux.dotted(floor) if floor else None,
            wheel.carried,
            wheel.members,
            tuple(wheel.left_out),
            tuple(sorted({name for names in wheel.external.values() for name in names})),
            wheel.tensorflow_glibc,
            wheel.newer_symbols,
        )
        return Outcome(report, outputs=[path])
