"""Turns a fault that `opbuild check` found in an op into a finding."""

import re
import signal
import textwrap
from dataclasses import replace
from typing import Literal, NamedTuple

from opbuild.model import Code, Finding, describe_exit, excerpt, listing, tail
from opbuild.probe.checker.protocol import Death, Fault


class Wording(NamedTuple):
    code: Code
    message: str
    """The placeholders are `op`, `when`, and the facts of the violation."""
    fix: str = ""
    severity: Literal["error", "warning"] = "error"
    fix_on_a_gpu: str = ""
    """Replaces `fix` for a GPU kernel."""


TURN_XLA_OFF = "set `self.supports_jit = False` in the op's Keras layer"
WITHOUT_XLA = f"Call the op outside jit_compile=True, or {TURN_XLA_OFF}."
_TRY_THE_SANITIZER = "Run `opbuild check --profile asan` to find the source line."
_IF_INTENDED = 'If this behaviour is intended, add "{op}:{code}" to `check_ignore`.'
_CHECK_THE_BOUNDS = "Check each index and size with OP_REQUIRES. " + _TRY_THE_SANITIZER
_CHECK_THE_THREADS_INDEX = (
    "A launch is rounded up to whole blocks, so make each thread compare its index with the size."
)
_TRY_NVIDIAS_SANITIZER = (
    'To find the source line, add "-lineinfo" to `nvcc_flags`, and run the script with '
    "`opbuild run compute-sanitizer python`."
)
_USE_THE_DYNAMIC_SHAPE = "Use tf.shape(x) for a size: x.shape has None for the batch. "
_OUTPUT_IS = "Output {tensor} of {op}{when} is {expected}"

