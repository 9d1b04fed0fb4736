"""A Python interpreter: finding it, describing it, and running the probe in it."""

import ast
import json
import tempfile
from dataclasses import replace
from pathlib import Path

from opbuild.engine import typed_json
from opbuild.engine.api import Command, Run, World
from opbuild.model import Code, Failure, Interpreter, tail
from opbuild.tools.places import find_program

PROBES = Path(__file__).parents[2] / "probe"
_OLDEST = (3, 6)


def find(configured: str | None, world: World) -> Path:
    """Return the configured Python. By default, try the active environment, ./.venv, python3."""
    if configured:
        names = [configured]
    else:
        prefixes = [world.variable("VIRTUAL_ENV"), world.variable("CONDA_PREFIX"), "./.venv"]
        names = [f"{prefix}/bin/python" for prefix in prefixes if prefix]
        names.append("python3")
    for name in names:
        if found := find_program(name, world):
            return found
    raise Failure.of(
        Code.TOOL_MISSING,
        f"The Python interpreter {configured or 'python3'} was not found.",
        "Install that Python, or choose another with tensorflow.python or --python.",
    )


def inspect(python: Path, world: World) -> Interpreter:
    """Ask a Python about itself, without importing TensorFlow."""
    output = world.printed_by(python, PROBES / "interpreter.py")
    for line in reversed(output.splitlines()):  # Start-up scripts may print too.
        try:
            interpreter = typed_json.from_json(Interpreter, ast.literal_eval(line))
        except (ValueError, SyntaxError):
            continue
        if interpreter.version >= _OLDEST:
            return interpreter
    raise Failure.of(
        Code.TOOL_MISSING,
        f"{python} is not a working Python 3.6 or later.",
        "Choose another Python with tensorflow.python or --python.",
        tail(output),
    )


def seed_wheels(python: Path, run: Run) -> tuple[Path, ...]:
    """Return the wheels that a Python bundles for new venvs. The pip wheel comes first."""
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "wheels.json")
        run(replace(probe(python, answer, "seeds.wheels"), env={"PYTHONPATH": None}))
        return typed_json.load(tuple[Path, ...], answer) or ()


def probe(python: Path, result: Path, question: str, **arguments: object) -> Command:
    """Return the command that runs the probe function `question`. It writes JSON to `result`."""
    # Run the probe by path, to keep the working folder (maybe a TensorFlow tree) off its sys.path.
    argv: list[str | Path] = [python, PROBES, result, question, json.dumps(arguments)]
    return Command(argv, env={"TF_CPP_MIN_LOG_LEVEL": "2"}, timeout=900)
