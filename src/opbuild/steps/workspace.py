"""The one way in which Bazel is called in a workspace, by every step and by `opbuild bazel`."""

import os
import shlex
from pathlib import Path
from typing import Any

from opbuild.diagnose.build_output import tool_failure
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.facts import Interpreter
from opbuild.steps.project import Project
from opbuild.steps.toolchain import BazelCompilerStep, BazelVersionStep
from opbuild.tf import configure
from opbuild.tools import bazel
from opbuild.tools.bazel import Bazel
from opbuild.tools.includes import flag_values

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


class Workspace:
    def __init__(self, project: Project, folder: Path, cc: BazelCompilerStep) -> None:
        self.folder = folder
        self.cc = cc
        self.version = BazelVersionStep(project, folder)
        self._project = project
        self._table = project.config.bazel
        self._tree = project.tree if project.tree and project.tree.root == folder else None

    @property
    def tools(self) -> list[Step[Any]]:
        return [self.version, self.cc]

    def key(self) -> Key:
        """What changes Bazel's results, beside the workspace's files: not RAM, jobs or caches."""
        abi = self._project.config.build.cxx11_abi
        settings = {
            **({} if abi is None else {"cxx11_abi": str(abi)}),
            "Bazel": self.version.result,
            "Bazel's compiler": self.cc.result.digest,
            "Python": self._python().short_version,
            "bazel.configs": shlex.join(self._configs()),
            "bazel.flags": shlex.join(self._table.flags),
            **bazel.influential_environment(),
        }
        rc_files = [
            name.lstrip("=") for name in flag_values(self._table.startup_flags, "--bazelrc")
        ]
        return Key(settings, self._project.digests.files(self.folder / name for name in rc_files))

    def bazel(self) -> Bazel:
        python = self._python()
        variables = {
            # A tree with hermetic Python takes no notice of what configure was told.
            "TF_PYTHON_VERSION": python.short_version,
            "HERMETIC_PYTHON_VERSION": python.short_version,
            **({"CC": self.cc.compiler.argv[0]} if self._table.cc else {}),
        }
        flags = [
            *(f"--config={name}" for name in self._configs()),
            *(f"--repo_env={name}={value}" for name, value in variables.items()),
            *self._compiler_flags(),
            *self._cache_flags(),
            *self._table.flags,
        ]
        return self._with(self.version.result, flags, self.environment() | variables)

    def environment(self) -> dict[str, str | None]:
        """The same in every shell: a change of PATH would make Bazel run its actions again."""
        programs = [self._python().executable, Path(self.cc.compiler.argv[0]), self.version.program]
        folders = dict.fromkeys([*(str(program.parent) for program in programs), *_SYSTEM_PATH])
        return configure.without_ambient_settings() | {"PATH": os.pathsep.join(folders)}

    def build(self, target: str, job: Job) -> list[Path]:
        built = self.bazel().build(target, job)
        if not built.completed.ok:
            raise Failure(tool_failure(f"Building {target}", built.completed))
        return built.outputs

    def clean(self, job: Job) -> None:
        done = self._with("", [], self.environment()).run(["clean"], job)
        if not done.ok:
            raise Failure(tool_failure("bazel clean", done))

    def _with(self, version: str, flags: list[str], env: dict[str, str | None]) -> Bazel:
        budget, startup = self._project.budget, self._table.startup_flags
        return Bazel(self.version.program, version, self.folder, budget, startup, flags, env)

    def _python(self) -> Interpreter:
        venv = self._project.venv
        unmade = venv and not venv.python.exists()
        return self._project.base_python if unmade else self._project.python()

    def _configs(self) -> list[str]:
        if not self._tree:
            return []
        if "configs" in self._table.model_fields_set:
            return self._table.configs
        # Only configure defines the default, `opt`.
        return [name for name in self._table.configs if self._tree.defines_config(name)]

    def _compiler_flags(self) -> list[str]:
        flags = [f"action_env=OPBUILD_TOOLCHAIN={self.cc.result.digest}"]
        if (abi := self._project.config.build.cxx11_abi) is not None:
            flags.append(f"cxxopt=-D_GLIBCXX_USE_CXX11_ABI={abi}")
        # TensorFlow's wrapper generators link the ops too, and are built as host tools.
        return [f"--{scope}{flag}" for flag in flags for scope in ("", "host_")]

    def _cache_flags(self) -> list[str]:
        table = self._table
        values = {
            "disk_cache": table.disk_cache and self._project.path(table.disk_cache),
            "remote_cache": table.remote_cache,
            "remote_executor": table.remote_executor,
        }
        return [f"--{name}={value}" for name, value in values.items() if value]
