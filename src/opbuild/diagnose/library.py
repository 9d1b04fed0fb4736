"""The verdict on one library, from what happened when it was loaded."""

import re
import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.diagnose import kernels, linkage, names
from opbuild.diagnose.formatting import ending, excerpt, listing, tail
from opbuild.diagnose.project import tensorflow_unimportable
from opbuild.engine.process import Completed
from opbuild.model.facts import Linkage, Load, TensorFlow
from opbuild.model.findings import Code, Finding
from opbuild.tf.loading import TIMEOUT_VARIABLE

_LAZILY = "Do that work in the kernel's constructor or on first use, not in a global."


@dataclass(frozen=True)
class Subject:
    load: Load
    python: Path
    tensorflow: TensorFlow
    linkage: Callable[[], Linkage]
    """Slow to gather, and needed only when something is wrong."""
    provides: Sequence[str] = ()
    gpu_suffices: bool = False


def not_a_library(path: str, defect: str) -> Finding:
    fix = "Give the path of a shared library linked with -shared on a machine like this one."
    return Finding(Code.NOT_A_LIBRARY, f"{path} {defect}.", fix)


def diagnose(subject: Subject) -> list[Finding]:
    load = subject.load
    if load.returncode == -signal.SIGKILL and not load.timed_out:
        message = "The process that loads the library was killed, most likely for memory."
        return [Finding(Code.OUT_OF_MEMORY, message, "Give the machine more memory.")]
    if load.stage == "import":
        return [tensorflow_unimportable(subject.python, Completed(load.returncode, load.output))]
    if load.stage == "load" or load.timed_out or load.returncode:
        return [_did_not_survive(subject)]
    shadowed = list(_shadowed(load))
    if not (load.ops or load.kernels or shadowed):
        return [_no_ops(subject.linkage())]
    return [*shadowed, *_missing(subject), *_kernels(subject), *names.check(load), *_shapes(load)]


def _did_not_survive(subject: Subject) -> Finding:
    load, error = subject.load, subject.load.error
    when = "while it was being loaded" if load.stage == "load" else "at exit, after it had loaded"
    if load.timed_out:
        fix = f"{_LAZILY} If it is only slow, set {TIMEOUT_VARIABLE} to more seconds."
        return Finding(Code.LOAD_TIMEOUT, f"The library hung {when}.", fix)
    if error and error.type == "AlreadyExistsError":
        op = error.message.removeprefix("Op with name ").strip()
        fix = "Keep its REGISTER_OP in one .cc file, not in a header."
        return Finding(Code.OP_DUPLICATE, f"The library defines {op} twice.", fix, str(error))
    if error and error.type == "InvalidArgumentError":
        message = (
            f"TensorFlow refuses an op's definition: {excerpt(error.message.splitlines()[:3])}"
        )
        return Finding(Code.OP_INVALID, message, "Correct that REGISTER_OP.")
    facts = subject.linkage()
    if error and error.type == "NotFoundError":
        return _refused(facts, subject.tensorflow, str(error))
    cause = linkage.explain(facts, subject.tensorflow)
    if cause and cause.code is Code.ABI_MISMATCH:
        return cause
    if linkage.second_framework(facts) or "already registered" in load.output:
        return _no_ops(facts, _last_words(load.output))
    if error:
        message = f"A static initialiser of the library threw an exception: {error.message}"
        return Finding(Code.LOAD_CRASH, message, _LAZILY)
    fix = _LAZILY if load.stage == "load" else "Look at the destructors of its globals."
    if "SIGILL" in ending(load.returncode):
        fix = "It uses an instruction that this CPU lacks: drop -march=native and its kin."
    message = f"The library ended the process {when}: Python {ending(load.returncode)}."
    return Finding(Code.LOAD_CRASH, message, fix, _last_words(load.output))


def _refused(facts: Linkage, tensorflow: TensorFlow, raw: str) -> Finding:
    if cause := linkage.explain(facts, tensorflow):
        return replace(cause, detail="\n".join(filter(None, [cause.detail, excerpt([raw])])))
    if re.search(r"version `\w+_[\d.]+' not found", raw):
        message = "The library needs a newer system library than this machine has."
        return Finding(Code.DEPENDENCY_MISSING, message, "Rebuild it on this system.", raw)
    code = Code.SYMBOL_UNDEFINED if "undefined symbol" in raw else Code.LOAD_FAILED
    message = "The library does not load, and the evidence is not enough to name the cause."
    return Finding(code, message, "The loader's own message is above.", raw)


