"""The names in braces that stand for a folder or a version in the config's flags and commands."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from opbuild.model.facts import TensorFlow
from opbuild.tf import versions

NAMES = ("tf_include", "tf_version", "tf_major", "tf_minor", "tf_patch", "cuda_home", "generated")
_PLACEHOLDER = re.compile(r"\{([a-z][a-z0-9_]*)\}")


def values(tensorflow: TensorFlow, cuda_home: Path | None, generated: str) -> dict[str, str]:
    """Return what each placeholder stands for."""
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
    """Return text with the known placeholders filled in. Other braces stay as they are."""
    return _PLACEHOLDER.sub(lambda match: known.get(match[1], match[0]), text)


def names_in(text: str) -> Iterator[str]:
    """Yield each name that looks like a placeholder. A shell's `${name}` does not."""
    for match in _PLACEHOLDER.finditer(text):
        if not text.endswith("$", 0, match.start()):
            yield match[1]
