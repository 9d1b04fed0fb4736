"""What a TensorFlow tree's setup.py will require, in this Python."""

import runpy
from typing import Any, Callable
from unittest import mock


def requirements(save: Callable[[Any], None], path: str) -> None:
    """Run the script without its call of `setup`, and save its requirements and its extras."""
    with mock.patch("setuptools.setup", create=True):
        names = runpy.run_path(path)
    required = [text for text in names.get("REQUIRED_PACKAGES", []) if isinstance(text, str)]
    save({"required": required, "extras": names.get("EXTRA_PACKAGES", {})})
