"""Turns a finished examination into the checker's answer."""

from typing import Dict, List, Sequence, Tuple

from . import scripts
from .core import source
from .core.evidence import Case
from .core.scenario import Scenario
from .core.signature import Signature
from .core.verdicts import ReferenceFailed
from .examination import Examination
from .protocol import CheckRequest, Fault, OpCheck


def op_check(
    examination: Examination,
    signature: Signature,
    never_called: Sequence[str],
    request: CheckRequest,
) -> OpCheck:
    cases = examination.evidence.worth_reporting()
    reasons = examination.coverage.reasons_if_never_tested("values")
    coverage = examination.coverage.summary(
        [*never_called, *examination.without_input, *examination.device_errors]
    )
    # A GPU kernel that crashes in every call has no valid input, but it did run.
    crashed_on = {case.experiment.scenario.device for case in cases if case.crash} - {"CPU"}
    return OpCheck(
        signature.name,
        coverage._replace(devices=tuple(sorted({*coverage.devices, *crashed_on}))),
        tuple(_fault(case, examination, signature, request) for case in cases),
        without_input=examination.without_input,
        device_errors=examination.device_errors,
        reference_error=next(
            (str(each) for each in reasons if isinstance(each, ReferenceFailed)), ""
        ),
    )


def with_makers_blamed(ops: Sequence[OpCheck]) -> Tuple[OpCheck, ...]:
    """Move each fault of a handle from the op that used the handle to the op that made it."""
    faults: Dict[str, List[Fault]] = {op.name: [] for op in ops}
    for op in ops:
        for fault in op.faults:
            maker = fault.facts.get("maker", "")
            if maker not in faults:
                faults[op.name].append(fault)
            elif all(known.kind != fault.kind for known in faults[maker]):
                faults[maker].append(fault._replace(circumstances=()))
    return tuple(op._replace(faults=tuple(faults[op.name])) for op in ops)


def _fault(
    case: Case, examination: Examination, signature: Signature, request: CheckRequest
) -> Fault:
    about = case.violation.facts.get("about", 0) if case.violation else 0
    scenario = (case.experiment.scenario, *case.experiment.arguments)[about]
    return Fault(
        case.kind,
        _facts(case, signature),
        source.calls_text(scenario),
        tuple(filter(None, [case.label, *_unusual_attributes(scenario, examination, signature)])),
        bool(case.earlier_scenarios),
        scripts.script(case, request) if case.was_seen_again else None,
        case.crash.death if case.crash else None,
        scenario.device,
    )


def _facts(case: Case, signature: Signature) -> Dict[str, str]:
    facts = dict(case.violation.facts) if case.violation else {}
    place = facts.pop("place", "")
    if "input" in facts:
        facts["tensor"] = case.experiment.scenario.call.label(facts.pop("input")) + place
    elif "output" in facts:
        facts["tensor"] = signature.output_name(facts.pop("output")) + place
    return {name: str(value) for name, value in facts.items()}


def _unusual_attributes(
    scenario: Scenario, examination: Examination, signature: Signature
) -> List[str]:
    """Return `name=value` for each attribute and dtype that differs from the usual one."""
    usual, call = examination.evidence.usual_attributes, scenario.call
    unusual = {
        name: call.attributes[name] for name in usual if call.attributes[name] != usual[name]
    }
    texts = source.assignments(unusual, source.constant_text)
    first = signature.overloads([scenario.device])[0].types
    types = signature.types_of(call)
    return texts + [f"{name}={dtype}" for name, dtype in types.items() if dtype != first[name]]
