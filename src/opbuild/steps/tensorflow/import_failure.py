"""When `import tensorflow` fails, finds the dependency at fault and downgrades or reports it."""

import signal
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from opbuild.diagnose import libstdcxx, unimportable
from opbuild.engine.api import Completed, Job, Run
from opbuild.model import Failure, Finding, Interpreter
from opbuild.steps.tensorflow.bytecode import Bytecode
from opbuild.steps.tensorflow.install_target import InstallTarget
from opbuild.tf import downgrades
from opbuild.tools.python import pip

if TYPE_CHECKING:
    from opbuild.tf.import_trials import ImportTrials

_MACHINE_SIGNALS = (signal.SIGKILL, signal.SIGILL, signal.SIGALRM)


class ImportFailure:
    def __init__(self, target: InstallTarget) -> None:
        self._target = target
        self._python = target.python
        self._pins = target.pins
        self._downloads = target.downloads

    def downgrade(self, done: Completed, job: Job) -> None:
        """Downgrade the packages that break the import. Raise `Failure` if that is not possible."""
        if not _may_be_a_package(done):
            raise Failure(unimportable.raw_error(self._python.executable, done))
        job.announce("`import tensorflow` fails. Looking for the dependency at fault.")
        trials = self._trials(self._python.current(), job.run, job.progress)
        caps = downgrades.DowngradeSearch(trials).caps()
        if caps is None:
            raise Failure(self._explain_no_downgrade(done, trials))
        if not trials.tried:  # The import worked with no change, so no package is at fault.
            raise Failure(unimportable.raw_error(self._python.executable, done))
        bytecode = Bytecode(self._target)
        installer = bytecode.installer(job)
        with self._target.recording_numpy_change(job):
            installer.install(
                "--prefer-binary", *trials.required, *downgrades.as_requirements(caps)
            )
        bytecode.write_after_pip(job)
        job.world.invalidate()
        installed = pip.distributions(trials.python, job.world)
        job.announce(unimportable.repair_notice(trials.installed, installed, caps))

    def explain(
        self,
        python: Interpreter,
        done: Completed,
        run: Run,
        progress: Callable[[str], None] = lambda text: None,
    ) -> Finding:
        """Return the finding for a failed import, with a tested fix if one was found."""
        if not _may_be_a_package(done):
            return unimportable.raw_error(python.executable, done)
        trials = self._trials(python, run, progress)
        caps = downgrades.DowngradeSearch(trials).caps()
        if caps is None:
            return self._explain_no_downgrade(done, trials)
        if not trials.tried:
            return unimportable.raw_error(python.executable, done)
        # An entry of tensorflow.requirements may have bounded a package that the trial replaced.
        required = trials.required_for(map(pip.required_name, self._pins.table.requirements))
        return _diagnosis(done, trials, required).fixed_by_downgrade(caps, trials.replaced())

    def _explain_no_downgrade(self, done: Completed, trials: "ImportTrials") -> Finding:
        """Explain why no downgrade helps: a requirement forbids it, or the cause is unknown."""
        diagnosis = _diagnosis(done, trials)
        free = replace(trials, required=[owner.requirement for owner in trials.tensorflow])
        if free.required != trials.required and (caps := downgrades.DowngradeSearch(free).caps()):
            asked = self._pins.table.requirements
            return diagnosis.downgrade_blocked(
                caps,
                _conflicts(caps, asked, trials),
                _conflicts(caps, self._pins.packages(), trials),
            )
        trial = replace(trials, required=[]).attempt({})
        return diagnosis.no_downgrade_helps(trial.involved if trial else [])

    def _trials(
        self, python: Interpreter, run: Run, progress: Callable[[str], None]
    ) -> "ImportTrials":
        from opbuild.tf.import_trials import ImportTrials  # Slow to import, and rarely needed.
        from opbuild.tools.python import requirements

        world = self._pins.world
        installed = pip.distributions(python, world)
        assert python.tensorflow_dir
        owners = pip.owners(python, python.tensorflow_dir, world)
        required = [owner.requirement for owner in owners]
        if self._python.is_managed and python.executable == self._python.executable:
            by_name = requirements.parsed([*self._pins.table.requirements, *self._pins.packages()])
            required += [str(each) for each in by_name if not each.url]
            by_path = [each for each in installed if not each.is_from_index(world)]
            required += [each.requirement for each in by_path if each not in owners]
        variables = self._downloads.overlay_variables(python, run)
        return ImportTrials(python, installed, owners, required, run, variables, progress)


def _conflicts(caps: downgrades.Caps, requirements: Sequence[str], trials: "ImportTrials") -> bool:
    """Return whether any requirement conflicts with the maximum versions in `caps`."""
    for cap in downgrades.as_requirements(caps):
        own = [text for text in requirements if pip.required_name(text) == pip.required_name(cap)]
        if not (all(map(pip.project_name, own)) and pip.can_be_met([cap, *own], trials.python)):
            return True
    return False


def _diagnosis(
    done: Completed, trials: "ImportTrials", others: Sequence[str] = ()
) -> unimportable.Diagnosis:
    required = list(dict.fromkeys([*(each.requirement for each in trials.tensorflow), *others]))
    return unimportable.Diagnosis(trials.python.executable, done, trials.installed, required)


def _may_be_a_package(done: Completed) -> bool:
    """Return False if the machine caused the failure: its memory, processor or libstdc++."""
    is_killed = done.timed_out or -done.returncode in _MACHINE_SIGNALS
    return not (is_killed or libstdcxx.old_libstdcxx(done.output))