WORDINGS = {
    "crash": Wording(
        Code.CALL_CRASH,
        "{who} crashes{when}, instead of returning a result or an error: the process {exit}.",
    ),
    "timeout": Wording(
        Code.CALL_TIMEOUT,
        "{who} does not return within {seconds} s{when}.",
        "If the call is just slow, increase OPBUILD_CALL_TIMEOUT (seconds).",
    ),
    "overflow": Wording(
        Code.CALL_CRASH,
        "{op} throws a C++ exception{when}, which ends the process in a graph: {got}",
        "A size has overflowed. Compute sizes as int64_t.",
    ),
    "example-raises": Wording(Code.CALL_FAILED, "{op} rejects one of its examples: {got}"),
    "not-constructed": Wording(Code.CALL_FAILED, "The kernel of {op} cannot be constructed: {got}"),
    "shape": Wording(
        Code.SHAPE_WRONG,
        "The shape function of {op} says that output {tensor} is {expected}{when}, "
        "but the kernel produces {got}.",
    ),
    "shape-of-unknown": Wording(
        Code.SHAPE_WRONG,
        "Given unknown sizes, the shape function of {op} says that output {tensor} is "
        "{expected}{when}, but the kernel produces {got}.",
        "An unknown size is -1. Compute sizes with InferenceContext's Add, Multiply and similar.",
    ),
    "shape-refuses": Wording(
        Code.SHAPE_WRONG,
        "The shape function of {op} rejects a call{when} that the kernel accepts, so the call "
        "works eagerly but fails in tf.function: {got}",
    ),
    "shape-refuses-batch": Wording(
        Code.SHAPE_WRONG,
        "The shape function of {op} rejects an unknown batch size{when}, so a Keras model cannot "
        "use the op: {got}",
        "Test a size only if InferenceContext's ValueKnown is true for it. " + _IF_INTENDED,
    ),
    "output-dtype": Wording(
        Code.SHAPE_WRONG,
        "The definition of {op} says that output {tensor} is {expected}{when}, but the kernel "
        "produces {got}.",
    ),
    "output-missing": Wording(
        Code.OUTPUT_UNSET,
        "{op} does not set output {tensor}{when}. An eager call returns an empty vector for that "
        "output, and a call in a graph fails.",
        "Allocate every output before Compute returns.",
    ),
    "output-unwritten": Wording(
        Code.OUTPUT_UNSET,
        "{op} does not write output {tensor}{when}. Unwritten elements: {got}.",
        "allocate_output does not clear memory. Write every element, using only in-bounds data. "
        + _IF_INTENDED,
    ),
    "output-garbage": Wording(
        Code.OUTPUT_UNSET,
        "{op} computes output {tensor} from uninitialised memory{when}. "
        "The result is {expected} or {got}, depending on what the memory held before.",
    ),
    "input-modified": Wording(
        Code.INPUT_MODIFIED,
        "{op} writes into its input {tensor}{when}, which the caller may still use.",
        "A copy of a Tensor shares the original's memory. To work in place, use "
        "forward_input_or_allocate_output.",
    ),
    "variable-shared": Wording(
        Code.INPUT_MODIFIED,
        "{op} updates its variable in place{when}, so a value that was read from the variable "
        "earlier changes too.",
        "Unless the variable's tensor has RefCountIsOne(), replace it with a copy before writing.",
        "warning",
    ),
    "reads-outside": Wording(
        Code.MEMORY_ERROR,
        "{op} reads outside its input {tensor}{when}: the result depends on the bytes next to it.",
        _CHECK_THE_BOUNDS,
        fix_on_a_gpu=_CHECK_THE_THREADS_INDEX,
    ),
    "writes-outside": Wording(
        Code.MEMORY_ERROR,
        "{op} writes next to its input {tensor}{when}.",
        _CHECK_THE_BOUNDS,
        fix_on_a_gpu=_CHECK_THE_THREADS_INDEX,
    ),
    "writes-past-output": Wording(
        Code.MEMORY_ERROR,
        "{op} writes past the end of its output {tensor}{when}.",
        _CHECK_THE_THREADS_INDEX,
    ),
    "repeats": Wording(
        Code.RESULT_DIFFERS,
        _OUTPUT_IS + " in one call, and {got} in the next.",
        "If the op is meant to be random or to keep state, add `.SetIsStateful()` to REGISTER_OP, "
        "so that graphs do not merge or fold its calls. Otherwise it may read memory that it does "
        "not own. " + _TRY_THE_SANITIZER,
    ),
    "history": Wording(
        Code.RESULT_DIFFERS,
        _OUTPUT_IS + " at first, but {got} after calls with other arguments.",
        "Keep attributes in members of the kernel, not in static variables. The key of a cache "
        "must have every attribute, size and value that its entries depend on.",
    ),
    "never-varies": Wording(
        Code.RESULT_DIFFERS,
        "{op} is stateful and has a seed, but every call{when} gives the same result.",
        "Seed the generator once, in the kernel's constructor. If the op is meant to repeat, "
        "remove `.SetIsStateful()`.",
        "warning",
    ),
    "graph": Wording(Code.RESULT_DIFFERS, _OUTPUT_IS + " in an eager call, and {got} in a graph."),
    "threads": Wording(
        Code.RESULT_DIFFERS, _OUTPUT_IS + " with one thread, and {got} with several."
    ),
    "stream": Wording(
        Code.RESULT_DIFFERS,
        _OUTPUT_IS + " if the GPU is idle, and {got} if it is still computing the op's inputs.",
        "Launch every kernel and copy on TensorFlow's stream: "
        "context->eigen_gpu_device().stream().",
    ),
    "gpu-race": Wording(
        Code.RESULT_DIFFERS,
        _OUTPUT_IS + " in one call, and {got} in a later call with the same inputs.",
        "The kernel's threads may race. Call __syncthreads() between a write to shared memory and "
        "its reads, and use an atomic where threads update one element. If the op is meant to be "
        "random or to keep state, add `.SetIsStateful()` to REGISTER_OP.",
    ),
    "handle-shared": Wording(
        Code.RESULT_DIFFERS,
        "Two calls of {maker} give the same resource: output {tensor} of {user} is {expected} for "
        "the first handle, but {got} once a second handle has been made.",
        "Give each resource a name of its own in Compute. An eager program runs one kernel for "
        "all calls. " + _IF_INTENDED,
    ),
    "concurrency": Wording(
        Code.RESULT_DIFFERS,
        _OUTPUT_IS + " in a call by itself, and {got} when several threads call the kernel at "
        "once, as Dataset.map does.",
        "Keep what Compute changes in local variables, or guard it with a mutex.",
    ),
    "concurrency-of-kernels": Wording(
        Code.RESULT_DIFFERS,
        _OUTPUT_IS + " in a call by itself, and {got} when two of its kernels run at once.",
        "Guard each static or global variable with a static mutex, or make it a local variable.",
    ),
    "output-reused": Wording(
        Code.RESULT_DIFFERS,
        _OUTPUT_IS + ", and changes to {got} when the op is called again.",
        "Allocate a new output in each call. A copy of a Tensor shares the original's memory.",
    ),
    "lost-update": Wording(
        Code.RESULT_DIFFERS,
        _OUTPUT_IS + " after calls from one thread, and {got} after as many calls from several "
        "threads.",
        "Hold a mutex from reading the op's state until it is written. " + _IF_INTENDED,
    ),
    "types": Wording(
        Code.RESULT_DIFFERS,
        _OUTPUT_IS + " in {wide}, and {got} in {narrow}, for the same numbers.",
        "Compute and add up in {wide}, and convert only the result to {narrow}. " + _IF_INTENDED,
    ),
    "devices": Wording(Code.RESULT_DIFFERS, _OUTPUT_IS + " on the CPU, and {got} on the {device}."),
    "xla": Wording(
        Code.RESULT_DIFFERS, _OUTPUT_IS + " from the ordinary kernel, and {got} under XLA."
    ),
    "xla-unsupported": Wording(
        Code.XLA_UNSUPPORTED,
        "{op} cannot run under XLA{when}, because {got}.",
        WITHOUT_XLA,
        "warning",
    ),
    "values": Wording(
        Code.VALUE_WRONG,
        "Output {tensor} of {op}{when} is {got}, but the reference gives {expected}.",
        "If the op is not meant for this input, make the reference raise an error for it.",
    ),
    "values-count": Wording(
        Code.VALUE_WRONG, "{op} has {got} outputs{when}, but the reference returns {expected}."
    ),
    "leak": Wording(
        Code.MEMORY_LEAK,
        "Memory grows by about {got} with each call of {op}{when}, and does not level off.",
        "Free what Compute allocates, Unref each resource that it looks up, and limit the size of "
        "each cache. " + _IF_INTENDED,
    ),
    "leak-of-files": Wording(
        Code.MEMORY_LEAK, "{calls} calls of {op}{when} leave {got} files open."
    ),
    "gradient": Wording(
        Code.GRADIENT_WRONG,
        "The gradient of {op} for {tensor}{when} is {got}, but finite differences give {expected}.",
        "Correct the gradient, or return None for an input that should have none. " + _IF_INTENDED,
    ),
    "gradient-not-finite": Wording(
        Code.GRADIENT_WRONG,
        "The gradient of {op} for {tensor}{when} is {got}, but finite differences give {expected}.",
        "Rewrite the gradient so that no intermediate value overflows or is divided by zero.",
    ),
    "gradient-nan-at-kink": Wording(
        Code.GRADIENT_WRONG,
        "The gradient of {op} for {tensor}{when} is NaN. The function has a kink there, but one "
        "NaN spreads to every weight of a model.",
        "Return 0 there, for example with tf.math.divide_no_nan. " + _IF_INTENDED,
        "warning",
    ),
    "gradient-shape": Wording(
        Code.GRADIENT_WRONG,
        "The gradient of {op} for {tensor}{when} has the shape {got}, but should have {expected}.",
    ),
    "gradient-dtype": Wording(
        Code.GRADIENT_WRONG,
        "The gradient of {op} for {tensor}{when} is {got}, but should be {expected}.",
        "Cast the result to the input's dtype.",
    ),
    "gradient-raises": Wording(Code.GRADIENT_WRONG, "The gradient of {op}{when} raises {got}"),
    "gradient-raises-in-graph": Wording(
        Code.GRADIENT_WRONG,
        "The gradient of {op}{when} works eagerly, but in tf.function it raises {got}",
        "Use only TensorFlow ops in the gradient. In a graph, a tensor has no value to read.",
    ),
    "gradient-raises-for-batch": Wording(
        Code.GRADIENT_WRONG,
        "The gradient of {op}{when} fails if the batch size is unknown, as it is in model.fit. "
        "It raises {got}",
        _USE_THE_DYNAMIC_SHAPE + _IF_INTENDED,
    ),
    "gradient-graph": Wording(
        Code.GRADIENT_WRONG,
        "The gradient of {op} for {tensor}{when} is {expected} in an eager call, and {got} in a "
        "graph where the batch size is unknown.",
    ),
    "gradient-types": Wording(
        Code.GRADIENT_WRONG,
        "The gradient of {op} for {tensor}{when} is {expected} in {wide}, and {got} in {narrow}.",
    ),
}
_WHO = {
    "shapes": "The shape function of {}",
    "graph": "In a graph, {}",
    "xla": "Under XLA, {}",
    "concurrent": "When several threads call it at once, {}",
    "gradient": "The gradient of {}",
    "after-an-error": "After it has rejected a call, {}",
}
_ABOUT_A_FILE = re.compile(r"not found|no such file|(cannot|could not|failed to) open", re.I)
_DAMAGED_HEAP = re.compile(r"(free|malloc|realloc)\(\): |corrupt")
_BAD_GPU_ADDRESS = re.compile("illegal memory access|misaligned address|CUDA_ERROR_\\w+_ADDRESS")
_FAILED_CHECK = re.compile("Check failed|Non-OK-status")


