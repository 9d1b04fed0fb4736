"""The flags for `bazel build` in one workspace."""

import re
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.api import Context, World, digest_of
from opbuild.model import Code, Failure, TensorFlow
from opbuild.steps.toolchain.bazel import BazelStep
from opbuild.steps.toolchain.bazel_setup import BazelSetup
from opbuild.tf import compilers, versions
from opbuild.tf.tree import SourceTree
from opbuild.tools.bazel import flags, launcher
from opbuild.tools.bazel.rcfiles import RcOptions
from opbuild.tools.cxx import cpu
from opbuild.tools.cxx.cpu import CpuLevel
from opbuild.tools.cxx.flags import named_files


@dataclass(frozen=True)
class BuildFlags:
    setup: BazelSetup
    bazel_step: BazelStep

    def words(
        self, context: Context, tensorflow: TensorFlow | None, *, assume_configured: bool
    ) -> list[str]:
        """Return all flags. The user's flags come last, so they override opbuild's."""
        build_flags = []
        tree = SourceTree(self.setup.folder, context.world)
        if self.setup.is_tree:
            build_flags += self._tree_flags(context, assume_configured=assume_configured)
        elif self.setup.config.bazel.cc and tree.has_hermetic_compiler:
            build_flags.append(f"--config={compilers.LOCAL_CONFIG}")
        variables = self.repository_variables(context, tensorflow)
        build_flags += [f"--repo_env={name}={value}" for name, value in variables.items()]
        build_flags += [
            *self._compiler_flags(context, tensorflow),
            *self._cache_flags(context.world),
            *self.setup.config.bazel.flags,
        ]
        return build_flags

    def repository_variables(
        self, context: Context, tensorflow: TensorFlow | None
    ) -> dict[str, str]:
        """Return the environment variables for Bazel's repository rules."""
        # A tree with hermetic Python ignores the Python that configure.py was given.
        python = self.setup.python.planned().short_version
        variables = {"TF_PYTHON_VERSION": python, "HERMETIC_PYTHON_VERSION": python}
        if self.setup.config.bazel.cc:
            variables["CC"] = str(self.setup.compiler.program(context))
        if self.setup.is_tree:
            return variables | self.setup.tree_options(context).repository_variables()
        variables["TF_NEED_CUDA"] = str(int(self.setup.config.cuda.enabled))
        if tensorflow:
            variables |= versions.workspace_variables(tensorflow)
        return variables

    def _tree_flags(self, context: Context, *, assume_configured: bool) -> list[str]:
        """Return the flags that apply only to the tree that TensorFlow is built from."""
        options, compiler = self.setup.tree_options(context), context.result(self.setup.compiler)
        configs = options.configs(assume_configured=assume_configured)
        words = [f"--config={name}" for name in configs]
        words += options.toolchain_flags()
        words += compilers.xnnpack_defines(compiler.lacking)
        if compiler.has_strict_lld and self._links_with_lld(context):
            # The version scripts of TensorFlow's Python extensions name undefined symbols.
            words += [f"--{scope}linkopt=-Wl,--undefined-version" for scope in ("", "host_")]
        return words

    def _links_with_lld(self, context: Context) -> bool:
        """Return whether Bazel links with lld if lld is installed. Bazel 5 and later prefer it."""
        options = compilers.build_options(
            SourceTree(self.setup.folder, context.world), self.setup.config, is_source=True
        )
        chosen = [flag for flag in flags.values(options, "linkopt") if flag.startswith("-fuse-ld=")]
        if chosen:
            return "lld" in chosen[-1]
        if self.setup.config.cuda.enabled:  # With CUDA, only the `cuda_clang` config selects lld.
            return context.result(self.setup.compiler).toolchain.is_clang
        return launcher.major(context.result(self.bazel_step).version) >= 5

    def _compiler_flags(self, context: Context, tensorflow: TensorFlow | None) -> list[str]:
        """Return target and host flags, since TensorFlow's wrapper generators link the ops too."""
        compiler = context.result(self.setup.compiler)
        words = []
        if not compiler.is_hermetic:
            words.append(f"--action_env=OPBUILD_TOOLCHAIN={compiler.digest}")
            if launcher.major(context.result(self.bazel_step).version) >= 4:
                words.append(f"--host_action_env=OPBUILD_TOOLCHAIN={compiler.digest}")
        if tensorflow and not self.setup.is_tree:  # Bazel would miss a replaced TensorFlow.
            digest = self.setup.python.package_digest(tensorflow.folder)
            words.append(f"--action_env=OPBUILD_TENSORFLOW={digest}")
        if named := self._files_in_flags(context.world):  # Bazel would miss edits to these files.
            digest = digest_of(list(context.world.files(named).digests.values()))
            words.append(f"--action_env=OPBUILD_FILES={digest}")
        abi = self.setup.config.build.cxx11_abi
        if abi is None and tensorflow and not self.setup.is_tree:
            abi = tensorflow.cxx11_abi
        if abi is not None:
            macro = f"-D_GLIBCXX_USE_CXX11_ABI={abi}"
            words += [f"--cxxopt={macro}", f"--host_cxxopt={macro}"]
        return words + self._cpu_flags(compiler.cpu)

    def _files_in_flags(self, world: World) -> list[Path]:
        """Return the files that the user's compiler and linker flags name by absolute paths."""
        kinds = ("copt", "cxxopt", "conlyopt", "linkopt")
        words = list(flags.values(self.setup.config.bazel.flags, *kinds))
        return [path for path in named_files(words, world) if str(path) in " ".join(words)]

    def _cpu_flags(self, level: CpuLevel | None) -> list[str]:
        """Return CPU flags for the target only. The build's host tools do not need to be fast."""
        if not level:
            return []
        if not level.expansion:
            return [f"--copt={flag}" for flag in level.flags]
        if not self.setup.config.bazel.remote_executor:
            # Without the variable, a shared cache could return code for a different processor.
            return [f"--copt=-march={cpu.NATIVE}", f"--action_env=OPBUILD_CPU={level.expansion}"]
        if not (spelled_out := cpu.native_flags_for_remote()):
            message = (
                "build.cpu is native, but a remote executor would compile for its own processor."
            )
            raise Failure.of(
                Code.CONFIG_INVALID, message, "Set build.cpu to this processor's -march name."
            )
        return [f"--copt={flag}" for flag in spelled_out]

    def _cache_flags(self, world: World) -> list[str]:
        values = {
            "disk_cache": self.setup.layout.optional_path(self.setup.config.bazel.disk_cache),
            "remote_cache": self.setup.config.bazel.remote_cache,
            "remote_executor": self.setup.config.bazel.remote_executor,
        }
        words = [f"--{name}={value}" for name, value in values.items() if value]
        runs_remotely = self.setup.config.bazel.remote_executor and not self.setup.is_offline
        if runs_remotely and self._rc_keeps_actions_local(world):
            words.append("--spawn_strategy=remote,worker,local")
        return words

    def _rc_keeps_actions_local(self, world: World) -> bool:
        """Return whether .bazelrc's spawn strategy lacks `remote`, as TensorFlow's always does."""
        strategies = flags.values(RcOptions(self.setup.folder, world).of_build(), "spawn_strategy")
        return any(not re.search("remote|dynamic", strategy) for strategy in strategies)
