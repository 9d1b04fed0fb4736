"""The builds that go into the wheel of ops, and the checks that `dist` makes before packing it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opbuild.diagnose import shipping
from opbuild.engine.api import BuildState, Check, Context, Outcome, Step
from opbuild.engine.state import record_name
from opbuild.model import Code, Failure, Finding, Profile
from opbuild.project.downloads import Downloads
from opbuild.project.layout import Layout
from opbuild.project.library import Library, LoadableLibrary
from opbuild.project.python import TargetPython
from opbuild.project.shipping_rule import ShippingRule
from opbuild.steps.ops.generate import GenerateStep
from opbuild.steps.ops.xla_bridge import XlaBridgeStep
from opbuild.steps.preflight import Preflight
from opbuild.steps.proof.verify import VerifyStep
from opbuild.steps.tensorflow.inspection import TensorFlowStep


@dataclass(frozen=True, eq=False)
class VariantBuild:
    """One variant's libraries, each with the step that verifies it."""

    name: str | None
    libraries: dict[LoadableLibrary, VerifyStep]
    linked: Mapping[str, Sequence[LoadableLibrary]]
    """By a library's name: the op libraries that it links, directly or not, in load order."""
    steps: Mapping[str, Step[Any]]
    """By a library's name: the step that builds it."""
    generators: Sequence[GenerateStep]
    xla_bridge: XlaBridgeStep | None
    tensorflow: TensorFlowStep
    layout: Layout
    python: TargetPython
    downloads: Downloads
    cpu: str | None

    def package(self, context: Context) -> tuple[str, str] | None:
        """Return the name and version of TensorFlow's package, or None if pip cannot get it."""
        owners = self.python.owners(context.result(self.tensorflow).facts.folder)
        if not owners or self.downloads.tree:
            return None
        return owners[0].name, owners[0].version

    @property
    def gradients(self) -> dict[Path, str]:
        """Maps each gradient file to a sentence for error messages, which names its library."""
        found = {library.gradient: library.name for library in self.libraries}
        return {path: f"This file is {name}'s gradient." for path, name in found.items() if path}


class ShippableCheck(Preflight):
    """Checks, before anything is built, that a variant's libraries can go into a wheel."""

    def __init__(self, build: VariantBuild, rule: ShippingRule, out_dir: Path) -> None:
        super().__init__("preflight:dist")
        self._build = build
        self._rule = rule
        self._out_dir = out_dir

    def evaluate(self, context: Context) -> Outcome[None]:
        if not self._build.libraries:
            message = "The config has no library to ship. A built-in op is part of TensorFlow."
            raise Failure.of(Code.CONFIG_INVALID, message, "Add an [ops.NAME] table.")
        context.state.gate.check(self._out_dir / "NAME.whl")
        self._rule.validate()
        self._rule.require(self._build.gradients)
        if self._build.cpu == "native":
            return Outcome(None, findings=[shipping.native_cpu()])
        return Outcome(None)


class DistinctVariantsCheck(Check[None]):
    """Checks that the variants' TensorFlows differ enough to choose a variant at import time."""

    def __init__(self, builds: Sequence[VariantBuild]) -> None:
        super().__init__("dist:variants", [build.tensorflow for build in builds])
        self._builds = builds

    def evaluate(self, context: Context) -> Outcome[None]:
        found = {str(build.name): context.result(build.tensorflow).facts for build in self._builds}
        return Outcome(None, findings=list(shipping.indistinguishable_variants(found)))


def last_check_failed(library: Library, states: Sequence[BuildState]) -> bool:
    """Return whether a library's last check failed in any profile of these variants."""
    steps = [record_name(f"check:{library.name}", profile) for profile in Profile]
    return any(state.unfinished_since(step) for state in states for step in steps)


class PastFailuresCheck(Preflight):
    """Fails if the last check or test in a non-release profile failed. `dist` cannot rerun it."""

    def __init__(self, libraries: Sequence[Library], states: Sequence[BuildState]) -> None:
        super().__init__("preflight:failures")
        self._libraries = libraries
        self._states = states

    def evaluate(self, context: Context) -> Outcome[None]:
        findings = []
        for library in self._libraries:
            for state in self._states:
                findings += self._failures(library, state, context)
        return Outcome(None, findings=findings)

    def _failures(self, library: Library, state: BuildState, context: Context) -> list[Finding]:
        findings = []
        own = library.table.python_files.values()
        for profile in (each for each in Profile if each is not Profile.RELEASE):
            for kind, command in (("check", "check"), ("test", "all")):
                since_ns = state.unfinished_since(record_name(f"{kind}:{library.name}", profile))
                if not since_ns or (kind == "test" and not library.table.test):
                    continue
                if context.world.files([*library.inputs(), *own]).changed_after(since_ns):
                    continue  # The files changed, so the failure may have been fixed.
                words = ["opbuild", command, *profile.option]  # The scheduler adds --variant.
                message = f"The last {kind} of {library.name} under {profile.value} did not pass."
                fix = f"Fix the errors that `{shlex.join(words)}` reports, or pass --no-test."
                findings.append(Finding(Code.TEST_FAILED, message, fix, library=library.name))
        return findings
