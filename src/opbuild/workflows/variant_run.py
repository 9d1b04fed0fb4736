"""One variant's part of a run."""

from dataclasses import dataclass

from opbuild.engine.api import Context
from opbuild.project.opening import Project
from opbuild.steps.plan import Plan


@dataclass(frozen=True, eq=False)
class VariantRun:
    project: Project
    plan: Plan
    context: Context

    @property
    def name(self) -> str | None:
        """None for the config as it stands."""
        return self.context.variant

    @property
    def has_tensorflow(self) -> bool:
        """Whether TensorFlow can be had without building a wheel."""
        return not self.plan.wheel or bool(self.context.last_outcome(self.plan.wheel))

    def shares_files_with(self, other: "VariantRun") -> bool:
        """Return whether the two build in one Bazel workspace, or generate the same file."""
        ours, theirs = self.project, other.project
        written = {*ours.workspaces, *ours.scope.generated}
        return not written.isdisjoint([*theirs.workspaces, *theirs.scope.generated])

    def note(self, text: str) -> str:
        """Return a line for the report, with the variant's name before it."""
        if self.name:
            return f"{self.name}: {text}"
        return text
