"""Reading how far a running Bazel command has got, from the lines that it prints."""

import re
from dataclasses import dataclass, field

_PHASE = re.compile(r"(Loading|Analyzing|Computing)\b")
_COUNTS = re.compile(r"\[(([\d,]+) / ([\d,]+))\]\s*(.*)")
# If several actions are running, Bazel counts them, and names the oldest one on the next line.
_SEVERAL_ACTIONS = re.compile(r"\d+ actions\b")
_OLDEST_ACTION = re.compile(r" {4}(\S.*?)(?: \.\.\.)?$")
_FAILED_ACTION = re.compile(r"ERROR: .*(?: failed: |: undeclared inclusion\(s\) in rule )")
_MOST_FAILURE_LINES = 12


@dataclass
class Progress:
    count: tuple[int, int] | None = None
    """The number of finished and of known actions."""
    failures: int = 0
    first_failure: list[str] = field(default_factory=list)
    """The first lines that Bazel printed about the first action that failed."""
    _is_in_first_failure: bool = False
    _counts_text: str = ""
    _activity: str = ""
    _expects_action: bool = False

    def read(self, line: str) -> bool:
        """Read the next line of Bazel's output. Return whether it changes the progress."""
        self._read_failure(line)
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
        return False

    def _read_failure(self, line: str) -> None:
        if _FAILED_ACTION.match(line):
            self.failures += 1
            self._is_in_first_failure = self.failures == 1
            line = line.partition(": (Exit ")[0]  # The rest of the line is the action's command.
        elif _COUNTS.match(line) or len(self.first_failure) == _MOST_FAILURE_LINES:
            self._is_in_first_failure = False
        if self._is_in_first_failure and line.strip() and "--sandbox_debug" not in line:
            self.first_failure.append(line)

    def __str__(self) -> str:
        # With --keep_going, Bazel may go on for hours after an action has failed.
        failures = f"{self.failures} failed; " if self.failures else ""
        return f"{self._counts_text}{failures}{self._activity}"
