"""`tensorflow`: what is really installed, whoever put it there."""

from dataclasses import dataclass
from pathlib import Path

from opbuild.diagnose.install import (
    abi_contradiction,
    tensorflow_absent,
    tensorflow_contested,
    tensorflow_unimportable,
)
from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Node, Outcome
from opbuild.engine.snapshot import Snapshot
from opbuild.engine.step import Step
from opbuild.engine.world import World
from opbuild.model.build_record import BuiltFor
from opbuild.model.errors import Failure
from opbuild.model.facts import Interpreter, TensorFlow
from opbuild.project.python import TargetPython
from opbuild.steps.tensorflow.install import InstallStep
from opbuild.steps.tensorflow.wheel import Wheel
from opbuild.tf.installed import Prober
from opbuild.tools.python import pip


@dataclass(frozen=True)
class Inspected:
    """An installed TensorFlow."""

    facts: TensorFlow
    digest: str
    """Of TensorFlow's own files."""
    environment: str
    """Of all else that bears on importing it: Python, the other packages and plug-ins."""


class TensorFlowStep(Step[Inspected]):
    result_type = Inspected
    shareable = True
    is_bookkeeping = True

    def __init__(
        self,
        python: TargetPython,
        install: InstallStep | None,
        wheel: Node[Wheel] | None,
        cxx11_abi: int | None,
        *,
        proves_import: bool,
    ) -> None:
        """Proving that it imports is slow, and needless where an op will be verified."""
        super().__init__("tensorflow", [install])
        self._python = python
        self._wheel = wheel
        self._cxx11_abi = cxx11_abi
        self._proves_import = proves_import

    def built_for(self, context: Context) -> BuiltFor:
        """Describe this TensorFlow for an op's build record."""
        inspected = context.result(self)
        facts = inspected.facts
        commit = facts.commit
        if self._wheel:  # A self-built wheel may not know its own commit.
            commit = context.result(self._wheel).commit
        return BuiltFor(
            facts.version, commit, facts.cxx11_abi, facts.cuda_version, inspected.digest
        )

    def key(self, context: Context) -> Key:
        interpreter = self._python.current()
        folder = _folder(interpreter)
        key = Key()
        key.add("tensorflow", self._python.package_digest(folder), label="the installed TensorFlow")
        key.add("folder", folder, label="TensorFlow's folder")
        key.add("proves_import", self._proves_import, label="the need of a whole import")
        key.add("cxx11_abi", self._cxx11_abi)
        key.add("python", ".".join(map(str, interpreter.version)), label="Python")
        for name, version in self._package_versions().items():
            key.add(f"package:{name}", version, label=f"package {name}")
        key.add_files(self._plugins(context.world))
        return key

    def run(self, job: Job) -> Outcome[Inspected]:
        interpreter = self._python.current()
        with job.scratch() as scratch:
            prober = Prober(interpreter.executable, job.run, scratch)
            facts = inspect(prober, interpreter, job.world, full_import=self._proves_import)
        plugins = sorted(self._plugins(job.world).digests.values())
        environment = digest_of([interpreter.version, self._package_versions(), plugins])
        digest = self._python.package_digest(_folder(interpreter))
        findings = list(abi_contradiction(self._cxx11_abi, facts))
        return Outcome(Inspected(facts, digest, environment), findings=findings)

    def _package_versions(self) -> dict[str, str]:
        """Return the version of each package that an import would find."""
        return {package.name: package.version for package in reversed(self._python.packages())}

    def _plugins(self, world: World) -> Snapshot:
        found = []
        for site in self._python.current().site_dirs:
            found += world.glob("tensorflow-plugins/*.so", site)
        return world.files(found)


def inspect(prober: Prober, python: Interpreter, world: World, *, full_import: bool) -> TensorFlow:
    """Return the facts about a Python's TensorFlow, or raise with what is wrong with it."""
    owners = pip.owners(pip.distributions(python, world), _folder(python), world)
    if len(owners) > 1:
        raise Failure(tensorflow_contested(python, owners))
    facts, done = prober.tensorflow(full_import=full_import)
    if not (facts and done.ok):
        raise Failure(tensorflow_unimportable(python.executable, done))
    return facts


def _folder(python: Interpreter) -> Path:
    if not python.tensorflow_dir:
        raise Failure(tensorflow_absent(python))
    return python.tensorflow_dir
