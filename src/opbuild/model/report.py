"""What a run reports: events while it runs, and the report at its end.

The lower layers never print. They send the events to a `Sink` callback.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

from opbuild.model.findings import Finding, exit_status


class State(str, Enum):
    RAN = "ran"
    RESTORED = "restored"
    FRESH = "fresh"
    STALE = "stale"
    FAILED = "failed"
    SKIPPED = "skipped"


def step_label(name: str, variant: str | None) -> str:
    """Return a step's name for display, prefixed with its variant if it has one."""
    if variant:
        return f"{variant}/{name}"
    return name


def under_strict(finding: Finding) -> Finding:
    """Return a finding as `--strict` reports it: a warning becomes an error that says why."""
    if finding.is_error:
        return finding
    message = f"{finding.message} (--strict makes this warning an error.)"
    return replace(finding, severity="error", message=message)


@dataclass(frozen=True)
class StepReport:
    name: str
    state: State
    reason: str = ""
    seconds: float | None = None
    """How long the step took the last time it ran."""
    log: str | None = None
    findings: tuple[Finding, ...] = ()
    remark: str = ""
    peak_memory: int | None = None
    """The total for the step's processes, in bytes. None if they ended before the first sample."""
    actions: dict[str, int] = field(default_factory=dict)
    """How many of Bazel's actions came from each cache, or ran remotely or locally."""
    is_bookkeeping: bool = False
    """True for internal work that the user did not ask for, such as identifying the compiler."""
    variant: str | None = None

    @property
    def label(self) -> str:
        return step_label(self.name, self.variant)

    def in_variant(self, name: str | None) -> "StepReport":
        findings = tuple(finding.in_variant(name) for finding in self.findings)
        return replace(self, variant=name, findings=findings)

    def under_strict(self) -> "StepReport":
        """Return this report as `--strict` gives it: a step with any finding has failed."""
        if not self.findings:
            return self
        return replace(self, state=State.FAILED, findings=tuple(map(under_strict, self.findings)))


@dataclass(frozen=True)
class OpReport:
    name: str
    python: str | None
    devices: tuple[str, ...]
    signature: str
    dtypes: dict[str, tuple[str, ...]]
    """For each type attribute, the dtypes that have a kernel."""
    checked: tuple[str, ...] = ()
    """The names of the checks that could have failed for the op."""
    not_checked: dict[str, str] = field(default_factory=dict)
    """The reason for each check that was left out, wholly or for some types."""
    ran_on: tuple[str, ...] = ()
    """The devices on which `check` or `bench` called the op."""

    @property
    def support(self) -> str:
        """The op's devices and dtypes, as text: "CPU; T: float32, float64"."""
        dtypes = (f"{name}: {', '.join(types)}" for name, types in self.dtypes.items() if types)
        devices = list(self.devices)
        if "GPU" in devices and "GPU" not in self.ran_on:
            devices[devices.index("GPU")] = "GPU (registered, not run)"
        return "; ".join([", ".join(devices) or "no device", *dtypes])


@dataclass(frozen=True)
class LibraryReport:
    name: str
    path: str | None
    """None for an op that is built into TensorFlow."""
    ops: tuple[OpReport, ...]
    module: str | None = None
    variant: str | None = None
    gpu_code: tuple[str, ...] = ()
    """The kinds of GPU code in the library, such as sm_80 and compute_90."""
    is_narrowed: bool = False
    """Whether the edit loop left out some of the GPU architectures."""


@dataclass(frozen=True)
class Rival:
    """How an op compares with its reference, or with its previous build."""

    seconds: float
    """The median time of one call of the rival."""
    ratio: float
    """The op's time divided by the rival's, from calls that were made in turn."""
    noise: float
    """The fraction by which the two times may differ by chance."""
    is_real: bool

    @property
    def verdict(self) -> str:
        """Whether the op is "faster", "slower" or, within the noise, the "same"."""
        if not self.is_real:
            return "same"
        return "slower" if self.ratio > 1 else "faster"


