"""`check:NAME`: call each op of a library, and report crashes and wrong results."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from opbuild.diagnose import calls, faults
from opbuild.diagnose.gradients import of_gradient_file
from opbuild.engine import typed_json
from opbuild.engine.api import Context, Discovered, Job, Key, Node, Outcome, Step
from opbuild.engine.records import file_name
from opbuild.model import Finding
from opbuild.model.report import LibraryReport
from opbuild.probe.checker.protocol import PROGRESS, CheckRequest, Coverage, Fault, LibraryCheck
from opbuild.project.layout import Layout
from opbuild.project.library import Library, LoadableLibrary
from opbuild.steps.proof.project_ops import ProjectOps
from opbuild.steps.proof.runtime import Runtime, loading_key
from opbuild.steps.proof.verify import VerifyStep
from opbuild.tf import loading, naming
from opbuild.tf.loading import seconds_from
from opbuild.tools.gpu import gpu_description
from opbuild.tools.python import observing
from opbuild.tools.python.observing import Reads

TIMEOUT_VARIABLE = "OPBUILD_CALL_TIMEOUT"
_DEFAULT_TIMEOUT = 5
_TIMEOUT_WITH_SANITIZER = 30  # A sanitizer takes seconds to write its report.
_PROGRESS = re.compile(PROGRESS.format(r"\d+", r"\d+"))


@dataclass(frozen=True)
class Checked:
    coverage: dict[str, Coverage]
    """What was tested for each op."""
    unknown_gradients: tuple[str, ...] = ()
    """The names that the gradient file registers, and for which this library has no op."""


@dataclass(frozen=True)
class CallEnvironment:
    """The Python, environment variables and files used to call the ops."""

    python: Path
    variables: Mapping[str, str | None]
    root: Path
    """The project's folder, or a copy of it."""
    library: Path | None


