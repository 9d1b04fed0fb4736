"""`op:NAME` for a `target`: Bazel builds it, in the tree or in the user's own workspace."""

from dataclasses import replace

from opbuild.diagnose.install import tree_mismatch
from opbuild.engine.api import Context, Discovered, Job, Key, Outcome, Snapshot, Step
from opbuild.engine.execution import force_run_part
from opbuild.model import Failure, TensorFlow
from opbuild.model.build_record import TREE_INPUT, BuiltFor
from opbuild.project import build_record
from opbuild.project.library import TargetLibrary
from opbuild.project.workspace_files import TreeFiles
from opbuild.steps.ops.baseline import BazelBuild, NotReplayableError
from opbuild.steps.ops.pch.precompiled import is_in_ci
from opbuild.steps.ops.replay import CompileError, Replay
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tools import git
from opbuild.tools.bazel import flags
from opbuild.tools.bazel.client import Bazel
from opbuild.tools.cxx import sourcefile


class TargetStep(Step[None]):
    is_per_profile = True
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
        self._package = library.label.partition("//")[2].partition(":")[0]
        self._library = library
        self._tree_files = tree_files
        self._tensorflow = tensorflow

    def bazel(
        self, context: Context, tensorflow: TensorFlow | None, *, assume_configured: bool = False
    ) -> Bazel:
        """Return the workspace's Bazel, with the profile's flags for this library's sources only.

        The commands of all other actions stay the same, so changing the profile does not rebuild
        them.
        """
        bazel = self.workspace.bazel(context, tensorflow, assume_configured=assume_configured)
        copts = self._library.layout.profile.compiler_flags
        if not copts:
            return bazel
        own = [flags.per_file_copt(self._own_code(), copts), "--strip=never"]
        return replace(bazel, build_flags=[*bazel.build_flags, *own])

    def key(self, context: Context) -> Key:
        tensorflow = context.result(self._tensorflow)
        bazel = self.bazel(context, tensorflow.facts)
        key = self.workspace.key(context, bazel, self.label)
        key.add("tensorflow", tensorflow.digest, label="the installed TensorFlow")
        key.add("output", context.world.name(self._library.path), label="the output")
        if self._tree_files:
            key.add_folder("tree", self._tree_files.of_wheel(), label=TREE_INPUT)
        key.add_files(self._own_files())
        return key

    def run(self, job: Job) -> Outcome[None]:
        tensorflow = job.result(self._tensorflow).facts
        bazel = self.bazel(job, tensorflow)
        inputs = self._listed_inputs()
        keeps_baseline = job.allows_shortcuts and not is_in_ci(job)
        build = BazelBuild(
            self._library, self.workspace, bazel, self.key, tensorflow.folder, keeps_baseline
        )
        replayed = None
        if keeps_baseline and not job.is_forced:
            replayed = self._replay(build, bazel, job)
        if replayed:
            outcome, repositories = replayed
        else:
            built = force_run_part(job, build) if keeps_baseline else build.run(job)
            outcome = Outcome(None, built.discovered, changed_nothing=built.changed_nothing)
            repositories = _repository_digests(built.discovered, job)

        path = self._library.path
        record = self.workspace.record(job, bazel, self.label, path, self._built_for(job))
        build_record.write(path, replace(record, inputs=inputs | repositories), job.gate)
        return outcome

    def _replay(
        self, build: BazelBuild, bazel: Bazel, job: Job
    ) -> tuple[Outcome[None], dict[str, str]] | None:
        """Build without Bazel if only the target's `srcs` changed. Otherwise return None.

        Return the outcome, and the digests that the external repositories had before the replay.
        """
        try:
            edits = build.edits_since(job)
            repositories = _repository_digests(edits.discovered, job)
            compiler = job.result(self.workspace.compiler)
            replay = Replay(self._library, edits.baseline, compiler, bazel.command([]).environment)
            replay.build(edits.files, job)
            edits.check_own_files(self._library.workspace, job.world)
        except CompileError as error:
            raise Failure(*self.workspace.explain(job, self.label, error.action)) from error
        except (NotReplayableError, Failure, OSError) as reason:
            job.note(f"# no replay: {reason}")
            return None
        outcome = Outcome(
            None,
            edits.discovered,
            remark="replayed Bazel's commands",
            shortcut="it was made by a replay of Bazel's commands",
            checked_inputs=edits.inputs,
        )
        return outcome, repositories

    def _built_for(self, context: Context) -> BuiltFor:
        """Describe the installed TensorFlow, or the workspace if it is another version's source."""
        installed, tree = self._tensorflow.built_for(context), self.workspace.tree
        if not (self._library.has_own_workspace and tree_mismatch(tree, installed.version)):
            return installed
        return BuiltFor(str(tree.version), git.head(tree.root, context.world), installed.cxx11_abi)

    def _own_code(self) -> list[str]:
        """Return the label prefixes or the paths that select only this library's sources."""
        if not self._library.has_own_workspace:
            return sorted(filter(sourcefile.is_cxx, self._own_files().digests))
        if self.workspace.tree.defect():  # The workspace is not a TensorFlow source tree.
            return ["//"]
        return [f"//{self._package}:"]

    def _own_files(self) -> Snapshot:
        """Return the files of the user's workspace, or the op's files in TensorFlow's tree."""
        if self._tree_files and not self._library.has_own_workspace:
            return self._tree_files.of_op(self._library)
        return self.workspace.source_files()

    def _listed_inputs(self) -> dict[str, str]:
        """Return the digests of the op's input files, for its build record."""
        files = self._own_files()
        listed = {}
        if self._tree_files:
            listed[TREE_INPUT] = self._tree_files.of_wheel().digest
        if not self._library.has_own_workspace:
            return listed | files.digests
        listed["the workspace"] = files.digest
        # List only the target's package, since the workspace may be a whole TensorFlow tree.
        for name, digest in files.digests.items():
            if not self._package or name.startswith(f"{self._package}/"):
                listed[name] = digest
        return listed


def _repository_digests(discovered: Discovered, context: Context) -> dict[str, str]:
    """Return the digest of each repository outside the workspace, for the build record."""
    return {folder.label: context.world.folder_digest(folder) for folder in discovered.folders}
