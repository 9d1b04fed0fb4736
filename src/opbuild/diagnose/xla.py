"""Findings about running a library's ops under XLA."""

from collections.abc import Iterator

from opbuild.config.schema import OpTable
from opbuild.diagnose.calls import ignore_entry, is_ignored
from opbuild.diagnose.faults import TURN_XLA_OFF, WITHOUT_XLA
from opbuild.model import Code, Finding, listing
from opbuild.model.facts import Load
from opbuild.tf import versions, xla

_COMPLETE_THE_SHAPE = (
    "If the size follows from shapes, attributes or a constant input, set it in the shape function."
)


def too_old(version: str, library: str) -> Finding:
    oldest = ".".join(map(str, xla.OLDEST_RELEASE))
    message = (
        f"[ops.{library}]: `xla = true` needs TensorFlow {oldest} or later, but this is {version}. "
        "XLA calls the kernels through its FFI, which older releases lack or crash in."
    )
    fix = "Use a newer TensorFlow, or set `xla = false` for this one."
    return Finding(Code.CONFIG_INVALID, message, fix)


def unsupported(op: str, reason: str) -> Finding:
    """Return the warning for an op that the bridge cannot serve. `reason` follows "because"."""
    message = f"{op} cannot run under XLA, because {reason}."
    entry = ignore_entry(op, Code.XLA_UNSUPPORTED)
    fix = f'{WITHOUT_XLA} Then add "{entry}" to `check_ignore`.'
    if reason.startswith("its shape function"):
        fix = f"{_COMPLETE_THE_SHAPE} If it depends on the data: {fix}"
    return Finding(Code.XLA_UNSUPPORTED, message, fix, op=op).as_warning()


def of_bridged(load: Load, table: OpTable) -> Iterator[Finding]:
    """Return the findings for a library with `xla = true`."""
    if load.xla_error:
        message = "The XLA bridge cannot be loaded into this TensorFlow."
        yield Finding(Code.LOAD_FAILED, message, detail=load.xla_error)
    for op, reason in load.xla_obstacles.items():
        if not is_ignored(op, Code.XLA_UNSUPPORTED, table):
            yield unsupported(op, reason)


def keras_will_ask(load: Load, version: str, library: str) -> Iterator[Finding]:
    """Warn if a library has GPU kernels. Where there is a GPU, Keras compiles a model with XLA."""
    own = {op.name for op in load.ops}
    ops = sorted(own & {kernel.op for kernel in load.kernels if kernel.device == "GPU"})
    if not ops or versions.release(version) < xla.FIRST_WITH_KERAS_3:
        return
    message = (
        "On a machine with a GPU, Keras compiles a model with XLA by default, and XLA has no "
        f"kernel for {listing(ops)}."
    )
    fix = f"To train without XLA, {TURN_XLA_OFF}, and `xla = false` in [ops.{library}]."
    if xla.can_have_bridge(version):
        fix = f"Set `xla = true` in [ops.{library}]. {fix}"
    yield Finding(Code.XLA_UNSUPPORTED, message, fix).as_warning()
