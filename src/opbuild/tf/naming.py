"""The names that TensorFlow gives to an op's Python functions."""

import re

# A capital letter directly after or before a lowercase letter, except at the start of the name or
# after the namespace separator ">".
_WORD_START = re.compile(r"(?<=[^>])(?:(?<=[a-z])[A-Z]|[A-Z](?=[a-z]))")
# Python 2's keywords. TensorFlow silently generates no function with one of these names.
_RESERVED = re.compile(
    "and|as|assert|break|class|continue|def|del|elif|else|except|exec|finally|for|from|global|if"
    "|import|in|is|lambda|not|or|pass|print|raise|return|try|while|with|yield"
)


def function_name(op: str) -> str:
    """Return the name of an op's Python function, in snake case.

    IntMatMul is int_mat_mul, Conv3DV2 is conv3dv2, and Addons>FooBar is addons_foo_bar.
    """
    return _WORD_START.sub(r"_\g<0>", op).replace(">", "_").lower()


def raw_name(op: str) -> str:
    """Return an op's name in `tf.raw_ops`, where it takes only keyword arguments."""
    return op.replace(">", "_")


def is_reserved(function: str) -> bool:
    """Return whether TensorFlow's wrapper generator treats a name as a Python keyword."""
    return bool(_RESERVED.fullmatch(function))
