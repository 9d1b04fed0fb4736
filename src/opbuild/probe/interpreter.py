"""Describes this Python, without importing TensorFlow. Prints one line: a Python literal."""

import importlib.util
import os
import sys
import sysconfig


def base_executable() -> str:
    """Return the interpreter that this venv was made from, or this one outside a venv."""
    versioned = os.path.join(sys.base_prefix, "bin", "python%d.%d" % sys.version_info[:2])
    if sys.prefix != sys.base_prefix and os.path.exists(versioned):
        return os.path.realpath(versioned)
    return os.path.realpath(sys.executable)


def site_dirs() -> "list[str]":
    """Return the folders on the import path, without those from PYTHONPATH."""
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(":"))
    from_environment = set(map(os.path.abspath, entries))
    return [path for path in sys.path if path not in from_environment and os.path.isdir(path)]


def tensorflow_dir() -> "str | None":
    """Return the folder that `import tensorflow` would find."""
    spec = importlib.util.find_spec("tensorflow")
    # A folder with no __init__.py is what an uninstall leaves behind.
    if spec and spec.has_location and spec.origin:
        return os.path.dirname(spec.origin)
    return None


def main() -> None:
    """Print this Python's facts in the form of `model.facts.Interpreter`."""
    del sys.path[0]  # The probe's own folder.
    facts = {
        "executable": sys.executable,
        "base_executable": base_executable(),
        "version": list(sys.version_info[:3]),
        "site_dirs": site_dirs(),
        "purelib": sysconfig.get_paths()["purelib"],
        "tensorflow_dir": tensorflow_dir(),
        "include_dir": sysconfig.get_path("include", "posix_prefix"),
        "is_free_threaded": "t" in sys.abiflags,
    }
    # Every run asks this, and importing json would make it half as slow again.
    sys.stdout.write("\n" + ascii(facts) + "\n")


if __name__ == "__main__":
    main()