class CheckerStep(Step[Checked]):
    kind: ClassVar[str] = "check"
    is_per_profile = True
    result_type = Checked
    shareable = True
    atomic = False  # A failure then leaves an unfinished record, which `dist` looks for.

    def __init__(
        self,
        library: Library,
        layout: Layout,
        verify: VerifyStep,
        project_ops: ProjectOps,
        needs: Sequence[Node[Any]] = (),
    ) -> None:
        runtime = verify.runtime
        name = f"{self.kind}:{library.name}"
        super().__init__(
            name, [verify, runtime.tensorflow, runtime.sanitizer, *needs], library.name
        )
        self._library = library
        self._layout = layout
        self._scripts_dir = layout.scripts_dir / file_name(library.name)
        self._runtime = runtime
        self._verify = verify
        self._binary = library.path if isinstance(library, LoadableLibrary) else None
        self._xla_bridge = library.xla_bridge if isinstance(library, LoadableLibrary) else None
        self._files = {key: layout.path(file) for key, file in library.table.python_files.items()}
        self._project_ops = project_ops

    def report(self, library: LibraryReport, context: Context) -> LibraryReport:
        """Return the library's report, with what was and was not checked for each op."""
        outcome = context.outcome(self) or context.failed_outcomes.get(self)
        if not outcome:
            return library
        ops = []
        for op in library.ops:
            checked, left_out, devices = outcome.result.coverage.get(op.name, Coverage())
            ops.append(replace(op, checked=checked, not_checked=left_out, ran_on=devices))
        return replace(library, ops=tuple(ops))

    def key(self, context: Context) -> Key:
        world, verified = context.world, context.result(self._verify)
        key = loading_key(self._runtime.tensorflow, context)
        key.add("gpu", gpu_description(world), label="the GPU or its driver")
        key.add("ops", ", ".join(op.name for op in verified.ops), label="the ops")
        key.add("check_ignore", ", ".join(self._library.table.check_ignore))
        for name, file in self._library.table.python_files.items():
            key.add(name, file)
        key.add("timeout", call_timeout(self._runtime, context), label=f"${TIMEOUT_VARIABLE}")
        key.add_variables(world.variables("CUDA_VISIBLE_DEVICES"))
        if self._files:
            key.add_variables(world.variables(f"{observing.STARTUP_VARIABLES}|TF_\\w+"))
        self._runtime.add_sanitizer_to(key, context)
        own = filter(None, [self._binary, self._xla_bridge, *self._files.values()])
        key.add_files(world.files([*own, *verified.load.mapped]))
        return key

    def drift(self, context: Context, result: Checked) -> str | None:
        """Judge the gradients' names again, because another library's ops may have changed."""
        names = result.unknown_gradients
        if names and (findings := self._gradient_findings(None, names, context)):
            return f"no op is named {findings[0].op}"
        return None

    def run(self, job: Job) -> Outcome[Checked]:
        facts, reads = self._call_ops(job)
        job.gate.remove(self._scripts_dir)
        findings = self._file_findings(facts, job)
        for op in facts.ops:
            for number, fault in enumerate(op.faults, 1):
                if finding := self._finding_of(op.name, fault, job):
                    findings.append(self._with_script(finding, fault, number, job))
        findings += calls.of_gaps(facts.ops, self._library.table, self._library.name)
        checked = Checked({op.name: op.coverage for op in facts.ops}, facts.unknown_gradients)
        code = "the examples, the gradient or the reference"
        return Outcome(checked, reads.discovered(code) if reads else Discovered(), findings)

    @contextmanager
    def _call_environment(self, job: Job) -> Iterator[CallEnvironment]:
        python, library = self._runtime.python, self._binary and job.world.resolve(self._binary)
        yield CallEnvironment(
            python.executable, python.command(["python"]).env, self._layout.root, library
        )

    def _call_ops(self, job: Job) -> tuple[LibraryCheck, Reads | None]:
        def show_progress(line: str) -> None:
            if _PROGRESS.fullmatch(line):
                job.progress(line.removeprefix("checked "))

        with self._call_environment(job) as environment, job.scratch() as scratch:
            result, request = scratch / "check.json", self._request(environment, scratch, job)
            checks_heap = not self._runtime.sanitizer
            command = loading.check_command(
                environment.python, result, job.world, request, checks_heap=checks_heap
            )
            variables = {**environment.variables, **command.env}
            command = replace(command, env=variables, jobs="all" if request.processes > 1 else 1)
            done = job.stream(self._runtime.prepared(command, job), show_progress)
            facts = typed_json.load(LibraryCheck, result)
            reads = Reads.from_log(Path(request.reads_log))
        return calls.valid_answer(facts, done.returncode, done.output), reads

    def _request(self, environment: CallEnvironment, scratch: Path, job: Job) -> CheckRequest:
        verified = job.result(self._verify)
        ops = [op.name for op in verified.ops]
        files = {
            key: str(environment.root / job.world.name(path)) for key, path in self._files.items()
        }
        module = None
        if "gradient" in files and isinstance(self._library, LoadableLibrary):
            module = self._library.module_name
        return CheckRequest(
            library=str(environment.library) if environment.library else None,
            ops={op: naming.function_name(op) for op in ops},
            root=str(environment.root),
            module=module,
            examples=files.get("examples"),
            reference=files.get("reference"),
            seconds=call_timeout(self._runtime, job),
            processes=min(job.jobs, len(ops)) or 1,
            reads_log=str(scratch / "reads"),
            xla_bridge=str(self._xla_bridge) if self._xla_bridge else None,
            xla_constants=verified.load.xla_constants,
            xla_obstacles=verified.load.xla_obstacles,
        )

    def _file_findings(self, facts: LibraryCheck, context: Context) -> list[Finding]:
        error = facts.file_errors.get("gradient")
        findings = self._gradient_findings(error, facts.unknown_gradients, context)
        return findings + calls.of_users_files(facts, self._library.table, self._library.name)

    def _gradient_findings(
        self, error: str | None, unknown_names: Sequence[str], context: Context
    ) -> list[Finding]:
        if not (error or unknown_names):
            return []
        known, library = self._project_ops.known(context), self._library
        return of_gradient_file(error, unknown_names, known, library.table, library.name)

    def _finding_of(self, op: str, fault: Fault, job: Job) -> Finding | None:
        """Return a fault's finding, or None if `check_ignore` names it."""
        finding = faults.finding_of(op, fault, call_timeout(self._runtime, job))
        output = fault.death.output if fault.death else ""
        if report := self._runtime.memory_error(output, faults.call_phrase(op, fault), job):
            job.note(output)
            finding = faults.with_call_arguments(op, fault, report)
        return None if calls.is_ignored(op, finding.code, self._library.table) else finding

    def _with_script(self, finding: Finding, fault: Fault, number: int, job: Job) -> Finding:
        """Write a script that reproduces the finding, and add its command to the finding's fix."""
        if not fault.script:
            return finding
        name = re.sub(r"\W", "_", f"{finding.op}_{number}_{finding.code.value}")
        path = self._scripts_dir / f"{name}.py"
        job.gate.write(path, faults.script_text(finding, fault.script))
        command = shlex.join(["opbuild", "run", *job.state.profile.option, "python", str(path)])
        return replace(
            finding, fix=f"{finding.fix} To reproduce: {command}".strip(), script=str(path)
        )


def call_timeout(runtime: Runtime, context: Context) -> int:
    """Return how many seconds one call of an op may take."""
    default = _TIMEOUT_WITH_SANITIZER if runtime.sanitizer else _DEFAULT_TIMEOUT
    return seconds_from(TIMEOUT_VARIABLE, default, context.world)
