"""The verdict on one library, from what happened when it was loaded."""

import re
import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.diagnose import kernels, libstdcxx, linkage, names, unimportable
from opbuild.engine.api import Completed
from opbuild.model import Code, Finding, TensorFlow, describe_exit, excerpt, listing, tail
from opbuild.model.facts import Linkage, Load, Op
from opbuild.tf.loading import TIMEOUT_VARIABLE

_DEFER_THE_WORK = "Do that work in the kernel's constructor or on first use, not in a global."
_WHOLE_ARCHIVE = "-Wl,--whole-archive (in Bazel, alwayslink = 1)"
_OP_REGISTRY = "_ZN10tensorflow10OpRegistry6GlobalEv"  # tensorflow::OpRegistry::Global()
_INFO_LOG_LINE = re.compile(r"I\d{4} |WARNING: All")
_PROTO_REPEATED = re.compile(r"File already exists in database: (\S+\.proto)")
# auditwheel adds a hash to the name of each library that it copies into a wheel.
_COPIED_BY_AUDITWHEEL = re.compile(r"libtensorflow_framework-[0-9a-f]{8}")
# By the function that TensorFlow calls in it: the kind of plug-in, and how it is loaded.
_PLUGINS = {
    "TF_InitPlugin": ("a file-system", "tf.experimental.register_filesystem_plugin"),
    "SE_InitPlugin": ("a device", "`import tensorflow`, from site-packages/tensorflow-plugins"),
    "TF_InitGraph": ("a graph", "`import tensorflow`, from site-packages/tensorflow-plugins"),
}
_SYMBOL_VERSION_MISSING = re.compile(r"version `\w+_[\d.]+' not found")


@dataclass(frozen=True)
class LoadEvidence:
    """All the evidence about one library, and what is expected of it."""

    load: Load
    python: Path
    tensorflow: TensorFlow
    linkage: Callable[[], Linkage]
    """Gathers how the library links. That is slow, and needed only when something is wrong."""
    provides: Sequence[str] = ()
    gpu_suffices: bool = False


def not_a_library(path: str, defect: str) -> Finding:
    """Return the finding for a file that no loader would take. `defect` completes the sentence."""
    fix = "Give the path of a shared library linked with -shared on a machine like this one."
    return Finding(Code.NOT_A_LIBRARY, f"{path} {defect}.", fix)


def diagnose(evidence: LoadEvidence) -> list[Finding]:
    """Return the findings for a library: why its load failed, or else what is wrong in it."""
    load = evidence.load
    if load.returncode == -signal.SIGKILL and not load.timed_out:
        message = "The process that loads the library was killed, most likely for memory."
        return [Finding(Code.OUT_OF_MEMORY, message, "Give the machine more memory.")]
    if load.stage == "import":
        return [unimportable.raw_error(evidence.python, Completed(load.returncode, load.output))]
    if load.stage == "load" or load.timed_out or load.returncode:
        return [_load_failure(evidence)]

    findings = list(_shadowed_ops(load))
    if not (load.ops or load.kernels or findings):
        return [_no_ops(evidence.linkage())]
    findings += _missing_ops(evidence)
    findings += _kernel_findings(evidence)
    findings += names.check(load)
    findings += map(_shape_unknown, load.shapeless)
    return findings


