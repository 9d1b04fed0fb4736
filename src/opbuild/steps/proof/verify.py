"""`verify:NAME` loads a library in a new process. `clashes` finds ops that two libraries share."""

import os
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from opbuild.diagnose import builtins, summary, xla
from opbuild.diagnose import library as diagnose
from opbuild.diagnose.clashes import clashes, links
from opbuild.diagnose.drift import replace_symptoms
from opbuild.diagnose.install import tree_mismatch, with_fix_for_bazel, with_header_mismatch
from opbuild.diagnose.kernels import with_cuda_fix
from opbuild.engine.api import (
    Check,
    Completed,
    Context,
    Discovered,
    Job,
    Key,
    Node,
    Outcome,
    Step,
    World,
    digest_of,
)
from opbuild.engine.disk import TEMPORARY_SUFFIX
from opbuild.engine.records import file_name
from opbuild.model import Code, Failure, Finding, TensorFlow
from opbuild.model.facts import Load
from opbuild.model.report import LibraryReport, OpReport
from opbuild.project import pymodule
from opbuild.project.library import Library, LoadableLibrary, SourcesLibrary, TargetLibrary
from opbuild.steps.proof.runtime import Runtime, loading_key
from opbuild.tf import installed, linking, reloadability
from opbuild.tf.loading import Loader
from opbuild.tf.tree import SourceTree
from opbuild.tf.xla import registers_xla_kernels
from opbuild.tools.cxx import elf


@dataclass(frozen=True)
class Verified:
    ops: tuple[OpReport, ...]
    load: Load = field(default_factory=Load)
    runtime: str = ""
    """The digest of the runtime that loaded the library."""


class VerifyStep(Step[Verified]):
    result_type = Verified
    shareable = True

    def __init__(
        self, library: Library, runtime: Runtime, builds: Sequence[Node[Any]] = ()
    ) -> None:
        needs = [*builds, runtime.tensorflow, runtime.sanitizer]
        super().__init__(f"verify:{library.name}", needs, library.name)
        self._table = library.table
        self.runtime = runtime

    @abstractmethod
    def report(self, verified: Verified) -> LibraryReport:
        """Describe the library for the user."""

    def _runtime_key(self, context: Context) -> Key:
        key = loading_key(self.runtime.tensorflow, context)
        key.add("provides", ", ".join(self._table.provides))
        key.add("cuda.enabled", str(self.runtime.allows_gpu_only).lower())
        self.runtime.add_sanitizer_to(key, context)
        return key


