"""The one way in which Bazel is called in a workspace, by every step and by `opbuild bazel`."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opbuild.config.schema import Config
from opbuild.diagnose import bazel_output
from opbuild.diagnose.build_output import tool_failure
from opbuild.diagnose.formatting import listing
from opbuild.diagnose.resources import executor_unusable, remote_cache_unusable
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Discovered
from opbuild.engine.process import Command
from opbuild.model.build_record import BuildRecord, BuiltFor
from opbuild.model.errors import Failure
from opbuild.model.facts import TensorFlow
from opbuild.model.findings import Finding
from opbuild.project.layout import Layout
from opbuild.project.python import TargetPython
from opbuild.project.workspace_files import WorkspaceFiles
from opbuild.steps.toolchain.bazel import BazelStep
from opbuild.steps.toolchain.bazel_compiler import BazelCompilerStep
from opbuild.steps.toolchain.bazel_environment import LIBRARY_PATH, BazelEnvironment
from opbuild.steps.toolchain.bazel_inputs import BazelInputs
from opbuild.steps.toolchain.tool import Tool
from opbuild.tf import compilers, configure, cuda, versions
from opbuild.tf.build_options import BuildOptions
from opbuild.tf.tree import SourceTree
from opbuild.tools.bazel import flags, launcher
from opbuild.tools.bazel.client import Bazel, Built
from opbuild.tools.bazel.rcfiles import RcOptions
from opbuild.tools.cxx import elf
from opbuild.tools.cxx.nvcc import Toolkit
from opbuild.tools.machine import Budget

# opbuild sets these so that Bazel finds its tools and its home. The tools are in the key.
_PLUMBING_VARIABLES = ("PATH", LIBRARY_PATH, "HOME", "USER", "NETRC", "BAZEL_REAL")


@dataclass(frozen=True)
class BazelSetup:
    """What all of a project's workspaces have in common."""

    config: Config
    layout: Layout
    python: TargetPython
    budget: Budget
    compiler: BazelCompilerStep
    files: WorkspaceFiles
    tree: SourceTree | None
    is_offline: bool


