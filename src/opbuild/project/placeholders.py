"""Placeholders such as {tf_include} and {tf_version} in the config's flags and commands."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from opbuild.model import TensorFlow
from opbuild.tf import versions

NAMES = ("tf_include", "tf_version", "tf_major", "tf_minor", "tf_patch", "cuda_home", "generated")
_PLACEHOLDER = re.compile(r"\{([a-z][a-z0-9_]*)\}")


def values(tensorflow: TensorFlow, cuda_home: Path | None, generated: str) -> dict[str, str]:
    major, minor, patch = versions.release(tensorflow.version)
    known = {
        "tf_include": str(tensorflow.include_dir),
        "tf_version": tensorflow.version,
        "tf_major": str(major),
        "tf_minor": str(minor),
        "tf_patch": str(patch),
        "generated": generated,
    }
    if cuda_home:
        known["cuda_home"] = str(cuda_home)
    return known


def fill(text: str, known: Mapping[str, str]) -> str:
    """Replace the known placeholders in `text`. Leave all other braces unchanged."""
    return _PLACEHOLDER.sub(lambda match: known.get(match[1], match[0]), text)


def unfilled(texts: Sequence[str], *, with_cuda: bool) -> Iterator[tuple[str, str]]:
    """Yield a warning message and a fix for each placeholder that will not be replaced."""
    names = re.findall(rf"(?<!\$){_PLACEHOLDER.pattern}", " ".join(texts))  # Not a shell's ${name}.
    for name in dict.fromkeys(names):
        if name == "cuda_home" and not with_cuda:
            yield "{cuda_home} is not filled in while CUDA is off.", "Set cuda.enabled."
        elif name not in NAMES:
            fix = f"The placeholders are: {', '.join(NAMES)}."
            if close := difflib.get_close_matches(name, NAMES, n=1):
                fix = f"Did you mean {{{close[0]}}}?"
            yield f"{{{name}}} is not a known placeholder, so it is left unchanged.", fix
