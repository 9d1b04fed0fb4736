"""`op:NAME` for a `target`: Bazel builds it, in the tree or in the user's own workspace."""

from collections.abc import Callable
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.digests import Snapshot
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.model.build_record import record_path
from opbuild.steps import build_record
from opbuild.steps.library import Library
from opbuild.steps.project import Project
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tools.bazel import client as bazel


class TargetStep(Step[None]):
    shareable = True

    def __init__(
        self,
        project: Project,
        library: Library,
        workspace: Workspace,
        tensorflow: TensorFlowStep,
        on_work: Callable[[Job], None],
    ) -> None:
        super().__init__(f"op:{library.name}", [tensorflow, *workspace.tools], library.name)
        self._project = project
        self._library = library
        self._workspace = workspace
        self._tensorflow = tensorflow
        self._on_work = on_work
        self._target = library.table.target or ""

    def key(self, context: Context) -> Key:
        project, library = self._project, self._library
        library.check_outputs()
        settings = {
            "the installed TensorFlow": self._tensorflow.result.digest,
            "the target": self._target,
            "the output": project.world.name(library.path),
        }
        return self._workspace.key() | Key(settings) | self._sources()

    def may_write(self, path: Path) -> bool:
        return path in (self._library.path, record_path(self._library.path))

    def run(self, job: Job) -> Outcome[None]:
        self._on_work(job)
        outputs = self._workspace.build(self._target, job)
        libraries = [path for path in outputs if ".so" in path.suffixes]
        named = [path for path in libraries if self._target.endswith(path.name)]
        if len(found := named or libraries) != 1:
            made = ", ".join(path.name for path in outputs) or "nothing"
            raise self._library.invalid(
                "target",
                f"{self._target} makes {made}, where one shared library was expected.",
                "Name the op's tf_custom_op_library rule.",
            )
        files.publish(found[0], self._library.path)
        sources, path = self._sources(), self._library.path
        inputs = sources.settings | sources.files.digests
        record = self._workspace.record(self._target, path, self._tensorflow.built_for(job), inputs)
        return Outcome(None, outputs=build_record.write(self._project, path, record))

    def _sources(self) -> Key:
        """The op's own files, and a digest for each other tree that Bazel reads."""
        project, trees, own = self._project, {}, Snapshot()
        if project.tree:
            tree, ownership = project.workspace_files(project.tree.root), project.ownership()
            trees["TensorFlow's source"] = tree.without(ownership.op_owned).digest
            own = tree.only(ownership.inputs_of(project.tree_op(self._library)))
        if self._library.workspace:
            own = project.workspace_files(self._workspace.folder)
            for folder in bazel.local_repositories(self._workspace.folder):
                if not folder.is_relative_to(self._workspace.folder):
                    name = f"the repository {folder.name}"
                    trees[name] = trees.get(name, "") + project.workspace_files(folder).digest
        return Key(trees, own)
