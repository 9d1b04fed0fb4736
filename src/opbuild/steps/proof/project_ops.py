"""The ops of all the project's libraries, including the libraries outside this run."""

from collections.abc import Mapping

from opbuild.config.schema import OpTable
from opbuild.engine.api import Context, Step
from opbuild.engine.freshness import changed_since_last_run
from opbuild.engine.graph import with_dependencies
from opbuild.model import Failure
from opbuild.model.gradients import KnownOps
from opbuild.steps.proof.verify import Verified, VerifyStep


class ProjectOps:
    """A step that uses this must come after the run's verify steps: see `steps/order.py`."""

    def __init__(self, verify: Mapping[str, VerifyStep], tables: Mapping[str, OpTable]) -> None:
        self._verify = verify
        self._tables = tables

    def known(self, context: Context) -> KnownOps:
        names: list[str] = []
        unverified = {}
        for library, step in self._verify.items():
            if verified := _current_result(step, context):
                names += [op.name for op in verified.ops]
            elif module := step.report(Verified(())).module:  # Every process has a built-in op.
                unverified[library] = module
        ignored = [entry for table in self._tables.values() for entry in table.check_ignore]
        return KnownOps(tuple(sorted(names)), unverified, tuple(ignored))


def _current_result(verify: VerifyStep, context: Context) -> Verified | None:
    """Return the result from this run, or else the last result if the library is unchanged."""
    if outcome := context.outcome(verify):
        return outcome.result
    last = context.last_outcome(verify)
    if not last:
        return None
    steps = [node for node in with_dependencies([verify]) if isinstance(node, Step)]
    unfinished = [step for step in steps if not context.outcome(step)]
    try:
        has_changed = any(changed_since_last_run(step, context) for step in unfinished)
    except (Failure, OSError):  # For example, a source file has been deleted.
        return None
    return None if has_changed else last.result