class VerifyLibraryStep(VerifyStep):
    """Loads a library, and writes its Python module only if the load succeeds."""

    is_per_profile = True

    def __init__(
        self,
        library: LoadableLibrary,
        runtime: Runtime,
        builds: Sequence[Node[Any]],
        linked: Mapping[LoadableLibrary, VerifyStep],
    ) -> None:
        """`builds` are the steps of the library and, with `xla = true`, of the bridge.

        `linked` has the op libraries that it links, directly or not, in the order to load them.
        """
        super().__init__(library, runtime, [*builds, *linked.values()])
        self.outputs = library.python_files
        self._linked = linked
        self._library = library

    def report(self, verified: Verified) -> LibraryReport:
        library = self._library
        return LibraryReport(library.name, str(library.path), verified.ops, library.module_name)

    def key(self, context: Context) -> Key:
        module = context.world.name(self._library.module.path)
        library = self._path_from_module(self._library.path, context)
        key = self._runtime_key(context)
        key.add("module", f"{module} for {library}", label="the module")
        if selector := self._library.selector:
            text = self._selector_text(selector.path, context)
            names = [context.world.name(path) for path in (selector.path, self._library.stub.path)]
            described = digest_of([names, text])
            key.add("selector", described, label="the module in the package")
        if gradient := self._library.gradient:
            key.add("gradient", self._path_from_module(gradient, context))
        if bridge := self._library.xla_bridge:
            key.add("bridge", self._path_from_module(bridge, context), label="the XLA bridge")
            key.add("check_ignore", ", ".join(self._table.check_ignore))
        if linked := self._linked_from_module(context):
            key.add("linked", digest_of(list(linked.items())), label="the linked op libraries")
        key.add("xla", self._table.xla if self._has_chosen_for_xla else None)
        key.add_files(context.world.files(filter(None, [self._library.path, bridge])))
        return key

    def warm_up(self, job: Job) -> None:
        """Import TensorFlow, and do what else needs no library, while the compiler runs."""
        job.start_early(self._loader(job).first_command(self._baseline(job)))
        elf.import_reader_early()
        pymodule.loader_function()

    def run(self, job: Job) -> Outcome[Verified]:
        library = self._library
        loader = replace(self._loader(job), linked=self._linked_ops(job))
        job.gate.remove(loader.scratch)
        loader.scratch.mkdir(parents=True)
        load, findings = load_and_diagnose(
            library.path,
            loader,
            baseline=self._baseline(job),
            provides=self._table.provides,
            allows_gpu_only=self.runtime.allows_gpu_only,
        )
        if report := self.runtime.memory_error(load.output, f"loading {library.name}", job):
            raise Failure(report)
        if failed := failed_import(load, findings):
            raise self.runtime.tensorflow.unimportable(failed, job)
        if not any(finding.is_error for finding in findings):
            findings += self._xla_findings(load, loader.tensorflow)
        if any(finding.is_error for finding in findings):
            raise Failure(*self._explained(findings, loader.tensorflow, job.world))
        searched = loader.places_searched()
        build = reloadability.describe(library.path, load, searched, loader.tensorflow, job.world)
        binary = self._path_from_module(library.path, job)
        gradient = self._path_from_module(library.gradient, job) if library.gradient else None
        bridge = self._path_from_module(library.xla_bridge, job) if library.xla_bridge else None
        linked = self._linked_from_module(job)
        text = pymodule.module_text(binary, load, build, gradient, bridge, linked)
        job.gate.write(library.module, text)
        if library.selector:  # Another variant's check may be reading it.
            job.gate.update(library.selector, self._selector_text(library.selector.path, job))
        job.gate.write(library.stub, pymodule.stub_text(load.ops))

        read = {*load.mapped, *searched} - {library.path.resolve()}
        # With $ORIGIN, the same library may load different dependencies in another checkout.
        loads_outside_files = not all(path.is_relative_to(job.world.root) for path in load.mapped)
        is_portable = not (loads_outside_files and b"$ORIGIN" in library.path.read_bytes())
        verified = Verified(summary.of_load(load), load, self._runtime_key(job).digest)
        return Outcome(verified, Discovered(sorted(read)), findings, reproducible=is_portable)

    def _runtime_key(self, context: Context) -> Key:
        key = super()._runtime_key(context)
        key.add("template", pymodule.runtime_digest(), label="the module's template")
        return key

    @property
    def _has_chosen_for_xla(self) -> bool:
        return "xla" in self._table.model_fields_set

    def _xla_findings(self, load: Load, tensorflow: TensorFlow) -> list[Finding]:
        if self._has_chosen_for_xla:
            return list(xla.of_bridged(load, self._table))
        findings = list(xla.keras_will_ask(load, tensorflow.version, self._library.name))
        if findings and registers_xla_kernels(self._library.path):
            return []
        return findings

    def _explained(
        self, findings: list[Finding], tensorflow: TensorFlow, world: World
    ) -> list[Finding]:
        """Return the findings of a failed load, with more advice based on the library's sources."""
        library = self._library
        if isinstance(library, SourcesLibrary) and not library.code.scope.with_cuda:
            texts = {world.name(path): world.text(path) for path in library.code.matches()}
            return [with_cuda_fix(finding, texts) for finding in findings]
        if not isinstance(library, TargetLibrary) or not library.has_own_workspace:
            return findings
        tree = SourceTree(library.workspace, world)
        if mismatch := tree_mismatch(tree, tensorflow.version):
            return replace_symptoms(mismatch, findings)
        return [
            with_header_mismatch(with_fix_for_bazel(each), tree, tensorflow) for each in findings
        ]

    def _linked_ops(self, context: Context) -> dict[Path, list[str]]:
        """Return the real path of each linked op library, with its ops."""
        found = {}
        for library, verify in self._linked.items():
            ops = context.result(verify).load.ops
            found[context.world.resolve(library.path)] = [op.name for op in ops]
        return found

    def _linked_from_module(self, context: Context) -> dict[str, list[str]]:
        linked = self._linked_ops(context)
        return {self._path_from_module(path, context): ops for path, ops in linked.items()}

    def _path_from_module(self, path: Path, context: Context) -> str:
        module_dir = context.world.resolve(self._library.module.path.parent)
        return os.path.relpath(context.world.resolve(path), module_dir)

    def _selector_text(self, selector: Path, context: Context) -> str:
        folder = context.world.resolve(selector.parent)
        output_dirs = map(context.world.resolve, self._library.layout.configured_dirs)
        relative = [os.path.relpath(output_dir, folder) for output_dir in output_dirs]
        variants = [each.variant for each in self._library.layout.all_layouts if each.variant]
        return pymodule.selector_text(self._library.module_name, relative, variants)

    def _baseline(self, job: Job) -> Load | None:
        """Return the last full load's facts, or None if the runtime has changed since."""
        last = job.last_outcome(self)
        if job.is_forced or not last or not last.result.load.fingerprint:
            return None
        if last.result.runtime != self._runtime_key(job).digest:
            return None
        return last.result.load

    def _loader(self, job: Job) -> Loader:
        tensorflow = job.result(self.runtime.tensorflow).facts
        # The folder's name is fixed, because `warm_up` passes it to a process before `run` starts.
        scratch = job.state.scratch_parent / f"{file_name(self.name)}{TEMPORARY_SUFFIX}"
        python = self.runtime.python.executable
        prepare = partial(self.runtime.prepared, context=job)
        bridge = self._library.xla_bridge
        return Loader(python, tensorflow, job.world, job.run, job.start, scratch, prepare, bridge)


