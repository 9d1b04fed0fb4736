"""Wheels of a few hundred bytes, for tests of installs in which no op is loaded.

pip installs them in a moment, where a real TensorFlow takes half a minute.
"""

import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

from support import needs
from support.toolbox import call

VERSION = "2.22.0"
TENSORFLOW_FILES = {
    "tensorflow/__init__.py": "",
    "tensorflow/python/__init__.py": "",
    "tensorflow/python/framework/__init__.py": "",
    "tensorflow/python/framework/versions.py": (
        f'VERSION = "{VERSION}"\nGIT_VERSION = "unknown"\nCXX11_ABI_FLAG = 1\n'
    ),
    "tensorflow/python/platform/__init__.py": "",
    "tensorflow/python/platform/sysconfig.py": (
        "get_build_info = dict\n"
        "get_compile_flags = get_link_flags = list\n"
        "def get_include():\n"
        '    return __file__.replace("python/platform/sysconfig.py", "include")\n'
    ),
}


def write_wheel(folder, name, version, files=None, requires=()):
    """Write a wheel. Without `files` it holds one empty module."""
    info = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    metadata.append("Provides-Extra: and-cuda")
    contents = dict(files or {f"{name}.py": ""})
    contents[f"{info}/METADATA"] = "\n".join(metadata) + "\n"
    contents[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
    path = folder / f"{name}-{version}-py3-none-any.whl"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in contents.items():
            wheel.writestr(member, text)
    return path


@dataclass(frozen=True)
class SmallRelease:
    """Serves where a `toolbox.Release` does. Its TensorFlow can say what it is, and no more."""

    wheelhouse: Path
    wheel: Path
    folder: Path
    version = VERSION
    standard = "c++17"
    base_python = python = Path(sys.executable)

    @classmethod
    def make(cls, base, code="", more_requirements=()):
        """The wheel needs the older of the two numpys that the wheelhouse has.

        `code` runs when it is imported.
        """
        needs.require("venv")
        wheelhouse, folder = base / "wheelhouse", base / "framework"
        for name in ("wheel", "setuptools", "packaging", "requests"):
            write_wheel(wheelhouse, name, "99")
        for version in ("1.19.5", "1.26.4"):
            write_wheel(wheelhouse, "numpy", version)
        for name in ("nvidia_cudnn_cu12", "termcolor"):
            write_wheel(wheelhouse, name, "9")
        requires = ["numpy~=1.19.2", "termcolor", 'nvidia-cudnn-cu12; extra == "and-cuda"']
        requires += more_requirements
        files = TENSORFLOW_FILES | {"tensorflow/__init__.py": code}
        wheel = write_wheel(wheelhouse, "tensorflow_cpu", VERSION, files, requires)
        (folder / "include").mkdir(parents=True)
        (folder / "include/empty.h").touch()
        call("gcc", "-shared", "-xc", "/dev/null", "-o", folder / "libtensorflow_framework.so.2")
        return cls(wheelhouse, wheel, folder)
