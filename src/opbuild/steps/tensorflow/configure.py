"""`configure`: run the tree's configure.py, unless its rc is the user's."""

from dataclasses import replace
from pathlib import Path

from opbuild.diagnose.formatting import ending, tail
from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.digests import ABSENT
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.process import Command
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.findings import Code, Finding
from opbuild.steps.project import Project
from opbuild.steps.tensorflow.environment import EnvironmentStep
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tf import configure
from opbuild.tf.configure import ConfigureRc
from opbuild.tf.tree import CONFIGURE_RC
from opbuild.tools.python import interpreter as python

# Some of its prompts loop for ever at the end of input.
_TIMEOUT_SECONDS = 300
_REPLACE = "Set configure = true under [tensorflow] to back it up and replace it"


class ConfigureStep(Step[str]):
    """Its result is the digest of the rc that is in force."""

    result_type = str
    atomic = False

    def __init__(self, project: Project, environment: EnvironmentStep, tree: Workspace) -> None:
        super().__init__("configure", [environment, *tree.tools])
        self._project = project
        self._tree = tree
        self._mode = project.config.tensorflow.configure
        self._rc = ConfigureRc(tree.folder / CONFIGURE_RC)
        self._script = tree.folder / "configure.py"
        self._underway = project.state.folder / "configuring"

    def key(self, context: Context) -> Key:
        settings = {"tensorflow.configure": str(self._mode).lower(), **self._answers()}
        return Key(settings, self._project.world.files([self._script]))

    def drift(self, context: Context, result: str) -> str | None:
        now = self._project.world.digest(self._rc.path)
        return (
            None if now == result else f"{CONFIGURE_RC} {'is gone' if now == ABSENT else 'changed'}"
        )

    def run(self, job: Job) -> Outcome[str]:
        outputs: list[Path] = []
        findings: list[Finding] = []
        if self._mode is False:
            job.note("configure = false: the tree is used as it is")
        elif not self.will_run_script:
            findings.append(self._judge_users_rc())
        else:
            self._configure(job)
            outputs = [self._rc.path, self._tree.folder / configure.PYTHON_PATH_SCRIPT]
        digest = self._project.world.digest(self._rc.path)
        return Outcome(
            digest, outputs=[path for path in outputs if path.exists()], findings=findings
        )

    @property
    def will_run_script(self) -> bool:
        is_users = self._rc.is_users and not self._underway.exists()
        return self._mode is True or (self._mode is None and not is_users)

    def command(self) -> Command:
        env = self._tree.environment() | self._answers()
        argv = [self._project.target_executable, self._script]
        return Command(argv, self._tree.folder, env, _TIMEOUT_SECONDS)

    def _answers(self) -> dict[str, str]:
        options = self._tree.options()
        assert options
        return options.answers()

    def _configure(self, job: Job) -> None:
        rc = self._rc
        before = rc.path.read_bytes() if rc.path.exists() else None
        if rc.is_users:
            job.note(f"The earlier rc is kept as {rc.back_up()}")
        # It empties the rc first. Without this mark, what a kill leaves would pass for the user's.
        self._underway.touch()
        try:
            self._run_script(job)
            rc.sign()
        except BaseException:
            if before is None:
                rc.path.unlink(missing_ok=True)
            else:
                files.write(rc.path, before)
            raise
        finally:
            self._underway.unlink()

    def _run_script(self, job: Job) -> None:
        with job.scratch() as scratch:
            # It runs whatever PATH calls `bazel`.
            shim = scratch / "bazel"
            shim.write_text('#!/bin/sh\nexec "$OPBUILD_BAZEL" "$@"\n')
            shim.chmod(0o755)
            command, bazel = self.command(), str(self._tree.version.result.program)
            env = {
                **command.env,
                "OPBUILD_BAZEL": bazel,
                "PATH": f"{scratch}:{command.env['PATH']}",
            }
            done = job.stream(replace(command, env=env))
        if not done.ok or not self._rc.path.exists():
            how = "kept asking a question" if done.timed_out else ending(done.returncode)
            raise Failure.of(
                Code.BUILD_FAILED,
                f"{self._script} did not configure the tree: it {how}.",
                "Run it yourself; opbuild keeps the rc that you write.",
                tail(done.output),
            )

    def _judge_users_rc(self) -> Finding:
        rc, wanted = self._rc, self._project.python()
        differences = []
        if rc.python and (theirs := self._version_of(rc.python)) != wanted.short_version:
            differences.append(f"- the rc:     Python {theirs} ({rc.python})")
            differences.append(f"+ the config: Python {wanted.short_version} ({wanted.executable})")
        if bool(rc.cuda_line) != self._project.config.cuda.enabled:
            differences.append(f"- the rc:     {rc.cuda_line or 'no CUDA'}")
            differences.append(f"+ the config: cuda.enabled = {str(not rc.cuda_line).lower()}")
        if differences:
            message = f"{rc.path}, which opbuild did not write, contradicts the config."
            fix = f"{_REPLACE}, or change the config to agree with it."
            return Finding(Code.CONFIG_INVALID, message, fix, "\n".join(differences))
        partial = "" if rc.is_complete else " It looks incomplete: it has no build:opt line."
        message = f"{rc.path} is kept as it is, since opbuild did not write it.{partial}"
        fix = f"{_REPLACE}, or to false to keep it without this warning."
        return Finding(Code.CONFIGURE_KEPT, message, fix).as_warning()

    def _version_of(self, executable: str) -> str:
        try:
            return python.inspect(Path(executable)).short_version
        except Failure:
            return "that does not run"