@dataclass(frozen=True)
class Benchmark:
    """The time of one op on one input."""

    op: str
    library: str
    variant: str | None
    device: str
    inputs: str
    seconds: float
    """The median time of one call."""
    spread: float
    """Half of the interquartile range of the calls' times, as a fraction of the median."""
    overhead_seconds: float
    """The time of a call that does next to nothing. It is a part of every other time."""
    is_overhead: bool
    """Whether `seconds` is mostly that overhead."""
    reference: Rival | None = None
    previous: Rival | None = None
    notes: tuple[str, ...] = ()
    """Why the reference or the previous build is missing."""


@dataclass(frozen=True)
class ModelOp:
    """A custom op that a SavedModel needs, and the library that defines it, if one was found."""

    name: str
    library: Path | None = None
    module: str | None = None


@dataclass(frozen=True)
class VariantReport:
    """One variant's row in the summary table that is printed at the end of a run."""

    name: str
    tensorflow: str | None
    """The installed TensorFlow version, or None if the run stopped before finding it."""
    libraries: dict[str, str]
    """For each library in the run: "ok", "stale", "skipped", or the code of its error."""


@dataclass(frozen=True)
class WheelReport:
    path: Path
    glibc: str | None
    """The oldest glibc version that the platform tag of the wheel of ops allows."""
    carried: tuple[str, ...]
    """The additional shared libraries that were bundled into the wheel of ops."""
    members: tuple[str, ...]
    left_out: tuple[str, ...]
    """The files that were kept out of the wheel of ops, by the paths they would have had in it."""
    external: tuple[str, ...] = ()
    """The shared libraries that the ops load, and that the wheel's users must install."""
    tensorflow_glibc: str | None = None
    """The oldest glibc version that TensorFlow's own wheel allows."""
    newer_symbols: tuple[str, ...] = ()
    """The symbols that raise `glibc` above `tensorflow_glibc`, with the newest first."""


@dataclass(frozen=True)
class SdistReport:
    path: Path
    members: tuple[str, ...]
    left_out: tuple[str, ...]
    """The files that were kept out of the sdist, by their paths in the project."""


@dataclass
class Report:
    steps: list[StepReport] = field(default_factory=list)
    libraries: list[LibraryReport] = field(default_factory=list)
    benchmarks: list[Benchmark] = field(default_factory=list)
    variants: list[VariantReport] = field(default_factory=list)
    wheel: WheelReport | None = None
    sdist: SdistReport | None = None
    model_ops: list[ModelOp] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Messages for the user that are not about a step or a problem."""
    folders: list[Path] = field(default_factory=list)
    """The folders that relative paths in a tool's messages may be relative to."""
    cache_key: str | None = None
    signal_number: int | None = None
    stale_is_failure: bool = False

    @property
    def exit_code(self) -> int:
        if self.signal_number:
            return 128 + self.signal_number
        stale = any(step.state is State.STALE for step in self.steps)
        return exit_status(self.findings) or int(stale and self.stale_is_failure)


@dataclass(frozen=True)
class StepStarted:
    step: str
    reason: str
    last_seconds: float | None = None
    """How long the step took the last time it ran."""


@dataclass(frozen=True)
class StepProgress:
    step: str
    text: str
    count: tuple[int, int] | None = None
    """The number of finished actions, and the number of actions that are known so far."""


@dataclass(frozen=True)
class StepEnded:
    report: StepReport


@dataclass(frozen=True)
class ToolOutput:
    """A command line, or a line that the command printed."""

    step: str
    line: str


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class RoundEnded:
    """One build has ended in a command that builds repeatedly (`--watch`)."""

    report: Report


Event = RoundEnded | StepStarted | StepProgress | StepEnded | ToolOutput | Notice
Sink = Callable[[Event], None]
