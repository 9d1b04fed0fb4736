"""`configure`: run TensorFlow's configure.py, unless the user wrote .tf_configure.bazelrc."""

import re
from dataclasses import replace
from pathlib import Path

from opbuild.config.schema import Config
from opbuild.engine import disk
from opbuild.engine.api import Command, Context, Job, Key, Outcome, Step, World
from opbuild.engine.digests import ABSENT
from opbuild.model import Code, Failure, Finding, describe_exit, tail
from opbuild.steps.tensorflow.environment import EnvironmentStep
from opbuild.steps.tensorflow.install_target import InstallTarget
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tf import configure
from opbuild.tf.configure import ConfigureRc
from opbuild.tf.tree import CONFIGURE_RC
from opbuild.tools.python import interpreter

# Some prompts of configure.py loop forever when they reach the end of input.
_TIMEOUT_SECONDS = 300
_REPLACE = "Set configure = true under [tensorflow] to back up and replace this file"
_NOT_FOUND = re.compile(r"Could not find any (\S+) .*(?:\n(?:\s+'.*'|of:))*")
_BAZEL_SHIM = '#!/bin/sh\nexec "$OPBUILD_BAZEL" "$@"\n'


class ConfigureStep(Step[str]):
    """Configures the source tree. Returns the digest of its .tf_configure.bazelrc."""

    result_type = str
    atomic = False

    def __init__(
        self,
        config: Config,
        target: InstallTarget,
        environment: EnvironmentStep,
        workspace: Workspace,
    ) -> None:
        super().__init__("configure", [environment, *workspace.tools])
        self._workspace = workspace
        self._python = target.python
        self._config = config
        self._rc = ConfigureRc(workspace.tree)
        self._script = workspace.folder / "configure.py"
        self._python_path_script = workspace.folder / configure.PYTHON_PATH_SCRIPT
        # configure.py empties the rc file first. If the script is killed, this marker file keeps
        # opbuild from mistaking the incomplete rc file for the user's own.
        self._running_mark = target.layout.notes_dir / "configuring"

    @property
    def will_run_script(self) -> bool:
        if self._config.tensorflow.configure is not None:
            return self._config.tensorflow.configure
        return not self._rc.is_users or self._running_mark.exists()

    def command(self, context: Context) -> Command:
        """Return the command for configure.py, with the same environment that Bazel will get."""
        answered = self._command_with_answers(context)
        return replace(
            answered, env=self._workspace.environment.variables(context) | answered.variables
        )

    def key(self, context: Context) -> Key:
        key = Key()
        key.add("tensorflow.configure", str(self._config.tensorflow.configure).lower())
        key.add("cuda.enabled", str(self._config.cuda.enabled).lower())
        key.add_command(self._command_with_answers(context))
        key.add_files(context.world.files([self._script]))
        return key

    def drift(self, context: Context, result: str) -> str | None:
        now = context.world.digest(self._rc.path)
        if now == result:
            return None
        if now == ABSENT:
            return f"{CONFIGURE_RC} is gone"
        return f"{CONFIGURE_RC} changed"

    def run(self, job: Job) -> Outcome[str]:
        outputs: list[Path] = []
        findings: list[Finding] = []
        if self.will_run_script:
            self._back_up_users_files(job)
            self._configure(job)
            outputs = [path for path in (self._rc.path, self._python_path_script) if path.exists()]
            for path in outputs:
                job.gate.adopt(path)
            job.world.invalidate(outputs)
        elif self._config.tensorflow.configure is False:
            job.note("configure = false: the source tree is used without running configure.py")
        else:
            findings.append(self._users_rc_finding(job.world))
        return Outcome(job.world.digest(self._rc.path), findings=findings, outputs=outputs)

    def _command_with_answers(self, context: Context) -> Command:
        answers = self._workspace.tree_options(context).answers()
        argv = [self._python.executable, self._script]
        return Command(argv, self._workspace.folder, answers, _TIMEOUT_SECONDS)

    def _back_up_users_files(self, job: Job) -> None:
        """Back up the user's files that configure.py would overwrite."""
        paths = []
        if self._rc.is_users and self._rc.path.stat().st_size:
            paths.append(self._rc.path)
        if not configure.is_plain_python_path_script(job.world.text(self._python_path_script)):
            paths.append(self._python_path_script)
        for path in paths:
            job.announce(f"Kept your {path.name} as {job.gate.back_up(path)}.")

    def _configure(self, job: Job) -> None:
        """Run configure.py and mark its rc file as opbuild's. On failure, restore the old file."""
        path = self._rc.path
        before = path.read_bytes() if path.exists() else None
        job.gate.write(self._running_mark, "")
        try:
            self._run_script(job)
            job.gate.edit(path, self._rc.signed_text())
        except BaseException:
            if before is None:
                disk.remove(path.resolve())  # If the path is a link, the link is the user's.
            else:
                job.gate.edit(path, before)
            raise
        finally:
            job.gate.remove(self._running_mark)

    def _run_script(self, job: Job) -> None:
        command = self.command(job)
        with job.scratch() as scratch:
            # configure.py runs the first `bazel` on PATH.
            disk.write(scratch / "bazel", _BAZEL_SHIM, mode=0o755)
            env = dict(command.env)
            env["OPBUILD_BAZEL"] = str(job.result(self._workspace.bazel_step).program)
            env["PATH"] = f"{scratch}:{env['PATH']}"
            done = job.stream(replace(command, env=env))
        if done.ok and self._rc.path.exists():
            return
        if missing := _NOT_FOUND.search(done.output):
            raise Failure.of(
                Code.TOOL_MISSING,
                f"{self._script} could not find {missing[1]}.",
                "Set cuda.path to a complete CUDA toolkit, and cuda.cudnn_path to cuDNN.",
                " ".join(missing[0].split()),
            )
        how = "kept asking a question" if done.timed_out else describe_exit(done.returncode)
        raise Failure.of(
            Code.BUILD_FAILED,
            f"{self._script} did not configure the tree: it {how}.",
            "Run configure.py yourself. opbuild will keep the rc file that it writes.",
            tail(done.output),
        )

    def _users_rc_finding(self, world: World) -> Finding:
        path = self._rc.path
        if differences := self._differences(world):
            message = f"{path}, which opbuild did not write, contradicts the config."
            fix = f"{_REPLACE}, or change the config to match the file."
            return Finding(Code.CONFIG_INVALID, message, fix, "\n".join(differences))
        message = f"{path} was left unchanged, because opbuild did not write it."
        if not self._rc.is_complete:
            message += " It looks incomplete: it has no build:opt line."
        fix = f"{_REPLACE}, or configure = false to keep the file without this warning."
        return Finding(Code.CONFIGURE_KEPT, message, fix).as_warning()

    def _differences(self, world: World) -> list[str]:
        """Return two diff lines for each setting on which the rc file and the config differ."""
        rc, wanted = self._rc, self._python.current()
        lines = []
        if rc.python and (in_rc := _version_of(Path(rc.python), world)) != wanted.short_version:
            lines.append(f"- the rc:     Python {in_rc} ({rc.python})")
            lines.append(f"+ the config: Python {wanted.short_version} ({wanted.executable})")
        enabled = self._config.cuda.enabled
        if bool(rc.cuda_line) != enabled:
            lines.append(f"- the rc:     {rc.cuda_line or 'no CUDA'}")
            lines.append(f"+ the config: cuda.enabled = {str(enabled).lower()}")
        return lines


def _version_of(python: Path, world: World) -> str:
    try:
        return interpreter.inspect(python, world).short_version
    except Failure:
        return "that does not run"
