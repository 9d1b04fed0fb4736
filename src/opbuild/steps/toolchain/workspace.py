"""Runs Bazel in a workspace. Every step, and `opbuild bazel`, calls Bazel through this module."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opbuild.diagnose import bazel_output
from opbuild.diagnose.build_output import tool_failure
from opbuild.diagnose.resources import executor_unusable, remote_cache_unusable
from opbuild.engine.api import Command, Completed, Context, Discovered, Job, Key, Snapshot
from opbuild.model import Failure, Finding, TensorFlow, listing
from opbuild.model.build_record import BuildRecord, BuiltFor
from opbuild.steps.toolchain.bazel import BazelStep
from opbuild.steps.toolchain.bazel_environment import LIBRARY_PATH, BazelEnvironment
from opbuild.steps.toolchain.bazel_flags import BuildFlags
from opbuild.steps.toolchain.bazel_inputs import BazelInputs
from opbuild.steps.toolchain.bazel_setup import BazelSetup
from opbuild.steps.toolchain.source import SourceStep
from opbuild.steps.toolchain.tool import Tool
from opbuild.tf.build_options import BuildOptions
from opbuild.tf.tree import SourceTree
from opbuild.tools.bazel import action_env, flags
from opbuild.tools.bazel.client import NO_REMOTE_CACHE, Bazel, Built
from opbuild.tools.bazel.events import BazelOptions, FailedAction
from opbuild.tools.cxx import elf

# opbuild sets these so that Bazel finds its tools and its home. The tools are in the key.
_PLUMBING_VARIABLES = ("PATH", LIBRARY_PATH, "HOME", "USER", "NETRC", "BAZEL_REAL")


class Workspace:
    """The TensorFlow source tree, or the user's own Bazel workspace."""

    def __init__(self, setup: BazelSetup, source: SourceStep | None) -> None:
        """`source` is the step that clones the TensorFlow tree, if opbuild clones it."""
        self.folder = setup.folder
        self.compiler = setup.compiler
        self.is_offline = setup.is_offline
        self._setup = setup
        self.tree = SourceTree(setup.folder, setup.files.world)
        """This folder, read as a TensorFlow tree. `tree.defect()` says whether it is one."""
        self.is_tree = setup.is_tree
        self._table = setup.config.bazel
        self.bazel_step = BazelStep(setup, source)
        self.environment = BazelEnvironment(setup, self.bazel_step)
        self._flags = BuildFlags(setup, self.bazel_step)
        self._remote_cache_is_down = False

    @property
    def tools(self) -> list[Tool[Any]]:
        """The steps that identify this workspace's Bazel and compiler."""
        return [self.bazel_step, self.compiler]

    def source_files(self) -> Snapshot:
        return self._setup.files.snapshot(self.folder)

    def tree_options(self, context: Context) -> BuildOptions:
        """Return the options for building TensorFlow. Call this only if `is_tree` is True."""
        return self._setup.tree_options(context)

    def bazel(
        self,
        context: Context,
        tensorflow: TensorFlow | None = None,
        *,
        assume_configured: bool = False,
    ) -> Bazel:
        """Return a Bazel client with this workspace's flags and environment variables.

        `tensorflow` tells the user's own workspace where TensorFlow is installed. Set
        `assume_configured` to preview the command before configure.py has run.
        """
        build_flags = self._flags.words(context, tensorflow, assume_configured=assume_configured)
        variables = self._flags.repository_variables(context, tensorflow)
        chosen = context.result(self.bazel_step)
        env = self.environment.variables(context) | variables
        if wrapper := self.bazel_step.wrapper(context):
            env |= {"BAZEL_REAL": str(chosen.program), "BAZELISK_SKIP_WRAPPER": "true"}
        return Bazel(
            wrapper or chosen.program,
            chosen.version,
            self.folder,
            self._setup.budget,
            self._table.startup_flags,
            build_flags,
            env,
            self.is_offline,
        )

    def key(self, context: Context, bazel: Bazel, target: str) -> Key:
        """Return the key of the command that builds a target. The caller adds the source files."""
        command = replace(bazel, is_offline=False).command(["build", "--", target])
        variables = command.variables
        for name in _PLUMBING_VARIABLES:
            variables.pop(name, None)
        key = Key()
        key.add("bazel", bazel.version, label="Bazel")
        key.add("compiler", context.result(self.compiler).digest, label="Bazel's compiler")
        key.add("build.cpu", context.result(self.compiler).cpu_name)
        key.add("cxx11_abi", self._setup.config.build.cxx11_abi)
        key.add("python", self._setup.python.planned().short_version, label="Python")
        key.add_command(
            Command(flags.affecting_result(command.words), env=variables), self._portable
        )
        return key

    def build(
        self, job: Job, bazel: Bazel, target: str, keyed_folders: Sequence[Path] = ()
    ) -> tuple[Built, Discovered]:
        """Build a target. Return a `Built`, and the inputs that the step's key does not cover.

        The key covers `keyed_folders`, and the source files of this workspace and of TensorFlow.
        """
        built = self._run_build(job, bazel, [target])
        inputs = BazelInputs(bazel, built.options, job, self._setup, keyed_folders)
        return built, inputs.discover()

    def analyse(
        self,
        job: Job,
        targets: Sequence[str],
        tensorflow: TensorFlow | None = None,
        *,
        keep_going: bool = False,
    ) -> None:
        """Download these targets' dependencies, using the build's flags but compiling nothing."""
        more_flags = ["--nobuild", "--keep_going"] if keep_going else ["--nobuild"]
        self._run_build(job, self.bazel(job, tensorflow), targets, more_flags)

    def record(
        self, job: Job, bazel: Bazel, target: str, library: Path, tensorflow: BuiltFor
    ) -> BuildRecord:
        """Return the build record. Read the tools from `library`, as Bazel may choose its own."""
        tools = {"bazel": bazel.version, "compiler": str(job.result(self.compiler))}
        words = [self._relative(flag) for flag in flags.affecting_result(bazel.build_flags)]
        return BuildRecord(
            tensorflow=tensorflow,
            cpu=job.result(self.compiler).cpu_name,
            tools=tools | elf.build_tools(library),
            flags={"bazel": [*words, target]},
        )

    def clean(self, job: Job) -> None:
        done = self.bazel(job).run(["clean"], job)
        if not done.ok:
            raise Failure(tool_failure("bazel clean", done, hints={}))

    def explain(self, job: Job, target: str, action: FailedAction) -> list[Finding]:
        """Return the finding for a Bazel action that failed when opbuild ran it without Bazel."""
        built = Built(Completed(1, action.output), [], BazelOptions([], [], []), action)
        return self._diagnose(job, f"Building {target}", built)

    def _run_build(
        self, job: Job, bazel: Bazel, targets: Sequence[str], more_flags: Sequence[str] = ()
    ) -> Built:
        """Run `bazel build`, and raise with the cause if it fails."""
        self.environment.prepare(job)
        built = self._build_with_cache_fallback(job, bazel, targets, more_flags)
        if built.completed.ok:
            return built
        if bazel_output.missing_library(built.completed.output):
            self.environment.forget_library_path(job)
        doing = "Analysing" if "--nobuild" in more_flags else "Building"
        raise Failure(*self._diagnose(job, f"{doing} {listing(targets)}", built))

    def _build_with_cache_fallback(
        self, job: Job, bazel: Bazel, targets: Sequence[str], more_flags: Sequence[str]
    ) -> Built:
        """Build the targets. If the remote cache is unreachable, continue without the cache."""
        without_cache = [*more_flags, *NO_REMOTE_CACHE]
        if self._remote_cache_is_down:
            return bazel.build(targets, job, without_cache)
        built = bazel.build(targets, job, more_flags)
        trouble = built.cache_trouble
        if built.remote_failed and self._table.remote_executor:
            raise Failure(executor_unusable(self._table.remote_executor, trouble))
        if built.remote_failed:
            self._remote_cache_is_down = True
            built = bazel.build(targets, job, without_cache)
        if trouble is not None and not built.remote_failed:
            job.warnings.append(remote_cache_unusable(trouble))
        return built

    def _diagnose(self, job: Job, what: str, built: Built) -> list[Finding]:
        if built.failed_action:
            job.note(f"# The command that failed: {Command(built.failed_action.command)}")
        written = flags.folders_written(
            [*built.options.startup, *built.options.command], self.folder
        )
        free_disk = {path: shutil.disk_usage(path).free for path in written if path.is_dir()}
        version = job.result(self.bazel_step).version
        failed = bazel_output.FailedBuild(
            what,
            built.completed,
            built.failed_action,
            self.folder,
            self._table.flags,
            free_disk,
            self._how_to_install(),
            self.is_offline,
            action_env.flags_to_pass(LIBRARY_PATH, built.options.command, version),
        )
        return [bazel_output.diagnose(failed), *bazel_output.later_errors(failed)]

    def _how_to_install(self) -> str:
        """Return advice on installing a package for the Python that runs the build's generators."""
        if self.tree.has_hermetic_python:
            return ""
        if self._setup.python.is_managed:
            return "Add the module's package to tensorflow.requirements."
        return f"Install the package with `{self._setup.python.executable} -m pip install`."

    def _portable(self, word: str) -> str:
        """Make an argument the same in any checkout, except user flags: they may affect output."""
        if word in self._table.flags:
            return word
        return self._relative(word)

    def _relative(self, word: str) -> str:
        return word.replace(f"={self._setup.layout.root}/", "=./")
