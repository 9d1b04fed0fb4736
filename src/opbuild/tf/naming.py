"""The names that TensorFlow gives to an op's Python functions."""

import re

# A capital that follows a small letter or comes before one, unless it opens the name or a
# namespace's part.
_WORD_START = re.compile(r"(?<=[^>])(?:(?<=[a-z])[A-Z]|[A-Z](?=[a-z]))")
# Python 2's keywords, for which the generator silently writes no function.
_RESERVED = re.compile(
    "and|as|assert|break|class|continue|def|del|elif|else|except|exec|finally|for|from|global|if"
    "|import|in|is|lambda|not|or|pass|print|raise|return|try|while|with|yield"
)


def function_name(op: str) -> str:
    """Return the name of an op's function, in snake case.

    IntMatMul gives int_mat_mul, Conv3DV2 conv3dv2, and Addons>FooBar addons_foo_bar.
    """
    return _WORD_START.sub(r"_\g<0>", op).replace(">", "_").lower()


def raw_name(op: str) -> str:
    """Return an op's name in `tf.raw_ops`, where it takes only keyword arguments."""
    return op.replace(">", "_")


def is_reserved(function: str) -> bool:
    """Return whether TensorFlow's generator takes a name for a keyword."""
    return bool(_RESERVED.fullmatch(function))
