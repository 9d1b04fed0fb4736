"""The interface to the op under test. The logic that chooses calls never runs an op itself."""

from abc import ABC, abstractmethod
from typing import Any, Callable, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from ..protocol import Death
from .comparison import Outputs
from .scenario import PartialShape, Scenario, Shape

PATIENCE_SECONDS = 0.5
"""The time limit for a call that is allowed to be slow. Such a call is dropped, not reported."""


class Reference(NamedTuple):
    """The user's Python function for an op."""

    file: str
    function: str


class Experiment(NamedTuple):
    """A test with its arguments. A worker runs it, and so does a reproducing script."""

    test: Callable[..., Any]
    scenario: Scenario
    arguments: Tuple[Any, ...] = ()
    """The arguments after the first. The test gets each `Scenario` as a `Program`."""
    uses_gradients: bool = False
    tries: int = 1
    """How often to run the test to reproduce a fault that depends on chance."""
    needs_idle_cores: bool = False


class Attempt(NamedTuple):
    """The outcome of one eager call."""

    error: str = ""
    is_cxx_exception: bool = False
    seconds: float = 0
    output_shapes: Sequence[Shape] = ()
    """The shapes of the outputs that are not handles."""
    is_identity: bool = False
    """Whether the first output equals one of the inputs."""
    is_zero: bool = False
    """Whether the first output has only zeros."""

    @property
    def size(self) -> int:
        """The number of elements in the largest output."""
        return max((int(np.prod(shape)) for shape in self.output_shapes), default=0)

    @property
    def is_degenerate(self) -> bool:
        """Whether the outputs are empty or zero, and so show little of what the op computes."""
        return self.is_empty or self.is_zero

    @property
    def is_empty(self) -> bool:
        return bool(self.output_shapes) and all(0 in shape for shape in self.output_shapes)


class Crash(Exception):
    """Raised when an experiment kills the worker process or times out."""

    def __init__(self, experiment: Experiment, death: Death, history: Sequence[Scenario]) -> None:
        super().__init__(death)
        self.experiment = experiment
        self.death = death
        self.history = history
        """The scenarios that the worker completed before the crash."""

    @property
    def is_timeout(self) -> bool:
        return self.death.returncode is None


class DeviceUnavailable(Exception):
    """Raised if a device cannot be started, or cannot run the library's code."""


OnCrash = Callable[[Crash], None]


def ignore_crash(_: Crash) -> None:
    """Use this for calls whose crashes another part of the check reports."""


class Subject(ABC):
    """Every method that calls the op may raise `Crash` or `DeviceUnavailable`."""

    history: List[Scenario]
    """The scenarios that the current process has completed."""

    @abstractmethod
    def run(self, experiment: Experiment, seconds: Optional[float] = None) -> Any:
        """Return the test's result, or raise its verdict. `seconds` limits each call."""

    @abstractmethod
    def plain_call(self, scenario: Scenario) -> Experiment:
        """Return the experiment that only calls the op."""

    @abstractmethod
    def attempt(self, scenario: Scenario, seconds: Optional[float] = None) -> Attempt: ...

    @abstractmethod
    def attempt_oversized(self, scenario: Scenario, seconds: float) -> Attempt:
        """Call the op on huge inputs, with so little memory that a large allocation fails."""

    @abstractmethod
    def shape_error(
        self, scenario: Scenario, shapes: Optional[Sequence[PartialShape]] = None
    ) -> str:
        """Run only the shape function, on constants or on placeholders. Return its error."""

    @abstractmethod
    def outputs(self, scenario: Scenario) -> Outputs: ...

    @abstractmethod
    def restart(self) -> None:
        """Make the next call run in a new process."""

    def accepted(self, scenario: Scenario, on_crash: OnCrash = ignore_crash) -> Optional[Attempt]:
        """Return a call's outcome if both the shape function and the kernel accept the call.

        Without `on_crash`, a timeout is not reported, so the call gets only a short time limit.
        """
        seconds = PATIENCE_SECONDS if on_crash is ignore_crash else None
        try:
            if self.shape_error(scenario):
                return None
            attempt = self.attempt(scenario, seconds)
        except Crash as crash:
            on_crash(crash)
            return None
        return None if attempt.error else attempt
