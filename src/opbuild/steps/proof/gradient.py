"""`gradient:NAME`: import a library's gradient file, and check the names that it registers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.diagnose.gradients import of_gradient_file, of_missing_module
from opbuild.engine import typed_json
from opbuild.engine.api import Completed, Context, Job, Key, Outcome, Step, digest_of
from opbuild.model import Failure, Finding, describe_exit, tail
from opbuild.model.gradients import GradientImport
from opbuild.project import pymodule
from opbuild.project.library import LoadableLibrary
from opbuild.steps.proof.project_ops import ProjectOps
from opbuild.steps.proof.runtime import loading_key
from opbuild.steps.proof.verify import VerifyStep
from opbuild.tools.python import interpreter, observing
from opbuild.tools.python.observing import Reads

UnknownNames = tuple[str, ...]
"""The names that the file registers, and for which the importing process had no op."""


class GradientStep(Step[UnknownNames]):
    """Imports a library's module, and with it the gradient file, in a new process.

    The library's bytes are an input only if the import may have run the library's code.
    Otherwise the import only loads the library, and the verify step has shown that this works.
    """

    is_per_profile = True
    result_type = UnknownNames
    shareable = True

    def __init__(
        self, library: LoadableLibrary, verify: VerifyStep, ops: ProjectOps, *, is_for_a_wheel: bool
    ) -> None:
        runtime = verify.runtime
        name = f"gradient:{library.name}"
        super().__init__(name, [verify, runtime.tensorflow, runtime.sanitizer], library.name)
        self._library = library
        self._verify = verify
        self._runtime = runtime
        self._project_ops = ops
        self._is_for_a_wheel = is_for_a_wheel

    def key(self, context: Context) -> Key:
        world, library = context.world, self._library
        definitions = {op.name: op.digest for op in context.result(self._verify).load.ops}
        import_path = [world.name(folder) for folder in self._runtime.python.import_path()]
        key = loading_key(self._runtime.tensorflow, context)
        key.add("ops", digest_of(definitions), label="the ops' definitions")
        key.add("module", library.module_name)
        key.add("template", pymodule.runtime_digest(), label="the module's template")
        key.add("import path", ", ".join(import_path), label="the import path")
        key.add("gradient", library.table.gradient)
        key.add_variables(world.variables(f"{observing.STARTUP_VARIABLES}|TF_\\w+"))
        self._runtime.add_sanitizer_to(key, context)
        key.add_files(world.files(filter(None, [library.gradient])))
        return key

    def drift(self, context: Context, result: UnknownNames) -> str | None:
        """Judge the names again, because `check_ignore` or another library may have changed."""
        if result and (findings := self._findings(None, result, context)):
            return f"no op is named {findings[0].op}"
        return None

    def run(self, job: Job) -> Outcome[UnknownNames]:
        facts, reads, done = self._import(job)
        if not facts.is_finished:
            raise Failure(*self._crash_findings(done, job))
        warning = of_missing_module(facts.error, self._library.table)
        if warning and self._is_for_a_wheel:  # `dist:verify` installs the wheel's requirements.
            return Outcome((), findings=[warning], untrusted_reason="a module was missing")
        if findings := self._findings(facts.error, facts.unknown_names, job):
            raise Failure(*findings)
        assert reads
        if not facts.used_tensorflow:
            files = [file for file in reads.files if not self._is_built_file(Path(file), job)]
            reads = replace(reads, files=files)
        return Outcome(facts.unknown_names, reads.discovered("the gradient file"))

    def _import(self, job: Job) -> tuple[GradientImport, Reads | None, Completed]:
        python = self._runtime.python
        with job.scratch() as scratch:
            result, log = scratch / "gradient.json", scratch / "reads"
            request = {"module": self._library.module_name, "reads_log": str(log)}
            command = interpreter.probe(
                python.executable, result, "gradient_file.examine", **request
            )
            command = replace(command, cwd=job.world.root).with_env(python.command(["python"]).env)
            done = job.run(self._runtime.prepared(command, job))
            facts = typed_json.load(GradientImport, result)
            if not facts:
                raise self._runtime.tensorflow.unimportable(done, job)
            return facts, Reads.from_log(log), done

    def _crash_findings(self, done: Completed, job: Job) -> list[Finding]:
        during = f"the import of {self._library.table.gradient}"
        report = self._runtime.memory_error(done.output, during, job)
        ending = "did not finish in time" if done.timed_out else describe_exit(done.returncode)
        output = "" if report else tail(done.output)
        findings = self._findings(f"{output}\nThe process {ending}.", (), job)
        return [report, *findings] if report else findings

    def _findings(
        self, error: str | None, unknown_names: Sequence[str], context: Context
    ) -> list[Finding]:
        known, library = self._project_ops.known(context), self._library
        return of_gradient_file(error, unknown_names, known, library.table, library.name)

    def _is_built_file(self, path: Path, context: Context) -> bool:
        """Return whether a file is the library, or the module that has the library's digest."""
        resolve = context.world.resolve
        builds = map(resolve, (self._library.path, self._library.module.path))
        return any(path.name == build.name and resolve(path) == build for build in builds)
