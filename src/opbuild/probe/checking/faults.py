"""What a check has found wrong with a call."""

from typing import Any, Dict, NamedTuple, Optional

from .calls import Call
from .subject import Crash

UNSTEADY = "unsteady"
"""The cause of all results that vary: garbage or hidden state shows in every comparison."""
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
    """What the template of its script needs."""
    crash: Optional[Crash] = None

    @classmethod
    def of_crash(cls, crash: Crash) -> "Fault":
        kind = "timeout" if crash.is_timeout else "crash"
        return cls(kind, crash.request.call, crash=crash)

    @property
    def cause(self) -> str:
        """What is the same for all calls that show one fault."""
        if self.crash:
            return self.crash.cause
        return _SYMPTOMS.get(self.kind, self.kind)
