"""Compiles bytecode for opbuild's venv. Unlike pip, it uses all cores and caches the result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.engine.api import Context, Job, Key, Outcome, Output, Step, digest_of, run_parts
from opbuild.model import Code, Failure, Interpreter
from opbuild.steps.tensorflow.install_target import InstallTarget
from opbuild.tools.python import interpreter, pip_config
from opbuild.tools.python.pip import Pip, recorded_files

_OLDEST_PYTHON = (3, 7)  # Older versions use a different .pyc header.


class Bytecode:
    def __init__(self, target: InstallTarget) -> None:
        self._target = target
        self._python = target.python

    def installer(self, job: Job) -> Pip:
        """Return the target's pip, set to skip bytecode if `write_after_pip` can compile it."""
        return replace(self._target.downloads.pip(job), skips_bytecode=self._applies)

    def write_after_pip(self, job: Job) -> None:
        """Write the bytecode that pip skipped, unless the user's pip config disables bytecode."""
        if self._uncompiled() and pip_config.wants_bytecode(self._python.executable):
            self.write(job)

    def write(self, job: Job) -> None:
        """Compile each installed package that has no bytecode."""
        records = self._uncompiled()
        if not records:
            return
        job.progress("compiling bytecode")
        archive = self._target.layout.notes_dir / "bytecode.zip"
        python = self._python.current()
        try:
            run_parts(job, [PackBytecodeStep(python, records, archive)])
            _run_probe(job, python, "unpack", records, archive)
        except (Failure, OSError) as error:
            job.note(f"# {error} Python will compile each module at its first import.")
        finally:
            job.gate.remove(archive)
            job.world.invalidate([archive])

    @property
    def _applies(self) -> bool:
        return bool(self._python.own_venv) and self._python.base.version >= _OLDEST_PYTHON

    def _uncompiled(self) -> list[Path]:
        """Return the RECORD files that list .py files but no .pyc files."""
        if not self._applies:
            return []
        found = []
        for record in sorted(self._python.current().purelib.glob("*.dist-info/RECORD")):
            suffixes = {file.suffix for file in recorded_files(record.parent)}
            if ".py" in suffixes and ".pyc" not in suffixes:
                found.append(record)
        return found


class PackBytecodeStep(Step[None]):
    """Compiles packages into one archive of bytecode, which is cached for the next venv."""

    shareable = True

    def __init__(self, python: Interpreter, records: Sequence[Path], archive: Path) -> None:
        super().__init__("bytecode")
        self._python = python
        self._records = records
        self._archive = archive
        self.outputs = [Output(archive)]

    def key(self, context: Context) -> Key:
        key = Key()
        key.add("python", self._python.full_version, label="Python")
        key.add("archive", context.world.name(self._archive))
        for record in self._records:
            key.add(record.parent.name, digest_of(_module_rows(record)))
        return key

    def run(self, job: Job) -> Outcome[None]:
        job.gate.prepare_output(self._archive)
        _run_probe(job, self._python, "pack", self._records, self._archive, jobs=job.jobs)
        return Outcome(None)


def _module_rows(record: Path) -> list[str]:
    """Return a package's module names and hashes. Skip scripts: they contain the venv's path."""
    modules = [file for file in recorded_files(record.parent) if file.suffix == ".py"]
    return sorted(f"{file} {file.hash}" for file in modules if file.parts[0] != "..")


def _run_probe(
    job: Job, python: Interpreter, verb: str, records: Sequence[Path], archive: Path, **more: int
) -> None:
    command = interpreter.probe(
        python.executable,
        archive.with_suffix(".json"),
        f"bytecode.{verb}",
        records=[str(record) for record in records],
        archive=str(archive),
        **more,
    )
    if not job.run(replace(command, jobs="all")).ok:
        raise Failure.of(Code.BUILD_FAILED, f"Could not {verb} the bytecode.")
