"""Says which ops a property applies to, and chooses the arguments for its test."""

from typing import Any, List, Tuple

from ..core import values
from ..core.scenario import Call, Scenario
from ..core.signature import Overload, Signature
from ..core.verdicts import NotTested
from ..inputs import variations
from ..inputs.handles import VARIABLE_OPS
from .entry import Situation

Arguments = Tuple[Any, ...]

_SIBLINGS = (1, 2, 3)


def has_inputs(signature: Signature, _: Overload) -> bool:
    return bool(signature.data_inputs)


def has_outputs(signature: Signature, _: Overload) -> bool:
    return bool(signature.outputs)


def has_data_outputs(signature: Signature, _: Overload) -> bool:
    return bool(signature.data_outputs)


def is_stateful(signature: Signature, _: Overload) -> bool:
    return signature.is_stateful and bool(signature.data_outputs)


def reads_a_resource(signature: Signature, overload: Overload) -> bool:
    return takes_a_resource(signature, overload) and bool(signature.data_outputs)


def is_seeded(signature: Signature, overload: Overload) -> bool:
    seed = signature.attributes.get("seed")
    has_seed = bool(seed and seed.kind == "int" and not seed.is_list)
    return has_seed and not signature.handle_inputs and is_stateful(signature, overload)


def takes_a_resource(signature: Signature, _: Overload) -> bool:
    return any(each.dtype == "resource" for each in signature.handle_inputs)


def computes(signature: Signature, overload: Overload) -> bool:
    return bool(signature.data_inputs and signature.data_outputs)


def computes_on_the_cpu(signature: Signature, overload: Overload) -> bool:
    return overload.device == "CPU" and computes(signature, overload)


def computes_on_a_gpu(signature: Signature, overload: Overload) -> bool:
    return overload.device == "GPU" and computes(signature, overload)


def is_on_another_device(signature: Signature, overload: Overload) -> bool:
    return overload.device != "CPU" and bool(signature.data_outputs)


def has_an_xla_kernel(signature: Signature, overload: Overload) -> bool:
    is_compilable = bool(signature.data_outputs) and not signature.handle_inputs
    return is_compilable and overload.device in signature.xla_devices


def seems_fit_for_the_xla_bridge(signature: Signature, overload: Overload) -> bool:
    is_bridged = bool(signature.xla_bridge) and not signature.has_xla_obstacle
    return is_bridged and has_an_xla_kernel(signature, overload)


def has_float_input_and_output(signature: Signature, overload: Overload) -> bool:
    inexact = {*values.FLOATS, *values.COMPLEX}
    sides = (signature.inputs, signature.outputs)
    return all(inexact & signature.dtypes_of(side, overload) for side in sides)


def needs_finite_differences(signature: Signature, overload: Overload) -> bool:
    """A gradient in a half type is compared with the float32 gradient instead, if there is one."""
    is_differentiable = has_float_input_and_output(signature, overload)
    return is_differentiable and not has_a_half_type(signature, overload)


def has_another_float_type(signature: Signature, overload: Overload) -> bool:
    has_a_pair = bool(_type_pairs(signature, overload))
    return has_a_pair and has_float_input_and_output(signature, overload)


def has_a_half_type(signature: Signature, overload: Overload) -> bool:
    is_half = any(narrow in values.HALVES for _, narrow, _ in _type_pairs(signature, overload))
    return is_half and has_float_input_and_output(signature, overload)


def if_stateless(situation: Situation) -> Arguments:
    if situation.signature.is_stateful:
        raise NotTested("the op is stateful")
    return (situation.scenario,)


def unless_its_resource_is_seeded(situation: Situation) -> Arguments:
    """Such an op seems not to be random, because each scenario starts again from the seed."""
    scenario = situation.scenario
    calls = (*scenario.earlier, scenario.call)
    names = [name for call in calls for name in (*call.attributes, *call.input_names)]
    if scenario.earlier and any("seed" in name for name in names):
        raise NotTested("each device may draw other random numbers")
    return (scenario,)


def with_statefulness(situation: Situation) -> Arguments:
    return situation.scenario, situation.signature.is_stateful


def with_batch(situation: Situation) -> Arguments:
    return situation.scenario, situation.valid.batch


def with_attribute_names(situation: Situation) -> Arguments:
    """Also say whether the search had to guess an attribute's value."""
    attributes = situation.signature.attributes.values()
    are_guessed = any(each.kind == "string" or not each.has_default for each in attributes)
    return situation.scenario, [each.name for each in attributes], are_guessed


def only_for_ranks(situation: Situation) -> Arguments:
    return situation.scenario, "rank"


def if_on_a_variable(situation: Situation) -> Arguments:
    if any(call.op not in VARIABLE_OPS for call in situation.scenario.earlier):
        raise NotTested("its resource is not a variable")
    return situation.scenario, str(situation.scenario.earlier[0].attributes["dtype"])


def for_leaks(situation: Situation) -> Arguments:
    """A stateful op may rightly keep every new value, as a vocabulary does."""
    return situation.scenario, not situation.signature.is_stateful


def with_the_xla_bridge(situation: Situation) -> Arguments:
    return situation.scenario, list(situation.signature.xla_bridge)


