"""Random edits, reverts, config changes, kills and corruptions, each followed by a build.

Every build must give a clean build's bytes, and compile only what it has never seen. Run as
`python -m support.fuzz FIRST_SEED COUNT`; it forks, so it needs a process without threads.
"""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from support import tiny
from support.toolbox import script

STEPS = 6
FILES = {
    "src/a.cc": '#include "h.h"\nint a() {{ return {} + H; }}\n',
    "src/b.cc": "int b() {{ return {} + FLAG; }}\n",
    "src/c.cc": "int c() {{ return {}; }}\n",
    "include/h.h": "#define H {}\n",
    "src/h.h": "#define H 1{}\n",
}
OPTIONAL = ("src/c.cc", "src/h.h")
CONFIG = """# {comment}
[build]
jobs = {jobs}
[ops.Lib]
sources = ["src/*.cc"]
include_dirs = ["include"]
defines = ["FLAG={flag}"]
"""
_clean_builds = {}


class World:
    def __init__(self, seed, base):
        self.random = random.Random(seed)
        self.base, self.root = base, base / "project"
        self.values = {name: 0 for name in FILES if name not in OPTIONAL}
        self.flag, self.jobs = 0, 2
        self.history = []
        self.compiled, self.linked = set(), set()
        self.disturbed = False
        """After a kill or a corruption, what has to be compiled again is not known exactly."""
        self.calls = base / "calls"
        compiler = script(base / "cxx", 'echo "$*" >> "$TOOL_CALLS"\nexec g++ "$@"')
        os.environ.update(CXX=str(compiler), TOOL_CALLS=str(self.calls))
        os.environ.update(OPBUILD_CACHE_DIR=str(base / "cache"))
        self.write()

    def write(self):
        """Bring the files up to the model. An edit keeps the size and the mtime."""
        texts = {name: FILES[name].format(value) for name, value in self.values.items()}
        texts["opbuild.toml"] = CONFIG.format(
            comment=self.random.random(), jobs=self.jobs, flag=self.flag
        )
        for name in (*FILES, "opbuild.toml"):
            path = self.root / name
            if name not in texts:
                path.unlink(missing_ok=True)
            elif not path.exists() or path.read_text() != texts[name]:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(texts[name])
                os.utime(path, (1e9, 1e9))

    def edit(self):
        self.values[self.random.choice(sorted(self.values))] = self.random.randrange(3)

    def add_or_remove(self):
        name = self.random.choice(OPTIONAL)
        if self.values.pop(name, None) is None:
            self.values[name] = 0

    def revert(self):
        values, self.flag = self.random.choice(self.history)
        self.values = dict(values)

    def reconfigure(self):
        self.flag, self.jobs = self.random.randrange(2), self.random.randrange(1, 4)

    def touch(self):
        (self.root / self.random.choice(sorted(self.values))).touch()

    def clone(self):
        self.root = self.base / f"clone-{len(self.history)}"

    def kill(self):
        self.edit()
        self.write()
        if (child := os.fork()) == 0:
            try:
                tiny.build(self.root)
            finally:
                os._exit(0)
        time.sleep(self.random.uniform(0, 0.12))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        self.disturbed = True

    def corrupt(self):
        folders = (self.base / "cache", self.root / ".opbuild", self.root / "build")
        present = sorted(p for folder in folders for p in folder.rglob("*") if p.is_file())
        for path in self.random.sample(present, min(len(present), self.random.randrange(1, 12))):
            data = bytearray(path.read_bytes())
            how = self.random.choice(["delete", "truncate", "flip"])
            if how == "delete" or not data:
                path.unlink()
            elif how == "truncate":
                path.write_bytes(data[: len(data) // 2])
            else:
                data[self.random.randrange(len(data))] ^= 1
                path.write_bytes(data)
        self.disturbed = True

    def check(self):
        self.write()
        self.calls.write_text("")
        report = tiny.build(self.root)
        assert report.findings == [], report.findings
        state = (tuple(sorted(self.values.items())), self.flag)
        if state not in _clean_builds:
            _clean_builds[state] = tiny.clean_build(self.root)
        assert (self.root / tiny.LIBRARY).read_bytes() == _clean_builds[state]
        self.check_calls()
        self.calls.write_text("")
        again = tiny.build(self.root)
        assert {step.state for step in again.steps} == {"fresh"}, again.steps
        assert self.calls.read_text() == ""
        self.history.append(state)

    def check_calls(self):
        header = next((n, self.values[n]) for n in ("src/h.h", "include/h.h") if n in self.values)
        units = {
            (name, value, self.flag, header if name == "src/a.cc" else None)
            for name, value in self.values.items()
            if name.endswith(".cc")
        }
        calls = [line.split() for line in self.calls.read_text().splitlines()]
        compiled = sorted(words[words.index("-c") + 1] for words in calls if "-c" in words)
        if not self.disturbed:
            assert compiled == sorted(unit[0] for unit in units - self.compiled)
            assert not (calls and frozenset(units) in self.linked), calls
        self.compiled |= units
        self.linked.add(frozenset(units))


def run(seed):
    base = Path(tempfile.mkdtemp())
    world, done = World(seed, base), []
    moves = [world.edit, world.edit, world.add_or_remove, world.revert, world.reconfigure]
    moves += [world.touch, world.clone, world.kill, world.corrupt]
    try:
        world.check()
        for move in world.random.choices(moves, k=STEPS):
            done.append(move.__name__)
            move()
            world.check()
    except Exception as error:
        raise AssertionError(f"seed {seed}, after {done}, in {base}") from error
    shutil.rmtree(base)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for each in range(first, first + count):
        run(each)
    print(f"{count} sequences clean")
