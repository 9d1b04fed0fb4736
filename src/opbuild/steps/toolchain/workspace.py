"""The one way in which Bazel is called in a workspace, by every step and by `opbuild bazel`."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from opbuild.diagnose.build_output import tool_failure
from opbuild.diagnose.project import executor_unusable, remote_cache_unusable
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.model.build_record import BuildRecord, BuiltFor
from opbuild.model.errors import Failure
from opbuild.model.facts import TensorFlow
from opbuild.steps.project import Project
from opbuild.steps.toolchain.bazel import BazelStep
from opbuild.steps.toolchain.compiler import BazelCompilerStep
from opbuild.steps.toolchain.tool import Tool
from opbuild.tf import configure, versions
from opbuild.tf.build_options import BuildOptions
from opbuild.tools.bazel import client as bazel
from opbuild.tools.bazel import launcher
from opbuild.tools.bazel.client import Bazel
from opbuild.tools.cxx import elf
from opbuild.tools.cxx.includes import flag_values


class Workspace:
    def __init__(
        self,
        project: Project,
        folder: Path,
        cc: BazelCompilerStep,
        installed: Callable[[], TensorFlow | None],
    ) -> None:
        self.folder = folder
        self.cc = cc
        self.version = BazelStep(
            folder,
            project.config.bazel.path,
            project.new.layout,
            is_tree=bool(project.tree and project.tree.root == folder),
        )
        self._project = project
        self._installed = installed
        self.assume_configured = False
        """For showing the commands of a run whose configure is still to come."""
        self._without_cache: list[str] = []
        self._table = project.config.bazel
        self._tree = project.tree if project.tree and project.tree.root == folder else None

    @property
    def tools(self) -> list[Tool[Any]]:
        return [self.version, self.cc]

    def options(self) -> BuildOptions | None:
        """None for a workspace of the user's own."""
        project, tree = self._project, self._tree
        if not tree:
            return None
        classic_cuda = project.config.cuda.enabled and not tree.has_hermetic_cuda
        return BuildOptions(
            tree,
            project.config,
            project.planned_python(),
            self.cc.compiler(self._project.world).argv[0],
            self.cc.result.toolchain.is_clang,
            project.toolkit().home if classic_cuda else None,
            self.assume_configured,
        )

    def key(self) -> Key:
        """What changes Bazel's results, beside the workspace's files: not RAM, jobs or caches."""
        abi, options = self._project.config.build.cxx11_abi, self.options()
        settings = {
            **({} if abi is None else {"cxx11_abi": str(abi)}),
            "Bazel": self.version.result.version,
            "Bazel's compiler": self.cc.result.digest,
            "Python": self._project.planned_python().short_version,
            "bazel.configs": shlex.join(options.configs() if options else ()),
            "bazel.flags": shlex.join(bazel.influential_flags(self._table.flags)),
            **(options.repository_variables() if options else {}),
            **bazel.influential_environment(),
        }
        rc_files = [
            name.lstrip("=") for name in flag_values(self._table.startup_flags, "--bazelrc")
        ]
        return Key(settings, self._project.world.files(self.folder / name for name in rc_files))

    def bazel(self) -> Bazel:
        python, options = self._project.planned_python(), self.options()
        variables = {
            # A tree with hermetic Python takes no notice of what configure was told.
            "TF_PYTHON_VERSION": python.short_version,
            "HERMETIC_PYTHON_VERSION": python.short_version,
            **({"CC": self.cc.compiler(self._project.world).argv[0]} if self._table.cc else {}),
            **(options.repository_variables() if options else self._wheel_variables()),
        }
        flags = [
            *(f"--config={name}" for name in (options.configs() if options else ())),
            *(f"--repo_env={name}={value}" for name, value in variables.items()),
            *self._compiler_flags(),
            *self._cache_flags(),
            *self._table.flags,
        ]
        chosen, env = self.version.result, self.environment() | variables
        budget, startup = self._project.budget, self._table.startup_flags
        return Bazel(chosen.program, chosen.version, self.folder, budget, startup, flags, env)

    def environment(self) -> dict[str, str | None]:
        """The same in every shell."""
        python, program = self._project.target_executable, self.version.result.program
        path = f"{python.parent}:{self.cc.compiler(self._project.world).path}:{program.parent}"
        return (
            configure.without_ambient_settings()
            | launcher.user_variables(self._project.world)
            | {"PATH": path}
        )

    def build(self, target: str, job: Job) -> list[Path]:
        built = self.bazel().build(target, job, self._without_cache)
        if built.remote_failed and self._table.remote_executor:
            raise Failure(executor_unusable(self._table.remote_executor, built.cache_trouble))
        trouble = built.cache_trouble
        if built.remote_failed and not self._without_cache:
            self._without_cache = ["--remote_cache="]
            built = self.bazel().build(target, job, self._without_cache)
        if trouble is not None and not built.remote_failed:
            job.warnings.append(remote_cache_unusable(trouble))
        if not built.completed.ok:
            raise Failure(tool_failure(f"Building {target}", built.completed))
        return built.outputs

    def record(
        self, target: str, library: Path, tensorflow: BuiltFor, inputs: dict[str, str]
    ) -> BuildRecord:
        """Bazel may have chosen its own toolchain, so a library that it built is asked."""
        tools = {"bazel": self.version.result.version, "compiler": str(self.cc.result)}
        flags = bazel.influential_flags(self.bazel().build_flags)
        portable = [flag.replace(f"={self._project.root}/", "=./") for flag in flags]
        return BuildRecord(
            tensorflow=tensorflow,
            tools=tools | elf.makers(library),
            flags={"bazel": [*portable, target]},
            inputs=inputs,
        )

    def clean(self, job: Job) -> None:
        done = self.bazel().run(["clean"], job)
        if not done.ok:
            raise Failure(tool_failure("bazel clean", done))

    def _wheel_variables(self) -> dict[str, str]:
        tensorflow = self._installed()
        needs_cuda = {"TF_NEED_CUDA": str(int(self._project.config.cuda.enabled))}
        return needs_cuda | (versions.workspace_variables(tensorflow) if tensorflow else {})

    def _compiler_flags(self) -> list[str]:
        flags = [f"action_env=OPBUILD_TOOLCHAIN={self.cc.result.digest}"]
        if (abi := self._project.config.build.cxx11_abi) is not None:
            flags.append(f"cxxopt=-D_GLIBCXX_USE_CXX11_ABI={abi}")
        # TensorFlow's wrapper generators link the ops too, and are built as host tools.
        spelled = [f"--{scope}{flag}" for flag in flags for scope in ("", "host_")]
        is_known = launcher.major(self.version.result.version) >= 4
        return [flag for flag in spelled if is_known or not flag.startswith("--host_action_env")]

    def _cache_flags(self) -> list[str]:
        table = self._table
        values = {
            "disk_cache": table.disk_cache and self._project.path(table.disk_cache),
            "remote_cache": table.remote_cache,
            "remote_executor": table.remote_executor,
        }
        return [f"--{name}={value}" for name, value in values.items() if value]
