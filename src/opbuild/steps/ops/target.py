"""`op:NAME` for a `target`: Bazel builds it, in the tree or in the user's own workspace."""

from dataclasses import replace
from pathlib import Path

from opbuild.diagnose.install import tree_mismatch
from opbuild.engine.context import Context
from opbuild.engine.digests import Snapshot
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.model.build_record import BuiltFor
from opbuild.project import build_record
from opbuild.project.library import TargetLibrary
from opbuild.project.workspace_files import TreeFiles
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tf.tree import SourceTree
from opbuild.tools import git

_TREE = "TensorFlow's source"


class TargetStep(Step[None]):
    shareable = True

    def __init__(
        self,
        library: TargetLibrary,
        workspace: Workspace,
        tree_files: TreeFiles | None,
        tensorflow: TensorFlowStep,
    ) -> None:
        super().__init__(f"op:{library.name}", [tensorflow, *workspace.tools], library.name)
        self.outputs = [library.binary, library.record]
        self.workspace = workspace
        self.label = library.label
        self._library = library
        self._tree_files = tree_files
        self._tensorflow = tensorflow

    def key(self, context: Context) -> Key:
        tensorflow = context.result(self._tensorflow)
        bazel = self.workspace.bazel(context, tensorflow.facts)
        key = self.workspace.key(context, bazel, self.label)
        key.add("tensorflow", tensorflow.digest, label="the installed TensorFlow")
        key.add("output", context.world.name(self._library.path), label="the output")
        if self._tree_files:
            key.add_folder("tree", self._tree_files.of_wheel(), label=_TREE)
        key.add_files(self._own_files())
        return key

    def run(self, job: Job) -> Outcome[None]:
        library = self._library
        tensorflow = job.result(self._tensorflow).facts
        bazel = self.workspace.bazel(job, tensorflow)
        built, discovered = self.workspace.build(job, bazel, self.label, [tensorflow.folder])
        has_changed = job.gate.copy(self._only_library(built), library.binary, mode=0o755)

        inputs = self._listed_inputs()
        if self._tree_files:
            inputs[_TREE] = self._tree_files.of_wheel().digest
        for folder in discovered.folders:
            inputs[folder.label] = job.world.folder_digest(folder)
        built_for = self._built_for(job)
        record = self.workspace.record(job, bazel, self.label, library.path, built_for)
        build_record.write(library.path, replace(record, inputs=inputs), job.gate)
        return Outcome(None, discovered, changed_nothing=not has_changed and not job.actions)

    def _built_for(self, context: Context) -> BuiltFor:
        """Describe the installed TensorFlow, unless the workspace is the tree of another."""
        installed, tree = self._tensorflow.built_for(context), SourceTree(self.workspace.folder)
        if not (self._library.has_own_workspace and tree_mismatch(tree, installed.version)):
            return installed
        return BuiltFor(str(tree.version), git.head(tree.root, context.world), installed.cxx11_abi)

    def _own_files(self) -> Snapshot:
        """Return the files of the user's workspace, or the op's share of the tree."""
        if self._tree_files and not self._library.has_own_workspace:
            return self._tree_files.of_op(self._library)
        return self.workspace.setup.files.snapshot(self.workspace.folder)

    def _listed_inputs(self) -> dict[str, str]:
        """Return the op's files for its record. A workspace may be a whole TensorFlow tree."""
        files = self._own_files()
        if not self._library.has_own_workspace:
            return dict(files.digests)
        package = self.label.partition("//")[2].partition(":")[0]
        listed = {"the workspace": files.digest}
        for name, digest in files.digests.items():
            if not package or name.startswith(f"{package}/"):
                listed[name] = digest
        return listed

    def _only_library(self, built: list[Path]) -> Path:
        libraries = [path for path in built if ".so" in path.suffixes]
        named = [path for path in libraries if self.label.endswith(path.name)]
        candidates = named or libraries
        if len(candidates) != 1:
            made = ", ".join(path.name for path in built) or "nothing"
            raise self._library.invalid(
                "target",
                f"{self.label} makes {made}, where one shared library was expected.",
                "Name the op's tf_custom_op_library rule.",
            )
        return candidates[0]
