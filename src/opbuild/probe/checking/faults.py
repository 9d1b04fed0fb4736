"""The record of a bug that a check found in one call of an op."""

from typing import Any, Dict, NamedTuple, Optional

from .calls import Call
from .subject import Crash

UNSTEADY = "unsteady"
"""The shared cause of all varying results. Garbage or hidden state fails every comparison."""
_SYMPTOMS = {
    "shape-of-unknown": "shape",
    "gradient-shape": "gradient",
    "gradient-raises": "gradient",
    "output-unwritten": UNSTEADY,
    "output-garbage": UNSTEADY,
    "repeats": UNSTEADY,
    "graph": UNSTEADY,
    "threads": UNSTEADY,
}


class Fault(NamedTuple):
    kind: str
    """One of `model.checks.FaultKind`."""
    call: Call
    tensor: str = ""
    """The input or output that is wrong."""
    expected: str = ""
    got: str = ""
    script_values: Dict[str, Any] = {}  # noqa: RUF012
    """The values for the template of the script that reproduces the fault."""
    crash: Optional[Crash] = None

    @classmethod
    def of_crash(cls, crash: Crash) -> "Fault":
        kind = "timeout" if crash.is_timeout else "crash"
        return cls(kind, crash.request.call, crash=crash)

    @property
    def cause(self) -> str:
        """A key for grouping faults: faults from the same bug have the same key."""
        if self.crash:
            return self.crash.cause
        return _SYMPTOMS.get(self.kind, self.kind)
