"""`environment`: the venv, and what must be in it before TensorFlow is built or installed."""

import shlex

from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.model.facts import Interpreter
from opbuild.steps.pins import Pins
from opbuild.steps.project import Project
from opbuild.tools.python import interpreter as python
from opbuild.tools.python import pip
from opbuild.tools.python.pip import Pip

# The first pip that resolves conflicts, and that takes current manylinux wheels.
_PIP = "pip>=20.3"


class EnvironmentStep(Step[None]):
    atomic = False

    def __init__(self, project: Project, pins: Pins) -> None:
        super().__init__("environment")
        self.pins = pins
        self._project = project

    def requirements(self) -> list[str]:
        project = self._project
        for_build = project.tree.build_requirements(self._interpreter()) if project.tree else []
        return [*for_build, *project.config.tensorflow.requirements]

    def key(self, context: Context) -> Key:
        project, interpreter = self._project, self._interpreter()
        return Key(
            {
                "Python": f"{interpreter.short_version} at {interpreter.base_executable}",
                "the venv": str(project.venv.folder if project.venv else interpreter.purelib),
                "the requirements": shlex.join(self.requirements()),
                "output_dir": project.world.name(project.output_dir),
            }
        )

    def drift(self, context: Context, result: None) -> str | None:
        venv = self._project.own_venv
        if venv and not venv.was_made_from(self._project.base_python):
            return f"{self._project.world.name(venv.folder)} is gone or damaged"
        interpreter = self._project.python()
        if venv and files.read_text(interpreter.purelib / "opbuild.pth") != self._path_file():
            return "the venv no longer finds the ops' modules"
        unmet = pip.unmet(self.requirements(), pip.distributions(interpreter, self._project.world))
        return unmet or self.pins.drift(self.pins.packages())

    def run(self, job: Job) -> Outcome[None]:
        project, venv = self._project, self._project.own_venv
        if venv and not venv.was_made_from(project.base_python):
            job.progress("making the venv")
            venv.create(project.base_python, job.run)
        executable = project.target_executable
        interpreter = python.inspect(executable)
        installer = Pip(executable, project.root, job)
        if venv:
            pip.discard_half_done(interpreter, venv.gate)
            files.write(interpreter.purelib / "opbuild.pth", self._path_file())
            if pip.unmet([_PIP], pip.distributions(interpreter, self._project.world)):
                installer.install(f"{_PIP},<22")  # Only an old Python has an older one.
        if wanted := [*self.requirements(), *self.pins.packages()]:
            installer.install(*wanted)
        return Outcome(None)

    def _interpreter(self) -> Interpreter:
        return self._project.base_python if self._project.own_venv else self._project.python()

    def _path_file(self) -> str:
        """Makes the modules importable without `opbuild run`, as in a notebook."""
        return f"import sys; sys.path.append({str(self._project.module_dir)!a})\n"