def finding_of(op: str, fault: Fault, seconds: int) -> Finding:
    wording = WORDINGS[fault.kind]
    facts = {name: excerpt(text.splitlines()[:3]) for name, text in fault.facts.items()}
    facts.update(op=op, code=wording.code.value, when=_when(fault))
    advice = (_is_on_a_gpu(fault) and wording.fix_on_a_gpu) or wording.fix
    fix, detail = advice.format(**facts), _calls_text(fault)
    if death := fault.death:
        who = _WHO.get(death.activity, "{}").format(op)
        facts.update(who=who, exit=describe_exit(death.returncode or 0), seconds=str(seconds))
    if death and fault.kind == "crash":  # Prefer the fatal message to the stack trace after it.
        fix = (_is_on_a_gpu(fault) and _fix_for_gpu_crash(death)) or _fix_for_crash(death)
        detail = f"{detail}\n{tail(death.last_words or death.output, 3)}".strip()
    if fault.kind == "example-raises" and _ABOUT_A_FILE.search(facts["got"]):
        fix = "The op runs in a temporary folder, so use absolute paths for files in the examples."
    message = wording.message.format(**facts)
    if fault.follows_a_call:
        message += " The fault appears only after another call in the same process."
    if not fault.script:
        message += " A new process did not show the fault, so an earlier call may be the cause."
    return Finding(wording.code, message, fix, detail, wording.severity, op=op)