def _load_failure(evidence: LoadEvidence) -> Finding:
    """Return why a load raised an exception, crashed or hung."""
    load = evidence.load
    error = load.error
    if load.timed_out:
        fix = f"{_DEFER_THE_WORK} If it is only slow, set {TIMEOUT_VARIABLE} to more seconds."
        return Finding(Code.LOAD_TIMEOUT, f"The library hung {_when(load)}.", fix)
    if error and error.type == "AlreadyExistsError":
        op = error.message.removeprefix("Op with name ").strip()
        fix = "Keep its REGISTER_OP in one .cc file, not in a header."
        return Finding(Code.OP_DUPLICATE, f"The library defines {op} twice.", fix, str(error))
    if error and error.type == "InvalidArgumentError":
        reason = excerpt(error.message.splitlines()[:3])
        message = f"TensorFlow refuses an op's definition: {reason}"
        return Finding(Code.OP_INVALID, message, "Correct that REGISTER_OP.")
    if repeated := _PROTO_REPEATED.search(load.output):
        return _proto_repeated(repeated[1], load)

    facts = evidence.linkage()
    cause = linkage.explain(facts, evidence.tensorflow)
    if error and error.type == "NotFoundError":
        return _refused_by_loader(cause, str(error))
    if cause and cause.code is Code.ABI_MISMATCH:
        return cause
    if linkage.second_framework(facts) or "already registered" in load.output:
        return _no_ops(facts, _output_before_crash(load.output))
    if error:
        message = f"A static initialiser of the library threw an exception: {error.message}"
        return Finding(Code.LOAD_CRASH, message, _DEFER_THE_WORK)
    return _crash(load)


def _proto_repeated(proto: str, load: Load) -> Finding:
    return Finding(
        Code.LOAD_CRASH,
        f"The library holds the generated code of {proto}, which TensorFlow has already. "
        "protobuf ends a process that loads a .proto twice.",
        f"Leave {Path(proto).stem}.pb.cc out of the library, and use TensorFlow's header. "
        "If the .proto is your own, give it another path.",
        _output_before_crash(load.output),
    )


def _when(load: Load) -> str:
    """Return a phrase for the stage in which a load went wrong."""
    if load.stage == "load":
        return "while it was being loaded"
    return "at exit, after it had loaded"


def _crash(load: Load) -> Finding:
    if load.returncode == -signal.SIGILL:
        fix = "It uses an instruction that this CPU lacks: drop -march=native and its kin."
    elif load.stage == "load":
        fix = _DEFER_THE_WORK
    else:
        fix = "Look at the destructors of its globals."
    message = (
        f"The library ended the process {_when(load)}: Python {describe_exit(load.returncode)}."
    )
    return Finding(Code.LOAD_CRASH, message, fix, _output_before_crash(load.output))


def _refused_by_loader(cause: Finding | None, loader_message: str) -> Finding:
    """Return why the dynamic loader refused a library. `cause` is what its symbols show."""
    if too_old := libstdcxx.old_libstdcxx(loader_message):
        message = f"The library does not load: {too_old[0]}."
        fix = f"{too_old[1]} Or build with that environment's own compiler (build.compiler)."
        return Finding(Code.DEPENDENCY_MISSING, message, fix, loader_message)
    if cause:
        details = filter(None, [cause.detail, excerpt([loader_message])])
        return replace(cause, detail="\n".join(details))
    if _SYMBOL_VERSION_MISSING.search(loader_message):
        message = "The library needs a newer system library than this machine has."
        fix = "Rebuild it on this system."
        return Finding(Code.DEPENDENCY_MISSING, message, fix, loader_message)
    code = Code.SYMBOL_UNDEFINED if "undefined symbol" in loader_message else Code.LOAD_FAILED
    message = "The library does not load, and the evidence is not enough to name the cause."
    return Finding(code, message, "The loader's own message is above.", loader_message)


def _output_before_crash(output: str) -> str:
    """Return the last lines before Python's own report of a crash, without TensorFlow's log."""
    before, _, _ = output.partition("Fatal Python error")
    lines = [line for line in before.splitlines() if not _INFO_LOG_LINE.match(line)]
    return tail("\n".join(lines), 6)


