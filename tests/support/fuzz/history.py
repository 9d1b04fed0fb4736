"""The moves of a history, and what is checked after each."""

import os
import random
import runpy
import signal
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from opbuild.cli import no_ops, quick
from support.fuzz.sources import GENERATED
from support.fuzz.subject import ABSENT, CONFIG, Link
from support.tiny import LIBRARY
from support.tiny_project import RECORD, remove

STEPS = 6
SETTLING_SECONDS = 0.015
"""The histories wait no longer than this for a file's stamp to be trusted."""
STALE = "The library differs from a clean build's."
OTHER_FOLDER = "build.output_dir=other"
OTHER_LIBRARY = "other/Lib.so"
OUTPUTS = [LIBRARY, RECORD, OTHER_LIBRARY, "build/compile_commands.json", GENERATED]
BESIDE_THE_OUTPUTS = ["build/notes.txt", "build/python/lib.py", "build/Old.so", ".opbuild/notes"]
IN_A_SCRATCH_FOLDER = ["tmp/mine", "logs/compiler.log", "wheels/mine.whl", "objects/mine/a.o"]


class History:
    def __init__(self, subject, seed):
        self.subject = subject
        self.project = subject.project
        self.seed = seed
        self.random = random.Random(seed)
        self.moves = []
        self.shortcuts = Counter()
        """How often a replay and the quick no-op were taken."""
        self.earlier_states = []
        self.settings = []
        """The `--set` assignments of every run. None of them changes the library."""
        self.users_files = {}
        """The content of each file that the user has planted, by its real path."""
        self.damaged = set()
        """The files that have been corrupted."""
        self.disturbed = False
        """Whether what has to be done again is no longer known exactly, as after a kill."""

    def run(self):
        changes = [self.edit, self.edit, self.edit, self.add_or_remove, self.retarget]
        changes += [self.set_variable, self.reconfigure, self.revert, self.touch]
        events = [self.clone, self.kill, self.corrupt, self.plant, self.clean, self.override]
        try:
            self.check()
            for move in self.random.choices(changes + events, k=STEPS):
                self.make(move)
                self.check()
        except Exception as error:
            moves = ", ".join(self.moves)
            raise AssertionError(f"seed {self.seed}, in {self.project.root}: {moves}") from error

    def make(self, move):
        self.moves.append(move.__name__)
        move()

    # Changes to the inputs.

    def edit(self):
        if self.subject.often_edited and self.random.random() < 0.7:
            self.change(lambda name, contents: name in self.subject.often_edited)
        else:
            self.change(lambda name, contents: name[0] != "$" and isinstance(contents[0], str))

    def add_or_remove(self):
        self.change(lambda name, contents: name[0] != "$" and contents[0] is ABSENT)

    def retarget(self):
        self.change(lambda name, contents: isinstance(contents[0], Link))

    def set_variable(self):
        self.change(lambda name, contents: name[0] == "$")

    def reconfigure(self):
        self.subject.state[CONFIG] = self.random.randrange(2)
        self.settings = [f"build.jobs={self.random.randrange(1, 4)}"]

    def change(self, is_suitable):
        """Give another content to one of the inputs of a kind."""
        inputs, state = self.subject.inputs, self.subject.state
        name = self.random.choice([name for name in inputs if is_suitable(name, inputs[name])])
        others = [index for index in range(len(inputs[name])) if index != state[name]]
        state[name] = self.random.choice(others)
        self.moves[-1] += f" {name}"

    def revert(self):
        self.subject.state = dict(self.random.choice(self.earlier_states))

    def touch(self):
        paths = [self.project.root / name for name in self.subject.inputs]
        self.random.choice([path for path in paths if path.exists()]).touch()

    # What else happens to a project.

    def clone(self):
        """Check the project out afresh. Half of the time, .opbuild is a link to a used folder."""
        for name in [*OUTPUTS, *BESIDE_THE_OUTPUTS]:
            self.move_away(self.project.root / name)
        self.subject.clone()
        if self.random.random() < 0.5:
            scratch = self.project.root.parent / f"scratch-{len(self.moves)}"
            for name in IN_A_SCRATCH_FOLDER:
                self.plant_file(scratch / name)
            self.project.link(".opbuild", scratch)
            self.moves[-1] += " with a linked state folder"
            self.disturbed = True  # The objects have other paths, so the commands differ.

    def kill(self):
        self.edit()
        self.subject.write()
        child = self.fork(lambda: self.project.attempt(*self.settings))
        time.sleep(self.random.uniform(0, self.subject.longest_build_seconds))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        self.disturbed = True

    def corrupt(self):
        root = self.project.root
        present = []
        for folder in (
            Path(self.project.env["OPBUILD_CACHE_DIR"]),
            root / ".opbuild",
            root / "build",
        ):
            present += [path for path in sorted(folder.resolve().rglob("*")) if path.is_file()]
        present = [path for path in present if path not in self.users_files]
        for path in self.random.sample(present, min(len(present), self.random.randrange(1, 12))):
            self.damage(path)
        self.disturbed = True

    def damage(self, path):
        data = bytearray(path.read_bytes())
        how = self.random.choice(["delete", "truncate", "flip"])
        if how == "delete" or not data:
            path.unlink()
        elif how == "truncate":
            path.write_bytes(data[: len(data) // 2])
        else:
            data[self.random.randrange(len(data))] ^= 1
            path.write_bytes(data)
        self.damaged.add(path)

    def plant(self):
        """Put a file of the user's in opbuild's way, and maybe clean or kill while it is there."""
        name = self.random.choice([*OUTPUTS, LIBRARY, *BESIDE_THE_OUTPUTS])
        self.moves[-1] += f" {name}"
        library = name.removesuffix(".opbuild.json")
        # The user may write over an output. A library whose record is lost is not opbuild's.
        for each in (library, f"{library}.opbuild.json") if library != name else (name,):
            self.move_away(self.project.root / each)
            remove(self.project.root / each)
        self.plant_file(self.project.root / name)
        self.make(self.random.choice([self.edit, self.clean, self.kill, self.override]))

    def plant_file(self, path):
        content = self.random.choice([b"Mine.\n", b"\x7fELF and mine", b'{"mine": true}'])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        self.users_files[path.resolve()] = content

    def move_away(self, path):
        """Take a planted file out of the way, if this is one."""
        if path.resolve() in self.users_files:
            assert path.read_bytes() == self.users_files.pop(path.resolve())
            path.unlink()

    def clean(self):
        def opbuild_clean():
            os.chdir(self.project.root)
            sys.argv[1:] = ["clean"]
            with self.project.environment():
                runpy.run_module("opbuild", run_name="__main__")

        _, status = os.waitpid(self.fork(opbuild_clean), 0)
        assert status == 0
        self.check_users_files()

    def override(self):
        """Build into another folder for one run. Neither it nor the next run deletes a library."""
        root = self.project.root
        before = {path: path.read_bytes() for path in root.glob("build/Lib.so*")}
        self.build(OTHER_LIBRARY, OTHER_FOLDER)
        assert {path: path.read_bytes() for path in before} == before
        self.build(LIBRARY)
        assert self.subject.is_clean((root / OTHER_LIBRARY).read_bytes())

    def fork(self, function):
        """Call a function in a silent child process, and return its id."""
        child = os.fork()
        if child:
            return child
        status = 1
        try:
            silence = os.open(os.devnull, os.O_WRONLY)
            os.dup2(silence, 1)
            os.dup2(silence, 2)
            function()
        except SystemExit as ending:
            status = ending.code or 0
        finally:
            os._exit(status)

    # The checks.

    def check(self):
        self.subject.write()
        if self.takes_the_quick_path():
            assert self.subject.is_clean(self.project.library()), STALE
            assert self.project.build(*self.settings).did_nothing
            self.shortcuts["quick no-ops"] += 1
        self.build(LIBRARY)
        if self.subject.is_observed:
            self.make_a_full_no_op()
            assert self.takes_the_quick_path()
        else:
            again = self.project.build(*self.settings)
            assert (again.ran, again.calls) == (["generate:made"], []), again
        self.check_users_files()
        self.earlier_states.append(dict(self.subject.state))

    def command_line(self):
        return ["all", "--config", str(self.project.root), *self.settings]

    def takes_the_quick_path(self):
        with self.project.environment():
            return quick.replay_no_op(self.command_line())

    def make_a_full_no_op(self):
        """Build again, which must do nothing, and keep that run as the command line does."""
        time.sleep(SETTLING_SECONDS)
        started_ns, states = time.time_ns(), []
        again = self.project.build(*self.settings, on_open=lambda run: states.append(run.state))
        assert again.did_nothing, again
        no_ops.save(self.command_line(), self.project.root / CONFIG, *states, started_ns, [])

    def build(self, library, *assignments):
        """Build, following the fix for each file in the way, and check the library."""
        build = self.project.attempt(*self.settings, *assignments)
        early_compiles = []
        while build.errors:
            early_compiles += [call for call in build.calls if call.startswith("cxx ")]
            self.check_users_files()
            self.follow_the_fix(build)
            build = self.project.attempt(*self.settings, *assignments)
        content = (self.project.root / library).read_bytes()
        assert self.subject.is_clean(content), STALE
        self.shortcuts["replays"] += build.was_replayed
        if not self.disturbed:
            self.subject.check_work(replace(build, calls=[*early_compiles, *build.calls]))

    def follow_the_fix(self, build):
        finding = build.errors[0]
        assert (finding.code.value, build.report.exit_code) == ("file-in-the-way", 2), finding
        # A helper is a step of its own, which nothing stands in the way of, and its work is kept.
        assert [name for name in build.compiled if not name.startswith("core/")] == []
        paths = [self.project.root / name for name in OUTPUTS]
        (path,) = [path for path in paths if f"{path} " in finding.message]
        if path.resolve() in self.users_files:
            self.move_away(path)
        else:
            assert self.has_lost_its_proof(path), finding
            path.unlink()

    def has_lost_its_proof(self, path):
        """Return whether corruption has hit all that shows an output to be opbuild's."""
        root = self.project.root
        state_folder = (root / ".opbuild").resolve()
        state_was_hit = any(each.is_relative_to(state_folder) for each in self.damaged)
        if path.resolve() in self.damaged:  # It cannot be told from a file that the user edited.
            return True
        if path in (root / LIBRARY, root / RECORD):
            return root / RECORD in self.damaged and state_was_hit
        return path == root / GENERATED and self.disturbed

    def check_users_files(self):
        for path, content in self.users_files.items():
            assert path.is_file(), f"{path} is lost"
            assert path.read_bytes() == content, f"{path} was overwritten"
