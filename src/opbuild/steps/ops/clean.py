"""`clean`: remove what opbuild made for ops that are no longer declared."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.reasons import summarise
from opbuild.engine.records import file_name
from opbuild.engine.step import Step
from opbuild.steps.project import Project
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tf.configure import is_output


class CleanStep(Step[None]):
    """With --clean it runs Bazel, so the workspaces' tools must be settled first."""

    def __init__(self, project: Project, workspaces: Sequence[Workspace]) -> None:
        super().__init__("clean")
        self._project = project
        self._workspaces = workspaces

    def key(self, context: Context) -> Key:
        return Key()

    def drift(self, context: Context, result: None) -> str | None:
        names = summarise(self._leftovers())
        return f"no op makes {names} any more" if names else None

    def run(self, job: Job) -> Outcome[None]:
        project = self._project
        removed = remove_made(project, self._leftovers())
        for path in removed:
            job.note(f"removed {path}")
        declared = {file_name(name) for name in project.libraries}
        for folder in project.objects_dir.glob("*"):
            if folder.name not in declared:
                files.remove(folder)
        if job.is_forced:
            project.shelf.erase(job.gate)
            for workspace in self._workspaces:
                workspace.clean(job)
        return Outcome(None)

    def _leftovers(self) -> list[str]:
        project = self._project
        made = {project.world.name(path): path for path in project.state.gate.made}
        return [
            n for n, path in made.items() if path not in project.outputs and not is_output(path)
        ]


def remove_made(project: Project, names: Iterable[str]) -> list[Path]:
    """Remove files in the ledger. One that has been changed since is the user's, and stays."""
    made, now = project.state.gate.made, project.world.files(names).digests
    intact = [
        project.world.path(name)
        for name in now
        if now[name] == made[project.world.path(name)].digest
    ]
    for path in intact:
        path.unlink()
        for bytecode in (path.parent / "__pycache__").glob(f"{path.stem}.*.pyc"):
            bytecode.unlink()
            files.remove_if_empty(bytecode.parent)
    project.state.gate.forget(map(project.world.path, now))
    return intact
