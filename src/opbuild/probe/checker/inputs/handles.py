"""Builds scenarios for an op that takes a resource or a variant.

A *maker* is an op that returns a handle and takes none, such as one that opens a table. A *writer*
takes a handle and data, such as an insert. A scenario is a maker, perhaps a writer, and the op.
"""

import difflib
import itertools
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from ..core.scenario import Call, Handle, Scenario
from ..core.signature import Overload, Signature
from ..core.subject import Crash, Subject, ignore_crash
from .search import Search, SearchResult, Stage, is_wrong_handle

VARIABLE_OPS = ("VarHandleOp", "AssignVariableOp")
"""TensorFlow's maker and writer for a tf.Variable, which any op may take."""
_FIRST_TRIES = 30
_FURTHER_TRIES = 300
_MOST_TYPE_CHOICES = 4
_MOST_WRITERS = 3
_SEED_OF_MAKERS = 100  # The calls of a scenario get different floats.
_MOST_FURTHER_SEARCHES = 4


class Source(NamedTuple):
    """Calls that produce one handle."""

    calls: Tuple[Call, ...]
    call: int
    output: int
    """The handle is output number `output` of `calls[call]`."""
    types: Dict[str, str]
    """The maker's dtypes. The op probably needs the same."""


class Pairing(NamedTuple):
    scenarios: List[Scenario]
    """The valid scenarios. Those whose handle holds data come first."""
    furthest: Optional[SearchResult]
    """If there is no valid scenario, the search that got furthest. None if there is no maker."""
    crashes: List[Crash]


class HandleSearch:
    def __init__(self, subject: Subject, signatures: Dict[str, Signature]) -> None:
        """`signatures` has the library's ops and `VARIABLE_OPS`."""
        self._subject = subject
        self._signatures = signatures
        self._made: Dict[str, Optional[Scenario]] = {}

    def find(self, signature: Signature, overload: Overload) -> Pairing:
        """Try each maker briefly, and then search further with the most promising ones."""
        failures: List[Tuple[SearchResult, Source]] = []
        crashes: List[Crash] = []
        poor: List[Scenario] = []
        for made in self._made_handles(signature, overload):
            first = self._search(signature, overload, made, 1, [])
            if is_wrong_handle(first.outcome.error):
                continue
            sources = [*self._written(signature, overload.device, made), made]
            results = [
                self._search(signature, overload, source, _FIRST_TRIES, crashes)
                for source in sources
            ]
            failures += zip(results, sources)
            results.sort(key=lambda result: result.outcome.stage is not Stage.ACCEPTED)
            scenarios = [result.scenario for result in results if result.scenario]
            if results[0].outcome.stage is Stage.ACCEPTED:
                return _found(scenarios, crashes)
            poor = poor or scenarios
        if poor:
            return _found(poor, crashes)
        failures.sort(key=lambda failure: -_stage(failure[0]))
        for _, source in failures[:_MOST_FURTHER_SEARCHES]:
            scenario = self._search(signature, overload, source, _FURTHER_TRIES, crashes).scenario
            if scenario:
                return _found([scenario], crashes)
        return Pairing([], failures[0][0] if failures else None, crashes)

    def with_other_makers(
        self, signature: Signature, overload: Overload, scenario: Scenario
    ) -> Iterator[Scenario]:
        """Yield a scenario for each other maker whose resource the op accepts."""
        if [argument.dtype for argument in signature.handle_inputs] != ["resource"]:
            return
        for made in self._made_handles(signature, overload):
            handles = tuple(
                each._replace(call=0, output=made.output) for each in scenario.call.handles
            )
            other = Scenario(scenario.call._replace(handles=handles), made.calls, scenario.device)
            is_new = made.calls[0].op not in (scenario.earlier[0].op, *VARIABLE_OPS)
            if is_new and self._subject.accepted(other):
                yield other

    def _made_handles(self, signature: Signature, overload: Overload) -> Iterator[Source]:
        """Yield a handle from each maker that could serve the op, starting with the likeliest."""
        kinds = {argument.dtype for argument in signature.handle_inputs}
        for maker in self._relatives(signature):
            outputs = [at for at, each in enumerate(maker.outputs) if {each.dtype} == kinds]
            own = _overloads_for(maker, overload.device)
            if maker.handle_inputs or not outputs or not own:
                continue
            for types in _makers_types(maker, signature, overload):
                made = self._valid_call(maker, Overload(own[0].device, types))
                if made:
                    yield Source((made.call,), 0, outputs[0], types)

    def _valid_call(self, maker: Signature, overload: Overload) -> Optional[Scenario]:
        start = Scenario(maker.first_call(overload.types, _SEED_OF_MAKERS), device=overload.device)
        if maker.name in VARIABLE_OPS:  # Let the variable take a value of any shape.
            start = start.with_call(start.call.with_attribute("shape", None))
        if repr(start) not in self._made:
            search = Search(self._subject, maker, start, ignore_crash)
            self._made[repr(start)] = search.run(_FURTHER_TRIES).scenario
        return self._made[repr(start)]

    def _written(self, signature: Signature, device: str, made: Source) -> List[Source]:
        """Return the handle as it is after each of a few writers."""
        kind = signature.handle_inputs[0].dtype
        is_variable = made.calls[0].op in VARIABLE_OPS
        writers = [each for each in self._relatives(signature) if _could_write(each, kind, device)]
        writers = [each for each in writers if (each.name in VARIABLE_OPS) == is_variable]
        sources: List[Source] = []
        for writer in sorted(writers, key=lambda each: len(each.data_outputs)):
            overload = _most_alike(_overloads_for(writer, device), made.types)
            scenario = self._search(writer, overload, made, _FIRST_TRIES, []).scenario
            if not scenario:
                continue
            source = made._replace(calls=(*scenario.earlier, scenario.call))
            if kind == "variant":  # A variant is a value, so the writer returns a new one.
                output = [each.dtype for each in writer.outputs].index(kind)
                source = source._replace(call=len(scenario.earlier), output=output)
            sources.append(source)
            if len(sources) == _MOST_WRITERS:
                break
        return sources

    def _relatives(self, signature: Signature) -> List[Signature]:
        """Return the other ops that can be called. Those with a similar name come first."""

        def unlikeness(other: Signature) -> Tuple[bool, float]:
            matcher = difflib.SequenceMatcher(None, signature.name, other.name)
            return other.name in VARIABLE_OPS, -matcher.ratio()

        others = [each for each in self._signatures.values() if each.name != signature.name]
        return sorted((each for each in others if not each.obstacle()), key=unlikeness)

    def _search(
        self,
        signature: Signature,
        overload: Overload,
        source: Source,
        tries: int,
        crashes: List[Crash],
    ) -> SearchResult:
        """Search for a valid call on a source's handle, with each likely choice of dtypes."""
        results: List[SearchResult] = []
        for types in _type_choices(signature, overload, source):
            start = _scenario(signature, types, source)._replace(device=overload.device)
            results.append(Search(self._subject, signature, start, crashes.append).run(tries))
            if results[-1].scenario:
                return results[-1]
        return max(results, key=_stage)


