"""A project folder, and opbuild run in it as a user would run it."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support.toolbox import script

OPBUILD = [sys.executable, "-m", "opbuild"]
_MAIN_STEPS = ("clean", "environment", "configure", "build_pip_package", "install")
_AMBIENT = {"VIRTUAL_ENV", "CONDA_PREFIX", "CXX", "PYTHONDONTWRITEBYTECODE", "PYTHONPATH"}
_AMBIENT |= {"GITHUB_ACTIONS", "GITLAB_CI", "OPBUILD_VENV"}


@dataclass
class Result:
    """A run with --json."""

    status: int
    document: dict
    stderr: str
    calls: list[str]
    """The calls of Bazel, the compiler and pip."""

    def __repr__(self):
        return f"exit status {self.status}\n{self.stderr}"

    @property
    def states(self):
        return {step["name"]: step["state"] for step in self.document["steps"]}

    @property
    def reasons(self):
        return {step["name"]: step["reason"] for step in self.document["steps"]}

    def steps(self, *states):
        """The names of the steps in these states, without the finer ones."""
        return [
            name
            for name, state in self.states.items()
            if state in states
            and (name in _MAIN_STEPS or name.startswith(("op:", "verify:", "test:")))
        ]

    @property
    def ran(self):
        return self.steps("ran")

    @property
    def compiles(self):
        """The base names of the files that were compiled."""
        words = (call.split() for call in self.calls)
        return sorted(Path(w[w.index("-c") + 1]).name for w in words if w[0] == "cxx" and "-c" in w)

    def actions(self, name):
        return next(step["actions"] for step in self.document["steps"] if step["name"] == name)

    def codes(self, severity="error"):
        return [each["code"] for each in self.document["findings"] if each["severity"] == severity]

    def finding(self, code, about=""):
        """The message and fix of the one finding with this code that mentions `about`."""
        texts = [
            f"{f['message']}\n{f['fix']}" for f in self.document["findings"] if f["code"] == code
        ]
        texts = [text for text in texts if about in text]
        assert len(texts) == 1, self
        return texts[0]


class Project:
    def __init__(self, base, name="project"):
        self.root = base / name
        self.root.mkdir(exist_ok=True)
        self._calls = base / "tool-calls"
        self._pip_log = base / "pip-log"
        self.bin = base / "bin"
        self.cxx = self.bin / "cxx"
        if not self.cxx.exists():
            script(self.cxx, 'echo "cxx $*" >> "${TOOL_CALLS:-/dev/null}"\nexec g++ "$@"')
        self.env = {
            **{name: value for name, value in os.environ.items() if name not in _AMBIENT},
            "BAZELISK_BASE_URL": (base / "no-mirror").as_uri(),
            "CI": "true",  # No header is precompiled unless a test asks for it.
            "CXX": str(self.cxx),
            "OPBUILD_CACHE_DIR": str(base / "cache"),
            "PATH": f"{self.bin}:{os.environ['PATH']}",
            "PIP_LOG": str(self._pip_log),
            "TOOL_CALLS": str(self._calls),
        }

    def use_wheelhouse(self, release):
        """Make pip quick: no index and no bytecode."""
        self.env |= {
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(release.wheelhouse),
            "PIP_COMPILE": "0",
        }

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def write_all(self, files):
        for name, text in files.items():
            self.write(name, text)

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def configure(self, release, text=""):
        """A config for the shared install of a release."""
        self.write("opbuild.toml", f'[tensorflow]\npython = "{release.python}"\n{text}')

    def record(self, name):
        return json.loads((self.root / f"{name}.opbuild.json").read_text())

    def start(self, *arguments, cwd=None, env=None):
        return subprocess.Popen(
            [*OPBUILD, *map(str, arguments)],
            cwd=cwd or self.root,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def plain(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            stdout, stderr = process.communicate()
        assert "Internal error" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def opbuild(self, command, *arguments, status=0, **options):
        self._calls.write_text("")
        self._pip_log.unlink(missing_ok=True)
        done = self.plain(command, "--json", *arguments, **options)
        calls = self._calls.read_text().splitlines() + ["pip"] * self._pip_log.exists()
        result = Result(done.returncode, json.loads(done.stdout), done.stderr, calls)
        assert result.status == result.document["exit_code"] == status, result
        assert result.document["ok"] == (status == 0)
        return result

    def evaluate(self, code, **options):
        """What Python code prints under `opbuild run`."""
        done = self.plain("run", "python", "-c", code, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def scaled(self, module, function):
        """What a scaling op makes of 1."""
        return float(self.evaluate(f"import {module}; print(float({module}.{function}(1.0)))"))
