"""The wheels that `python -m venv` installs into a new venv."""

import glob
import os
import sys
import sysconfig
from typing import Any, Callable


def wheels(save: Callable[[Any], None]) -> None:
    """Save their paths, or an empty list where this Python keeps them in a way of its own."""
    import ensurepip

    patterns = ["pip-%s-*.whl" % ensurepip.version()]
    if sys.version_info < (3, 12):
        patterns.append("setuptools-*.whl")
    # Linux distributions keep them apart from Python, and name the folder.
    folder = sysconfig.get_config_var("WHEEL_PKG_DIR")
    folder = folder or os.path.join(os.path.dirname(ensurepip.__file__), "_bundled")
    matches = [glob.glob(os.path.join(glob.escape(folder), pattern)) for pattern in patterns]
    if all(len(paths) == 1 for paths in matches):
        save([paths[0] for paths in matches])
    else:
        save([])
