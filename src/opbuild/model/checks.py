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
    """What is wrong with one call."""

    kind: FaultKind
    arguments: tuple[str, ...]
    """Each as `name=value`, in Python."""
    device: str = "CPU"
    label: str = ""
    """What is special about the call, as a phrase: "an empty x"."""
    tensor: str = ""
    """The input or output that is wrong."""
    expected: str = ""
    got: str = ""
    """For a crash, the line in which the process said why."""
    follows_a_call: bool = False
    """Whether it shows only after another call in the same process."""
    script: str | None = None
    """None where a new process did not show it again."""
    mode: str = "eager"
    """How the op was called when it crashed or hung."""
    returncode: int | None = None
    output: str = ""
    """What a process that died had printed during the call."""


@dataclass(frozen=True)
class OpCheck:
    name: str
    obstacle: str | None = None
    """Why the op cannot be called at all, as a clause."""
    checked: tuple[str, ...] = ()
    """The names of the checks that ran."""
    unchecked: dict[str, str] = field(default_factory=dict)
    """For each device and types that no valid input was found for, the last error."""
    faults: tuple[Fault, ...] = ()


@dataclass(frozen=True)
class LibraryCheck:
    ops: tuple[OpCheck, ...]
    file_errors: dict[Literal["examples", "gradient"], str]
