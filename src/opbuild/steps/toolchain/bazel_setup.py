"""The settings from which every Bazel command is built."""

from dataclasses import dataclass
from pathlib import Path

from opbuild.config.schema import Config
from opbuild.engine.api import Context
from opbuild.project.layout import Layout
from opbuild.project.python import TargetPython
from opbuild.project.workspace_files import WorkspaceFiles
from opbuild.steps.toolchain.bazel_compiler import BazelCompilerStep
from opbuild.tf import cuda
from opbuild.tf.build_options import BuildOptions
from opbuild.tf.tree import SourceTree
from opbuild.tools.cxx.nvcc import Toolkit
from opbuild.tools.machine import Budget


@dataclass(frozen=True)
class BazelSetup:
    """One workspace's folder and compiler, with the project's settings."""

    folder: Path
    config: Config
    layout: Layout
    python: TargetPython
    budget: Budget
    compiler: BazelCompilerStep
    files: WorkspaceFiles
    tree: SourceTree | None
    is_offline: bool

    @property
    def is_tree(self) -> bool:
        return self.tree is not None and self.tree.root == self.folder

    def tree_options(self, context: Context) -> BuildOptions:
        """Return the options for configuring and building the TensorFlow source tree."""
        table = self.config.cuda
        assert self.tree
        cuda_folders = []
        if table.enabled and not self.tree.has_hermetic_cuda:
            toolkit = Toolkit.find(self.layout.optional_path(table.path), context.world)
            cudnn = self.layout.optional_path(table.cudnn_path)
            cuda_folders = cuda.search_folders(toolkit.home, cudnn)
        return BuildOptions(
            self.tree,
            self.config,
            self.python.planned(),
            self.compiler.program(context),
            context.result(self.compiler).toolchain.is_clang,
            cuda_folders,
        )
