"""The processes that load a library, to verify it or to call its ops."""

import json
import os
import re
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from opbuild.engine import files, typed_json
from opbuild.engine.api import Command, Run, World
from opbuild.engine.standby import Standby
from opbuild.model import Code, Failure, TensorFlow
from opbuild.model.facts import Load
from opbuild.probe.checker.protocol import CheckRequest
from opbuild.tf import versions
from opbuild.tools.python.interpreter import probe

TIMEOUT_VARIABLE = "OPBUILD_LOAD_TIMEOUT"
_DEFAULT_TIMEOUT = 30
# The probe has its own alarm. This limit applies if a library cancels that alarm.
_HARD_LIMIT_SECONDS = 900
_QUICK, _FULL = "load.quick_load", "load.examine"
_LOADER_LOG = "loader"
_SEARCHED_PATH = re.compile(r"\t *(?:trying file=|search cache=|calling init: )(.+)")
_HEAP_CHECKER = "libc_malloc_debug.so.0"
_SETTINGS = {
    # oneDNN's allocator pools memory, which hides errors from glibc and from sanitizers.
    "TF_ENABLE_ONEDNN_OPTS": "0",
    # Give each session the number of threads that it asks for.
    "TF_OVERRIDE_GLOBAL_THREADPOOL": "1",
    # Several workers share a GPU.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    # Make glibc check the byte after each freed block. Turn off its thread cache, because cached
    # blocks are not filled with the test pattern.
    "GLIBC_TUNABLES": "glibc.malloc.check=3:glibc.malloc.tcache_count=0",
    "PYTHONHASHSEED": "0",
}


@dataclass(frozen=True)
class Loader:
    python: Path
    tensorflow: TensorFlow
    world: World
    run: Run
    start: Callable[[Command], Standby]
    scratch: Path
    prepare: Callable[[Command], Command] = lambda command: command
    """Changes a command so that its Python can load the library."""
    xla_bridge: Path | None = None
    """The bridge that examines the library's ops, if they are to run under XLA."""
    linked: Mapping[Path, Sequence[str]] = field(default_factory=dict)
    """The op libraries that the library links, in load order, each with its ops."""

    def first_command(self, baseline: Load | None) -> Command:
        """Return the command that `load` runs first. Start it early to hide its start-up time."""
        return self._command(_QUICK if baseline else _FULL)

    def load(self, library: Path, baseline: Load | None = None) -> Load:
        """Load a library. `baseline` has the facts from a full load of an earlier, passing build.

        A quick load cannot see what the import adds, or whether the Python wrappers compile. Both
        depend only on the registrations, so the baseline is reused if the registrations are the
        same.
        """
        process = self.start(self.first_command(baseline))
        if baseline:
            ops = [op.name for op in baseline.ops]
            process.send(self._request(library, shape_plans=baseline.shape_plans, ops=ops))
        attempted = self.defined_ops(library)
        if baseline:
            seen = self._collect(process, _QUICK)
            is_same = (seen.fingerprint, attempted) == (baseline.fingerprint, baseline.attempted)
            if is_same and seen.returncode == 0:
                return replace(baseline, mapped=tuple(sorted({*seen.mapped, *baseline.mapped})))
            if seen.timed_out:  # A full load would only hang again.
                return replace(seen, stage="exit" if seen.fingerprint else "load")
            process = self.start(self._command(_FULL))
        process.send(self._request(library, attempted=attempted or ()))
        return replace(self._collect(process, _FULL), attempted=attempted)

    def defined_ops(self, library: Path) -> tuple[str, ...] | None:
        """Return every op that the library defines. Also write the dynamic loader's log."""
        result = self.scratch / "attempted.json"
        paths = {"framework": str(self._framework), "library": str(library)}
        command = self.prepare(probe(self.python, result, "attempted.op_names", **paths))
        logging = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(self.scratch / _LOADER_LOG)}
        self.run(replace(command, timeout=self._timeout()).with_env(logging))
        names = typed_json.load(tuple[str, ...], result)
        of_others = {op for ops in self.linked.values() for op in ops}
        return names and tuple(name for name in names if name not in of_others)

    def places_searched(self) -> list[Path]:
        """Return the paths at which the dynamic loader searched for the library's dependencies.

        The paths are as the loader logged them: symlinks are not resolved.
        """
        places = []
        for log in self.scratch.glob(f"{_LOADER_LOG}.*"):
            # Earlier lines are about the dependencies of Python and TensorFlow.
            _, _, after = files.read_text(log).partition(f"calling init: {self._framework}\n")
            places += [Path(name).absolute() for name in _SEARCHED_PATH.findall(after)]
        return places

    @property
    def _framework(self) -> Path:
        return self.tensorflow.folder / versions.framework_name(self.tensorflow)

    def _command(self, question: str) -> Command:
        result = self.scratch / f"{question}.json"
        command = probe(self.python, result, question, folder=str(self.tensorflow.folder))
        return self.prepare(command)

    def _request(self, library: Path, **more: object) -> str:
        bridge = self.xla_bridge and str(self.xla_bridge)
        paths = {"path": str(library), "linked": list(map(str, self.linked)), "xla_bridge": bridge}
        return json.dumps({**paths, "timeout": self._timeout(), **more})

    def _collect(self, process: Standby, question: str) -> Load:
        done = process.result(_HARD_LIMIT_SECONDS + 2 * self._timeout())
        load = typed_json.load(Load, self.scratch / f"{question}.json") or Load()
        timed_out = done.timed_out or done.returncode == -signal.SIGALRM
        load = replace(load, returncode=done.returncode, timed_out=timed_out)
        if done.ok and load.stage == "exit":
            return load
        return replace(load, output=done.output)

    def _timeout(self) -> int:
        return seconds_from(TIMEOUT_VARIABLE, _DEFAULT_TIMEOUT, self.world)


def seconds_from(variable: str, default: int, world: World) -> int:
    """Return the timeout in seconds from an environment variable, or `default` if it is unset."""
    text = world.variable(variable) or str(default)
    if not re.fullmatch(r"[1-9]\d{0,5}", text):
        message = (
            f"{variable} cannot be {text!r}: write a whole number of seconds, from 1 to 999999."
        )
        raise Failure.of(Code.CONFIG_INVALID, message)
    return int(text)


def check_command(
    python: Path, result: Path, world: World, request: CheckRequest, *, checks_heap: bool
) -> Command:
    """Return the command that checks ops, run in `result`'s folder. Each op call has a timeout."""
    asked = probe(python, result, "check.library", **request._asdict())
    variables = {**asked.env, **_SETTINGS}
    if checks_heap and _has_separate_heap_checker():
        preloaded = filter(None, [world.variable("LD_PRELOAD"), _HEAP_CHECKER])
        variables["LD_PRELOAD"] = " ".join(preloaded)
    return replace(asked, cwd=result.parent, env=variables, timeout=None)


def _has_separate_heap_checker() -> bool:
    """Return whether glibc's heap checker is a separate library, as it is from glibc 2.34."""
    return versions.release(os.confstr("CS_GNU_LIBC_VERSION") or "") >= (2, 34)
