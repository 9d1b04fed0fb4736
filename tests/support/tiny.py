"""The compile and link steps alone, on sources without TensorFlow's headers: milliseconds a build.

The engine, the store and the compiler are real. The `tensorflow` step is given its result.
"""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from opbuild.config.load import Options
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.scheduler import Mode
from opbuild.model.facts import TensorFlow
from opbuild.model.report import Notice, Report
from opbuild.steps.tensorflow.inspection import InstalledTensorFlow, TensorFlowStep
from opbuild.workflows import init as init_workflow
from opbuild.workflows.request import Request
from opbuild.workflows.session import session

LIBRARY = "build/Lib.so"
_NOWHERE = Path("/nonexistent/tensorflow")


@contextmanager
def _as_installed(tensorflow):
    """Hand the `tensorflow` step its result: that this folder is TensorFlow 2.22.0."""
    facts = TensorFlow("2.22.0", tensorflow, tensorflow, (f"-I{tensorflow}",), (), 1, False)
    inspected = Outcome(InstalledTensorFlow(facts, "0" * 32, "", {}))
    with (
        mock.patch.object(TensorFlowStep, "key", return_value=Key({"folder": str(tensorflow)})),
        mock.patch.object(TensorFlowStep, "run", return_value=inspected),
        mock.patch.object(TensorFlowStep, "drift", return_value=None),
        mock.patch.object(TensorFlowStep, "shareable", False),
    ):
        yield


def build(root, *assignments, force=False, dry_run=False, tensorflow=_NOWHERE, **request_fields):
    report = Report()
    options = Options(root, None, assignments)
    request = Request(options, lambda event: None, report, **request_fields)
    mode = Mode.DRY_RUN if dry_run else Mode.BUILD
    with _as_installed(tensorflow), session(request, mode, is_forced=force) as run:
        run.reach(lambda variant: [*variant.plan.sources.generators, *variant.plan.builds.values()])
    report.steps = [step for step in report.steps if step.name != "tensorflow"]
    return report


def init(root, *assignments, tensorflow, name=None):
    """Return the report of `init`, and the messages that it showed while it ran."""
    report, events = Report(), []
    with _as_installed(tensorflow):
        init_workflow.init(Request(Options(root, None, assignments), events.append, report), name)
    return report, [event.text for event in events if isinstance(event, Notice)]


def clean_build(root, **options):
    """The library's bytes from a copy of the project, with no state and an empty cache."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as scratch:
        ignore = shutil.ignore_patterns(".opbuild", "build", "made")
        copy = shutil.copytree(root, Path(scratch, "copy"), ignore=ignore, symlinks=True)
        os.environ.update(OPBUILD_CACHE_DIR=f"{scratch}/cache", TOOL_CALLS=os.devnull, HOOK="")
        try:
            report = build(copy, **options)
        finally:
            os.environ.clear()
            os.environ.update(before)
        return None if report.exit_code else (copy / LIBRARY).read_bytes()
