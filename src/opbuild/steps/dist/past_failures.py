"""`preflight:failures`: what earlier runs of `check` and `test` have found against an op."""

import shlex
from collections.abc import Sequence

from opbuild.engine.context import Context
from opbuild.engine.node import Outcome
from opbuild.engine.state import BuildState, record_name
from opbuild.model.findings import Code, Finding
from opbuild.model.profile import Profile
from opbuild.project.library import Library
from opbuild.steps.preflight import Preflight


def failed_its_check(library: Library, states: Sequence[BuildState]) -> bool:
    """Return whether a library's last check, in any of these variants or profiles, did not pass."""
    steps = [record_name(f"check:{library.name}", profile) for profile in Profile]
    return any(state.unfinished_since(step) for state in states for step in steps)


class PastFailuresCheck(Preflight):
    """Stops for a failure under a profile, which `dist` does not build and so cannot repeat."""

    def __init__(self, libraries: Sequence[Library], states: Sequence[BuildState]) -> None:
        super().__init__("preflight:failures")
        self._libraries = libraries
        self._states = states

    def evaluate(self, context: Context) -> Outcome[None]:
        findings = []
        for library in self._libraries:
            for state in self._states:
                findings += self._of(library, state, context)
        return Outcome(None, findings=findings)

    def _of(self, library: Library, state: BuildState, context: Context) -> list[Finding]:
        findings = []
        own = [name for name in (library.table.gradient, library.table.examples) if name]
        for profile in (each for each in Profile if each is not Profile.RELEASE):
            for kind, command in (("check", "check"), ("test", "all")):
                since_ns = state.unfinished_since(record_name(f"{kind}:{library.name}", profile))
                if not since_ns or (kind == "test" and not library.table.test):
                    continue
                if context.world.files([*library.inputs(), *own]).changed_after(since_ns):
                    continue  # It may have been mended.
                words = ["opbuild", command, *profile.option]
                if state.variant:
                    words += ["--variant", state.variant]
                message = f"The last {kind} of {library.name} under {profile.value} did not pass."
                fix = f"Mend what `{shlex.join(words)}` finds, or pass --no-test."
                findings.append(Finding(Code.TEST_FAILED, message, fix, library=library.name))
        return findings