class Workspace:
    """The TensorFlow tree, or a Bazel workspace of the user's own."""

    def __init__(self, folder: Path, setup: BazelSetup) -> None:
        self.folder = folder
        self.setup = setup
        self.is_tree = setup.tree is not None and setup.tree.root == folder
        self._table = setup.config.bazel
        self.bazel_step = BazelStep(
            folder,
            self._table.path,
            setup.layout,
            is_tree=self.is_tree,
            is_offline=setup.is_offline,
        )
        self.environment = BazelEnvironment(
            folder,
            self._table,
            setup.layout,
            setup.python,
            setup.compiler,
            self.bazel_step,
            self.is_tree,
        )
        self._remote_cache_is_down = False

    @property
    def tools(self) -> list[Tool[Any]]:
        """The steps whose results its commands are made from."""
        return [self.bazel_step, self.setup.compiler]

    def tree_options(self, context: Context) -> BuildOptions:
        """Return what the TensorFlow tree must be told."""
        setup, table = self.setup, self.setup.config.cuda
        assert setup.tree
        cuda_folders = []
        if table.enabled and not setup.tree.has_hermetic_cuda:
            toolkit = Toolkit.find(setup.layout.optional_path(table.path), context.world)
            cudnn = setup.layout.optional_path(table.cudnn_path)
            cuda_folders = cuda.search_folders(toolkit.home, cudnn)
        return BuildOptions(
            setup.tree,
            setup.config,
            setup.python.planned(),
            str(setup.compiler.program(context)),
            context.result(setup.compiler).toolchain.is_clang,
            cuda_folders,
        )

    def bazel(
        self,
        context: Context,
        tensorflow: TensorFlow | None = None,
        *,
        assume_configured: bool = False,
    ) -> Bazel:
        """Return Bazel with its flags and variables.

        A workspace of the user's is told where `tensorflow` is installed. `assume_configured` is
        for showing the command of a run whose configure is still to come.
        """
        build_flags = []
        if self.is_tree:
            configs = self.tree_options(context).configs(assume_configured=assume_configured)
            build_flags += [f"--config={name}" for name in configs]
            build_flags += compilers.xnnpack_defines(context.result(self.setup.compiler).lacking)
        variables = self._repository_variables(context, tensorflow)
        build_flags += [f"--repo_env={name}={value}" for name, value in variables.items()]
        build_flags += [
            *self._compiler_flags(context, tensorflow),
            *self._cache_flags(),
            *self._table.flags,
        ]
        chosen = context.result(self.bazel_step)
        env = self.environment.variables(context) | variables
        if wrapper := self.bazel_step.wrapper(context):
            env |= {"BAZEL_REAL": str(chosen.program), "BAZELISK_SKIP_WRAPPER": "true"}
        return Bazel(
            wrapper or chosen.program,
            chosen.version,
            self.folder,
            self.setup.budget,
            self._table.startup_flags,
            build_flags,
            env,
            self.setup.is_offline,
        )

    def key(self, context: Context, bazel: Bazel, target: str) -> Key:
        """Return the key of the command that builds a target. The caller adds the source files."""
        command = replace(bazel, is_offline=False).command(["build", "--", target])
        variables = command.variables
        for name in _PLUMBING_VARIABLES:
            variables.pop(name, None)
        key = Key()
        key.add("bazel", bazel.version, label="Bazel")
        key.add("compiler", context.result(self.setup.compiler).digest, label="Bazel's compiler")
        key.add("build.cpu", context.result(self.setup.compiler).cpu_name)
        key.add("cxx11_abi", self.setup.config.build.cxx11_abi)
        key.add("python", self.setup.python.planned().short_version, label="Python")
        key.add_command(Command(flags.influential(command.words), env=variables), self._portable)
        return key

    def build(
        self, job: Job, bazel: Bazel, target: str, keyed_folders: Sequence[Path] = ()
    ) -> tuple[list[Path], Discovered]:
        """Build a target. Return its outputs, and what it read that the key does not hold.

        The key holds the source files of this workspace and of the tree, and `keyed_folders`.
        """
        built = self._run_build(job, bazel, [target])
        workspaces = [self.folder]
        if self.setup.tree and not self.is_tree:
            workspaces.append(self.setup.tree.root)
        inputs = BazelInputs(
            bazel,
            built.options,
            job,
            self.setup.files,
            workspaces,
            keyed_folders,
            lambda name: name not in bazel.env and not configure.is_ambient_setting(name),
            self._table.flags,
            self.setup.layout.notes_dir,
        )
        return built.outputs, inputs.discover()

    def analyse(
        self,
        job: Job,
        targets: Sequence[str],
        tensorflow: TensorFlow | None = None,
        *,
        keep_going: bool = False,
    ) -> None:
        """Have Bazel fetch what these targets need, with the build's flags, and compile nothing."""
        more_flags = ["--nobuild", "--keep_going"] if keep_going else ["--nobuild"]
        self._run_build(job, self.bazel(job, tensorflow), targets, more_flags)

    def record(
        self, job: Job, bazel: Bazel, target: str, library: Path, tensorflow: BuiltFor
    ) -> BuildRecord:
        """Describe a build. Bazel may have chosen its own toolchain, so the library is asked."""
        tools = {"bazel": bazel.version, "compiler": str(job.result(self.setup.compiler))}
        words = [self._relative(flag) for flag in flags.influential(bazel.build_flags)]
        return BuildRecord(
            tensorflow=tensorflow,
            cpu=job.result(self.setup.compiler).cpu_name,
            tools=tools | elf.build_tools(library),
            flags={"bazel": [*words, target]},
        )

    def clean(self, job: Job) -> None:
        done = self.bazel(job).run(["clean"], job)
        if not done.ok:
            raise Failure(tool_failure("bazel clean", done, hints={}))

    def _run_build(
        self, job: Job, bazel: Bazel, targets: Sequence[str], more_flags: Sequence[str] = ()
    ) -> Built:
        """Run `bazel build`, and raise with the cause if it fails."""
        self.environment.prepare(job)
        built = self._build_despite_the_cache(job, bazel, targets, more_flags)
        if built.completed.ok:
            return built
        if bazel_output.missing_library(built.completed.output):
            self.environment.forget_library_path(job)
        raise Failure(self._diagnose(job, listing(targets), built))

    def _build_despite_the_cache(
        self, job: Job, bazel: Bazel, targets: Sequence[str], more_flags: Sequence[str]
    ) -> Built:
        """Build, and go on without a remote cache that cannot be reached."""
        without_cache = [*more_flags, "--remote_cache="]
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

    def _diagnose(self, job: Job, target: str, built: Built) -> Finding:
        if built.failed_action:
            job.note(f"# The command that failed: {Command(built.failed_action.command)}")
        written = flags.folders_written(
            [*built.options.startup, *built.options.command], self.folder
        )
        free_disk = {path: shutil.disk_usage(path).free for path in written if path.is_dir()}
        return bazel_output.diagnose(
            bazel_output.FailedBuild(
                target,
                built.completed,
                built.failed_action,
                self.folder,
                self._table.flags,
                free_disk,
                self._how_to_install(),
                self.setup.is_offline,
            )
        )

    def _how_to_install(self) -> str:
        """Say how to give the Python that the build's generators run in a package."""
        if SourceTree(self.folder).has_hermetic_python:
            return ""
        if self.setup.python.is_installed_into:
            return "Add its package to tensorflow.requirements."
        return f"Install its package with `{self.setup.python.executable} -m pip install`."

    def _repository_variables(
        self, context: Context, tensorflow: TensorFlow | None
    ) -> dict[str, str]:
        # A tree with hermetic Python takes no notice of what configure was told.
        python = self.setup.python.planned().short_version
        variables = {"TF_PYTHON_VERSION": python, "HERMETIC_PYTHON_VERSION": python}
        if self._table.cc:
            variables["CC"] = str(self.setup.compiler.program(context))
        if self.is_tree:
            return variables | self.tree_options(context).repository_variables()
        variables["TF_NEED_CUDA"] = str(int(self.setup.config.cuda.enabled))
        if tensorflow:
            variables |= versions.workspace_variables(tensorflow)
        return variables

    def _compiler_flags(self, context: Context, tensorflow: TensorFlow | None) -> list[str]:
        """Return flags for target and host: TensorFlow's wrapper generators link the ops too."""
        toolchain = f"OPBUILD_TOOLCHAIN={context.result(self.setup.compiler).digest}"
        words = [f"--action_env={toolchain}"]
        if launcher.major(context.result(self.bazel_step).version) >= 4:
            words.append(f"--host_action_env={toolchain}")
        abi = self.setup.config.build.cxx11_abi
        if abi is None and tensorflow and not self.is_tree:
            abi = tensorflow.cxx11_abi
        if abi is not None:
            macro = f"-D_GLIBCXX_USE_CXX11_ABI={abi}"
            words += [f"--cxxopt={macro}", f"--host_cxxopt={macro}"]
        # The build's own tools need no speed, and may run on another machine.
        return words + [f"--copt={flag}" for flag in context.result(self.setup.compiler).cpu_flags]

    def _cache_flags(self) -> list[str]:
        values = {
            "disk_cache": self.setup.layout.optional_path(self._table.disk_cache),
            "remote_cache": self._table.remote_cache,
            "remote_executor": self._table.remote_executor,
        }
        words = [f"--{name}={value}" for name, value in values.items() if value]
        runs_remotely = self._table.remote_executor and not self.setup.is_offline
        if runs_remotely and self._rc_keeps_actions_local():
            words.append("--spawn_strategy=remote,worker,local")
        return words

    def _rc_keeps_actions_local(self) -> bool:
        """Return whether the rc names a strategy without `remote`, as every real tree's does."""
        strategies = flags.values(RcOptions(self.folder).of_build(), "spawn_strategy")
        return any(not re.search("remote|dynamic", strategy) for strategy in strategies)

    def _portable(self, word: str) -> str:
        """Spell a word as in any checkout. A path in the user's flags may reach the output."""
        if word in self._table.flags:
            return word
        return self._relative(word)

    def _relative(self, word: str) -> str:
        return word.replace(f"={self.setup.layout.root}/", "=./")
