"""Finds the seed wheels (pip and setuptools) that `python -m venv` installs into a new venv."""

import glob
import os
import sys
import sysconfig

from . import Save


def wheels(save: Save) -> None:
    """Save the paths of the seed wheels, or an empty list if they are not in the usual folder."""
    import ensurepip

    patterns = ["pip-%s-*.whl" % ensurepip.version()]
    if sys.version_info < (3, 12):
        patterns.append("setuptools-*.whl")
    # Linux distributions keep these wheels in a separate folder, named by WHEEL_PKG_DIR.
    folder = sysconfig.get_config_var("WHEEL_PKG_DIR")
    folder = folder or os.path.join(os.path.dirname(ensurepip.__file__), "_bundled")
    matches = [glob.glob(os.path.join(glob.escape(folder), pattern)) for pattern in patterns]
    if all(len(paths) == 1 for paths in matches):
        save([paths[0] for paths in matches])
    else:
        save([])
