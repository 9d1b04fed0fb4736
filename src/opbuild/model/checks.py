"""What the probe found when it called a library's ops."""

from dataclasses import dataclass, field
from typing import Literal

FaultKind = Literal[
    "crash",
    "timeout",
    "example-raises",
    "not-constructed",
    "shape",
    "shape-of-unknown",
    "shape-refuses",
    "output-missing",
    "output-unwritten",
    "output-garbage",
    "input-modified",
    "repeats",
    "graph",
    "threads",
    "devices",
    "gradient",
    "gradient-shape",
    "gradient-raises",
]


@dataclass(frozen=True)
class Fault:
    """A problem that was found in one call of an op."""

    kind: FaultKind
    arguments: tuple[str, ...]
    """The call's arguments, each as `name=value` in Python syntax."""
    device: str = "CPU"
    label: str = ""
    """What is special about the call, as a phrase such as "an empty x"."""
    tensor: str = ""
    """The input or output that is wrong."""
    expected: str = ""
    got: str = ""
    """The actual value. For a crash, the line of output that gives the cause."""
    follows_a_call: bool = False
    """Whether the fault appears only after another call in the same process."""
    script: str | None = None
    """The script that reproduces the fault, or None if a new process did not reproduce it."""
    mode: str = "eager"
    """How the op was called when it crashed or hung."""
    returncode: int | None = None
    output: str = ""
    """What the process printed during the call, if the process died."""


@dataclass(frozen=True)
class OpCheck:
    name: str
    obstacle: str | None = None
    """Why the op cannot be called at all, as a clause that can follow "because"."""
    checked: tuple[str, ...] = ()
    """The names of the checks that ran."""
    unchecked: dict[str, str] = field(default_factory=dict)
    """The last error for each combination of device and types that has no known valid input."""
    faults: tuple[Fault, ...] = ()


@dataclass(frozen=True)
class LibraryCheck:
    ops: tuple[OpCheck, ...]
    file_errors: dict[Literal["examples", "gradient"], str]
