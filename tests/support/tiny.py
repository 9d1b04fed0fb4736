"""The compile and link steps alone, on sources without TensorFlow's headers: milliseconds a build.

The engine, the store and the compiler are real. The `tensorflow` step is given its result.
"""

import os
import shutil
import tempfile
from pathlib import Path

from opbuild.config.load import Options
from opbuild.engine.step import Outcome
from opbuild.model.facts import TensorFlow
from opbuild.model.report import Report
from opbuild.steps.tensorflow import Inspected
from opbuild.workflows.session import Request, session

LIBRARY = "build/Lib.so"
_NOWHERE = Path("/nonexistent/tensorflow")
_TENSORFLOW = Inspected(TensorFlow("2.22.0", _NOWHERE, _NOWHERE, (), (), 1, False), "0" * 32, "")


def build(root, *assignments, force=False, dry_run=False):
    report = Report()
    request = Request(Options(root, None, assignments), lambda event: None, report)
    with session(request, force=force, dry_run=dry_run) as run:
        run.plan.tensorflow.outcome = Outcome(_TENSORFLOW)
        run.scheduler.adopt(run.plan.tensorflow)
        run.run([verify.after[0] for verify in run.plan.verify.values()])
    return report


def clean_build(root):
    """The library's bytes from a copy of the project, with no state and an empty cache."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as scratch:
        ignore = shutil.ignore_patterns(".opbuild", "build")
        copy = shutil.copytree(root, Path(scratch, "copy"), ignore=ignore, symlinks=True)
        os.environ.update(OPBUILD_CACHE_DIR=f"{scratch}/cache", TOOL_CALLS=os.devnull, HOOK="")
        try:
            report = build(copy)
        finally:
            os.environ.clear()
            os.environ.update(before)
        return None if report.exit_code else (copy / LIBRARY).read_bytes()
