"""Prints facts about this Python as a one-line Python literal, without importing TensorFlow."""

import importlib.util
import os
import sys
import sysconfig


def base_executable() -> str:
    """Return the interpreter that this venv was made from. Outside a venv, return this Python."""
    versioned = os.path.join(sys.base_prefix, "bin", "python%d.%d" % sys.version_info[:2])
    if sys.prefix != sys.base_prefix and os.path.exists(versioned):
        return os.path.realpath(versioned)
    return os.path.realpath(sys.executable)


def site_dirs() -> "list[str]":
    """Return the folders on the import path, except those from PYTHONPATH."""
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(":"))
    from_environment = set(map(os.path.abspath, entries))
    return [path for path in sys.path if path not in from_environment and os.path.isdir(path)]


def tensorflow_dir() -> "str | None":
    """Return the folder that `import tensorflow` would find."""
    spec = importlib.util.find_spec("tensorflow")
    # Ignore a folder without __init__.py. An uninstall can leave such a folder behind.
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
    # Not JSON: every opbuild command runs this, and importing json would add 50% to its time.
    sys.stdout.write("\n" + ascii(facts) + "\n")


if __name__ == "__main__":
    main()
