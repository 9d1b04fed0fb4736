"""`verify:NAME`: prove in a fresh process that the ops load and can be called."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from opbuild import __version__
from opbuild.diagnose import builtins, summary
from opbuild.diagnose import library as diagnose
from opbuild.diagnose.project import tensorflow_unimportable
from opbuild.engine import files
from opbuild.engine.digests import digest_of
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.step import Outcome, Step
from opbuild.model.errors import Failure
from opbuild.model.facts import Kernel, Load, TensorFlow
from opbuild.model.findings import Finding
from opbuild.model.report import LibraryReport, OpReport
from opbuild.steps.library import Library
from opbuild.steps.project import Project
from opbuild.steps.tensorflow import TensorFlowStep
from opbuild.tf import installed, pymodule
from opbuild.tools import elf, machine

_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")


@dataclass(frozen=True)
class Verified:
    ops: tuple[OpReport, ...]
    defined: tuple[str, ...] = ()
    kernels: tuple[Kernel, ...] = ()


class VerifyStep(Step[Verified]):
    result_type = Verified
    shareable = True

    def __init__(
        self, project: Project, library: Library, tensorflow: TensorFlowStep, op: Step[Any] | None
    ) -> None:
        super().__init__(f"verify:{library.name}", [op, tensorflow], library.name)
        self._project = project
        self._library = library
        self._tensorflow = tensorflow

    def report(self) -> LibraryReport:
        library = self._library
        if library.table.builtin:
            return LibraryReport(library.name, None, self.result.ops)
        return LibraryReport(library.name, str(library.path), self.result.ops, library.module_name)

    def _runtime_key(self) -> Key:
        return Key(
            {
                "the installed TensorFlow": self._tensorflow.result.digest,
                "the Python environment": self._tensorflow.result.environment,
                "the processor": digest_of(machine.cpu_features()),
                "opbuild": __version__,
                "provides": ", ".join(self._library.table.provides),
                "cuda.enabled": str(self._project.config.cuda.enabled).lower(),
                **{name: os.environ[name] for name in _LOADER_VARIABLES if name in os.environ},
            }
        )

    def _prober(self, job: Job, scratch: Path) -> installed.Prober:
        return installed.Prober(self._project.python().executable, job.run, scratch)


class VerifyLibraryStep(VerifyStep):
    """It also writes the library's module, so only a library that has loaded gets one."""

    def key(self) -> Key:
        library, digests = self._library, self._project.digests
        library.check_module(
            lambda: digests.name(library.module) in self._project.state.ledger.read()
        )
        own = Key(
            {"the module": f"{digests.name(library.module)} for {library.path_from_module}"},
            digests.files([library.path]),
        )
        return self._runtime_key() | own

    def may_write(self, path: Path) -> bool:
        return path in (self._library.module, self._library.stub)

    def run(self, job: Job) -> Outcome[Verified]:
        library, tensorflow = self._library, self._tensorflow.result.facts
        with job.scratch() as scratch:
            load, findings = examine(
                library.path,
                self._prober(job, scratch),
                tensorflow,
                provides=library.table.provides,
                gpu_suffices=self._project.config.cuda.enabled,
            )
        if any(finding.is_error for finding in findings):
            raise Failure(*findings)
        files.write(
            library.module, pymodule.module_text(library.path_from_module, load.ops, tensorflow)
        )
        files.write(library.stub, pymodule.stub_text(load.ops))
        verified = Verified(summary.of_load(load), tuple(op.name for op in load.ops), load.kernels)
        return Outcome(verified, [library.module, library.stub], load.mapped, findings)


class VerifyBuiltinStep(VerifyStep):
    def key(self) -> Key:
        return self._runtime_key() | Key({"python_api": ", ".join(self._library.table.python_api)})

    def run(self, job: Job) -> Outcome[Verified]:
        table = self._library.table
        with job.scratch() as scratch:
            ops = table.provides or [self._library.name]
            facts, done = self._prober(job, scratch).builtins(ops, table.python_api)
        if not facts:
            raise Failure(tensorflow_unimportable(self._project.python(), done))
        findings = builtins.diagnose(facts, gpu_suffices=self._project.config.cuda.enabled)
        return Outcome(Verified(summary.of_builtins(facts)), findings=list(findings))


def examine(
    path: Path,
    prober: installed.Prober,
    tensorflow: TensorFlow,
    *,
    provides: Sequence[str] = (),
    gpu_suffices: bool,
) -> tuple[Load, list[Finding]]:
    """Load a library, whoever built it, and judge what happened."""
    if defect := elf.defect(path):
        return Load(), [diagnose.not_a_library(str(path), defect)]
    load = prober.load(path.resolve(), tensorflow)
    linkage = cache(lambda: installed.linkage(path.resolve(), tensorflow, prober.run))
    return load, diagnose.diagnose(
        diagnose.Subject(load, tensorflow, linkage, provides, gpu_suffices)
    )
