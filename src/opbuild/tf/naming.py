"""The names that TensorFlow gives to an op's Python functions."""

import re

_WORD_START = re.compile(r"(?<=[^>])(?:(?<=[a-z])[A-Z]|[A-Z](?=[a-z]))")
# Python 2's keywords, for which the generator silently writes no function.
_SKIPPED = re.compile(
    "and|as|assert|break|class|continue|def|del|elif|else|except|exec|finally|for|from|global|if"
    "|import|in|is|lambda|not|or|pass|print|raise|return|try|while|with|yield"
)


def function_name(op: str) -> str:
    """IntMatMul gives int_mat_mul, Conv3DV2 conv3dv2, and Addons>FooBar addons_foo_bar."""
    return _WORD_START.sub(r"_\g<0>", op).replace(">", "_").lower()


def raw_name(op: str) -> str:
    return op.replace(">", "_")


def is_reserved(function: str) -> bool:
    return bool(_SKIPPED.fullmatch(function))
