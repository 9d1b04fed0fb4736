"""A project with the op `Scale` and its gradient, and a variant for each of two TensorFlows."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from support import prebuilt
from support.toolbox import NEW, OLD, call

GRADIENT = """\
import tensorflow as tf

from {module} import scale


@tf.RegisterGradient("Scale")
def _gradient(op, upstream):
    return scale(upstream)
"""
_CALL = """
import {module} as ops, tensorflow as tf
x = tf.constant(1.0)
with tf.GradientTape() as tape:
    tape.watch(x)
    y = ops.scale(x)
print(float(y), float(tape.gradient(y, x)))
"""


def variant(name, release, linkopts=(), keys=""):
    """Return the table of a variant that uses the shared install of a release."""
    flags = json.dumps([str(prebuilt.scale_object(release)), *linkopts])
    return (
        f'[variants.{name}]\ntensorflow.python = "{release.python}"\n'
        f"ops.Scale.linkopts = {flags}\n{keys}"
    )


def declare(project, module="scale", gradient="scale_gradient.py"):
    """Write the project. As it stands it is for OLD; `old` multiplies by 2, and `new` by 3."""
    keys = f'defines = ["FACTOR=2"]\nmodule = "{module}"\ngradient = "{gradient}"\n'
    keys += variant("old", OLD) + variant("new", NEW, keys='ops.Scale.defines = ["FACTOR=3"]\n')
    prebuilt.declare(project, "int val() { return FACTOR; }\n", keys=keys)
    project.write(gradient, GRADIENT.format(module=module))


def install(wheel, release, folder):
    """Install a wheel with a release's pip, without changing that release's shared venv."""
    call(release.python, "-m", "pip", "install", "--no-deps", "--target", folder, wheel)
    return folder


def call_op(python, module, site=""):
    """Run a Python that prints the op's value at 1, and its gradient."""
    command = [python, "-c", _CALL.format(module=module)]
    env = os.environ | {"PYTHONPATH": str(site), "TF_CPP_MIN_LOG_LEVEL": "3"}
    return subprocess.run(command, env=env, cwd="/", capture_output=True, text=True)


def value_and_gradient(python, module, site=""):
    done = call_op(python, module, site)
    assert done.returncode == 0, done.stderr
    return tuple(map(float, done.stdout.split()))


def ship(project, site):
    """Run `dist`, install its wheel into a folder, and return the variables that lead there."""
    result = project.opbuild("dist")
    assert result.document["findings"] == []
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, wheel_of(result))
    return {"PYTHONPATH": site}


def wheel_of(result):
    return Path(result.document["wheel"])


def members(wheel):
    """Return the content of each file in a wheel, by its name."""
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
