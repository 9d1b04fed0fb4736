"""Finds the packages that the setup.py of TensorFlow's source requires for this Python."""

import runpy
from unittest import mock

from . import Save


def requirements(save: Save, path: str) -> None:
    """Run setup.py with `setup()` disabled, and save its requirements and extras."""
    with mock.patch("setuptools.setup", create=True):
        names = runpy.run_path(path)
    required = [text for text in names.get("REQUIRED_PACKAGES", []) if isinstance(text, str)]
    save({"required": required, "extras": names.get("EXTRA_PACKAGES", {})})
