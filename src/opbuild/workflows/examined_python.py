"""The Python that `doctor` looks into."""

from dataclasses import dataclass

from opbuild.engine.api import BuildState, Completed, World, query
from opbuild.model import Failure, Interpreter, TensorFlow
from opbuild.model.report import Report
from opbuild.project.opening import Project
from opbuild.project.validation import require_no_circles
from opbuild.steps.plan import Plan, Policy
from opbuild.steps.tensorflow import inspection
from opbuild.workflows.request import Request


@dataclass(frozen=True)
class ExaminedPython:
    interpreter: Interpreter
    plan: Plan
    world: World

    @classmethod
    def of(cls, project: Project, state: BuildState, request: Request) -> "ExaminedPython":
        """Return the Python that was named, or else the project's venv if it has been made."""
        venv, interpreter = project.python.venv, project.python.base
        if venv and venv.exists and not request.options.python:
            interpreter = project.python.current()
        require_no_circles(project)
        plan = Plan(project, state, Policy(is_offline=request.is_offline))
        return cls(interpreter, plan, state.world)

    def describe_tensorflow(self, report: Report, *, full_import: bool) -> TensorFlow:
        """Inspect its TensorFlow, and add a line on it to the report."""
        python = self.interpreter
        facts = inspection.inspect(python, self.world, query, full_import=full_import)
        if isinstance(facts, Completed):
            raise self.unimportable(facts)
        build = "CUDA" if facts.is_cuda_build else "CPU"
        report.notes.append(
            f"tensorflow: {facts.version} ({build}, C++ ABI {facts.cxx11_abi}) "
            f"on Python {python.short_version}, {python.executable}"
        )
        return facts

    def unimportable(self, done: Completed) -> Failure:
        """Return the failure of a process that could not import its TensorFlow."""
        return Failure(self.plan.tensorflow.import_failure.explain(self.interpreter, done, query))
