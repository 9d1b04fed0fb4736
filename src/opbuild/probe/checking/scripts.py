"""Writes a script that reproduces a fault. The script needs only TensorFlow and the op library."""

import inspect
import re
import textwrap
from typing import Any, Dict, List, Sequence

import tensorflow as tf

from . import execution, shared
from .calls import Call, literal
from .evidence import CALLS_TO_CRASH, Case
from .execution import CallRequest, OpLocation
from .properties import MANY_THREADS
from .subject import FILL, OTHER_FILL, Subject

_MODULES = ("contextlib", "ctypes", "faulthandler", "os", "resource", "sys")
_HEAP_CHECK = re.compile(r"free\(\)|malloc\(\)|realloc\(\)|corrupt")
_RESTART_WITH_HEAP_CHECK = """\
if os.environ.get("GLIBC_TUNABLES") != {tunables!a}:  # Have glibc check the heap.
    os.environ.update(GLIBC_TUNABLES={tunables!a}, LD_PRELOAD={preload!a})
    os.execv(sys.executable, [sys.executable, __file__])
"""
# TensorFlow reads these when it is imported, or when it makes a session.
_SETTINGS = """\
os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_OVERRIDE_GLOBAL_THREADPOOL="1")
"""
_LOSS = """\
def loss(x):
    given = arguments()
    given{input} = x
    return weighted_sum(outputs_of(op(**given))[{output}])


x = arguments(){input}
registered = registered_gradient(loss, x)
"""
_EAGER = "outputs_of(op(**arguments()))[{position}].numpy()"
_STATIC = """\
with tf.Graph().as_default():
    static = outputs_of(op(**{static_arguments}))
"""
_SHAPE = f"""\
{_STATIC}real = outputs_of(op(**arguments()))
static[{{position}}].shape.assert_is_compatible_with(real[{{position}}].shape)
"""
_TWO_FILLS = f"""\
results = []
for byte in ({FILL:#x}, {OTHER_FILL:#x}):
    fill_new_memory(byte)
    results.append({_EAGER})
"""
_BODIES = {
    "example-raises": "op(**arguments())\n",
    "not-constructed": "op(**arguments())\n",
    "shape": _SHAPE,
    "shape-of-unknown": _SHAPE,
    "shape-refuses": "op(**arguments())  # The kernel accepts this call.\n" + _STATIC,
    "output-missing": "run_in_graph(op, arguments, threads=1)\n",
    "output-unwritten": _TWO_FILLS
    + "    element = np.ravel(results[-1])[{index}:][:1]\n"
    + '    assert set(element.tobytes()) != {{byte}}, "the op never wrote this element"\n',
    "output-garbage": _TWO_FILLS + "np.testing.assert_array_equal(*results)\n",
    "input-modified": "given = arguments()\n"
    "op(**given)\n"
    "np.testing.assert_array_equal(given{input}, arguments(){input})\n",
    "repeats": f"first = {_EAGER}\n"
    "for _ in range(100):\n"
    f"    np.testing.assert_array_equal({_EAGER}, first)\n",
    "graph": "in_graph = run_in_graph(op, arguments, threads=1)[{position}]\n"
    f"np.testing.assert_array_equal(in_graph, {_EAGER})\n",
    "threads": "with_one = run_in_graph(op, arguments, threads=1)[{position}]\n"
    "for _ in range(100):\n"
    f"    with_many = run_in_graph(op, arguments, threads={MANY_THREADS})[{{position}}]\n"
    "    np.testing.assert_array_equal(with_many, with_one)\n",
    "devices": 'on_cpu = outputs_of(op("CPU", **arguments()))[{position}].numpy()\n'
    f"np.testing.assert_array_equal({_EAGER}, on_cpu)\n",
    "gradient-raises": _LOSS,
    "gradient-shape": _LOSS + "x.shape.assert_is_compatible_with(registered.shape)\n",
    "gradient": _LOSS + "step = np.zeros(x.shape)\n"
    "step.flat[{index}] = 1 / 1024\n"
    "measured = (loss(x + step) - loss(x - step)) * 512\n"
    "np.testing.assert_allclose(registered.numpy().flat[{index}], measured, rtol=0.005)\n",
}
_CALLS = {
    "eager": "op(**arguments())\n",
    "graph": "run_in_graph(op, arguments, threads={threads})\n",
    "shapes": _STATIC,
    "gradient": _LOSS,
}


