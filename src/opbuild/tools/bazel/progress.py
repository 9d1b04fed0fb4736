"""Reading how far a running Bazel command has got, from the lines that it prints."""

import re
from dataclasses import dataclass, field

_PHASE = re.compile(r"(Loading|Analyzing|Computing)\b")
_COUNTS = re.compile(r"\[(([\d,]+) / ([\d,]+))\]\s*(.*)")
# If several actions are running, Bazel counts them, and names the oldest one on the next line.
_SEVERAL_ACTIONS = re.compile(r"\d+ actions\b")
_OLDEST_ACTION = re.compile(r" {4}(\S.*?)(?: \.\.\.)?$")
_FAILED_ACTION = re.compile(r"ERROR: .*(?: failed: |: undeclared inclusion\(s\) in rule )")


@dataclass
class Progress:
    count: tuple[int, int] | None = None
    """The number of finished and of known actions."""
    failures: list[str] = field(default_factory=list)
    """Bazel's error line for each action that has failed."""
    _counts_text: str = ""
    _activity: str = ""
    _expects_action: bool = False

    def read(self, line: str) -> bool:
        """Read the next line of Bazel's output. Return whether it changes the progress."""
        expects_action, self._expects_action = self._expects_action, False
        if counts := _COUNTS.match(line):
            self.count = (int(counts[2].replace(",", "")), int(counts[3].replace(",", "")))
            self._counts_text = f"[{counts[1]}] "
            self._activity = counts[4]
            self._expects_action = bool(_SEVERAL_ACTIONS.match(counts[4]))
            return not self._expects_action
        if expects_action:
            if action := _OLDEST_ACTION.match(line):
                self._activity = action[1]
            return True
        if phase := _PHASE.match(line):
            self.count, self._counts_text, self._activity = None, "", phase[1]
            return True
        if _FAILED_ACTION.match(line):
            self.failures.append(line)
        return False

    def __str__(self) -> str:
        # With --keep_going, Bazel may go on for hours after an action has failed.
        failures = f"{len(self.failures)} failed; " if self.failures else ""
        return f"{self._counts_text}{failures}{self._activity}"
