"""Keeps track of which checks could have failed for an op, and why the others were left out."""

from typing import Dict, List, Sequence, Set, Tuple, Union

from .core.signature import Overload, Signature
from .core.verdicts import NotTested, ReferenceFailed, Refused
from .properties.entry import Property
from .protocol import Coverage

EDGES = "edges"
"""The name of the check for edge cases. It needs no property, because each call could crash."""
_MOST_NAMES = 3
_NO_INPUT = "no suitable input was found"


class CoverageLog:
    """A check covers an overload if each of its essential properties passed on some scenario."""

    def __init__(self, signature: Signature, table: Sequence[Property]) -> None:
        self._signature = signature
        self._table = table
        self._overloads: List[Tuple[Overload, bool]] = []
        self._passed: Set[Tuple[Property, str]] = set()
        self._reasons: Dict[Tuple[Property, str], Union[str, NotTested]] = {}
        self._failed: Set[str] = set()
        self._stopped: Dict[str, str] = {}
        self._rejected_examples: Dict[str, str] = {}

    def add_overload(self, overload: Overload, is_first: bool) -> None:
        self._overloads.append((overload, is_first))

    def add_pass(self, entry: Property, overload: Overload) -> None:
        self._passed.add((entry, str(overload)))

    def add_failure(self, entry: Property) -> None:
        self._failed.add(entry.check)

    def add_reason(
        self, entry: Property, overload: Overload, reason: Union[str, NotTested]
    ) -> None:
        """Keep the first reason, which is for the most typical scenario."""
        self._reasons.setdefault((entry, str(overload)), reason)

    def add_rejected_example(self, name: str, error: str) -> None:
        self._rejected_examples[name] = _text(Refused(error))

    def stop_early(self, overload: Overload, reason: str) -> None:
        self._stopped[str(overload)] = reason

    def reasons_if_never_tested(self, check: str) -> List[Union[str, NotTested]]:
        """Return the reasons why a check was left out, if it never passed and never failed."""
        if check in self._failed or any(entry.check == check for entry, _ in self._passed):
            return []
        return [reason for (entry, _), reason in self._reasons.items() if entry.check == check]

    def summary(self, never_called: Sequence[str] = ()) -> Coverage:
        """`never_called` describes the kernels that the checker could not call at all."""
        checked, left_out = set(self._failed), {}
        for check in dict.fromkeys(entry.check for entry in self._table if entry.is_essential):
            gaps = self._gaps(check)
            if "" in gaps.values():
                checked.add(check)
            reasons = {overload: reason for overload, reason in gaps.items() if reason}
            if reasons and check not in self._failed:
                first = next(iter(reasons.values()))
                is_partial = check in checked
                left_out[check] = f"for {_few(list(reasons))}: {first}" if is_partial else first
        has_arguments = self._signature.data_inputs or self._signature.attributes
        if self._overloads and has_arguments:
            checked.add(EDGES)
        for overload, _ in self._overloads:
            if str(overload) in self._stopped:
                left_out[EDGES] = f"the remaining cases: {self._stopped[str(overload)]}"
        if self._rejected_examples:
            first = next(iter(self._rejected_examples.values()))
            left_out["examples"] = f"{_few(list(self._rejected_examples))}: {first}"
        if never_called:
            left_out["kernels"] = f"those for {_few(never_called)}"
        devices = sorted({overload.device for overload, _ in self._overloads})
        return Coverage(tuple(sorted(checked)), left_out, tuple(devices))

    def _gaps(self, check: str) -> Dict[str, str]:
        """For each overload that a check applies to, return why it was left out, or ""."""
        gaps = {}
        for overload, is_first in self._overloads:
            name = str(overload)
            entries = [
                entry
                for entry in self._table
                if entry.check == check and entry.is_essential and entry.roles(is_first)
                if entry.applies(self._signature, overload)
            ]
            untested = [entry for entry in entries if (entry, name) not in self._passed]
            if untested:
                default = self._stopped.get(name, _NO_INPUT)
                gaps[name] = _text(self._reasons.get((untested[0], name), default))
            elif entries:
                gaps[name] = ""
        return gaps


def _text(reason: Union[str, NotTested]) -> str:
    if isinstance(reason, ReferenceFailed):
        return "the reference fails for every input"
    first_line = str(reason).partition("\n")[0]
    return f"a call was refused: {first_line}" if isinstance(reason, Refused) else first_line


def _few(names: Sequence[str]) -> str:
    shown = [name.replace("CPU, ", "").replace(", ", " ") for name in names[:_MOST_NAMES]]
    more = len(names) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")
