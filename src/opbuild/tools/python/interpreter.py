"""The target Python: finding it, and running the probe in it."""

import json
import os
from pathlib import Path

from opbuild.engine.process import Command, Run
from opbuild.engine.typed_json import from_json
from opbuild.model.errors import Failure
from opbuild.model.facts import Interpreter
from opbuild.model.findings import Code
from opbuild.tools.programs import find_program

PROBES = Path(__file__).parents[2] / "probe"
_OLDEST = (3, 6)


def find_python(configured: str | None, root: Path) -> Path:
    active = [os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), root / ".venv"]
    defaults = [*(f"{prefix}/bin/python" for prefix in active if prefix), "python3"]
    for name in [configured] if configured else defaults:
        if found := find_program(name, root):
            return found
    raise Failure.of(
        Code.TOOL_MISSING,
        f"There is no Python at {configured or 'python3'}.",
        "Install it, or name another with tensorflow.python or --python.",
    )


def probe(python: Path, result: Path, question: str, **arguments: object) -> Command:
    # Run by its path, the probe does not have the working folder on its import path. That may be
    # a TensorFlow tree.
    argv: list[str | Path] = [python, PROBES, result, question, json.dumps(arguments)]
    return Command(argv, env={"TF_CPP_MIN_LOG_LEVEL": "2"}, timeout=900)


def inspect(python: Path, run: Run) -> Interpreter:
    done = run(Command([python, "-B", PROBES / "interpreter.py"], timeout=60))
    for line in reversed(done.output.splitlines()):
        try:
            interpreter = from_json(Interpreter, json.loads(line))
        except ValueError:
            continue
        if interpreter.version >= _OLDEST:
            return interpreter
    raise Failure.of(
        Code.TOOL_MISSING,
        f"{python} does not run as Python 3.6 or later.",
        "Name another with tensorflow.python or --python.",
        done.output.strip()[-500:],
    )
