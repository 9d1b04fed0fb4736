"""`tensorflow`: inspect the installed TensorFlow, whether opbuild or the user installed it."""

from dataclasses import dataclass
from pathlib import Path

from opbuild.diagnose.install import (
    abi_contradiction,
    tensorflow_absent,
    tensorflow_installed_twice,
)
from opbuild.engine import disk, freshness
from opbuild.engine.api import (
    Completed,
    Context,
    Job,
    Key,
    Node,
    Outcome,
    Run,
    Snapshot,
    Step,
    World,
    digest_of,
)
from opbuild.model import Failure, Interpreter, TensorFlow
from opbuild.model.build_record import BuiltFor
from opbuild.project.python import TargetPython
from opbuild.steps.tensorflow.import_failure import ImportFailure
from opbuild.steps.tensorflow.install import InstallStep
from opbuild.steps.tensorflow.wheel import Wheel
from opbuild.tf.installed import Prober
from opbuild.tools.python import pip


@dataclass(frozen=True)
class InstalledTensorFlow:
    facts: TensorFlow
    digest: str
    """The digest of the files in the tensorflow/ package."""
    environment: str
    """The digest of what else affects `import tensorflow`: Python, other packages and plug-ins."""
    packages: dict[str, str]
    """The version of each installed package, by name."""


class TensorFlowStep(Step[InstalledTensorFlow]):
    result_type = InstalledTensorFlow
    shareable = True
    is_bookkeeping = True

    def __init__(
        self,
        python: TargetPython,
        install: InstallStep | None,
        wheel: Node[Wheel] | None,
        cxx11_abi: int | None,
        import_failure: ImportFailure,
        *,
        verifies_ops: bool,
    ) -> None:
        """A full import of TensorFlow is slow, so this step skips it when it can.

        It imports only if opbuild can fix a failure, or if no op's verification will import later.
        """
        super().__init__("tensorflow", [install])
        self._python = python
        self._wheel = wheel
        self._cxx11_abi = cxx11_abi
        self.import_failure = import_failure
        self._proves_import = python.is_managed or not verifies_ops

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
        key.add("proves_import", self._proves_import, label="whether a full import is needed")
        key.add("cxx11_abi", self._cxx11_abi)
        key.add("python", interpreter.full_version, label="Python")
        key.add_files(self._plugins(context.world))
        return key

    def drift(self, context: Context, result: InstalledTensorFlow) -> str | None:
        """Report changed package versions. The key omits them, since `run` may downgrade some."""
        now = self._package_versions()
        labels = {name: f"package {name}" for name in (*now, *result.packages)}
        return freshness.summarise(freshness.setting_changes(result.packages, now, labels)) or None

    def run(self, job: Job) -> Outcome[InstalledTensorFlow]:
        facts = self._inspect(job)
        interpreter = self._python.current()
        plugins = sorted(self._plugins(job.world).digests.values())
        packages = self._package_versions()
        environment = digest_of([interpreter.version, packages, plugins])
        digest = self._python.package_digest(_folder(interpreter))
        findings = list(abi_contradiction(self._cxx11_abi, facts))
        return Outcome(InstalledTensorFlow(facts, digest, environment, packages), findings=findings)

    def unimportable(self, done: Completed, job: Job) -> Failure:
        """Return the error for a process that could not import this TensorFlow."""
        python = self._python.current()
        return Failure(self.import_failure.explain(python, done, job.run, job.progress))

    def _inspect(self, job: Job) -> TensorFlow:
        """Describe TensorFlow. If opbuild installed it and the import fails, fix that first."""

        def probe() -> TensorFlow | Completed:
            python = self._python.current()
            return inspect(python, job.world, job.run, full_import=self._proves_import)

        found = probe()
        if isinstance(found, Completed) and self._python.is_managed:
            self.import_failure.downgrade(found, job)
            found = probe()
        if isinstance(found, Completed):
            raise self.unimportable(found, job)
        return found

    def _package_versions(self) -> dict[str, str]:
        """Return the version of each package that an import would find."""
        return {package.name: package.version for package in reversed(self._python.packages())}

    def _plugins(self, world: World) -> Snapshot:
        found = []
        for site in self._python.current().site_dirs:
            found += world.glob("tensorflow-plugins/*.so", site)
        return world.files(found)


def inspect(
    python: Interpreter, world: World, run: Run, *, full_import: bool
) -> TensorFlow | Completed:
    """Return the facts about a Python's TensorFlow, or the process that failed to import it."""
    owners = pip.owners(python, _folder(python), world)
    if len(owners) > 1:
        raise Failure(tensorflow_installed_twice(python, owners))
    with disk.scratch() as scratch:
        prober = Prober(python.executable, run, scratch)
        facts, done = prober.tensorflow(full_import=full_import)
    return facts if facts and done.ok else done


def _folder(python: Interpreter) -> Path:
    if not python.tensorflow_dir:
        raise Failure(tensorflow_absent(python))
    return python.tensorflow_dir