def _last_words(output: str) -> str:
    """What was printed before Python's own report of the crash."""
    before = output.partition("Fatal Python error")[0].splitlines()
    return tail(
        "\n".join(line for line in before if not re.match(r"I\d{4} |WARNING: All", line)), 6
    )


def _no_ops(facts: Linkage, detail: str = "") -> Finding:
    library = facts.library
    if (other := linkage.second_framework(facts)) or detail or _has_own_registry(facts):
        message = (
            f"The library brings a second copy of TensorFlow's framework ({other or 'static'})"
        )
        message += ", so its ops never reach the installed one."
        fix = f"Link only the installed {facts.framework_name}."
    elif any(symbol.startswith("PyInit_") for symbol in library.exports):
        message = "The library registers no op and no kernel: it is a Python extension module."
        fix = "Import it; tf.load_op_library is for op libraries."
    else:
        message = "The library loads, but registers no op and no kernel."
        fix = "Add the sources that have REGISTER_OP. Link an archive of them with "
        fix += "-Wl,--whole-archive (in Bazel, alwayslink = 1)."
    return Finding(Code.NO_OPS, message, fix, detail)


def _has_own_registry(facts: Linkage) -> bool:
    registries = {"_ZN10tensorflow10OpRegistry6GlobalEv"}
    needs_other = any("OpRegistry6Global" in symbol for symbol in facts.library.imports)
    return bool(registries & facts.library.exports) or (
        needs_other and facts.framework_name not in facts.library.needed
    )


def _shadowed(load: Load) -> Iterator[Finding]:
    for op in load.prior_ops:
        pairs = [(a, b) for a in load.kernels for b in load.prior_kernels if a.op == op.name]
        clashes = [(ours, theirs) for ours, theirs in pairs if kernels.overlap(ours, theirs)]
        redefined = op.name in (load.attempted or ())
        if not (redefined or clashes):
            continue
        message = f"The installed TensorFlow already has an op named {op.name}"
        message += ", so it silently drops this library's definition." if redefined else "."
        if any(ours.priority > theirs.priority for ours, theirs in clashes):
            message += " The library's kernel silently replaces TensorFlow's own."
        elif clashes:
            message += " The two kernels clash, which breaks TensorFlow's own op as well."
        yield Finding(
            Code.OP_SHADOWED,
            message,
            "If your source was built into the wheel, move it out of the wheel's BUILD rules and "
            f"run `opbuild all`. Otherwise rename the op, say to Mine>{op.name}.",
        )


def _missing(subject: Subject) -> Iterator[Finding]:
    load = subject.load
    present = [op.name for op in (*load.ops, *load.prior_ops)]
    for name in subject.provides:
        if name not in present:
            yield Finding(
                Code.OP_MISSING,
                f"The library does not register {name}. It has {listing(present) or 'no op'}.",
                "Correct `provides`, or add the source that defines the op.",
            )


def _kernels(subject: Subject) -> Iterator[Finding]:
    load = subject.load
    orphans = {k.op for k in load.kernels} - {op.name for op in (*load.ops, *load.prior_ops)}
    for name in sorted(orphans):
        yield kernels.orphan(name, [op.name for op in load.ops])
    for op in load.prior_ops:
        if op.name not in (load.attempted or ()):
            yield from kernels.check_kernels(op, [k for k in load.kernels if k.op == op.name])
    for op in load.ops:
        if own := [kernel for kernel in load.kernels if kernel.op == op.name]:
            yield from kernels.check_op(op, own, gpu_suffices=subject.gpu_suffices)
            continue
        fix = f'Add REGISTER_KERNEL_BUILDER(Name("{op.name}").Device(DEVICE_CPU), ...).'
        if not load.kernels:
            fix = "The library has no kernel at all: add the kernel's source to it. Link an "
            fix += "archive of kernels with -Wl,--whole-archive (in Bazel, alwayslink = 1)."
        yield Finding(Code.KERNEL_MISSING, f"{op.name} is defined, but has no kernel.", fix)


def _shapes(load: Load) -> Iterator[Finding]:
    for name in load.shapeless:
        yield Finding(
            Code.SHAPE_UNKNOWN,
            f"{name}'s outputs have an unknown shape inside tf.function.",
            "Give its REGISTER_OP a SetShapeFn.",
        ).as_warning()
