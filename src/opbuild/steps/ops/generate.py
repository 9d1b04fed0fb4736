"""`generate:NAME` runs a user's code generator. `generated` removes obsolete generated files."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opbuild.engine import disk
from opbuild.engine.api import (
    BuildState,
    Command,
    Completed,
    Context,
    Discovered,
    Job,
    Key,
    Outcome,
    Step,
    run_parts,
)
from opbuild.engine.graph import with_dependencies
from opbuild.model import Code, Failure, describe_exit, listing, tail
from opbuild.project import placeholders
from opbuild.project.generator import Generator
from opbuild.project.python import TargetPython
from opbuild.project.sources import Scope
from opbuild.steps.ops.toolset import ToolsetSteps
from opbuild.tools.python import observing
from opbuild.tools.python.observing import Reads

_TAIL_LINES = 20


class GeneratedFolderStep(Step[None]):
    """Removes obsolete files from `{generated}`, where an #include would still find them."""

    is_bookkeeping = True

    def __init__(self, scope: Scope, generators: Sequence[Generator]) -> None:
        super().__init__("generated")
        self._generators = generators
        self._folder = scope.layout.generated_dir
        self._declared = set(map(str, scope.generated))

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
        """Return the files in `{generated}` that no generator lists in its `outputs`."""
        paths = context.world.glob_names("**/*", self._folder) - self._declared
        files = filter(context.world.is_file, paths)
        return {Path(name) for name in files if not name.endswith(disk.TEMPORARY_SUFFIX)}

    def _orphans(self, context: Context) -> list[Path]:
        orphans = self.undeclared(context)
        for generator in self._generators:
            orphans.difference_update(last_written(generator.step_name, context.state))
        return sorted(orphans)


def last_written(step_name: str, state: BuildState) -> list[Path]:
    """Return every file that a generator's last run wrote, including undeclared files."""
    record = state.record(step_name)
    return [state.world.path(name) for name in record.outputs] if record else []


