"""`nvcc`: the CUDA toolkit for `sources` ops."""

import os
from dataclasses import dataclass
from functools import cached_property

from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.process import Run
from opbuild.steps.project import Project
from opbuild.steps.toolchain.tool import Tool
from opbuild.tools.cxx import nvcc
from opbuild.tools.cxx.nvcc import Toolkit


@dataclass(frozen=True)
class Nvcc:
    version: str
    architectures: tuple[str, ...]
    digest: str

    def __str__(self) -> str:
        return f"CUDA {self.version}"


class NvccStep(Tool[Nvcc]):
    result_type = Nvcc
    shareable = True

    def __init__(self, project: Project) -> None:
        super().__init__("nvcc")
        self._project = project

    @cached_property
    def toolkit(self) -> Toolkit:
        return self._project.toolkit()

    def key(self, context: Context) -> Key:
        return self._key()

    def _key(self) -> Key:
        settings = {name: os.environ[name] for name in nvcc.ENVIRONMENT if name in os.environ}
        return Key(settings, self._project.world.files(self.toolkit.programs))

    def locked(self, result: Nvcc) -> dict[str, str]:
        return {"cuda": result.version, "cuda-digest": result.digest}

    def identify(self, run: Run) -> Outcome[Nvcc]:
        key, version = self._key(), nvcc.read_version(self.toolkit, run)
        digest = digest_of([version, key.settings, sorted(key.files.digests.values())])
        return Outcome(Nvcc(version, nvcc.read_architectures(self.toolkit, run), digest))
