"""Findings (errors and warnings about a project), and the exit status that they cause."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal


class Code(str, Enum):
    """The stable identifier of a kind of finding. Users' scripts depend on these values."""

    ABI_MISMATCH = "abi-mismatch"
    BAZEL_VERSION = "bazel-version"
    BUILD_FAILED = "build-failed"
    CACHE_UNUSABLE = "cache-unusable"
    CALL_CRASH = "call-crash"
    CALL_FAILED = "call-failed"
    CALL_TIMEOUT = "call-timeout"
    COMPILER_VERSION = "compiler-version"
    COMPILER_WARNING = "compiler-warning"
    CONFIG_INVALID = "config-invalid"
    CONFIGURE_KEPT = "configure-kept"
    CPU_UNSUPPORTED = "cpu-unsupported"
    CUDA_MISMATCH = "cuda-mismatch"
    DEPENDENCY_MISSING = "dependency-missing"
    DEVICE_UNAVAILABLE = "device-unavailable"
    DISK_FULL = "disk-full"
    DOWNLOAD_FAILED = "download-failed"
    DTYPE_UNCOVERED = "dtype-uncovered"
    FILE_IN_THE_WAY = "file-in-the-way"
    FRAMEWORK_NOT_LINKED = "framework-not-linked"
    GRADIENT_WRONG = "gradient-wrong"
    INPUT_MODIFIED = "input-modified"
    KERNEL_INVALID = "kernel-invalid"
    KERNEL_MISSING = "kernel-missing"
    KERNEL_ORPHAN = "kernel-orphan"
    LOAD_CRASH = "load-crash"
    LOAD_FAILED = "load-failed"
    LOAD_TIMEOUT = "load-timeout"
    LOCK_DRIFT = "lock-drift"
    MEMORY_ERROR = "memory-error"
    MEMORY_LEAK = "memory-leak"
    NO_OPS = "no-ops"
    NOT_A_LIBRARY = "not-a-library"
    NOT_SHIPPED = "not-shipped"
    OP_DUPLICATE = "op-duplicate"
    OP_INVALID = "op-invalid"
    OP_MISSING = "op-missing"
    OP_SHADOWED = "op-shadowed"
    OP_UNCHECKED = "op-unchecked"
    OUT_OF_MEMORY = "out-of-memory"
    OUTPUT_UNSET = "output-unset"
    PATH_IN_WHEEL = "path-in-wheel"
    PYTHON_NAME = "python-name"
    RESOURCES_LOW = "resources-low"
    RESULT_DIFFERS = "result-differs"
    SHAPE_UNKNOWN = "shape-unknown"
    SHAPE_WRONG = "shape-wrong"
    STD_MISMATCH = "std-mismatch"
    SYMBOL_UNDEFINED = "symbol-undefined"
    TENSORFLOW_BROKEN = "tensorflow-broken"
    TENSORFLOW_MISMATCH = "tensorflow-mismatch"
    TENSORFLOW_STALE = "tensorflow-stale"
    TEST_FAILED = "test-failed"
    TOOL_MISSING = "tool-missing"
    VALUE_WRONG = "value-wrong"
    WHEEL_MISMATCH = "wheel-mismatch"
    XLA_UNSUPPORTED = "xla-unsupported"

    @property
    def exit_status(self) -> int:
        """opbuild's exit status after an error with this code."""
        return _EXIT_STATUS.get(self, 3)


CHECK_CODES = (
    Code.CALL_CRASH,
    Code.CALL_FAILED,
    Code.CALL_TIMEOUT,
    Code.DEVICE_UNAVAILABLE,
    Code.GRADIENT_WRONG,
    Code.INPUT_MODIFIED,
    Code.MEMORY_ERROR,
    Code.MEMORY_LEAK,
    Code.OP_UNCHECKED,
    Code.OUTPUT_UNSET,
    Code.RESULT_DIFFERS,
    Code.SHAPE_WRONG,
    Code.VALUE_WRONG,
    Code.XLA_UNSUPPORTED,
)
"""The codes that `opbuild check` can report when it calls an op."""

_EXIT_STATUS = {
    Code.BUILD_FAILED: 1,
    Code.DISK_FULL: 1,
    Code.DOWNLOAD_FAILED: 1,
    Code.OUT_OF_MEMORY: 1,
    Code.TEST_FAILED: 1,
    Code.CONFIG_INVALID: 2,
    Code.FILE_IN_THE_WAY: 2,
    Code.LOCK_DRIFT: 2,
    Code.NOT_SHIPPED: 2,
    Code.CPU_UNSUPPORTED: 4,
    Code.DEVICE_UNAVAILABLE: 4,
    Code.TENSORFLOW_BROKEN: 4,
    Code.TOOL_MISSING: 4,
}
_PRECEDENCE = (2, 4, 3, 1)
_COMMAND = re.compile(r"\bopbuild (all|op|check|bench|run|bazel|lock|fetch|doctor|clean|status)\b")
_PLACE = re.compile(r"^(\S.*?)(?::|, line |\()(\d+)[:)]", re.MULTILINE)


@dataclass(frozen=True)
class Finding:
    """What happened and why (`message`), and what to do next (`fix`)."""

    code: Code
    message: str
    fix: str = ""
    detail: str = ""
    """Output from a tool, shown unchanged."""
    severity: Literal["error", "warning"] = "error"
    library: str | None = None
    log: str | None = None
    op: str | None = None
    script: str | None = None
    """The path of a script that reproduces the problem."""
    variant: str | None = None

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    @property
    def full_text(self) -> str:
        return "\n".join(filter(None, [self.message, self.detail]))

    def places(self) -> list[tuple[str, str]]:
        """Return the (file, line number) pairs that the message and the detail mention."""
        return _PLACE.findall(self.full_text)

    def as_warning(self) -> "Finding":
        return replace(self, severity="warning")

    def in_variant(self, name: str | None) -> "Finding":
        """Return this finding for one variant, with `--variant` added to commands in `fix`."""
        if name is None:
            return self
        return replace(self, variant=name, fix=_COMMAND.sub(rf"\g<0> --variant {name}", self.fix))


def exit_status(findings: Iterable[Finding]) -> int:
    statuses = {finding.code.exit_status for finding in findings if finding.is_error}
    return next((status for status in _PRECEDENCE if status in statuses), 0)
