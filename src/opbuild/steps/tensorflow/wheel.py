"""`build_pip_package` builds TensorFlow's wheel, and `last-wheel` reuses the last one built."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config.schema import Config
from opbuild.diagnose.build_output import tool_failure
from opbuild.diagnose.compiler import kernels_left_out
from opbuild.engine import freshness
from opbuild.engine.api import Check, Command, Context, Job, Key, Outcome, Output, Step, hash_file
from opbuild.model import Code, Failure, Finding, tail
from opbuild.model.build_record import RECORD_SUFFIX, TREE_INPUT, BuildRecord, BuiltFor, record_path
from opbuild.project import build_record, outputs
from opbuild.project.workspace_files import TreeFiles
from opbuild.steps.tensorflow.configure import ConfigureStep
from opbuild.steps.tensorflow.install_target import InstallTarget
from opbuild.steps.tensorflow.prerequisites import PythonHeadersCheck
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tf import compilers, cuda
from opbuild.tf.configure import is_ambient_setting
from opbuild.tools import git
from opbuild.tools.bazel.client import Bazel
from opbuild.tools.python import interpreter, wheelfile

_PACKING_HINTS = {r"patchelf: command not found": "Install patchelf."}
_FIX = "Run `opbuild all`."


@dataclass(frozen=True)
class Wheel:
    """A TensorFlow wheel in the project's wheels folder."""

    file_name: str
    digest: str
    commit: str | None


class WheelStep(Step[Wheel]):
    result_type = Wheel
    shareable = True

    def __init__(
        self,
        config: Config,
        target: InstallTarget,
        configure: ConfigureStep,
        workspace: Workspace,
        files: TreeFiles,
        op_labels: Sequence[str],
    ) -> None:
        """`op_labels` are the ops' Bazel targets in the tree, which are built after TensorFlow."""
        super().__init__("build_pip_package", [configure])
        self.workspace = workspace
        self._files = files
        self._op_labels = op_labels
        self.tree = files.tree
        self._config = config
        self._python = target.python
        self._folder = target.layout.wheels_dir
        self._target = target

    def key(self, context: Context) -> Key:
        bazel = self.workspace.bazel(context)
        key = self.workspace.key(context, bazel, self.tree.wheel_target)
        key.add("numpy", self._target.numpy_for_key(context))
        key.add_files(self._files.of_wheel())
        return key

    def output_at(self, path: Path) -> Output | None:
        if path.parent != self._folder:
            return None
        if path.suffix == ".whl":
            return outputs.artifact(path)
        return outputs.build_record(path.with_name(path.name.removesuffix(RECORD_SUFFIX)))

    def run(self, job: Job) -> Outcome[Wheel]:
        PythonHeadersCheck(self._python, self.tree).evaluate(job)
        if self.workspace.is_offline:
            self._check_fetched(job)
        if notice := kernels_left_out(job.result(self.workspace.compiler).lacking):
            job.announce(notice)
        bazel = self.workspace.bazel(job)
        build, discovered = self.workspace.build(job, bazel, self.tree.wheel_target)
        built = build.outputs
        with job.scratch() as scratch:
            if self.tree.packs_with_script:
                built = self._pack(built, scratch, job)
                read = [
                    name for name in self.tree.packer_variables() if not is_ambient_setting(name)
                ]
                discovered = replace(discovered, variables=[*discovered.variables, *read])
            made = self._only_wheel(built)
            path = self._folder / made.name
            # Repacking changes the timestamps in the wheel. That alone must not cause a reinstall.
            is_same = self._equals_last_wheel(made, path, job)
            if not is_same:
                job.gate.copy(made, outputs.artifact(path))
            record = self._record(job, bazel, path, scratch)
        build_record.write(path, record, job.gate)
        return Outcome(
            Wheel(path.name, hash_file(path), record.tensorflow.commit),
            discovered,
            outputs=[path, record_path(path)],
            reproducible=self._target.numpy_for_key(job) == self._target.installed_numpy(),
            changed_nothing=is_same and not job.actions,
        )

    def requirements(self, job: Job) -> list[str]:
        """Return TensorFlow's requirements. They have conditions, so this runs setup.py."""
        script = self.tree.setup_script
        if not script:
            return []
        cuda_version = compilers.cuda_version(self.tree, self._config)
        with job.scratch() as scratch:
            python, answer = self._python.executable, scratch / "answer.json"
            runnable = script
            if cuda_version and script.suffix == ".tpl":
                runnable = scratch / "setup.py"
                text = cuda.filled_setup_script(self.tree, job.world.text(script), cuda_version)
                job.gate.write(runnable, text)
            ask = interpreter.probe(python, answer, "setup_script.requirements", path=str(runnable))
            done = job.run(replace(ask, cwd=scratch))  # setup.py scans its working folder.
            if not done.ok:
                message = f"{script} failed to run, so TensorFlow's requirements are unknown."
                raise Failure.of(Code.BUILD_FAILED, message, "", tail(done.output))
            declared = json.loads(answer.read_text())
        required: list[str] = declared["required"]
        if self._config.cuda.enabled and self.tree.has_hermetic_cuda:
            required += declared["extras"].get("and-cuda", [])
        return required

    def _check_fetched(self, job: Job) -> None:
        """Fail before the long build if a later step of this offline run needs the network."""
        if missing := [text for text in self.requirements(job) if self._python.unmet([text])]:
            with job.scratch() as scratch:
                self._target.downloads.pip(job).make_wheels(scratch, *missing)
        if self._op_labels:
            self.workspace.analyse(job, [self.tree.wheel_target, *self._op_labels])

    def _pack(self, built: list[Path], scratch: Path, job: Job) -> list[Path]:
        """Run the packing script that Bazel built, and return the folder with the wheel."""
        scripts = [path for path in built if path.name == "build_pip_package"]
        if not scripts:
            return []
        job.progress("packing TensorFlow's wheel")
        env = self.workspace.environment.variables(job)
        env["PYTHON_BIN_PATH"] = str(self._python.current().executable)
        if patchelf := job.world.which("patchelf"):
            env["PATH"] = f"{env['PATH']}:{patchelf.parent}"
        done = job.stream(Command([scripts[0], scratch], self.tree.root, env))
        if not done.ok:
            raise Failure(tool_failure("Packing TensorFlow's wheel", done, _PACKING_HINTS))
        return [scratch]

    def _only_wheel(self, built: list[Path]) -> Path:
        wheels = [path for path in built if path.suffix == ".whl"]
        for path in built:  # Some trees declare the wheel's folder as the output.
            wheels += path.glob("*.whl")
        if len(wheels) != 1:
            message = f"{self.tree.wheel_target} made {len(wheels)} wheels instead of one."
            raise Failure.of(Code.BUILD_FAILED, message, "", "\n".join(map(str, built)))
        return wheels[0]

    def _equals_last_wheel(self, made: Path, path: Path, job: Job) -> bool:
        """Return whether `path` is still the last run's wheel, with the same files as `made`."""
        last = job.last_outcome(self)
        if job.is_forced or not last:
            return False
        is_intact = job.world.digest(path) == last.result.digest
        return is_intact and wheelfile.contents(path) == wheelfile.contents(made)

    def _commit(self, job: Job) -> str | None:
        if clone := self._target.pins.clone:
            return clone.upstream_commit()
        return git.head(self.tree.root, job.world)

    def _record(self, job: Job, bazel: Bazel, wheel: Path, scratch: Path) -> BuildRecord:
        config = self._config
        framework = scratch / "absent"
        for member in wheelfile.contents(wheel):
            if "/libtensorflow_framework.so" in member:
                framework = wheelfile.extract(wheel, member, scratch)
                break
        built_for = BuiltFor(
            version=self.tree.version or wheelfile.version(wheel),
            commit=self._commit(job),
            cxx11_abi=config.build.cxx11_abi,
            cuda=self.tree.hermetic_cuda_version(config.cuda),
        )
        record = self.workspace.record(job, bazel, self.tree.wheel_target, framework, built_for)
        return replace(record, inputs={TREE_INPUT: self._files.of_wheel().digest})


