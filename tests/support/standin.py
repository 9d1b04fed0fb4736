"""Makes a stand-in TensorFlow tree out of tests/standin."""

import re
import shutil
from pathlib import Path

from opbuild.tools.python import wheelfile
from support.toolbox import BAZEL, call

TEMPLATES = Path(__file__).parents[1] / "standin"
USER_OPS = "tensorflow/core/user_ops"


def lay_out(folder, style, values=None):
    """The tree's files. Without `values` they can be read, but not built."""
    defaults = {"VERSION": "2.5.3", "NUMPY": "numpy==1.19.5", "MINOR": "11"}
    values = {**defaults, "CXX_STANDARD": "c++14", **(values or {})}
    values["VERSION_LINE"] = f'VERSION = "{values["VERSION"]}"' if style == "script" else ""
    values["GENERATOR_IMPORTS"] = "numpy, requests" if style == "script" else "numpy"
    for layer in ("common", style):
        add_layer(folder, layer, values)
    return folder


def add_layer(folder, name, values):
    layer = TEMPLATES / name
    for template in layer.rglob("*"):
        if template.is_file() and "__pycache__" not in template.parts:
            relative = str(template.relative_to(layer)).replace("MINOR", values.get("MINOR", ""))
            path = folder / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            text = template.read_text()
            path.write_text(re.sub(r"@([A-Z_]+)@", lambda m: values.get(m[1], ""), text))
            shutil.copymode(template, path)


def make(folder, style, release):
    numpy = min(release.wheelhouse.glob("numpy-*")).name.split("-")[1]
    values = {
        "BAZEL_VERSION": BAZEL,
        "CXX_STANDARD": release.standard,
        "MINOR": call(release.base_python, "-c", "import sys; print(sys.version_info[1])").strip(),
        "NUMPY": f"numpy=={numpy}",
        "REQUIRED": r"\n".join(wheelfile.requirements(release.wheel)),
        "TENSORFLOW_DIR": str(release.folder),
        "TENSORFLOW_PYTHON": str(release.python),
        "VERSION": release.version,
        "WHEEL": str(release.wheel),
        "WHEEL_NAME": release.wheel.name,
    }
    return lay_out(folder, style, values)
