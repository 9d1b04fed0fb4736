"""`generate:NAME`: the user's command that writes sources or headers."""

import shlex
import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from opbuild.engine.context import Context
from opbuild.engine.gate import TEMPORARY_SUFFIX
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.process import Command, Completed
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.model.formatting import describe_exit, listing, tail
from opbuild.project import placeholders
from opbuild.project.generator import Generator
from opbuild.project.python import TargetPython
from opbuild.project.sources import Scope
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.toolchain.nvcc import NvccStep

_TAIL_LINES = 20


class GeneratedFolderStep(Step[None]):
    """Keeps `{generated}` as a clean build would have it, since it is on the include path."""

    is_bookkeeping = True

    def __init__(self, scope: Scope) -> None:
        super().__init__("generated")
        self.generators: list[GenerateStep] = []
        self.lock = threading.Lock()
        """Generators take turns, so that it is clear which of them wrote a file."""
        self._scope = scope

    def key(self, context: Context) -> Key:
        return Key()

    def drift(self, context: Context, result: None) -> str | None:
        if orphans := self._orphans(context):
            return f"no generator writes {listing(map(context.world.name, orphans))} any more"
        return None

    def run(self, job: Job) -> Outcome[None]:
        for path in self._orphans(job):
            job.gate.remove(path)
        return Outcome(None)

    def undeclared(self, context: Context) -> set[Path]:
        """Return the files in the folder that are in no generator's `outputs`."""
        found = context.world.glob("**/*", self._scope.layout.generated_dir)
        files = filter(context.world.is_file, found)
        return {path for path in files if path.suffix != TEMPORARY_SUFFIX} - self._scope.generated

    def _orphans(self, context: Context) -> list[Path]:
        orphans = self.undeclared(context)
        for generator in self.generators:
            orphans.difference_update(generator.last_written(context))
        return sorted(orphans)


class GenerateStep(Step[None]):
    shareable = True

    def __init__(
        self,
        generator: Generator,
        folder: GeneratedFolderStep,
        python: TargetPython,
        tensorflow: TensorFlowStep,
        nvcc: NvccStep | None,
    ) -> None:
        super().__init__(f"generate:{generator.name}", [folder, tensorflow])
        self.outputs = generator.outputs
        self._generator = generator
        self._folder = folder
        self._python = python
        self._tensorflow = tensorflow
        self._nvcc = nvcc

    def command(self, context: Context) -> Command:
        layout = self._generator.scope.layout
        cuda_home = self._nvcc.toolkit(context.world).home if self._nvcc else None
        facts = context.result(self._tensorflow).facts
        known = placeholders.values(facts, cuda_home, layout.generated)
        argv = [placeholders.fill(word, known) for word in self._generator.table.command]
        command = self._python.command(argv, layout.root)
        # Python tells an edited module from its bytecode only by its size and its mtime's second.
        return replace(command, env={**command.env, "PYTHONDONTWRITEBYTECODE": "1"})

    def last_written(self, context: Context) -> Iterable[Path]:
        """Return the files that its last run wrote, declared or not."""
        last = context.last_outcome(self)
        if not last:
            return ()
        return last.outputs or ()

    def key(self, context: Context) -> Key:
        self._generator.validate()
        world, command = context.world, self.command(context)
        tensorflow = context.result(self._tensorflow)
        outputs = [world.name(output.path) for output in self.outputs]
        key = Key()
        key.add_command(Command(command.argv))
        key.add("program", world.digest(self._program(command, context)), label="the program")
        key.add("outputs", shlex.join(outputs), label="the outputs")
        key.add("tensorflow", tensorflow.digest, label="the installed TensorFlow")
        key.add("environment", tensorflow.environment, label="the Python environment")
        key.add_files(world.files(self._generator.inputs()))
        return key

    def run(self, job: Job) -> Outcome[None]:
        declared = [output.path for output in self.outputs]
        with self._folder.lock:
            self._make_room(job)
            before = self._folder.undeclared(job)
            try:
                done = job.stream(self.command(job))
            finally:  # Even a failed command's files are opbuild's to replace.
                for path in filter(Path.is_file, declared):
                    job.gate.adopt(path)
            job.world.invalidate()
            undeclared = sorted(self._folder.undeclared(job) - before)
            if failure := self._failure(done, undeclared, job):
                for path in (*declared, *undeclared):
                    job.gate.remove(path)
                raise failure
        # The store puts back only what is declared.
        return Outcome(None, outputs=[*declared, *undeclared], reproducible=not undeclared)

    def _make_room(self, job: Job) -> None:
        """Remove what the last run wrote, so that an old file cannot pass for a new one."""
        scope = self._generator.scope
        scope.layout.generated_dir.mkdir(parents=True, exist_ok=True)
        for path in self._folder.undeclared(job).intersection(self.last_written(job)):
            job.gate.remove(path)
        for output in self.outputs:
            job.gate.make_room(output)
        job.world.invalidate()

    def _failure(self, done: Completed, undeclared: list[Path], job: Job) -> Failure | None:
        typed = shlex.join(self._generator.table.command)
        detail = tail(done.output, _TAIL_LINES)
        if not done.ok:
            message = f"`{typed}` {describe_exit(done.returncode)}."
            return Failure.of(Code.BUILD_FAILED, message, detail=detail)
        absent = [output.path for output in self.outputs if not output.path.is_file()]
        if not absent:
            return None
        message = f"`{typed}` did not write {listing(map(job.world.name, absent))}."
        if undeclared:
            message += f" It wrote {listing(map(job.world.name, undeclared))}."
        fix = f"Make the `command` and the `outputs` of [generate.{self._generator.name}] agree."
        return Failure.of(Code.BUILD_FAILED, message, fix, detail)

    def _program(self, command: Command, context: Context) -> Path:
        """Return the file that the command runs."""
        name = command.words[0]
        if "/" in name:
            name = str(context.world.path(name))
        program = context.world.which(name, command.variables["PATH"])
        if not program:
            raise Failure.of(
                Code.TOOL_MISSING,
                f"[generate.{self._generator.name}] runs {command.words[0]}, "
                "and there is no such program.",
                'Install it, or make it executable. For a Python script, write ["python", ...].',
            )
        return program
