"""Whether each op can be called from Python under the name that its author expects."""

import itertools
import keyword
from collections.abc import Iterator

from opbuild.diagnose.formatting import listing
from opbuild.model.facts import Load, Op
from opbuild.model.findings import Code, Finding
from opbuild.tf import naming

# What a generated wrapper calls when its op has a list, and an argument can hide.
_BUILTINS_IN_WRAPPERS = {"isinstance", "len", "list", "tuple"}


def check(load: Load) -> Iterator[Finding]:
    if load.wrapper_error:
        culprits = [cause for op in load.ops for cause in _invalid_python(op)]
        yield Finding(
            Code.PYTHON_NAME,
            "The ops are registered, but the Python that TensorFlow generates for them is not "
            f"valid{': ' + listing(culprits) if culprits else ''}.",
            "Rename it.",
            str(load.wrapper_error),
        )
        return
    by_function = sorted(load.ops, key=lambda op: naming.function_name(op.name))
    for function, group in itertools.groupby(by_function, lambda op: naming.function_name(op.name)):
        names = [op.name for op in group]
        if len(names) > 1:
            message = f"{listing(names)} both become {function}() in Python, and one is lost."
            yield Finding(Code.PYTHON_NAME, message, "Rename one of them.")
        elif function not in load.wrappers:
            why = f", since `{function}` is a reserved word" if naming.is_reserved(function) else ""
            message = f"TensorFlow generates no Python function for {names[0]}{why}."
            yield Finding(Code.PYTHON_NAME, message, "Rename the op.")
    for op in load.ops:
        yield from _hidden_builtins(op)


def _invalid_python(op: Op) -> Iterator[str]:
    if keyword.iskeyword(function := naming.function_name(op.name)):
        yield f"{op.name} becomes the keyword `{function}`"
    for name in _parameters(op):
        if name == "name":
            yield f"{op.name}'s `name` clashes with the name parameter that every op gets"
        elif keyword.iskeyword(name) and not naming.is_reserved(name):
            yield f"{op.name}'s `{name}` is a keyword"


def _hidden_builtins(op: Op) -> Iterator[Finding]:
    has_list = any(
        a.type.startswith("list(") or (a.inferred and a.type == "int") for a in op.attributes
    )
    if has_list and (hidden := _BUILTINS_IN_WRAPPERS.intersection(_parameters(op))):
        yield Finding(
            Code.PYTHON_NAME,
            f"{op.name}'s `{min(hidden)}` hides the Python builtin that its wrapper needs, so a "
            "call inside tf.function raises TypeError.",
            "Rename it.",
        ).as_warning()


def _parameters(op: Op) -> list[str]:
    attributes = [attribute.name for attribute in op.attributes if not attribute.inferred]
    return [argument.name for argument in op.inputs] + attributes
