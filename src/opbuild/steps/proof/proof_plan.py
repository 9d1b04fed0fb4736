"""The part of a plan that verifies, checks and tests the libraries."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opbuild.config.schema import Config
from opbuild.engine.api import Node
from opbuild.project.layout import Layout
from opbuild.project.library import Library, LoadableLibrary, SourcesLibrary, TargetLibrary
from opbuild.project.python import TargetPython
from opbuild.steps.proof.bench import BenchStep
from opbuild.steps.proof.check import CheckerStep
from opbuild.steps.proof.gradient import GradientStep
from opbuild.steps.proof.project_ops import ProjectOps
from opbuild.steps.proof.runtime import Runtime
from opbuild.steps.proof.test import TestStep
from opbuild.steps.proof.verify import ClashCheck, VerifyBuiltinStep, VerifyLibraryStep, VerifyStep
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.toolchain.bazel_compiler import BazelCompilerStep
from opbuild.steps.toolchain.compiler import OpCompilerStep
from opbuild.steps.toolchain.op_tools import SanitizerStep
from opbuild.tools.cxx.sanitizers import asks_for_address


class ProofPlan:
    def __init__(
        self,
        config: Config,
        layout: Layout,
        python: TargetPython,
        tensorflow: TensorFlowStep,
        compiler: OpCompilerStep,
        bazel_compilers: Mapping[Path, BazelCompilerStep],
    ) -> None:
        """`bazel_compilers` maps each workspace's folder to its compiler step."""
        self.verify: dict[str, VerifyStep] = {}
        self.checks: dict[str, CheckerStep] = {}
        self.project_ops = ProjectOps(self.verify, config.ops)
        self._config = config
        self._layout = layout
        self._runtime = Runtime(python, tensorflow, config.cuda.enabled, layout.root)
        self._sanitizer = SanitizerStep(compiler)
        self._bazel_sanitizers = {
            folder: SanitizerStep(step) for folder, step in bazel_compilers.items()
        }

    def add(
        self, library: Library, builds: Sequence[Node[Any]], linked: Sequence[LoadableLibrary]
    ) -> None:
        """Create a library's verify and check steps. A built-in library has no `builds`.

        The op libraries that it links must have been added already.
        """
        runtime = self._runtime_of(library)
        verify: VerifyStep = VerifyBuiltinStep(library, runtime)
        if isinstance(library, LoadableLibrary):
            verified_first = {other: self.verify[other.name] for other in linked}
            verify = VerifyLibraryStep(library, runtime, builds, verified_first)
        self.verify[library.name] = verify
        self.checks[library.name] = CheckerStep(library, self._layout, verify, self.project_ops)

    def goals(self, libraries: Sequence[Library], *, with_tests: bool) -> list[Node[Any]]:
        goals: list[Node[Any]] = []
        for library in libraries:
            verify = self.verify[library.name]
            goals.append(verify)
            if with_tests and library.table.check:
                goals.append(self.checks[library.name])
            if with_tests and library.table.test:
                goals.append(TestStep(library, verify))
        if with_tests:
            goals += self.gradients(libraries, goals)
        return goals

    def gradients(
        self, libraries: Sequence[Library], goals: Sequence[Node[Any]], *, for_a_wheel: bool = False
    ) -> list[GradientStep]:
        """Return the steps that import the gradient files which no check among `goals` imports."""
        steps = []
        for library in libraries:
            is_checked = self.checks[library.name] in goals
            if isinstance(library, LoadableLibrary) and library.gradient and not is_checked:
                verify, ops = self.verify[library.name], self.project_ops
                steps.append(GradientStep(library, verify, ops, is_for_a_wheel=for_a_wheel))
        return steps

    def bench(self, library: Library, ops: Sequence[str], risk: float) -> BenchStep:
        return BenchStep(library, self._layout, self.verify[library.name], ops, risk)

    def clashes(self, libraries: Sequence[Library]) -> ClashCheck:
        return ClashCheck(self.verify, [library.name for library in libraries])

    def _runtime_of(self, library: Library) -> Runtime:
        """Return the runtime for a library. It has AddressSanitizer if the flags enable that."""
        config, runtime = self._config, self._runtime
        flags = self._layout.profile.compiler_flags
        if isinstance(library, SourcesLibrary):
            if asks_for_address([*flags, *config.build.copts, *library.code.inherited("copts")]):
                return replace(runtime, sanitizer=self._sanitizer)
        elif isinstance(library, TargetLibrary):
            runtime = replace(runtime, source_dir=library.workspace)
            if asks_for_address([*flags, *config.bazel.flags]):
                return replace(runtime, sanitizer=self._bazel_sanitizers[library.workspace])
        return runtime