class LastWheel(Check[Wheel]):
    """Replaces the `build_pip_package` step, and returns the TensorFlow wheel it last built."""

    def __init__(self, step: WheelStep) -> None:
        super().__init__("last-wheel")
        self._step = step

    def evaluate(self, context: Context) -> Outcome[Wheel]:
        last = context.last_outcome(self._step)
        if not last:
            message = "There is no TensorFlow wheel yet, and this command does not build the wheel."
            raise Failure.of(Code.TENSORFLOW_STALE, message, _FIX)
        return Outcome(last.result)


class WheelCurrentCheck(Check[None]):
    """Checks whether TensorFlow's source tree has changed since its wheel was built."""

    def __init__(self, step: WheelStep, *, is_required: bool) -> None:
        """A stale wheel is an error if `is_required` is True, and otherwise a warning."""
        super().__init__("wheel-current")
        self._step = step
        self._is_required = is_required

    def evaluate(self, context: Context) -> Outcome[None]:
        reason = self._reason(context)
        if not reason:
            return Outcome(None)
        message = f"The TensorFlow source tree has changed since its wheel was built: {reason}."
        finding = Finding(Code.TENSORFLOW_STALE, message, _FIX)
        if not self._is_required:
            finding = finding.as_warning()
        return Outcome(None, findings=[finding])

    def _reason(self, context: Context) -> str | None:
        # A run that needs no Bazel does not identify the tools, so use their last recorded results.
        outcomes = dict(context.outcomes)
        for tool in self._step.workspace.tools:
            known = context.outcome(tool) or context.last_outcome(tool)
            if not known:
                return "the build tools have not been identified"
            outcomes[tool] = known
        verdict = freshness.judge(self._step, replace(context, outcomes=outcomes))
        if not verdict.inputs_changed:
            return None
        return verdict.reason
