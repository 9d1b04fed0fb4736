"""Whether each op can be called from Python under the name that its author expects."""

import keyword
from collections import defaultdict
from collections.abc import Iterator

from opbuild.model import Code, Finding, listing
from opbuild.model.facts import Attribute, Load, Op
from opbuild.tf import naming

# What a generated wrapper calls when its op has a list, and an argument can hide.
_BUILTINS_IN_WRAPPERS = {"isinstance", "len", "list", "tuple"}


def check(load: Load) -> Iterator[Finding]:
    """Yield the findings about the Python functions that TensorFlow generates for a library."""
    if load.wrapper_error:
        yield _invalid_wrappers(load)
        return
    yield from _missing_functions(load)
    for op in load.ops:
        yield from _hidden_builtins(op)


def _invalid_wrappers(load: Load) -> Finding:
    causes: list[str] = []
    for op in load.ops:
        causes += _invalid_names(op)
    message = (
        "The ops are registered, but the Python that TensorFlow generates for them is not valid"
    )
    if causes:
        message += f": {listing(causes)}"
    return Finding(Code.PYTHON_NAME, f"{message}.", "Rename it.", str(load.wrapper_error))


def _invalid_names(op: Op) -> Iterator[str]:
    """Yield a phrase for each name of an op that makes its wrapper a syntax error."""
    function = naming.function_name(op.name)
    if keyword.iskeyword(function):
        yield f"{op.name} becomes the keyword `{function}`"
    for name in _parameters(op):
        if name == "name":
            yield f"{op.name}'s `name` clashes with the name parameter that every op gets"
        elif keyword.iskeyword(name) and not naming.is_reserved(name):
            yield f"{op.name}'s `{name}` is a keyword"


def _missing_functions(load: Load) -> Iterator[Finding]:
    """Yield a finding for each op that has no Python function of its own."""
    ops_by_function = defaultdict(list)
    for op in load.ops:
        ops_by_function[naming.function_name(op.name)].append(op.name)
    for function, names in sorted(ops_by_function.items()):
        if len(names) > 1:
            message = f"{listing(names)} both become {function}() in Python, and one is lost."
            yield Finding(Code.PYTHON_NAME, message, "Rename one of them.")
        elif function not in load.wrappers:
            message = f"TensorFlow generates no Python function for {names[0]}"
            if naming.is_reserved(function):
                message += f", since `{function}` is a reserved word"
            yield Finding(Code.PYTHON_NAME, f"{message}.", "Rename the op.")


def _hidden_builtins(op: Op) -> Iterator[Finding]:
    hidden = _BUILTINS_IN_WRAPPERS.intersection(_parameters(op))
    if hidden and any(map(_implies_list, op.attributes)):
        yield Finding(
            Code.PYTHON_NAME,
            f"{op.name}'s `{min(hidden)}` hides the Python builtin that its wrapper needs, so a "
            "call inside tf.function raises TypeError.",
            "Rename it.",
        ).as_warning()


def _implies_list(attribute: Attribute) -> bool:
    """Return whether an attribute is a list, or the length of a list of inputs."""
    return attribute.type.startswith("list(") or (attribute.inferred and attribute.type == "int")


def _parameters(op: Op) -> list[str]:
    """Return the names of the parameters of an op's Python function."""
    inputs = [argument.name for argument in op.inputs]
    attributes = [attribute.name for attribute in op.attributes if not attribute.inferred]
    return inputs + attributes
