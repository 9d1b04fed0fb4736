"""What opbuild asks for in `check` and `bench`, and what the probe answers.

opbuild and the probe both import this module, so it uses only the standard library.
"""

from typing import Dict, NamedTuple, Optional, Sequence, Tuple

PROGRESS = "checked {} / {} ops"
"""The line that the checker prints when it has finished an op."""
BENCH_PROGRESS = "timing {} ({} / {})"
"""The line that is printed before an op is timed."""
RESOURCE_ELSEWHERE = "its resource is on another device, so TensorFlow would run it there"
"""Why a kernel could not be called."""


class CheckRequest(NamedTuple):
    library: Optional[str]
    """None for ops that are built into TensorFlow."""
    ops: Dict[str, str]
    """The name of each op, with the name of its Python function."""
    root: str
    """The working folder for importing the user's files."""
    module: Optional[str]
    """The module that registers the gradients."""
    examples: Optional[str]
    reference: Optional[str]
    seconds: float
    """How long a call may take."""
    processes: int
    reads_log: str
    """The log of the files and variables that the user's Python code reads."""
    xla_bridge: Optional[str] = None
    """With `xla = true`: the bridge. The next two fields are those of `model.facts.Load`."""
    xla_constants: Dict[str, str] = {}  # noqa: RUF012
    xla_obstacles: Dict[str, str] = {}  # noqa: RUF012


class Death(NamedTuple):
    """How a process ended when a call crashed or hung."""

    activity: str
    """What the process was doing, such as "eager", "shapes" or "gradient"."""
    returncode: Optional[int]
    """Negative if a signal killed the process. None after a timeout."""
    output: str
    """What the process printed during the call."""
    last_words: str
    """The line of the output that says why the process died, if there is one."""


class Fault(NamedTuple):
    """A bug that the checker found in an op."""

    kind: str
    """A key of the wordings in `diagnose/faults.py`."""
    facts: Dict[str, str]
    """The values for the placeholders in the wording."""
    calls: str
    """The calls that show the bug, in Python syntax."""
    circumstances: Tuple[str, ...] = ()
    """What is special about the call, such as "an empty tensor for x" or "keep_dims=True"."""
    follows_a_call: bool = False
    """Whether the bug appears only after another call in the same process."""
    script: Optional[str] = None
    """The script that reproduces the bug, or None if a new process did not reproduce it."""
    death: Optional[Death] = None
    device: str = "CPU"


class Coverage(NamedTuple):
    """What was tested for one op."""

    checked: Tuple[str, ...] = ()
    """The checks that ran on an input where they could have failed."""
    left_out: Dict[str, str] = {}  # noqa: RUF012
    """The reason for each check that was left out, wholly or for some types."""
    devices: Tuple[str, ...] = ()
    """The devices on which the op ran."""


class OpCheck(NamedTuple):
    name: str
    coverage: Coverage = Coverage()
    faults: Tuple[Fault, ...] = ()
    obstacle: str = ""
    """Why the op cannot be called at all, as a phrase that can follow "because it"."""
    without_input: Dict[str, str] = {}  # noqa: RUF012
    """The op's error for each combination of device and types that has no known valid input."""
    device_errors: Dict[str, str] = {}  # noqa: RUF012
    """Why each device that could not be used is unavailable."""
    reference_error: str = ""
    """Why the op's reference function gave no result, if it gave none for any input."""
    own_error: str = ""
    """The traceback of a bug in the checker that stopped this op's check."""


class LibraryCheck(NamedTuple):
    ops: Tuple[OpCheck, ...]
    file_errors: Dict[str, str] = {}  # noqa: RUF012
    """The error, if any, for each of the config keys "examples", "gradient" and "reference"."""
    unknown_gradients: Tuple[str, ...] = ()
    """The names that have a registered gradient, but no op."""


class BenchRequest(NamedTuple):
    calls: CheckRequest
    """The current build, with all of its ops."""
    ops: Sequence[str]
    """The ops to time."""
    previous: Optional[str]
    """The build to compare with."""
    risk: float
    """The accepted chance that any row shows a false difference from the previous build."""


class FailedCall(NamedTuple):
    calls: str
    """The calls, in Python syntax."""
    error: str
    """What went wrong if the process survived, as a clause that can follow "because"."""
    death: Optional[Death] = None


class Comparison(NamedTuple):
    """An op against its reference or its previous build. See `model.report.Rival`."""

    seconds: float
    ratio: float
    noise: float
    is_real: bool


class Timing(NamedTuple):
    """One op on one input. See `model.report.Benchmark`."""

    device: str
    inputs: str
    seconds: float
    spread: float
    overhead_seconds: float
    is_overhead: bool
    reference: Optional[Comparison] = None
    previous: Optional[Comparison] = None
    reference_failure: Optional[FailedCall] = None
    previous_failure: Optional[FailedCall] = None


class OpBench(NamedTuple):
    """The timings of one op. `OpCheck` describes the fields that both classes have."""

    name: str
    timings: Tuple[Timing, ...] = ()
    failure: Optional[FailedCall] = None
    """The first call of the current build that crashed, hung or was rejected."""
    obstacle: str = ""
    without_input: Dict[str, str] = {}  # noqa: RUF012
    device_errors: Dict[str, str] = {}  # noqa: RUF012
    own_error: str = ""


class LibraryBench(NamedTuple):
    ops: Tuple[OpBench, ...]
    file_errors: Dict[str, str] = {}  # noqa: RUF012
    """The error, if any, for each of the config keys "examples" and "reference"."""
