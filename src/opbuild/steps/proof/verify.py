"""`verify:NAME`: prove in a fresh process that the ops load and can be called."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from opbuild import __version__
from opbuild.diagnose import builtins, summary
from opbuild.diagnose import library as diagnose
from opbuild.diagnose.project import tensorflow_unimportable
from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Discovered, Outcome
from opbuild.engine.records import file_name
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.facts import Load
from opbuild.model.findings import Finding
from opbuild.model.report import LibraryReport, OpReport
from opbuild.steps.library import Library
from opbuild.steps.project import Project
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.tf import installed, pymodule
from opbuild.tf.loading import Loader
from opbuild.tools import machine
from opbuild.tools.cxx import elf

_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")


@dataclass(frozen=True)
class Verified:
    ops: tuple[OpReport, ...]
    load: Load = field(default_factory=Load)
    runtime: str = ""
    """The digest of what the library was loaded into."""


class VerifyStep(Step[Verified]):
    result_type = Verified
    shareable = True

    def __init__(self, project: Project, library: Library, tensorflow: TensorFlowStep) -> None:
        super().__init__(f"verify:{library.name}", [tensorflow], library.name)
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


class VerifyLibraryStep(VerifyStep):
    """It also writes the library's module, so only a library that has loaded gets one."""

    def key(self, context: Context) -> Key:
        library, digests = self._library, self._project.world
        library.check_module(lambda: library.module in self._project.state.gate.made)
        own = Key(
            {"the module": f"{digests.name(library.module)} for {library.path_from_module}"},
            digests.files([library.path]),
        )
        return self._runtime_key() | own

    def may_write(self, path: Path) -> bool:
        return path in (self._library.module, self._library.stub)

    def warm_up(self, job: Job) -> None:
        """For the op's step to call, so that TensorFlow loads while the compiler runs."""
        job.start_early(self._loader(job).command(glance=bool(self._baseline(job))))

    def run(self, job: Job) -> Outcome[Verified]:
        library, loader = self._library, self._loader(job)
        files.remove(loader.scratch)
        loader.scratch.mkdir(parents=True)
        load, findings = examine(
            library.path,
            loader,
            baseline=self._baseline(job),
            provides=library.table.provides,
            gpu_suffices=self._project.config.cuda.enabled,
        )
        if any(finding.is_error for finding in findings):
            raise Failure(*findings)
        text = pymodule.module_text(library.path_from_module, load.ops, loader.tensorflow)
        files.write(library.module, text)
        files.write(library.stub, pymodule.stub_text(load.ops))
        verified = Verified(summary.of_load(load), load, self._runtime_key().digest)
        # Through $ORIGIN, the same library may find other ones beside another checkout.
        outside = not all(path.is_relative_to(self._project.root) for path in load.mapped)
        portable = not (outside and b"$ORIGIN" in library.path.read_bytes())
        outputs = [library.module, library.stub]
        return Outcome(verified, Discovered(load.mapped), findings, outputs, reproducible=portable)

    def _baseline(self, job: Job) -> Load | None:
        last = None if job.is_forced else job.last_outcome(self)
        comparable = last and last.result.runtime == self._runtime_key().digest
        return last.result.load if last and comparable and last.result.load.fingerprint else None

    def _loader(self, job: Job) -> Loader:
        python, facts = self._project.target_executable, self._tensorflow.result.facts
        scratch = self._project.state.scratch_parent / f"{file_name(self.name)}.opbuild-tmp"
        return Loader(python, facts, job.run, job.start, scratch)


class VerifyBuiltinStep(VerifyStep):
    def key(self, context: Context) -> Key:
        return self._runtime_key() | Key({"python_api": ", ".join(self._library.table.python_api)})

    def run(self, job: Job) -> Outcome[Verified]:
        table, python = self._library.table, self._project.target_executable
        with job.scratch() as scratch:
            ops = table.provides or [self._library.name]
            facts, done = installed.Prober(python, job.run, scratch).builtins(ops, table.python_api)
        if not facts:
            raise Failure(tensorflow_unimportable(python, done))
        findings = builtins.diagnose(facts, gpu_suffices=self._project.config.cuda.enabled)
        return Outcome(Verified(summary.of_builtins(facts)), findings=list(findings))


def examine(
    path: Path,
    loader: Loader,
    *,
    baseline: Load | None = None,
    provides: Sequence[str] = (),
    gpu_suffices: bool,
) -> tuple[Load, list[Finding]]:
    """Load a library, whoever built it, and judge what happened."""
    if defect := elf.defect(path):
        return Load(), [diagnose.not_a_library(str(path), defect)]
    load, tensorflow = loader.load(path.resolve(), baseline), loader.tensorflow
    linkage = cache(lambda: installed.linkage(path.resolve(), tensorflow, loader.run))
    subject = diagnose.Subject(load, loader.python, tensorflow, linkage, provides, gpu_suffices)
    return load, diagnose.diagnose(subject)