def with_reference(situation: Situation) -> Arguments:
    if not situation.reference:
        raise NotTested("it has no reference function")
    if situation.scenario.call.handles:
        raise NotTested("a reference function cannot take a handle")
    outputs = situation.signature.outputs
    has_one_output = len(outputs) == 1 and not outputs[0].length_attribute
    return situation.scenario, situation.reference, has_one_output


def with_siblings(situation: Situation) -> Arguments:
    """Add scenarios of the same shapes, with other elements."""
    scenario = situation.scenario
    accepts, with_new_keys = situation.accepts, not situation.is_fragile
    calls = [variations.sibling(scenario.call, each, accepts, with_new_keys) for each in _SIBLINGS]
    return (scenario, *map(scenario.with_call, calls))


def with_siblings_if_stateless(situation: Situation) -> Arguments:
    if_stateless(situation)
    return with_siblings(situation)


def with_siblings_of_other_sizes(situation: Situation) -> Arguments:
    scenarios = list(with_siblings(situation))
    for group in situation.valid.groups:
        for number in _SIBLINGS:
            call = scenarios[number].call
            shorter = call.resized(group, max(1, call.size_of(group[0]) >> number))
            if call.size_of(group[0]) > 2 ** len(_SIBLINGS) and situation.accepts(shorter):
                scenarios[number] = situation.scenario.with_call(shorter)
    return tuple(scenarios)


def with_other_calls(situation: Situation) -> Arguments:
    """Add the scenario's outputs, a very different scenario, and some similar scenarios.

    Then restart the worker, so that the test runs in a process that has made no calls.
    """
    (scenario,) = if_stateless(situation)
    expected = situation.subject.outputs(scenario)
    signature, groups, accepts = situation.signature, situation.valid.groups, situation.accepts
    different = variations.most_different(scenario.call, signature, groups, accepts)
    if different == scenario.call:
        raise NotTested("no other valid call was found")
    similar = list(filter(accepts, variations.neighbours(scenario.call, signature, groups)))
    situation.subject.restart()
    return (scenario, expected, *map(scenario.with_call, [different, *similar]))


def with_another_seed(situation: Situation) -> Arguments:
    scenario = situation.scenario
    seed = scenario.call.attributes["seed"]
    return scenario, scenario.with_call(scenario.call.with_attribute("seed", seed + 1))


def with_typical(situation: Situation) -> Arguments:
    return situation.scenario, situation.valid.typical


def with_a_second_handle(situation: Situation) -> Arguments:
    """Add the scenario with one more call of its maker, which gets other arguments."""
    scenario = situation.scenario
    maker = scenario.earlier[0]
    if maker.op not in situation.signatures or _names_its_resource(maker):
        raise NotTested("its resource is shared by name")

    def with_second(call: Call) -> Scenario:
        return scenario._replace(earlier=(*scenario.earlier, call))

    def accepts(call: Call) -> bool:
        return not _names_its_resource(call) and bool(situation.subject.accepted(with_second(call)))

    # An eager call with other attributes gets another kernel, so try other inputs alone first.
    second = variations.sibling(maker, 1, accepts)
    if second == maker:
        second = variations.most_different(maker, situation.signatures[maker.op], [], accepts)
    if second == maker:
        raise NotTested(f"{maker.op} has no argument that can be changed")
    return scenario, with_second(second), maker.op, scenario.call.op


def in_both_types(situation: Situation) -> Arguments:
    """Return the scenario in a narrow and in a wide floating-point type."""
    return _in_both_types(situation, situation.scenario)


def in_both_types_with_typical(situation: Situation) -> Arguments:
    typical = situation.valid.typical
    call = typical.call._replace(attributes=situation.scenario.call.attributes)
    return (*in_both_types(situation), *_in_both_types(situation, typical.with_call(call)))


def _in_both_types(situation: Situation, scenario: Scenario) -> Arguments:
    signature = situation.signature
    name, narrow, wide = _type_pairs(signature, situation.valid.overload)[0]
    types = signature.types_of(scenario.call)

    def in_type(dtype: str) -> Scenario:
        if scenario.earlier:  # The handle's contents must change too.
            return scenario.retyped(types[name], dtype)
        same = {key: dtype if each == types[name] else each for key, each in types.items()}
        return scenario.with_call(signature.converted(scenario.call, same))

    if not any(tensor.dtype == types[name] for tensor in scenario.call.tensors):
        raise NotTested("no input has the type")
    return in_type(narrow), in_type(wide)


def _type_pairs(signature: Signature, overload: Overload) -> List[Tuple[str, str, str]]:
    """Return the name, a narrow and a wide dtype for each type attribute that can be compared."""
    overloads = signature.overloads([overload.device])
    pairs: List[Tuple[str, str, str]] = []
    for name in sorted({each.type_attribute for each in signature.inputs} & overload.types.keys()):
        own, supported = overload.types[name], {other.types[name] for other in overloads}
        wider = [dtype for dtype in ("float32", "float64") if dtype in supported]
        if own in values.HALVES and wider:
            pairs.append((name, own, wider[0]))
        elif own == "float64" and "float32" in supported:
            pairs.append((name, "float32", own))
    return pairs


def _names_its_resource(maker: Call) -> bool:
    names = [value for name, value in maker.attributes.items() if "name" in name]
    return any(names) or any("name" in tensor.name for tensor in maker.tensors)