def _found(scenarios: List[Scenario], crashes: Sequence[Crash]) -> Pairing:
    """Return valid scenarios, with the crashes that happened on a handle from the same maker.

    Another maker's handle may not be meant for the op. A timeout is dropped too, because the op may
    be waiting for data, as on an empty queue.
    """
    maker = scenarios[0].earlier[0]
    own = [crash for crash in crashes if crash.experiment.scenario.earlier[0] == maker]
    return Pairing(scenarios, None, [crash for crash in own if not crash.is_timeout])


def _stage(result: SearchResult) -> int:
    return result.outcome.stage


def _overloads_for(signature: Signature, device: str) -> List[Overload]:
    """Return the overloads of a maker or a writer that can serve an op on `device`."""
    return signature.overloads([device]) or signature.overloads(["CPU"])


def _could_write(signature: Signature, kind: str, device: str) -> bool:
    if [argument.dtype for argument in signature.handle_inputs] != [kind]:
        return False
    returns_handle = any(output.dtype == kind for output in signature.outputs)
    can_change_it = kind == "resource" or returns_handle
    return bool(can_change_it and signature.data_inputs and _overloads_for(signature, device))


def _most_alike(overloads: Sequence[Overload], types: Dict[str, str]) -> Overload:
    def likeness(overload: Overload) -> Tuple[int, int]:
        same_names = overload.types.items() & types.items()
        return len(same_names), len(set(overload.types.values()) & set(types.values()))

    return max(overloads, key=likeness)


def _makers_types(maker: Signature, user: Signature, overload: Overload) -> List[Dict[str, str]]:
    """Return likely dtypes for a maker, given those of the op that will use its handle."""
    wanted = {name: dtype for name, dtype in overload.types.items() if name not in user.free_types}
    types = _most_alike(_overloads_for(maker, overload.device), wanted).types
    guesses = [*overload.types.values(), "float32", *(each.dtype for each in user.data_inputs)]
    choices: List[Dict[str, str]] = []
    for guess in filter(None, guesses):
        choice = {**types, **{name: overload.types.get(name, guess) for name in maker.free_types}}
        if choice not in choices:
            choices.append(choice)
    return choices[:_MOST_TYPE_CHOICES]


def _type_choices(signature: Signature, overload: Overload, source: Source) -> List[Dict[str, str]]:
    """Return the overload's dtypes, with each unrestricted one set to one of the maker's."""
    options = []
    for name in signature.free_types:
        same_name = [source.types[name]] if name in source.types else []
        options.append(same_name or [*source.types.values()] or [overload.types[name]])
    combinations = sorted(set(itertools.product(*options)), key=lambda c: (-len(set(c)), c))
    return [
        {**overload.types, **dict(zip(signature.free_types, dtypes))}
        for dtypes in combinations[:_MOST_TYPE_CHOICES]
    ]


def _scenario(signature: Signature, types: Dict[str, str], source: Source) -> Scenario:
    """Return a first call in which each handle input gets a handle of its own from `source`."""
    earlier: List[Call] = []
    handles = []
    for argument in signature.handle_inputs:
        for _ in range(signature.first_length(argument)):
            offset = len(earlier)
            handles.append(Handle(argument.name, offset + source.call, source.output))
            earlier += [_moved(call, offset) for call in source.calls]
    call = signature.first_call(types, seed=len(earlier))._replace(handles=tuple(handles))
    return Scenario(call, tuple(earlier))


def _moved(call: Call, offset: int) -> Call:
    """Return a call for a copy of a source that starts at position `offset` in a scenario."""
    if offset and "shared_name" in call.attributes:  # Otherwise both would be the same resource.
        call = call.with_attribute("shared_name", b"resource_%d" % offset)
    handles = tuple(handle._replace(call=handle.call + offset) for handle in call.handles)
    return call._replace(handles=handles)
