"""`last-wheel` and `wheel-current`: using the wheel that there is, where none may be built."""

from dataclasses import replace

from opbuild.engine import freshness
from opbuild.engine.context import Context
from opbuild.engine.node import Outcome
from opbuild.engine.step import Check
from opbuild.model.errors import Failure
from opbuild.model.findings import Code, Finding
from opbuild.steps.tensorflow.wheel import Wheel, WheelStep

_FIX = "Run `opbuild all`."


class LastWheel(Check[Wheel]):
    """Stands for `build_pip_package`, with the result of its last run."""

    def __init__(self, step: WheelStep) -> None:
        super().__init__("last-wheel")
        self._step = step

    def evaluate(self, context: Context) -> Outcome[Wheel]:
        last = context.last_outcome(self._step)
        if not last:
            message = "There is no wheel yet, and this command never builds one."
            raise Failure.of(Code.TENSORFLOW_STALE, message, _FIX)
        return Outcome(last.result)


class WheelCurrentCheck(Check[None]):
    """Finds out whether the tree has changed since the wheel was built."""

    def __init__(self, step: WheelStep, *, is_required: bool) -> None:
        """Unless a current wheel `is_required`, a stale one only gives a warning."""
        super().__init__("wheel-current")
        self._step = step
        self._is_required = is_required

    def evaluate(self, context: Context) -> Outcome[None]:
        reason = self._reason(context)
        if not reason:
            return Outcome(None)
        message = f"The tree has moved on since the wheel was built: {reason}."
        finding = Finding(Code.TENSORFLOW_STALE, message, _FIX)
        if not self._is_required:
            finding = finding.as_warning()
        return Outcome(None, findings=[finding])

    def _reason(self, context: Context) -> str | None:
        # A run that needs no Bazel does not look for one, so the tools are taken as they were.
        outcomes = dict(context.outcomes)
        for tool in self._step.workspace.tools:
            known = context.outcome(tool) or context.last_outcome(tool)
            if not known:
                return "its tools have not been identified"
            outcomes[tool] = known
        verdict = freshness.judge(self._step, replace(context, outcomes=outcomes))
        if not verdict.inputs_changed:
            return None
        return verdict.reason
