"""Finds what is wrong with an op library, from what happened when it was loaded."""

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

_DEFER_THE_WORK = (
    "Move work out of global initialisers. Do it in the kernel's constructor, or on first use."
)
_WHOLE_ARCHIVE = (
    "If the code is in a static library, link it with -Wl,--whole-archive (Bazel: alwayslink = 1)."
)
_OP_REGISTRY = "_ZN10tensorflow10OpRegistry6GlobalEv"  # tensorflow::OpRegistry::Global()
_INFO_LOG_LINE = re.compile(r"I\d{4} |WARNING: All")
_PROTO_REPEATED = re.compile(r"File already exists in database: (\S+\.proto)")
# auditwheel adds a hash to the name of each library that it copies into a wheel.
_COPIED_BY_AUDITWHEEL = re.compile(r"libtensorflow_framework-[0-9a-f]{8}")
# Maps a plug-in's entry point to the kind of plug-in and the way to load it.
_PLUGINS = {
    "TF_InitPlugin": ("a file-system", "tf.experimental.register_filesystem_plugin"),
    "SE_InitPlugin": ("a device", "`import tensorflow`, from site-packages/tensorflow-plugins"),
    "TF_InitGraph": ("a graph", "`import tensorflow`, from site-packages/tensorflow-plugins"),
}
_SYMBOL_VERSION_MISSING = re.compile(r"version `\w+_[\d.]+' not found")


@dataclass(frozen=True)
class LoadEvidence:
    """What was observed when a library was loaded, and what the config expects of the library."""

    load: Load
    python: Path
    tensorflow: TensorFlow
    linkage: Callable[[], Linkage]
    """Reads the library's symbols and dependencies. This is slow, so call it only on failure."""
    provides: Sequence[str] = ()
    allows_gpu_only: bool = False


def not_a_library(path: str, defect: str) -> Finding:
    """Return the error for a file that cannot be loaded. `defect` is like "is not an ELF file"."""
    fix = "Pass the path of a shared library (linked with -shared) built for this kind of machine."
    return Finding(Code.NOT_A_LIBRARY, f"{path} {defect}.", fix)


def diagnose(evidence: LoadEvidence) -> list[Finding]:
    """Return why a library failed to load or, if it loaded, the problems in its ops and kernels."""
    load = evidence.load
    if load.returncode == -signal.SIGKILL and not load.timed_out:
        message = "The process that loads the library was killed, probably for lack of memory."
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
    """Explain why loading the library raised an exception, crashed or hung."""
    load = evidence.load
    error = load.error
    if load.timed_out:
        fix = f"{_DEFER_THE_WORK} If loading is just slow, increase {TIMEOUT_VARIABLE} (seconds)."
        return Finding(Code.LOAD_TIMEOUT, f"The library hung {_when(load)}.", fix)
    if error and error.type == "AlreadyExistsError":
        op = error.message.removeprefix("Op with name ").strip()
        fix = "Keep the op's REGISTER_OP in one .cc file, not in a header."
        return Finding(Code.OP_DUPLICATE, f"The library defines {op} twice.", fix, str(error))
    if error and error.type == "InvalidArgumentError":
        reason = excerpt(error.message.splitlines()[:3])
        message = f"TensorFlow rejects an op's definition: {reason}"
        return Finding(Code.OP_INVALID, message, "Correct the op's REGISTER_OP.")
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
        f"The library contains the generated code for {proto}, which TensorFlow also contains. "
        "protobuf aborts any process that loads the same .proto twice.",
        f"Leave {Path(proto).stem}.pb.cc out of the library, and use TensorFlow's header. "
        "If the .proto is your own, give it a different path.",
        _output_before_crash(load.output),
    )


def _when(load: Load) -> str:
    """Say when the failure happened: during loading, or when the process exited."""
    if load.stage == "load":
        return "while it was being loaded"
    return "at exit, after it had loaded"


def _crash(load: Load) -> Finding:
    if load.returncode == -signal.SIGILL:
        fix = (
            "The library uses an instruction that this CPU lacks. Remove flags like -march=native."
        )
    elif load.stage == "load":
        fix = _DEFER_THE_WORK
    else:
        fix = "Check the destructors of the library's global variables."
    message = (
        f"The library ended the process {_when(load)}: Python {describe_exit(load.returncode)}."
    )
    return Finding(Code.LOAD_CRASH, message, fix, _output_before_crash(load.output))


