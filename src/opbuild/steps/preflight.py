"""`preflight:*`: quick checks that run before the steps that may take hours."""

import os
from collections.abc import Sequence

from opbuild.config.load import ConfigOrigin
from opbuild.config.schema import CudaTable
from opbuild.diagnose.clashes import in_the_wheel
from opbuild.diagnose.install import toolkit_mismatch
from opbuild.diagnose.resources import DISK_FOR_WHEEL, resources
from opbuild.diagnose.xla import too_old
from opbuild.engine.api import Check, Context, Outcome
from opbuild.model import Code, Failure, Finding, listing
from opbuild.project.generator import Generator
from opbuild.project.library import Library
from opbuild.project.python import TargetPython
from opbuild.project.workspace_files import TreeFiles
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.toolchain.op_tools import NvccStep
from opbuild.steps.toolchain.source import SourceStep
from opbuild.tf import cuda, xla
from opbuild.tf.tree import SourceTree
from opbuild.tools.machine import Budget, Machine


class Preflight(Check[None]):
    """A check that needs no build tool, so it can run first."""


class LibrariesCheck(Preflight):
    """Checks that the sources exist, and that no output would overwrite a user's file."""

    def __init__(self, makers: Sequence[Library | Generator], source: SourceStep | None) -> None:
        super().__init__("preflight:ops", [source])
        self._makers = makers

    def evaluate(self, context: Context) -> Outcome[None]:
        findings: list[Finding] = []
        for maker in self._makers:
            try:
                maker.validate()
                for output in maker.outputs:
                    context.state.gate.check(output)
                findings += maker.warnings()
            except Failure as failure:
                findings += failure.findings
        return Outcome(None, findings=findings)


class PythonCheck(Preflight):
    """Checks that the Python runs, and that its version suits the venv and the source tree."""

    def __init__(
        self,
        python: TargetPython,
        tree: SourceTree | None,
        origin: ConfigOrigin,
        source: SourceStep | None,
    ) -> None:
        super().__init__("preflight:python", [source])
        self._python = python
        self._tree = tree
        self._origin = origin

    def evaluate(self, context: Context) -> Outcome[None]:
        has_users_venv = self._python.venv and not self._python.own_venv
        python = self._python.current() if has_users_venv else self._python.base
        version = python.short_version
        if self._python.is_configured and self._python.base.short_version != version:
            asked = self._python.base.short_version
            message = f"the venv has Python {version}, but `python` is {asked}."
            fix = "Use a different venv, or remove the `python` setting."
            raise Failure(self._origin.problem(["tensorflow", "venv"], message, fix))
        if self._tree and python.is_free_threaded:
            raise Failure.of(
                Code.TOOL_MISSING,
                f"{python.executable} is free-threaded, so it cannot install the TensorFlow wheel.",
                "Choose a standard Python with tensorflow.python or --python.",
            )
        supported = self._tree.supported_pythons() if self._tree else []
        if supported and version not in supported:
            raise Failure.of(
                Code.TOOL_MISSING,
                f"The TensorFlow source tree supports Python {', '.join(supported)}, "
                f"but {python.executable} is {version}.",
                "Choose a supported Python with tensorflow.python or --python.",
            )
        return Outcome(None)


class TreeCheck(Preflight):
    """Finds problems that would otherwise appear only late in TensorFlow's build, or after it."""

    def __init__(
        self, files: TreeFiles, table: CudaTable, origin: ConfigOrigin, source: SourceStep | None
    ) -> None:
        super().__init__("preflight:tree", [source])
        self._files = files
        self._cuda = table
        self._origin = origin

    def evaluate(self, context: Context) -> Outcome[None]:
        tree = self._files.tree
        findings = []
        # The :wheel rule packs with an empty environment.
        folders = None if tree.packs_with_script else os.defpath
        if tree.needs_patchelf and not context.world.which("patchelf", folders):
            message = f"The last step of building TensorFlow needs patchelf in {folders or 'PATH'}."
            fix = "Install patchelf (`apt install patchelf`)."
            findings.append(Finding(Code.TOOL_MISSING, message, fix))
        refused = cuda.refused_capabilities(tree, self._cuda.compute_capabilities)
        if self._cuda.enabled and refused:
            message = f"this TensorFlow accepts only two-digit values, not {listing(refused)}."
            fix = "Use 9.0 or lower (newer GPUs can run its PTX), or build a newer TensorFlow."
            findings.append(self._origin.problem(["cuda", "compute_capabilities"], message, fix))
        findings += map(in_the_wheel, self._files.ownership().shadowed_sources())
        return Outcome(None, findings=findings)


class MachineCheck(Preflight):
    """Checks that there is enough memory, and enough disk space to install TensorFlow."""

    def __init__(self, machine: Machine, budget: Budget, *, installs: bool, has_tree: bool) -> None:
        super().__init__("preflight:machine")
        self._machine = machine
        self._budget = budget
        self._installs = installs
        self._has_tree = has_tree

    def evaluate(self, context: Context) -> Outcome[None]:
        free_disk = None
        if self._installs:
            free_disk = context.world.free_disk(context.world.root, DISK_FOR_WHEEL)
        found = resources(self._machine, self._budget, free_disk, from_tree=self._has_tree)
        return Outcome(None, findings=list(found))


class ToolkitCheck(Check[None]):
    """Checks that nvcc, which builds `sources` ops, matches the CUDA that the tree downloads."""

    def __init__(self, nvcc: NvccStep, tree: SourceTree, table: CudaTable) -> None:
        super().__init__("preflight:cuda", [nvcc])
        self._nvcc = nvcc
        self._tree = tree
        self._cuda = table

    def evaluate(self, context: Context) -> Outcome[None]:
        of_toolkit = context.result(self._nvcc).version
        of_tree = self._tree.hermetic_cuda_version(self._cuda)
        if mismatch := toolkit_mismatch(of_toolkit, of_tree, self._cuda.allow_mismatch):
            raise Failure(mismatch)
        return Outcome(None)


class TreeHasXlaCheck(Preflight):
    """Refuses `xla = true` before a source tree that is too old for it is compiled."""

    def __init__(self, tree: SourceTree, library: str, source: SourceStep | None) -> None:
        super().__init__("preflight:xla", [source])
        self._tree = tree
        self._library_name = library

    def evaluate(self, context: Context) -> Outcome[None]:
        version = self._tree.version
        if version and not xla.can_have_bridge(version):
            raise Failure(too_old(version, self._library_name))
        return Outcome(None)


class InstalledHasXlaCheck(Check[None]):
    """Refuses `xla = true` before anything is compiled for a TensorFlow that is too old for it."""

    def __init__(self, tensorflow: TensorFlowStep, library: str) -> None:
        super().__init__("xla-version", [tensorflow])
        self._tensorflow = tensorflow
        self._library_name = library

    def evaluate(self, context: Context) -> Outcome[None]:
        version = context.result(self._tensorflow).facts.version
        if not xla.can_have_bridge(version):
            raise Failure(too_old(version, self._library_name))
        return Outcome(None)
