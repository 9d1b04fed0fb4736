"""Histories of a real op with a gradient, through the command line: `check`, `dist` and `clean`."""

import json
import random
from pathlib import Path

from support import prebuilt
from support.project import Project
from support.two_tensorflows import members

STEPS = 4
GRADIENT = """\
import os
import tensorflow as tf


@tf.RegisterGradient("Scale")
def _gradient(op, upstream):
    from pkg import late

    folder = os.path.join(os.path.dirname(__file__), "terms")
    terms = [int(open(os.path.join(folder, name)).read()) for name in os.listdir(folder)]
    return upstream * float(late.TERM + sum(terms))
"""
GENERATOR = """
[generate.made]
command = ["python", "-c", "import shutil; shutil.copy('value.txt', 'pkg/made.txt')"]
outputs = ["pkg/made.txt"]
"""
KEPT_OUT = {"pkg/key.json": "secret", ".gitignore": "key.json\nmade.txt\n"}
OUTPUTS = [
    *("build/Scale.so", "build/Scale.so.opbuild.json", "build/compile_commands.json"),
    *("build/python/scale.py", "build/python/scale.pyi", "pkg/made.txt"),
]


class ShippingHistory:
    """The op multiplies by `value`. Its gradient is right if the three terms add up to that."""

    def __init__(self, base, seed):
        base.mkdir()
        self.project = Project(base)
        self.seed = seed
        self.random = random.Random(seed)
        self.moves = []
        self.shortcuts = {}
        self.state = {"value": 2, "late": 1, "first": 1, "second": 0, "version": 1}
        self.kept = {}
        """The content of the user's files, and of the wheels, by their paths."""
        self.planted = set()

    def run(self):
        moves = [self.edit, self.edit, self.edit, self.release, self.clean, self.plant, self.plant]
        try:
            self.check()
            for move in self.random.choices(moves, k=STEPS):
                self.moves.append(move.__name__)
                move()
                self.check()
        except Exception as error:
            moves = ", ".join(self.moves)
            raise AssertionError(f"seed {self.seed}, in {self.project.root}: {moves}") from error

    def edit(self):
        """Change one number. If the gradient was wrong, the change mends it."""
        name = self.random.choice(["value", "late", "first", "second"])
        change = self.error or 1
        self.state[name] += change if name == "value" else -change
        self.moves[-1] += f" {name}"

    def release(self):
        self.state["version"] += 1

    def clean(self):
        self.project.opbuild("clean")

    def plant(self):
        wheels = self.project.root.glob(f"dist/*-{self.state['version']}-*.whl")
        path = self.project.root / self.random.choice([*OUTPUTS, *wheels])
        self.moves[-1] += f" {path.name}"
        self.project.write(path, "Mine.\n")
        self.kept[path] = b"Mine.\n"
        self.planted.add(path)
        if self.random.random() < 0.5:
            self.clean()

    @property
    def error(self):
        state = self.state
        return state["late"] + state["first"] + state["second"] - state["value"]

    def write(self):
        state, project = self.state, self.project
        keys = f'gradient = "pkg/gradient.py"\ncheck = true\n{GENERATOR}'
        keys += f'[dist]\nversion = "{state["version"]}"\n'
        prebuilt.declare(project, f"int val() {{ return {state['value']}; }}", keys=keys)
        project.write_all(KEPT_OUT | self.package() | {"value.txt": str(state["value"])})
        if not state["second"]:
            (project.root / "pkg/terms/second").unlink(missing_ok=True)

    def package(self):
        files = {"pkg/__init__.py": "", "pkg/gradient.py": GRADIENT}
        files["pkg/late.py"] = f"TERM = {self.state['late']}"
        files["pkg/terms/first"] = str(self.state["first"])
        if self.state["second"]:
            files["pkg/terms/second"] = str(self.state["second"])
        return files

    def check(self):
        self.write()
        command = self.random.choice(["all", "dist"])
        self.moves.append(command)
        document = self.follow_the_fixes(command)
        errors = {each["code"] for each in document["findings"] if each["severity"] == "error"}
        assert errors == ({"gradient-wrong"} if self.error else set()), document["findings"]
        assert bool(document["wheel"]) == (command == "dist" and not self.error)
        if document["wheel"]:
            wheel = Path(document["wheel"])
            own = {name: data.decode() for name, data in members(wheel).items() if "pkg/" in name}
            assert own == self.package() | {"pkg/made.txt": str(self.state["value"])}
            assert wheel not in self.planted, f"{wheel} was overwritten"
            self.kept[wheel] = wheel.read_bytes()
        self.check_kept_files()

    def follow_the_fixes(self, command):
        """Run a command, and move away each planted file that it finds in the way."""
        while True:
            document = json.loads(self.project.plain(command, "--json").stdout)
            messages = [
                f["message"] for f in document["findings"] if f["code"] == "file-in-the-way"
            ]
            if document["exit_code"] != 2 or not messages:
                return document
            self.check_kept_files()
            path = next(path for path in self.planted if f"{path} " in " ".join(messages))
            self.planted.remove(path)
            del self.kept[path]
            path.unlink()

    def check_kept_files(self):
        for path, content in self.kept.items():
            assert path.is_file(), f"{path} is lost"
            assert path.read_bytes() == content, f"{path} was overwritten"
