"""A Python that stays alive between pieces of code, as a notebook's does."""

import json
import subprocess
from dataclasses import dataclass

# Each line of standard input is a cell, and each line of standard output is its result.
_SERVER = """
import contextlib, io, json, sys

def run_plainly(code, names={}):
    try:
        exec(code, names)
    except Exception as error:
        return error

def run_in_ipython(code):
    from IPython.core.interactiveshell import InteractiveShell
    result = InteractiveShell.instance().run_cell(code)
    return result.error_before_exec or result.error_in_exec

run = globals()[sys.argv[1]]
for line in sys.stdin:
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        error = run(json.loads(line))
    raised = "" if error is None else "%s: %s" % (type(error).__name__, error)
    print(json.dumps([out.getvalue().strip(), err.getvalue(), raised]), flush=True)
"""


@dataclass(frozen=True)
class Cell:
    """What a piece of code printed and raised."""

    stdout: str
    stderr: str
    raised: str


class LivePython:
    """A process of a release's Python that finds a project's modules."""

    def __init__(self, project, release, *, in_ipython=False):
        base = project.root.parent
        self._log = base / "live-python.log"
        env = project.env | {"PYTHONPATH": str(project.root / "build/python")}
        runner = "run_plainly"
        if in_ipython:
            env["PYTHONPATH"] += f":{release.ipython}"
            env["IPYTHONDIR"] = str(base / "ipython")
            runner = "run_in_ipython"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [release.python, "-c", _SERVER, runner],
                cwd=project.root,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.communicate()
        assert self._process.returncode == 0, self._log.read_text()

    def attempt(self, code):
        """Run a cell that may raise."""
        print(json.dumps(code), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, self._log.read_text()
        return Cell(*json.loads(answer))

    def run(self, code):
        """Run a cell that must not raise."""
        cell = self.attempt(code)
        assert not cell.raised, cell
        return cell

    def number(self, expression):
        return float(self.run(f"print(float({expression}))").stdout)
