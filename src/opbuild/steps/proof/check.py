"""`check:NAME`: call each op of a library, and report crashes and wrong results."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from opbuild.diagnose import calls
from opbuild.engine import typed_json
from opbuild.engine.api import Context, Discovered, Job, Key, Node, Outcome, Step
from opbuild.engine.records import file_name
from opbuild.model import Code, Failure, Finding, describe_exit, tail
from opbuild.model.checks import Fault, LibraryCheck, OpCheck
from opbuild.model.report import LibraryReport
from opbuild.project.layout import Layout
from opbuild.project.library import Library, LoadableLibrary
from opbuild.steps.proof.runtime import loading_key
from opbuild.steps.proof.verify import VerifyStep
from opbuild.tf import loading
from opbuild.tf.loading import seconds_from
from opbuild.tools.python import observing
from opbuild.tools.python.observing import Reads

Checked = dict[str, tuple[str, ...]]
"""For each op, the names of the checks that ran."""

TIMEOUT_VARIABLE = "OPBUILD_CALL_TIMEOUT"
_DEFAULT_TIMEOUT = 5
_TIMEOUT_WITH_SANITIZER = 30  # A sanitizer takes seconds to write its report.
_PROGRESS = re.compile(r"checked (\d+ / \d+ ops)")
_GPU_DRIVER = "/dev/nvidiactl"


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
        self, library: Library, layout: Layout, verify: VerifyStep, needs: Sequence[Node[Any]] = ()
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
        self._gradient = layout.optional_path(library.table.gradient)
        self._examples = layout.optional_path(library.table.examples)

    def report(self, library: LibraryReport, context: Context) -> LibraryReport:
        """Return the library's report, with the names of the checks that covered each op."""
        outcome = context.outcome(self) or context.failed_outcomes.get(self)
        if not outcome:
            return library
        ops = [replace(op, checked=outcome.result.get(op.name, ())) for op in library.ops]
        return replace(library, ops=tuple(ops))

    def key(self, context: Context) -> Key:
        world, verified = context.world, context.result(self._verify)
        key = loading_key(self._runtime.tensorflow, context)
        key.add("gpu", world.exists(_GPU_DRIVER), label="whether there is a GPU")
        key.add("ops", ", ".join(op.name for op in verified.ops), label="the ops")
        key.add("check_ignore", ", ".join(self._library.table.check_ignore))
        key.add("gradient", self._library.table.gradient)
        key.add("examples", self._library.table.examples)
        key.add("timeout", self._timeout(context), label=f"${TIMEOUT_VARIABLE}")
        key.add_variables(world.variables("CUDA_VISIBLE_DEVICES"))
        if self._gradient or self._examples:
            key.add_variables(world.variables(f"{observing.STARTUP_VARIABLES}|TF_\\w+"))
        self._runtime.add_sanitizer_to(key, context)
        own = filter(None, [self._binary, self._gradient, self._examples])
        key.add_files(world.files([*own, *verified.load.mapped]))
        return key

    def run(self, job: Job) -> Outcome[Checked]:
        facts, reads = self._call_ops(job)
        job.gate.remove(self._scripts_dir)
        findings = calls.of_users_files(facts, self._library.table, self._library.name)
        for op in facts.ops:
            findings += self._findings_of(op, job)
        checked = {op.name: op.checked for op in facts.ops}
        discovered = reads.discovered("the examples or the gradient") if reads else Discovered()
        return Outcome(checked, discovered, findings)

    @contextmanager
    def _setting(self, job: Job) -> Iterator[CallEnvironment]:
        python, library = self._runtime.python, self._binary and job.world.resolve(self._binary)
        yield CallEnvironment(
            python.executable, python.command(["python"]).env, self._layout.root, library
        )

    def _call_ops(self, job: Job) -> tuple[LibraryCheck, Reads | None]:
        ops = [op.name for op in job.result(self._verify).ops]
        processes = min(job.jobs, len(ops)) or 1
        module = None
        if self._gradient and isinstance(self._library, LoadableLibrary):
            module = self._library.module_name

        def show_progress(line: str) -> None:
            if progress := _PROGRESS.fullmatch(line):
                job.progress(progress[1])

        with self._setting(job) as setting, job.scratch() as scratch:
            result = scratch / "check.json"
            command = loading.command(
                setting.python,
                result,
                job.world,
                checks_heap=not self._runtime.sanitizer,
                library=setting.library and str(setting.library),
                ops=ops,
                root=str(setting.root),
                module=module,
                examples=self._examples and str(setting.root / job.world.name(self._examples)),
                seconds=self._timeout(job),
                processes=processes,
                reads_log=str(scratch / "reads"),
            )
            variables = {**setting.variables, **command.env}
            command = replace(command, env=variables, jobs="all" if processes > 1 else "one")
            done = job.stream(self._runtime.prepared(command, job), show_progress)
            facts = typed_json.load(LibraryCheck, result)
            reads = Reads.from_log(scratch / "reads")
        if not facts:
            message = f"The process that checks the ops {describe_exit(done.returncode)}."
            raise Failure.of(Code.CALL_CRASH, message, "", tail(done.output))
        return facts, reads

    def _findings_of(self, op: OpCheck, job: Job) -> list[Finding]:
        table = self._library.table
        findings = []
        for number, fault in enumerate(op.faults, 1):
            finding = calls.of_fault(op.name, fault, self._timeout(job))
            during = calls.call_phrase(op.name, fault)
            if report := self._runtime.memory_error(fault.output, during, job):
                job.note(fault.output)
                finding = calls.with_call_arguments(op.name, fault, report)
            if not calls.is_ignored(finding, table):
                findings.append(self._with_script(finding, fault, number, job))
        unchecked = calls.of_unchecked(op, self._library.name)
        if unchecked and not findings and not calls.is_ignored(unchecked, table):
            findings.append(unchecked)
        return findings

    def _with_script(self, finding: Finding, fault: Fault, number: int, job: Job) -> Finding:
        """Write a script that reproduces the finding, and add its command to the finding's fix."""
        if not fault.script:
            return finding
        name = re.sub(r"\W", "_", f"{finding.op}_{number}_{finding.code.value}")
        path = self._scripts_dir / f"{name}.py"
        job.gate.write(path, calls.script_text(finding, fault.script))
        command = shlex.join(["opbuild", "run", *job.state.profile.option, "python", str(path)])
        return replace(
            finding, fix=f"{finding.fix} To reproduce: {command}".strip(), script=str(path)
        )

    def _timeout(self, context: Context) -> int:
        default = _TIMEOUT_WITH_SANITIZER if self._runtime.sanitizer else _DEFAULT_TIMEOUT
        return seconds_from(TIMEOUT_VARIABLE, default, context.world)
