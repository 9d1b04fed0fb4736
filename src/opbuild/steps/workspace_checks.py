"""Quick checks for problems that would otherwise appear during or after a Bazel build."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace

from opbuild.config.schema import Config
from opbuild.diagnose.compiler import (
    capabilities_beyond_clang,
    capabilities_beyond_cuda,
    known_conflict,
    lacking_flags,
    lacking_linker,
)
from opbuild.diagnose.install import flag_contradicts_abi, tree_mismatch
from opbuild.diagnose.resources import disk_for_bazel, output_base_low
from opbuild.engine.api import Check, Context, Job, Key, Outcome, Step
from opbuild.model import Finding
from opbuild.project.python import TargetPython
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tf import compiler_flags, compilers, cuda
from opbuild.tf.compiler_flags import CompilerFlags
from opbuild.tf.tree import SourceTree
from opbuild.tools.bazel import launcher
from opbuild.tools.cxx.compiler import Compiler, finds_linker, refused_flags


class WorkspaceCheck(Check[None]):
    """Checks the free disk space for Bazel, and a TensorFlow tree's compiler and version."""

    def __init__(
        self, workspace: Workspace, config: Config, source_tree: SourceTree | None
    ) -> None:
        """`source_tree` is the tree that TensorFlow is built from, or None if it is not built."""
        super().__init__(f"preflight:{workspace.bazel_step.name}", [workspace.compiler])
        self._workspace = workspace
        self._config = config
        self._source_tree = source_tree

    def evaluate(self, context: Context) -> Outcome[None]:
        findings = [*self._disk(context), *self._compiler(context), *self._version()]
        findings += self._capabilities(context)
        return Outcome(None, findings=findings)

    def _disk(self, context: Context) -> list[Finding]:
        workspace = self._workspace
        startup_flags = self._config.bazel.startup_flags
        folder = launcher.output_root(workspace.folder, startup_flags, context.world)
        existing = next(path for path in (folder, *folder.parents) if context.world.exists(path))
        wanted = disk_for_bazel(for_wheel=workspace.is_tree)
        return list(output_base_low(folder, context.world.free_disk(existing, wanted), wanted))

    def _version(self) -> list[Finding]:
        """Warn if this workspace has a different TensorFlow version than the source tree."""
        source = self._source_tree
        if not (source and source.version):
            return []
        if mismatch := tree_mismatch(self._workspace.tree, source.version):
            return [mismatch.as_warning()]
        return []

    def _compiler(self, context: Context) -> list[Finding]:
        compiler = context.result(self._workspace.compiler)
        if compiler.is_hermetic:
            return []
        return list(known_conflict(compiler.toolchain, self._workspace.tree))

    def _capabilities(self, context: Context) -> list[Finding]:
        """Return an error if the tree's CUDA compiler does not support a configured GPU."""
        workspace, config = self._workspace, self._config
        if not (workspace.is_tree and config.cuda.enabled):
            return []
        options, capabilities = workspace.tree_options(context), config.cuda.compute_capabilities
        version = compilers.cuda_version(options.tree, config)
        if version and (unknown := cuda.unknown_to_nvcc(version, capabilities)):
            return [capabilities_beyond_cuda(version, unknown)]
        toolchain = context.result(workspace.compiler).toolchain
        unknown = cuda.unknown_to_clang(toolchain.major, capabilities)
        if unknown and options.compiles_cuda_with_clang:
            return [capabilities_beyond_clang(toolchain, unknown, is_local=bool(options.compiler))]
        return []


class TreeFlagsStep(Step[None]):
    """`flags:bazel`: checks that the compiler accepts the flags of a TensorFlow tree's build.

    Only a success is cached, so the next run notices when the user has fixed a failure.
    """

    is_bookkeeping = True
    shareable = True

    def __init__(self, workspace: Workspace, config: Config, python: TargetPython) -> None:
        super().__init__(f"flags:{workspace.bazel_step.name}", workspace.tools)
        self._workspace = workspace
        self._config = config
        self._python = python

    def key(self, context: Context) -> Key:
        flags = self._flags(context)
        identity = context.result(self._workspace.compiler)
        key = Key()
        key.add("compiler", identity.digest, label="Bazel's compiler")
        key.add("flags", shlex.join(flags.compiling), label="the tree's compiler flags")
        if flags.linker:
            key.add("linker", f"{flags.linker} {identity.linker_digest}", label="the linker")
        return key

    def run(self, job: Job) -> Outcome[None]:
        flags, compiler = self._flags(job), self._compiler(job)
        if not compiler:
            return Outcome(None)
        findings = []
        if flags.linker and not finds_linker(compiler, flags.linker, job.run):
            findings.append(lacking_linker(compiler.argv[0], flags.linker))
        with job.scratch() as scratch:
            if refused := refused_flags(compiler, flags.compiling, job.run, scratch):
                findings.append(lacking_flags(compiler.argv[0], refused))
        return Outcome(None, findings=findings)

    def _flags(self, context: Context) -> CompilerFlags:
        tree, config = self._workspace.tree, self._config
        identity = context.result(self._workspace.compiler)
        if identity.is_hermetic:
            return CompilerFlags()
        if self._workspace.is_tree:
            is_clang = identity.toolchain.is_clang
            flags = compiler_flags.of_source(tree, config, identity.cpu_flags, is_clang=is_clang)
        else:
            flags = compiler_flags.of_workspace(tree, config, identity.cpu_flags)
        if context.world.variable("BAZEL_LINKOPTS"):  # Its flags may give the linker's location.
            return replace(flags, linker=None)
        return flags

    def _compiler(self, context: Context) -> Compiler | None:
        """Return the compiler with Bazel's PATH, or None if the tree downloads its compiler."""
        program = self._workspace.compiler.program(context)
        if not program:
            return None
        folders = [
            str(self._python.executable.parent),
            self._workspace.compiler.search_path(context),
            str(context.result(self._workspace.bazel_step).program.parent),
        ]
        return Compiler((str(program),), os.pathsep.join(folders))


class InstalledCheck(Check[None]):
    """Checks that the user's own Bazel workspace matches the installed TensorFlow."""

    def __init__(
        self, workspace: Workspace, tensorflow: TensorFlowStep, bazel_flags: Sequence[str]
    ) -> None:
        super().__init__(f"installed:{workspace.bazel_step.name}", [tensorflow])
        self._workspace = workspace
        self._tensorflow = tensorflow
        self._bazel_flags = bazel_flags

    def evaluate(self, context: Context) -> Outcome[None]:
        facts = context.result(self._tensorflow).facts
        findings = list(flag_contradicts_abi(self._bazel_flags, facts))
        if mismatch := tree_mismatch(self._workspace.tree, facts.version):
            findings.append(mismatch.as_warning())
        return Outcome(None, findings=findings)