class VerifyBuiltinStep(VerifyStep):
    """Checks that the installed TensorFlow has the listed built-in ops."""

    def __init__(self, library: Library, runtime: Runtime) -> None:
        super().__init__(library, runtime)
        self._name = library.name
        self._ops = library.table.provides or [library.name]

    def report(self, verified: Verified) -> LibraryReport:
        return LibraryReport(self._name, None, verified.ops)

    def key(self, context: Context) -> Key:
        key = self._runtime_key(context)
        key.add("ops", ", ".join(self._ops), label="the ops")
        key.add("python_api", ", ".join(self._table.python_api))
        return key

    def run(self, job: Job) -> Outcome[Verified]:
        with job.scratch() as scratch:
            prober = installed.Prober(self.runtime.python.executable, job.run, scratch)
            facts, done = prober.builtins(self._ops, self._table.python_api)
        if not facts:
            raise self.runtime.tensorflow.unimportable(done, job)
        findings = builtins.diagnose(facts, allows_gpu_only=self.runtime.allows_gpu_only)
        return Outcome(Verified(summary.of_builtins(facts)), findings=list(findings))


class ClashCheck(Check[None]):
    """Finds libraries that work separately, but conflict when they are loaded into one process.

    For a library outside this run, it uses the facts that its last `verify` recorded.
    """

    runs_after_failures = True  # One library's failure must not skip another library's tests.

    def __init__(self, verify: Mapping[str, VerifyStep], in_this_run: Collection[str]) -> None:
        super().__init__("clashes")
        self._verify = verify
        self._in_this_run = in_this_run

    def evaluate(self, context: Context) -> Outcome[None]:
        loads = {}
        names_by_file = {}
        for name, step in self._verify.items():
            if name in self._in_this_run:
                outcome = context.outcome(step)
            else:
                outcome = context.last_outcome(step)
            if not outcome:
                continue
            loads[name] = outcome.result.load
            if path := step.report(outcome.result).path:
                names_by_file[Path(path).resolve()] = name
        # With a link that `libs` does not name, all shared ops look like clashes. Report the link.
        findings = list(links(loads, names_by_file, self._in_this_run))
        return Outcome(None, findings=findings or list(clashes(loads, self._in_this_run)))


def load_and_diagnose(
    path: Path,
    loader: Loader,
    *,
    baseline: Load | None = None,
    provides: Sequence[str] = (),
    allows_gpu_only: bool,
) -> tuple[Load, list[Finding]]:
    """Load a library built by any tool. Return what happened, and the findings."""
    if defect := elf.defect(path):
        return Load(), [diagnose.not_a_library(str(path), defect)]
    tensorflow = loader.tensorflow
    load = loader.load(path.resolve(), baseline)
    linkage = cache(lambda: linking.linkage(path.resolve(), tensorflow, loader.world, loader.run))
    evidence = diagnose.LoadEvidence(
        load, loader.python, tensorflow, linkage, provides, allows_gpu_only
    )
    return load, diagnose.diagnose(evidence)


def failed_import(load: Load, findings: Sequence[Finding]) -> Completed | None:
    """Return the finished process if importing TensorFlow failed, and otherwise None."""
    if any(finding.code is Code.TENSORFLOW_BROKEN for finding in findings):
        return Completed(load.returncode, load.output, load.timed_out)
    return None
