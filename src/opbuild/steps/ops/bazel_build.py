"""Bazel's build of a target: a part of `op:NAME`, whose record is what a replay starts from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.engine import freshness
from opbuild.engine.api import Context, Discovered, Job, Key, Outcome, Snapshot, Step
from opbuild.project.library import TargetLibrary
from opbuild.steps.ops.baseline import Baseline, NotReplayableError, capture
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tools.bazel.client import Bazel


@dataclass(frozen=True)
class Edits:
    """All that has changed since Bazel's last build."""

    baseline: Baseline
    files: list[str]
    """The own files that were edited."""
    discovered: Discovered
    """What that build read beyond its key."""


class BazelBuild(Step[Baseline | str]):
    """Has Bazel build a target. Its result is the baseline, or why there is none."""

    is_per_profile = True
    result_type = Baseline | str

    def __init__(
        self,
        library: TargetLibrary,
        workspace: Workspace,
        bazel: Bazel,
        key: Callable[[Context], Key],
        tensorflow_dir: Path,
        keeps_baseline: bool,
    ) -> None:
        """`key` is that of `op:NAME`, which holds all of `tensorflow_dir`."""
        super().__init__(f"baseline:{library.name}")
        self._library = library
        self._workspace = workspace
        self._bazel = bazel
        self._key = key
        self._tensorflow_dir = tensorflow_dir
        self._keeps_baseline = keeps_baseline

    def key(self, context: Context) -> Key:
        return self._key(context)

    def run(self, job: Job) -> Outcome[Baseline | str]:
        label = self._library.label
        built, discovered = self._workspace.build(job, self._bazel, label, [self._tensorflow_dir])
        library = self._only_library(built.outputs)
        has_changed = job.gate.copy(library, self._library.binary, mode=0o755)
        result: Baseline | str = discovered.incomplete or "none was kept"
        if self._keeps_baseline and not discovered.incomplete:
            job.world.invalidate()
            try:
                notes_dir = self._library.layout.notes_dir
                result = capture(self._bazel, label, library, built.options, notes_dir, job)
            except NotReplayableError as reason:
                result = str(reason)
        return Outcome(result, discovered, changed_nothing=not has_changed and not job.actions)

    def edits_since(self, context: Context) -> Edits:
        """Return the edits since the last build. Raise if any other input has changed."""
        record, last = context.record(self), context.last_outcome(self)
        if not (record and last):
            raise NotReplayableError("Bazel has not built it here yet")
        if isinstance(last.result, str):
            raise NotReplayableError(last.result)
        key = self.key(context)
        present = set(last.result.own_files) & key.files.digests.keys() & record.files.keys()
        edited = [name for name in present if key.files.digests[name] != record.files[name]]
        unedited = key.files | Snapshot({name: record.files[name] for name in edited})
        if change := freshness.changed_inputs(record, replace(key, files=unedited), context.world):
            raise NotReplayableError(change)
        return Edits(last.result, edited, last.discovered)

    def _only_library(self, built: list[Path]) -> Path:
        label = self._library.label
        libraries = [path for path in built if ".so" in path.suffixes]
        named = [path for path in libraries if label.endswith(path.name)]
        candidates = named or libraries
        if len(candidates) != 1:
            made = ", ".join(path.name for path in built) or "nothing"
            raise self._library.invalid(
                "target",
                f"{label} makes {made}, where one shared library was expected.",
                "Name the op's tf_custom_op_library rule.",
            )
        return candidates[0]