class GenerateStep(Step[None]):
    """Runs a generator. Only Python scripts are cached: only their file reads can be traced."""

    shareable = True

    def __init__(
        self,
        generator: Generator,
        folder: GeneratedFolderStep,
        python: TargetPython,
        tools: ToolsetSteps,
        needs: Sequence["GenerateStep"],
        all_steps: Collection["GenerateStep"],
    ) -> None:
        """`needs` are the generators whose outputs this generator reads.

        `all_steps` is a live view of every generator's step, in run order. Generators run one at
        a time, so that it is clear which of them wrote a file.
        """
        previous = list(all_steps)[-1:]
        super().__init__(generator.step_name, [folder, tools.tensorflow, *needs], follows=previous)
        self._all_steps = all_steps
        self.outputs = generator.outputs
        self.generator = generator
        self._tools = tools
        self._folder = folder
        self._python = python
        self._has_retried = False

    def command(self, context: Context) -> Command:
        layout, nvcc = self._tools.layout, self._tools.nvcc
        cuda_home = nvcc.toolkit(context.world).home if nvcc else None
        facts = context.result(self._tools.tensorflow).facts
        known = placeholders.values(facts, cuda_home, layout.generated)
        argv = [placeholders.fill(word, known) for word in self.generator.table.command]
        return self._python.command(argv, layout.root)

    def key(self, context: Context) -> Key:
        self.generator.validate()
        world, command = context.world, self.command(context)
        tensorflow = context.result(self._tools.tensorflow)
        outputs = [world.name(output.path) for output in self.outputs]
        key = Key()
        key.add_command(Command(command.argv))
        key.add("program", world.digest(self._program(command, context)), label="the program")
        key.add("outputs", shlex.join(outputs), label="the outputs")
        key.add("tensorflow", tensorflow.digest, label="the installed TensorFlow")
        key.add("environment", tensorflow.environment, label="the Python environment")
        key.add("folder", world.root, label="the project's folder")  # It may be in the output.
        key.add_variables(world.variables(observing.STARTUP_VARIABLES))
        key.add_files(world.files(self.generator.inputs()))
        return key

    def run(self, job: Job) -> Outcome[None]:
        done, reads, undeclared = self._run_command(job)
        if not self._has_retried and (later := self._pending_producers(reads, job)):
            self._has_retried = True
            job.note("# This generator reads a later generator's output. Running that one first.")
            for path in undeclared:
                job.gate.remove(path)
            for step in later:
                run_parts(job, [step])
            return self.run(job)
        declared = [output.path for output in self.outputs]
        if failure := self._failure(done, undeclared, job):
            for path in (*declared, *undeclared):
                job.gate.remove(path)
            raise failure
        for path in declared:
            if not path.is_relative_to(job.state.folder):
                job.state.store.note_written(job.world.digest(path))
        outputs = [*declared, *undeclared]
        # The cache restores only declared files, and no symlinks.
        is_storable = not undeclared and not any(map(Path.is_symlink, declared))
        discovered = self._discovered(reads, outputs, job)
        return Outcome(None, discovered, outputs=outputs, reproducible=is_storable)

    def _run_command(self, job: Job) -> tuple[Completed, Reads | None, list[Path]]:
        """Run the generator. Return its process, traced inputs and undeclared outputs."""
        command = self.command(job)
        is_python = observing.is_python(self._program(command, job), self._python.executable)
        backups = self._make_room(job)
        before = self._folder.undeclared(job)
        with job.scratch() as scratch:
            log = scratch / "reads"
            try:
                observed = observing.observed(command, log if is_python else None, job.world)
                done = job.stream(observed)
            finally:  # Record the outputs even after a failure, so that opbuild may replace them.
                self._adopt_outputs(job)
            reads = Reads.from_log(log)
        for path, backup in backups.items():
            _remove_backup_if_partial(backup, path, job)
        job.world.invalidate()
        return done, reads, sorted(self._folder.undeclared(job) - before)

    def _make_room(self, job: Job) -> dict[Path, Path]:
        """Remove the last run's outputs, so that an old file is not mistaken for a new one.

        An output that a killed run may have left is renamed instead. Return each such output with
        the path of its backup.
        """
        self._tools.layout.generated_dir.mkdir(parents=True, exist_ok=True)
        for path in self._folder.undeclared(job).intersection(last_written(self.name, job.state)):
            job.gate.remove(path)
        backups = {}
        for output in self.outputs:
            if backup := job.gate.prepare_output(output):
                backups[output.path] = backup
            job.gate.expect(output.path)
        job.world.invalidate()
        return backups

    def _adopt_outputs(self, job: Job) -> None:
        for output in self.outputs:
            if output.path.is_symlink() or output.path.is_file():
                job.gate.adopt(output.path)
            elif output.path in job.gate.made:
                job.gate.forget([output.path])

    def _pending_producers(self, reads: Reads | None, job: Job) -> list[Step[Any]]:
        """Return the generators whose outputs this one read before they had run, in run order."""
        read = set(reads.files if reads else ())
        producers = []
        for step in self._all_steps:
            is_pending = step is not self and step not in job.outcomes
            if is_pending and any(str(output.path) in read for output in step.outputs):
                producers.append(step)
        steps = [node for node in with_dependencies(producers) if node not in job.outcomes]
        if self in steps:  # They read each other's outputs.
            return []
        return [step for step in steps if isinstance(step, Step)]

    def _discovered(self, reads: Reads | None, outputs: list[Path], job: Job) -> Discovered:
        subject = f"`{self.generator.table.command[0]}`"
        if not reads:
            because = "only a Python script that starts normally can be observed"
            return Discovered(incomplete=observing.cannot_see(subject, because))
        own = set(map(str, outputs))
        reads = replace(reads, files=[name for name in reads.files if name not in own])
        for path in reads.written:
            if str(path) not in own and path.is_file():
                name = job.world.name(path)
                return Discovered(incomplete=f"runs every time: {name} is not in its `outputs`")
        return reads.discovered("the script")

    def _failure(self, done: Completed, undeclared: list[Path], job: Job) -> Failure | None:
        command_line = shlex.join(self.generator.table.command)
        detail = tail(done.output, _TAIL_LINES)
        if not done.ok:
            message = f"`{command_line}` {describe_exit(done.returncode)}."
            return Failure.of(Code.BUILD_FAILED, message, detail=detail)
        absent = [output.path for output in self.outputs if not output.path.is_file()]
        if not absent:
            return None
        message = f"`{command_line}` did not write {listing(map(job.world.name, absent))}."
        if undeclared:
            message += f" It wrote {listing(map(job.world.name, undeclared))}."
        fix = f"In [generate.{self.generator.name}], make `outputs` match what `command` writes."
        return Failure.of(Code.BUILD_FAILED, message, fix, detail)

    def _program(self, command: Command, context: Context) -> Path:
        """Return the path of the command's executable. Raise if it is not found."""
        name = command.words[0]
        if "/" in name:
            name = str(context.world.path(name))
        program = context.world.which(name, command.variables["PATH"])
        if not program:
            raise Failure.of(
                Code.TOOL_MISSING,
                f"[generate.{self.generator.name}] runs {command.words[0]}, "
                "and there is no such program.",
                "Install the program, or make it executable. "
                'For a Python script, write ["python", ...].',
            )
        return program


def _remove_backup_if_partial(backup: Path, output: Path, job: Job) -> None:
    """Delete a killed run's backup if the new output starts with the same bytes. Else keep it."""
    both_exist = backup.is_file() and output.is_file()
    if both_exist and output.read_bytes().startswith(backup.read_bytes()):
        disk.remove(backup)
    else:
        job.announce(f"Kept {job.world.name(backup)}, a backup of a file found after a killed run.")
