from opbuild.probe.checker.core.verdicts import NotTested, ReferenceFailed, Refused
from opbuild.probe.checker.coverage import CoverageLog
from opbuild.probe.checker.inputs.trials import Role
from opbuild.probe.checker.properties.entry import Property
from support.fake_ops import signature

OP = signature("x: T -> y: T", T=("float32", "float16"))
FLOAT, HALF = OP.overloads(["CPU"])
TYPICAL = frozenset({Role.TYPICAL})


def entry(check, **fields):
    return Property(check, lambda program: None, TYPICAL, TYPICAL)._replace(**fields)


EAGER, IN_GRAPH = entry("gradient"), entry("gradient")
OPTIONAL = entry("gradient", is_essential=False)


def log_of(*table, overloads=(FLOAT,), passed=(), op=OP):
    """`passed` has the entries that passed for the first overload."""
    log = CoverageLog(op, table)
    for overload in overloads:
        log.add_overload(overload, is_first=overload is overloads[0])
    for each in passed:
        log.add_pass(each, overloads[0])
    return log


def test_a_check_is_listed_once_all_its_essential_properties_have_passed():
    log = log_of(EAGER, IN_GRAPH, OPTIONAL, passed=[EAGER, IN_GRAPH])
    assert log.summary() == (("edges", "gradient"), {}, ("CPU",))


def test_a_check_is_left_out_if_one_essential_property_could_not_have_failed():
    log = log_of(EAGER, IN_GRAPH, OPTIONAL, passed=[EAGER, OPTIONAL])
    assert log.summary()[:2] == (("edges",), {"gradient": "no suitable input was found"})


def test_the_reason_is_the_first_line_for_the_most_typical_input():
    log = log_of(EAGER)
    log.add_reason(EAGER, FLOAT, Refused("x is too small\nat line 3"))
    log.add_reason(EAGER, FLOAT, NotTested("its inputs are empty"))
    assert log.summary().left_out == {"gradient": "a call was refused: x is too small"}


def test_one_input_that_could_have_failed_is_enough():
    log = log_of(EAGER, passed=[EAGER])
    log.add_reason(EAGER, FLOAT, NotTested("its inputs are empty"))
    assert log.summary()[:2] == (("edges", "gradient"), {})


def test_a_check_that_was_left_out_for_one_dtype_names_that_dtype():
    log = log_of(EAGER, overloads=(FLOAT, HALF), passed=[EAGER])
    log.add_reason(EAGER, HALF, NotTested("the result is NaN"))
    assert "gradient" in log.summary().checked
    assert log.summary().left_out == {"gradient": "for T=float16: the result is NaN"}


def test_a_check_that_failed_is_listed_and_needs_no_excuse():
    log = log_of(EAGER, IN_GRAPH)
    log.add_failure(EAGER)
    assert log.summary()[:2] == (("edges", "gradient"), {})


def test_a_check_that_does_not_apply_is_neither_listed_nor_missed():
    log = log_of(entry("xla", applies=lambda *_: False))
    assert log.summary()[:2] == (("edges",), {})


def test_a_property_for_the_first_dtype_alone_is_not_missed_for_the_others():
    once = entry("handles", on_other_overloads=frozenset())
    assert log_of(once, overloads=(FLOAT, HALF), passed=[once]).summary().left_out == {}


def test_an_op_that_never_ran_lists_nothing_and_one_without_arguments_has_no_edges():
    assert log_of(EAGER, overloads=()).summary() == ((), {}, ())
    assert log_of(op=signature("-> y: float32")).summary().checked == ()


def test_stopping_early_is_the_reason_for_all_that_remained():
    log = log_of(EAGER)
    log.stop_early(FLOAT, "it hung")
    assert log.summary().left_out == {
        "gradient": "it hung",
        "edges": "the remaining cases: it hung",
    }


def test_kernels_that_were_never_called_are_named():
    assert log_of().summary(["GPU", "qint8"]).left_out == {"kernels": "those for GPU, qint8"}


def test_a_reference_is_blamed_only_if_it_failed_for_every_input():
    values, failure = entry("values"), ReferenceFailed("TypeError")
    log = log_of(values, overloads=(FLOAT, HALF))
    log.add_reason(values, FLOAT, failure)
    assert log.reasons_if_never_tested("values") == [failure]
    assert log.summary().left_out == {"values": "the reference fails for every input"}
    log.add_pass(values, HALF)
    assert log.reasons_if_never_tested("values") == []
