"""The first run, from no venv, and the same in a new container with the cache folder restored."""

import json
import os
import shutil
from collections import defaultdict

from benchmarks.measure import medians, opbuild, show, timed, user_project
from benchmarks.workloads import ONE_FILE
from support.toolbox import NEW, call

_BY_HAND = "venv, pip, g++ and a load"
# Both sides install the same local wheels, with bytecode, whatever this machine's pip is set to.
_NOT_INHERITED = ("PIP_", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX")


def run(base, runs):
    """Print the time of a first run against doing it by hand, and of one with a restored cache."""
    flags = _guide_flags()
    times = defaultdict(list)
    for _ in range(runs):
        times["by hand"].append(_time_by_hand(base / "container", flags))
        times["first"].append(_time_opbuild(base / "container", base / "saved"))
        times["restored"].append(_time_opbuild(base / "container", base / "saved"))
        shutil.rmtree(base / "saved")
    seconds = medians(times)
    show("first run", {"opbuild": seconds["first"], _BY_HAND: seconds["by hand"]})
    first_runs = {"its first run": seconds["first"], _BY_HAND: seconds["by hand"]}
    show("restored cache", {"opbuild": seconds["restored"], **first_runs})


def _new_container(folder):
    """Return a project that has only its sources, with an empty cache folder."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    project = user_project(folder)
    for name in list(project.env):
        if name.startswith(_NOT_INHERITED):
            del project.env[name]
    project.env |= {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_FIND_LINKS": str(NEW.wheelhouse),
        "PIP_NO_INDEX": "1",
    }
    ONE_FILE.write(project.root, 2)
    os.sync()  # Or this run would pay for the last one's writes.
    return project


def _time_opbuild(folder, saved):
    """Time `opbuild all`. As in CI, the cache is restored from `saved`, or else saved there."""
    project = _new_container(folder)
    project.write(
        "opbuild.toml",
        f'[tensorflow]\npackage = "{NEW.requirement}"\npython = "{NEW.base_python}"\n'
        '[build]\ncompiler = "g++"\n[ops.Lib]\nsources = ["*.cc"]\n',
    )
    cache = project.env["OPBUILD_CACHE_DIR"]
    if saved.exists():
        shutil.copytree(saved, cache, copy_function=shutil.copyfile)
    seconds = timed(lambda: opbuild(project, "all"))
    if not saved.exists():
        shutil.copytree(cache, saved)
    return seconds


def _time_by_hand(folder, flags):
    project = _new_container(folder)
    venv = project.root / "venv"
    flags = [flag.replace(str(NEW.python.parents[1]), str(venv)) for flag in flags]
    load = "import tensorflow as tf; tf.load_op_library('./lib.so')"
    commands = [
        [NEW.base_python, "-m", "venv", venv],
        [venv / "bin/python", "-m", "pip", "install", NEW.requirement],
        ["g++", "-shared", *ONE_FILE.sources, "-o", "lib.so", "-fPIC", "-O2", *flags],
        [venv / "bin/python", "-c", load],
    ]

    def run_all():
        for command in commands:
            call(*command, cwd=project.root, env=project.env)

    return timed(run_all)


def _guide_flags():
    """Return the flags of the command in TensorFlow's guide, for the tests' shared install."""
    code = "import json, tensorflow as tf; s = tf.sysconfig\n"
    code += "print(json.dumps(s.get_compile_flags() + s.get_link_flags()))"
    return json.loads(call(NEW.python, "-c", code))
