"""`nvcc`: the CUDA toolkit for `sources` ops."""

from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.process import Run
from opbuild.engine.world import World
from opbuild.steps.toolchain.tool import Tool
from opbuild.tools.cxx import nvcc
from opbuild.tools.cxx.nvcc import Toolkit


@dataclass(frozen=True)
class Nvcc:
    """A toolkit's identity."""

    version: str
    architectures: tuple[str, ...]
    digest: str
    """Locks hold it, so the way that it is made must not change."""

    def __str__(self) -> str:
        return f"CUDA {self.version}"


class NvccStep(Tool[Nvcc]):
    result_type = Nvcc
    shareable = True

    def __init__(self, configured: Path | None) -> None:
        super().__init__("nvcc")
        self._configured = configured

    def toolkit(self, world: World) -> Toolkit:
        return Toolkit.find(self._configured, world)

    def key(self, context: Context) -> Key:
        world = context.world
        key = Key()
        key.add_variables(world.variables(nvcc.VARIABLES))
        key.add_files(world.files(self.toolkit(world).programs))
        return key

    def identify(self, world: World, run: Run) -> Outcome[Nvcc]:
        toolkit = self.toolkit(world)
        version = nvcc.read_version(toolkit, run)
        contents = sorted(world.files(toolkit.programs).digests.values())
        digest = digest_of([version, world.variables(nvcc.VARIABLES), contents])
        return Outcome(Nvcc(version, nvcc.read_architectures(toolkit, run), digest))

    def lock_entries(self, result: Nvcc) -> dict[str, str]:
        return {"cuda": result.version, "cuda-digest": result.digest}
