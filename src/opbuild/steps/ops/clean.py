"""`clean`: remove the outputs of ops that are no longer in the config."""

import threading
from collections.abc import Collection, Sequence
from pathlib import Path

from opbuild.engine.api import Context, Job, Key, Outcome, Step
from opbuild.engine.freshness import summarise
from opbuild.engine.records import file_name
from opbuild.model import Profile
from opbuild.project import outputs
from opbuild.project.layout import Layout
from opbuild.steps.ops.pch.header import PchCache
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tf import configure

_REMOVING = threading.Lock()
"""Each variant has its own `CleanStep`, and all of them would remove the same files."""


class CleanStep(Step[None]):
    """Removes unused outputs. With --clean it also runs `bazel clean`, so Bazel must be ready."""

    is_bookkeeping = True  # It announces each file that it removes.

    def __init__(
        self,
        layout: Layout,
        compiled: Collection[str],
        wanted: Collection[Path] | None,
        workspaces: Sequence[Workspace],
    ) -> None:
        """Keep the objects of the `compiled` libraries, and the `wanted` outputs (all if None)."""
        super().__init__("clean")
        self._layout = layout
        self._compiled = compiled
        self._wanted = wanted
        self._workspaces = workspaces

    def key(self, context: Context) -> Key:
        return Key()

    def drift(self, context: Context, result: None) -> str | None:
        names = [context.world.name(path) for path in self._leftovers(context)]
        if not names:
            return None
        return f"no op makes {summarise(names)} any more"

    def run(self, job: Job) -> Outcome[None]:
        config = self._layout.config_file.name
        with _REMOVING:
            removed = outputs.remove_made(self._leftovers(job), job.gate)
            outputs.remove_empty_folders(removed, self._layout)
        for path in removed:
            job.note(f"removed {path}")
            job.announce(f"Removed {job.world.name(path)}: no op in {config} makes it any more.")
        declared = set(map(file_name, self._compiled))
        for profile in Profile:
            for folder in self._layout.in_profile(profile).objects_dir.glob("*"):
                if folder.name not in declared:
                    job.gate.remove(folder)
        if job.is_forced:
            PchCache(self._layout.pch_dir).erase(job.gate)
            for workspace in self._workspaces:
                workspace.clean(job)
        return Outcome(None)

    def _leftovers(self, context: Context) -> list[Path]:
        """Return the op outputs that opbuild made earlier and that the config no longer needs."""
        if self._wanted is None:
            return []
        wheel_dirs = [layout.wheels_dir for layout in self._layout.all_layouts]
        leftovers = []
        for path, entry in context.state.gate.made.items():
            is_tensorflows = configure.is_output(path) or path.parent in wheel_dirs
            if not (path in self._wanted or entry.is_one_off or is_tensorflows):
                leftovers.append(path)
        return leftovers