def script(case: Case, subject: Subject, environment: Dict[str, str]) -> str:
    """Return the text of a script that reproduces a confirmed case. It has no header comment."""
    target, fault = subject.target, case.fault
    body = ""
    for call in case.earlier:
        body += "with contextlib.suppress(tf.errors.OpError):  # The fault needs this call first.\n"
        body += f"    op(**{_arguments(call, call.tensors)})\n"
    if fault.crash:
        body = _crash_body(fault.crash.request, subject, fault.crash.is_timeout, body)
    else:
        body += _BODIES[fault.kind].format(**_values(fault.call, fault.script_values))

    start = _SETTINGS
    if fault.crash and _HEAP_CHECK.search(fault.crash.last_words):
        tunables, preload = environment["GLIBC_TUNABLES"], environment.get("LD_PRELOAD", "")
        start = _RESTART_WITH_HEAP_CHECK.format(tunables=tunables, preload=preload) + start
    start += "\nimport numpy as np\nimport tensorflow as tf\n"
    if target.module and "registered_gradient" in body:
        start += f"\nimport {target.module}  # It registers the gradient.\n"
    parts = [start, _op(target, fault.call), *_shared_functions(body), body]
    text = "\n\n".join(parts)
    return _imports(text) + "\n" + text


def arguments_text(call: Call) -> List[str]:
    """Return each argument of a call as `name=value`."""
    return _assignments(call, call.tensors)


def _crash_body(request: CallRequest, subject: Subject, is_timeout: bool, earlier: str) -> str:
    values = {**request._asdict(), "placeholders": request.shapes}
    call = _CALLS[request.mode].format(**_values(request.call, values))
    body = "tf.zeros([0])  # Let TensorFlow allocate before the limit.\nlimit_memory()\n"
    if request.fill:
        body += f"fill_new_memory({request.fill:#x})\n"
    if is_timeout:
        body += f"faulthandler.dump_traceback_later({subject.seconds:g}, exit=True)\n"
    body += f"{earlier}for _ in range({CALLS_TO_CRASH}):\n"
    body += "    with contextlib.suppress(Exception):  # An exception would be acceptable.\n"
    return body + textwrap.indent(call, " " * 8)


def _values(call: Call, given: Dict[str, Any]) -> Dict[str, Any]:
    """Return the values to substitute into a script's template."""
    values = {**given, "static_arguments": "arguments()"}
    if given.get("placeholders") is not None:
        placeholders = []
        for tensor, shape in zip(call.tensors, given["placeholders"]):
            placeholders.append(_Code(f"tf.compat.v1.placeholder(tf.{tensor.dtype}, {shape})"))
        values["static_arguments"] = _arguments(call, placeholders)
    if "input" in given and call.tensors:
        name, bracket, index = call.label(given["input"]).partition("[")
        values["input"] = f"[{execution.parameter_name(name)!a}]{bracket}{index}"
    return values


class _Code(str):
    def __repr__(self) -> str:
        return str(self)


def _op(target: OpLocation, call: Call) -> str:
    name, holder = execution.raw_name(target.op), "tf.raw_ops"
    text = ""
    if target.library:
        text = f"library = tf.load_op_library({target.library!a})\n\n\n"
    if not hasattr(tf.raw_ops, name):
        holder = "library"
    lines = [f"        {assignment},\n" for assignment in arguments_text(call)]
    return (
        f"{text}def op(_device={call.device!a}, **given):\n"
        '    with tf.device(f"/device:{_device}:0"):\n'
        f"        return {holder}.{name}(**given)\n\n\n"
        f"def arguments():\n    return dict(\n{''.join(lines)}    )\n"
    )


def _arguments(call: Call, inputs: Sequence[Any]) -> str:
    return f"dict({', '.join(_assignments(call, inputs))})"


def _assignments(call: Call, inputs: Sequence[Any]) -> List[str]:
    given = call.arguments(inputs).items()
    return [f"{execution.parameter_name(name)}={literal(value)}" for name, value in given]


def _shared_functions(body: str) -> List[str]:
    """Return the source of each function in `shared` that `body` calls, directly or indirectly."""
    sources: List[str] = []
    for name, function in reversed(list(vars(shared).items())):  # Each uses only earlier ones.
        if inspect.isfunction(function) and any(name + "(" in text for text in [body, *sources]):
            sources.insert(0, inspect.getsource(function))
    return sources


def _imports(text: str) -> str:
    modules = [name for name in _MODULES if name + "." in text]
    lines = [f"import {name}\n" for name in modules]
    if "Any" in text:
        lines.append("from typing import Any\n")
    return "".join(lines)
