"""Loading a library in a fresh process: fully, or at a glance where nothing new is registered."""

import json
import os
import re
import signal
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.engine import typed_json
from opbuild.engine.process import Command, Run
from opbuild.engine.standby import Standby
from opbuild.model.errors import Failure
from opbuild.model.facts import Load, TensorFlow
from opbuild.model.findings import Code
from opbuild.tf import versions
from opbuild.tools.python.interpreter import probe

TIMEOUT_VARIABLE = "OPBUILD_LOAD_TIMEOUT"
_DEFAULT_TIMEOUT = 30
# The probe times itself out. This is for a library that disarms it.
_LAST_RESORT_SECONDS = 900


def load_timeout() -> int:
    text = os.environ.get(TIMEOUT_VARIABLE) or str(_DEFAULT_TIMEOUT)
    if not re.fullmatch(r"[1-9]\d{0,5}", text):
        message = f"{TIMEOUT_VARIABLE} cannot be {text!r}: write a whole number of seconds."
        raise Failure.of(Code.CONFIG_INVALID, message)
    return int(text)


@dataclass(frozen=True)
class Loader:
    python: Path
    tensorflow: TensorFlow
    run: Run
    start: Callable[[Command], Standby]
    scratch: Path

    def command(self, *, glance: bool) -> Command:
        """The process that will be asked. Starting it early takes its warming up off the clock."""
        question = "load.quick_load" if glance else "load.examine"
        return probe(
            self.python, self._result(glance), question, folder=str(self.tensorflow.folder)
        )

    def load(self, library: Path, baseline: Load | None = None) -> Load:
        """`baseline` is a full load, into this same TensorFlow, of an earlier build that passed.

        A glance cannot see what the import adds, nor whether the wrappers compile. But those
        depend only on what is registered, so where that is unchanged the baseline stands.
        """
        process = self.start(self.command(glance=bool(baseline)))
        if baseline:
            process.send(self._request(library, shape_plans=baseline.shape_plans))
        attempted = self._attempted(library)
        if baseline:
            seen = self._collect(process, glance=True)
            same = (seen.fingerprint, attempted) == (baseline.fingerprint, baseline.attempted)
            if same and seen.returncode == 0:
                return replace(baseline, mapped=tuple(sorted({*seen.mapped, *baseline.mapped})))
            if seen.timed_out:  # Waiting for the same hang again would tell nothing new.
                return replace(seen, stage="exit" if seen.fingerprint else "load")
            process = self.start(self.command(glance=False))
        process.send(self._request(library, attempted=attempted or ()))
        return replace(self._collect(process, glance=False), attempted=attempted)

    def _request(self, library: Path, **more: object) -> str:
        return json.dumps({"path": str(library), "timeout": load_timeout(), **more})

    def _attempted(self, library: Path) -> tuple[str, ...] | None:
        result = self.scratch / "attempted.json"
        framework = self.tensorflow.folder / versions.framework_name(self.tensorflow)
        command = probe(
            self.python,
            result,
            "attempted.op_names",
            framework=str(framework),
            library=str(library),
        )
        self.run(replace(command, timeout=load_timeout()))
        return typed_json.load(tuple[str, ...], result)

    def _collect(self, process: Standby, *, glance: bool) -> Load:
        done = process.result(_LAST_RESORT_SECONDS + 2 * load_timeout())
        load = typed_json.load(Load, self._result(glance)) or Load()
        timed_out = done.timed_out or done.returncode == -signal.SIGALRM
        output = done.output if done.returncode or load.stage != "exit" else ""
        return replace(load, returncode=done.returncode, timed_out=timed_out, output=output)

    def _result(self, glance: bool) -> Path:
        return self.scratch / ("glance.json" if glance else "load.json")
