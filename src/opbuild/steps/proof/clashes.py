"""`clashes`: libraries that each work alone, but not in one process."""

from collections.abc import Collection, Mapping
from pathlib import Path

from opbuild.diagnose.clashes import clashes, links
from opbuild.engine.api import Check, Context, Outcome
from opbuild.steps.proof.verify import VerifyStep


class ClashCheck(Check[None]):
    """Compares this run's libraries with each other, and with the rest as they last were."""

    runs_after_failures = True  # One library's failure is no reason to leave another's tests out.

    def __init__(self, verify: Mapping[str, VerifyStep], in_this_run: Collection[str]) -> None:
        super().__init__("clashes")
        self._verify = verify
        self._in_this_run = in_this_run

    def evaluate(self, context: Context) -> Outcome[None]:
        loads = {}
        names_by_file = {}
        for name, step in self._verify.items():
            if name in self._in_this_run:
                outcome = context.outcome(step)
            else:
                outcome = context.last_outcome(step)
            if not outcome:
                continue
            loads[name] = outcome.result.load
            if path := step.report(outcome.result).path:
                names_by_file[Path(path).resolve()] = name
        # A link makes each op of the linked library look like a clash, so it is reported alone.
        findings = list(links(loads, names_by_file, self._in_this_run))
        return Outcome(None, findings=findings or list(clashes(loads, self._in_this_run)))