def _refused_by_loader(cause: Finding | None, loader_message: str) -> Finding:
    """Explain why the dynamic loader rejected a library. `cause` is the symbol analysis, if any."""
    if too_old := libstdcxx.old_libstdcxx(loader_message):
        message = f"The library does not load: {too_old[0]}."
        fix = f"{too_old[1]} Or build with that environment's own compiler (build.compiler)."
        return Finding(Code.DEPENDENCY_MISSING, message, fix, loader_message)
    if cause:
        details = filter(None, [cause.detail, excerpt([loader_message])])
        return replace(cause, detail="\n".join(details))
    if _SYMBOL_VERSION_MISSING.search(loader_message):
        message = "The library needs a newer system library than this machine has."
        fix = "Rebuild the library on this machine."
        return Finding(Code.DEPENDENCY_MISSING, message, fix, loader_message)
    code = Code.SYMBOL_UNDEFINED if "undefined symbol" in loader_message else Code.LOAD_FAILED
    message = "The library does not load, and there is not enough evidence to tell why."
    return Finding(code, message, "See the dynamic loader's message above.", loader_message)


def _output_before_crash(output: str) -> str:
    """Return the last lines printed before Python's crash report, without TensorFlow's info log."""
    before, _, _ = output.partition("Fatal Python error")
    lines = [line for line in before.splitlines() if not _INFO_LOG_LINE.match(line)]
    return tail("\n".join(lines), 6)


def _no_ops(facts: Linkage, crash_output: str = "") -> Finding:
    """Explain why a library registered no op and no kernel with the installed TensorFlow."""
    other_framework = linkage.second_framework(facts)
    if other_framework or crash_output or _has_own_registry(facts):
        message = (
            "The library uses a second copy of TensorFlow's framework library "
            f"({other_framework or 'static'}), so the installed TensorFlow never sees its ops."
        )
        fix = f"Link only the installed {facts.framework_name}."
        if _COPIED_BY_AUDITWHEEL.match(other_framework or ""):
            fix = f"Run `auditwheel repair` with `--exclude {facts.framework_name}`."
    elif entry_points := facts.library.exports & _PLUGINS.keys():
        kind, loader = _PLUGINS[min(entry_points)]
        message = f"The library registers no op and no kernel: it is {kind} plug-in."
        fix = f"Load it with {loader}. tf.load_op_library is only for op libraries."
    elif any(symbol.startswith("PyInit_") for symbol in facts.library.exports):
        message = "The library registers no op and no kernel: it is a Python extension module."
        fix = "Load it with `import`. tf.load_op_library is only for op libraries."
    else:
        message = "The library loads, but registers no op and no kernel."
        fix = f"Add the source files that contain REGISTER_OP. {_WHOLE_ARCHIVE}"
    return Finding(Code.NO_OPS, message, fix, crash_output)


def _has_own_registry(facts: Linkage) -> bool:
    """Return whether a library uses an op registry other than the installed TensorFlow's."""
    if _OP_REGISTRY in facts.library.exports:
        return True
    imports_registry = any("OpRegistry6Global" in symbol for symbol in facts.library.imports)
    return imports_registry and facts.framework_name not in facts.library.needed


def _shadowed_ops(load: Load) -> Iterator[Finding]:
    """Yield an error for each TensorFlow op whose definition or kernel the library duplicates."""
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
            "If your source was built into TensorFlow's wheel, remove it from the wheel's BUILD "
            f"rules and run `opbuild all`. Otherwise rename the op, for example to Mine>{op.name}.",
        )


def _op_names(load: Load) -> list[str]:
    """Return the library's new ops, plus TensorFlow's ops that it redefines or adds kernels to."""
    return [op.name for op in (*load.ops, *load.prior_ops)]


def _missing_ops(evidence: LoadEvidence) -> Iterator[Finding]:
    present = _op_names(evidence.load)
    for name in evidence.provides:
        if name not in present:
            yield Finding(
                Code.OP_MISSING,
                f"The library does not register {name}. Its ops: {listing(present) or 'none'}.",
                "Correct `provides`, or add the source file that defines the op.",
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
            yield from kernels.check_op(op, own_kernels, allows_gpu_only=evidence.allows_gpu_only)
        else:
            yield _kernel_missing(op, load)


def _kernel_missing(op: Op, load: Load) -> Finding:
    if load.kernels:
        fix = f'Add REGISTER_KERNEL_BUILDER(Name("{op.name}").Device(DEVICE_CPU), ...).'
    else:
        fix = f"The library has no kernels at all. Add the kernel's source file. {_WHOLE_ARCHIVE}"
    return Finding(Code.KERNEL_MISSING, f"{op.name} is defined, but has no kernel.", fix)


def _shape_unknown(op_name: str) -> Finding:
    return Finding(
        Code.SHAPE_UNKNOWN,
        f"{op_name}'s outputs have an unknown shape inside tf.function.",
        "Add a shape function to the op's REGISTER_OP with SetShapeFn.",
    ).as_warning()
