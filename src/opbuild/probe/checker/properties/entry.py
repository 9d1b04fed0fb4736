"""The form of an entry in the table of properties."""

from typing import Any, Callable, Dict, FrozenSet, NamedTuple, Optional, Tuple

from ..core.scenario import Call, Scenario
from ..core.signature import Overload, Signature
from ..core.subject import Experiment, Reference, Subject
from ..inputs.trials import Role
from ..inputs.valid import ValidInput

UNSTEADY = "unsteady"
"""The shared cause of all varying results. Hidden state or a wild read fails every comparison."""


class Situation(NamedTuple):
    """What an entry may use to choose the arguments of its test."""

    subject: Subject
    signatures: Dict[str, Signature]
    scenario: Scenario
    valid: ValidInput
    """The typical input that the scenario was derived from."""
    reference: Optional[Reference] = None
    is_fragile: bool = False
    """Whether the op has crashed or left its bounds, so that a large index might do harm."""

    @property
    def signature(self) -> Signature:
        return self.signatures[self.scenario.call.op]

    def accepts(self, call: Call) -> bool:
        return bool(self.subject.accepted(self.scenario.with_call(call)))


def _only_the_scenario(situation: Situation) -> Tuple[Any, ...]:
    return (situation.scenario,)


def _always(signature: Signature, overload: Overload) -> bool:
    return True


class Property(NamedTuple):
    check: str
    """The name under which the report lists this property. Several properties may share one."""
    test: Callable[..., None]
    on: FrozenSet[Role]
    """The scenarios to test for the first overload on each device."""
    on_other_overloads: FrozenSet[Role] = frozenset()
    applies: Callable[[Signature, Overload], bool] = _always
    arguments: Callable[[Situation], Tuple[Any, ...]] = _only_the_scenario
    """Returns the test's arguments, of which the first is a scenario. It may raise `NotTested`."""
    is_essential: bool = True
    """Whether the report may list the check only if this property was tested."""
    shared_cause: str = ""
    """An op gets one finding for each cause. By default, each check is a cause."""
    compares: bool = False
    """Whether the test would be misled by results that vary because of another fault."""
    is_a_precondition: bool = False
    """Whether the later properties are meaningless for a scenario on which this one fails."""
    can_shrink: bool = True
    tries: int = 1
    """How often to run the test to reproduce a fault that depends on chance."""
    needs_idle_cores: bool = False
    """Whether the checks of other ops must pause. Short threads overlap only on idle cores."""

    @property
    def cause(self) -> str:
        return self.shared_cause or self.check

    def roles(self, is_first_overload: bool) -> FrozenSet[Role]:
        return self.on if is_first_overload else self.on_other_overloads

    def experiment(self, situation: Situation) -> Experiment:
        given = self.arguments(situation)
        uses_gradients = self.check == "gradient"
        return Experiment(
            self.test, given[0], given[1:], uses_gradients, self.tries, self.needs_idle_cores
        )
