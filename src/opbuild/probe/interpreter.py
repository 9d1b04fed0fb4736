"""Describes this Python, without importing TensorFlow. Prints one line of JSON."""

import importlib.util
import json
import os
import sys
import sysconfig


def base_executable() -> str:
    if sys.prefix == sys.base_prefix:
        return os.path.realpath(sys.executable)
    versioned = os.path.join(sys.base_prefix, "bin", "python%d.%d" % sys.version_info[:2])
    return os.path.realpath(versioned if os.path.exists(versioned) else sys.executable)


def main() -> None:
    del sys.path[0]
    extra = {os.path.abspath(p) for p in os.environ.get("PYTHONPATH", "").split(":") if p}
    spec = importlib.util.find_spec("tensorflow")
    # A folder with no __init__.py is what an uninstall leaves behind.
    origin = spec.origin if spec and spec.has_location else None
    facts = {
        "executable": sys.executable,
        "base_executable": base_executable(),
        "version": sys.version_info[:3],
        "site_dirs": [path for path in sys.path if path not in extra and os.path.isdir(path)],
        "purelib": sysconfig.get_paths()["purelib"],
        "tensorflow_dir": os.path.dirname(origin) if origin else None,
    }
    sys.stdout.write("\n" + json.dumps(facts) + "\n")


if __name__ == "__main__":
    main()
