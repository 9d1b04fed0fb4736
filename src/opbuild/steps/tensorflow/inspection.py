"""`tensorflow`: what is really installed, whoever put it there."""

from dataclasses import dataclass

from opbuild.diagnose import project as diagnose
from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.engine.world import World
from opbuild.model.build_record import BuiltFor
from opbuild.model.errors import Failure
from opbuild.model.facts import Interpreter, TensorFlow
from opbuild.steps.project import Project
from opbuild.steps.tensorflow.install import InstallStep
from opbuild.tf import installed
from opbuild.tools.python import pip

_FILES = "the installed TensorFlow"


@dataclass(frozen=True)
class Inspected:
    facts: TensorFlow
    digest: str
    """Of TensorFlow's own files."""
    environment: str
    """Of all else that bears on importing it: Python, the other packages, plug-ins."""


class TensorFlowStep(Step[Inspected]):
    result_type = Inspected
    shareable = True

    def __init__(self, project: Project, install: InstallStep | None) -> None:
        super().__init__("tensorflow", [install])
        self._project = project
        self._wheel = install.wheel if install else None
        self._whole = not project.libraries  # Else verifying them proves that it imports.

    @property
    def built_for(self) -> BuiltFor:
        """For the records of the ops. A self-built wheel may not know its own commit."""
        facts = self.result.facts
        commit = self._wheel.result.commit if self._wheel else facts.commit
        return BuiltFor(
            facts.version, commit, facts.cxx11_abi, facts.cuda_version, self.result.digest
        )

    def key(self, context: Context) -> Key:
        project, python = self._project, self._project.python()
        if not (folder := python.tensorflow_dir):
            raise Failure(diagnose.tensorflow_absent(python))
        abi = project.config.build.cxx11_abi
        packages = pip.distributions(python, context.world)
        settings = {
            _FILES: project.installed_digest(folder),
            "TensorFlow's folder": str(folder),
            **({"the check": "a whole import"} if self._whole else {}),
            **({} if abi is None else {"cxx11_abi": str(abi)}),
            "Python": ".".join(map(str, python.version)),
            **{f"package {each.name}": each.version for each in reversed(packages)},
        }
        plugins = [p for d in python.site_dirs for p in (d / "tensorflow-plugins").glob("*.so")]
        return Key(settings, project.world.files(plugins))

    def run(self, job: Job) -> Outcome[Inspected]:
        python, key = self._project.python(), self.key(job)
        with job.scratch() as scratch:
            facts = inspect(
                installed.Prober(python.executable, job.run, scratch), python, whole=self._whole
            )
        others = {k: v for k, v in key.settings.items() if k.startswith(("Python", "package "))}
        environment = digest_of([others, sorted(key.files.digests.values())])
        findings = diagnose.abi_contradiction(self._project.config.build.cxx11_abi, facts)
        return Outcome(Inspected(facts, key.settings[_FILES], environment), findings=list(findings))


def inspect(prober: installed.Prober, python: Interpreter, *, whole: bool) -> TensorFlow:
    if not python.tensorflow_dir:
        raise Failure(diagnose.tensorflow_absent(python))
    if (
        len(
            owners := pip.owners(
                pip.distributions(python, World(python.purelib)), python.tensorflow_dir
            )
        )
        > 1
    ):
        raise Failure(diagnose.tensorflow_contested(python, owners))
    facts, done = prober.tensorflow(whole=whole)
    if not (facts and done.ok):
        raise Failure(diagnose.tensorflow_unimportable(python.executable, done))
    return facts
