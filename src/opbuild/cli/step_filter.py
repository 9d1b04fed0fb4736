"""Which steps get a line: those that serve the user. The rest are kept for -v."""

from collections.abc import Sequence
from enum import Enum, auto

from opbuild.model.report import State, StepReport


class StepFilter(Enum):
    """What a command says about its steps."""

    NONE = auto()
    """Nothing, as in `doctor`."""
    WORK = auto()
    """What was done, as in `all`."""
    STATES = auto()
    """Each step's state, as in `status`."""

    def shows(self, step: StepReport) -> bool:
        """Return whether a step gets a line when it ends, without -v."""
        if self is StepFilter.NONE:
            return False
        if step.state is State.FAILED:
            return True
        if step.is_bookkeeping:
            return False
        return self is StepFilter.STATES or step.state in (State.RAN, State.RESTORED)

    def shows_at_end(self, steps: Sequence[StepReport]) -> list[StepReport]:
        """Return the stale bookkeeping steps, if nothing else says why `status --check` fails."""
        stale = [step for step in steps if step.state is State.STALE]
        if self is StepFilter.STATES and all(step.is_bookkeeping for step in stale):
            return stale
        return []