def _no_ops(facts: Linkage, crash_output: str = "") -> Finding:
    """Return why nothing of a library reached TensorFlow's registries."""
    other_framework = linkage.second_framework(facts)
    if other_framework or crash_output or _has_own_registry(facts):
        message = (
            "The library brings a second copy of TensorFlow's framework "
            f"({other_framework or 'static'}), so its ops never reach the installed one."
        )
        fix = f"Link only the installed {facts.framework_name}."
        if _COPIED_BY_AUDITWHEEL.match(other_framework or ""):
            fix = f"Give `auditwheel repair` the option `--exclude {facts.framework_name}`."
    elif entry_points := facts.library.exports & _PLUGINS.keys():
        kind, loader = _PLUGINS[min(entry_points)]
        message = f"The library registers no op and no kernel: it is {kind} plug-in."
        fix = f"It is loaded by {loader}; tf.load_op_library is for op libraries."
    elif any(symbol.startswith("PyInit_") for symbol in facts.library.exports):
        message = "The library registers no op and no kernel: it is a Python extension module."
        fix = "Import it; tf.load_op_library is for op libraries."
    else:
        message = "The library loads, but registers no op and no kernel."
        fix = (
            f"Add the sources that have REGISTER_OP. Link an archive of them with {_WHOLE_ARCHIVE}."
        )
    return Finding(Code.NO_OPS, message, fix, crash_output)


def _has_own_registry(facts: Linkage) -> bool:
    """Return whether a library's op registry comes from anywhere but the installed framework."""
    if _OP_REGISTRY in facts.library.exports:
        return True
    imports_registry = any("OpRegistry6Global" in symbol for symbol in facts.library.imports)
    return imports_registry and facts.framework_name not in facts.library.needed


def _shadowed_ops(load: Load) -> Iterator[Finding]:
    """Yield a finding for each op of TensorFlow's whose definition or kernel is repeated."""
    for op in load.prior_ops:
        own_kernels = kernels.for_op(op.name, load.kernels)
        clashes = kernels.overlapping_pairs(own_kernels, load.prior_kernels)
        message = f"The installed TensorFlow already has an op named {op.name}"
        if load.redefines(op):
            message += ", so it silently drops this library's definition."
        elif clashes:
            message += "."
        else:
            continue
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


def _op_names(load: Load) -> list[str]:
    """Return the ops that a library defines, and those of TensorFlow's that it touches."""
    return [op.name for op in (*load.ops, *load.prior_ops)]


def _missing_ops(evidence: LoadEvidence) -> Iterator[Finding]:
    present = _op_names(evidence.load)
    for name in evidence.provides:
        if name not in present:
            yield Finding(
                Code.OP_MISSING,
                f"The library does not register {name}. It has {listing(present) or 'no op'}.",
                "Correct `provides`, or add the source that defines the op.",
            )


def _kernel_findings(evidence: LoadEvidence) -> Iterator[Finding]:
    load = evidence.load
    implemented = {kernel.op for kernel in load.kernels}
    defined = [op.name for op in load.ops]
    for name in sorted(implemented.difference(_op_names(load))):
        yield kernels.orphan(name, defined)
    for op in load.prior_ops:
        if not load.redefines(op):
            yield from kernels.check_kernels(op, kernels.for_op(op.name, load.kernels))
    for op in load.ops:
        if own_kernels := kernels.for_op(op.name, load.kernels):
            yield from kernels.check_op(op, own_kernels, gpu_suffices=evidence.gpu_suffices)
        else:
            yield _kernel_missing(op, load)


def _kernel_missing(op: Op, load: Load) -> Finding:
    if load.kernels:
        fix = f'Add REGISTER_KERNEL_BUILDER(Name("{op.name}").Device(DEVICE_CPU), ...).'
    else:
        fix = (
            "The library has no kernel at all: add the kernel's source to it. "
            f"Link an archive of kernels with {_WHOLE_ARCHIVE}."
        )
    return Finding(Code.KERNEL_MISSING, f"{op.name} is defined, but has no kernel.", fix)


def _shape_unknown(op_name: str) -> Finding:
    return Finding(
        Code.SHAPE_UNKNOWN,
        f"{op_name}'s outputs have an unknown shape inside tf.function.",
        "Give its REGISTER_OP a SetShapeFn.",
    ).as_warning()
