"""The project, plan and context of one variant during a run."""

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
        """The variant's name, or None for the base config."""
        return self.context.variant

    @property
    def has_tensorflow(self) -> bool:
        """Whether TensorFlow is available without building it from source first."""
        return not self.plan.wheel or bool(self.context.last_outcome(self.plan.wheel))

    def shares_files_with(self, other: "VariantRun") -> bool:
        """Return whether both variants use the same Bazel workspace or generate the same file."""
        ours, theirs = self.project, other.project
        written = {*ours.workspaces, *ours.scope.generated}
        return not written.isdisjoint([*theirs.workspaces, *theirs.scope.generated])

    def note(self, text: str) -> str:
        """Prefix a report line with the variant's name, if there is one."""
        if self.name:
            return f"{self.name}: {text}"
        return text
