"""`flags:bazel`: trying the flags of a TensorFlow tree's build on the compiler."""

import os
import shlex
from dataclasses import replace

from opbuild.config.schema import Config
from opbuild.diagnose.compiler import lacking_flags, lacking_linker
from opbuild.engine.api import Context, Job, Key, Outcome, Step
from opbuild.project.python import TargetPython
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tf import compiler_flags
from opbuild.tf.compiler_flags import CompilerFlags
from opbuild.tools.cxx.compiler import Compiler, finds_linker, refused_flags


class TreeFlagsStep(Step[None]):
    """Tries the tree's flags. Only a pass is remembered, so the next run sees a cure."""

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
        if context.world.variable("BAZEL_LINKOPTS"):  # It may say where the linker is.
            return replace(flags, linker=None)
        return flags

    def _compiler(self, context: Context) -> Compiler | None:
        """Return the compiler, with Bazel's PATH. None where the tree downloads its own."""
        program = self._workspace.compiler.program(context)
        if not program:
            return None
        folders = [
            str(self._python.executable.parent),
            self._workspace.compiler.search_path(context),
            str(context.result(self._workspace.bazel_step).program.parent),
        ]
        return Compiler((str(program),), os.pathsep.join(folders))
