"""Checks that each op can be called from Python under the name that its author expects."""

import keyword
from collections import defaultdict
from collections.abc import Iterator

from opbuild.model import Code, Finding, listing
from opbuild.model.facts import Attribute, Load, Op
from opbuild.tf import naming

# The wrapper of an op with a list calls these builtins. A parameter of the same name shadows one.
_BUILTINS_IN_WRAPPERS = {"isinstance", "len", "list", "tuple"}


def check(load: Load) -> Iterator[Finding]:
    """Yield the problems in the Python functions that TensorFlow generates for a library's ops."""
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
    message = "The ops are registered, but TensorFlow generates invalid Python code for them"
    fix = ""
    if causes:
        message += f": {listing(causes)}"
        fix = "Change the bad name."
    elif documented := [op.name for op in load.ops if _has_triple_quotes(op)]:
        message += f": the documentation of {listing(documented)} has triple quotes"
        fix = "Remove them from .Doc(). TensorFlow copies that text into a docstring."
    return Finding(Code.PYTHON_NAME, f"{message}.", fix, str(load.wrapper_error))


def _has_triple_quotes(op: Op) -> bool:
    texts = [op.description, *(each.description for each in (*op.inputs, *op.outputs))]
    texts += [attribute.description for attribute in op.attributes]
    return any('"""' in text for text in texts)


def _invalid_names(op: Op) -> Iterator[str]:
    """Describe each name in an op's definition that causes a syntax error in its Python wrapper."""
    function = naming.function_name(op.name)
    if keyword.iskeyword(function):
        yield f"{op.name} becomes the Python keyword `{function}`"
    for name in _parameters(op):
        if name == "name":
            yield f"{op.name}'s `name` clashes with the name parameter that every op gets"
        elif keyword.iskeyword(name) and not naming.is_reserved(name):
            yield f"{op.name}'s `{name}` is a Python keyword"


def _missing_functions(load: Load) -> Iterator[Finding]:
    """Yield an error for each op whose Python function is missing, or shared with another op."""
    ops_by_function = defaultdict(list)
    for op in load.ops:
        ops_by_function[naming.function_name(op.name)].append(op.name)
    for function, names in sorted(ops_by_function.items()):
        if len(names) > 1:
            message = f"{listing(names)} both become {function}() in Python, so one is hidden."
            yield Finding(Code.PYTHON_NAME, message, "Rename one of the ops.")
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
            f"{op.name}'s parameter `{min(hidden)}` shadows a Python builtin that the generated "
            "wrapper needs, so calling the op inside tf.function raises TypeError.",
            "Rename that input or attribute.",
        ).as_warning()


def _implies_list(attribute: Attribute) -> bool:
    """Return whether an attribute is a list, or the length of a list of inputs."""
    return attribute.type.startswith("list(") or (attribute.inferred and attribute.type == "int")


def _parameters(op: Op) -> list[str]:
    """Return the names of the parameters of an op's Python function."""
    inputs = [argument.name for argument in op.inputs]
    attributes = [attribute.name for attribute in op.attributes if not attribute.inferred]
    return inputs + attributes