def call_phrase(op: str, fault: Fault) -> str:
    return f"a call of {op}{_when(fault)}"


def with_call_arguments(op: str, fault: Fault, report: Finding) -> Finding:
    """Add the arguments of the failing call to a sanitizer's finding."""
    return replace(report, detail=f"{report.detail}\n{_calls_text(fault)}", op=op)


def script_text(finding: Finding, script: str) -> str:
    """Return the reproducing script, with a comment at the top that describes the failure."""
    words = " ".join(finding.message.split()).encode("unicode_escape").decode()
    heading = textwrap.wrap(f"{finding.code.value}: {words}", 98)
    # Keep the message out of the first two lines, where Python reads "coding:" as an encoding.
    return "# Written by opbuild check.\n#\n" + "".join(f"# {line}\n" for line in heading) + script


def _is_on_a_gpu(fault: Fault) -> bool:
    """A shape function belongs to no device."""
    return fault.device == "GPU" and not (fault.death and fault.death.activity == "shapes")


def _when(fault: Fault) -> str:
    where = " on the GPU" if _is_on_a_gpu(fault) and fault.kind != "devices" else ""
    return where + (
        f" with {excerpt([listing(fault.circumstances)])}" if fault.circumstances else ""
    )


def _calls_text(fault: Fault) -> str:
    return excerpt(fault.calls.splitlines())


def _fix_for_gpu_crash(death: Death) -> str:
    if _BAD_GPU_ADDRESS.search(death.output):
        return _TRY_NVIDIAS_SANITIZER
    if death.activity == "eager" and death.returncode == -signal.SIGSEGV and not death.last_words:
        return (
            "Host code cannot read a tensor in the GPU's memory. If the kernel reads an input on "
            f'the host, register it with .HostMemory("NAME"). {_TRY_THE_SANITIZER}'
        )
    return ""


def _fix_for_crash(death: Death) -> str:
    if death.activity == "concurrent":
        return WORDINGS["concurrency"].fix
    if _DAMAGED_HEAP.search(death.output):
        return f"The op wrote outside a buffer, or freed memory twice. {_TRY_THE_SANITIZER}"
    if death.activity == "oversized":
        return WORDINGS["overflow"].fix
    if "terminate called" in death.output:
        return "TensorFlow does not catch C++ exceptions. Reject this input with OP_REQUIRES."
    if death.returncode == -signal.SIGFPE:
        return "The op divides an integer by zero. Reject this input with OP_REQUIRES."
    if _FAILED_CHECK.search(death.output) and "expected_dtype" not in death.output:
        return (
            "Reject this input with OP_REQUIRES in the kernel. Eager calls skip the shape function."
        )
    if death.returncode in (-signal.SIGSEGV, -signal.SIGBUS):
        return _TRY_THE_SANITIZER
    return ""
