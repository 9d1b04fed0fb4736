from dataclasses import replace

import numpy as np
import pytest

from opbuild.probe.checker.core.signature import Attribute, Kernel
from opbuild.probe.checker.inputs.handles import HandleSearch
from support.fake_ops import FakeSubject, check, fake_op, hang, require

WRONG_KIND = "Trying to access resource using the wrong type. Expected Table got Queue"


@fake_op("-> table: resource", capacity=int, shared_name=b"")
def table_open(capacity):
    require(capacity >= 16, "capacity must be at least 16")
    return {}


@fake_op("table: resource, keys: int64 ->")
def table_insert(table, keys):
    require(isinstance(table, dict), WRONG_KIND)
    require(keys.ndim == 1, "keys must be a vector")
    table.update(dict.fromkeys(keys.tolist()))


@fake_op("table: resource -> size: int64")
def table_size(table):
    require(isinstance(table, dict), WRONG_KIND)
    return len(table)


@fake_op("-> queue: resource")
def table_size_queue():
    """Its name is so much like TableSize that it is the first maker to be tried."""
    return []


@fake_op("-> variable: resource", dtype=(), shape=Attribute("shape", "shape"))
def var_handle_op(dtype, shape):
    return {"dtype": dtype, "shape": shape}


@fake_op("variable: resource, value: dtype ->", dtype=())
def assign_variable_op(variable, value):
    require(value.dtype == variable["dtype"], "Trying to assign variable with wrong dtype")
    variable["value"] = value


def pairing(op, *others):
    subject = FakeSubject(op, *others)
    return HandleSearch(subject, subject.signatures).find(op.signature, op.overload)


def ops_of(scenario):
    return [call.op for call in (*scenario.earlier, scenario.call)]


def test_an_op_gets_a_filled_resource_first_and_then_a_new_one():
    filled, new = pairing(table_size, table_insert, table_open).scenarios
    assert ops_of(filled) == ["TableOpen", "TableInsert", "TableSize"]
    assert ops_of(new) == ["TableOpen", "TableSize"]
    subject = FakeSubject(table_size, table_insert, table_open)
    assert (subject.outputs(filled), subject.outputs(new)) == ([2], [0])


def test_a_resource_whose_ops_have_only_gpu_kernels_is_made_and_filled_on_the_gpu():
    ops = [
        replace(op, signature=op.signature._replace(kernels=[Kernel("GPU", {})]))
        for op in (table_size, table_insert, table_open)
    ]
    subject, signature = FakeSubject(*ops), ops[0].signature
    search = HandleSearch(subject, subject.signatures)
    filled, _ = search.find(signature, signature.overloads(["GPU"])[0]).scenarios
    assert ops_of(filled) == ["TableOpen", "TableInsert", "TableSize"]
    assert {each.device for each in subject.history} == {"GPU"}


def test_a_resource_of_the_wrong_kind_is_passed_over_after_one_call():
    subject = FakeSubject(table_insert, table_size_queue)
    search = HandleSearch(subject, subject.signatures)
    assert search.find(table_insert.signature, table_insert.overload) == ([], None, [])
    assert [each.call.op for each in subject.history].count("TableInsert") == 1
    (scenario,) = pairing(table_size, table_size_queue, table_open).scenarios
    assert ops_of(scenario) == ["TableOpen", "TableSize"]


def test_a_variant_comes_from_the_writer_because_it_is_a_value(short_search):
    @fake_op("-> items: variant")
    def list_new():
        return ()

    @fake_op("items: variant, x: float32 -> size: int32, longer: variant")
    def list_push(items, x):
        return len(items) + 1, (*items, x)

    @fake_op("items: variant -> x: float32")
    def list_last(items):
        require(items, "the list is empty")
        return items[-1]

    (scenario,) = pairing(list_last, list_new, list_push, table_open).scenarios
    assert ops_of(scenario) == ["ListNew", "ListPush", "ListLast"]
    assert scenario.call.handles == (("items", 1, 1),)


def test_an_op_on_a_variable_gets_an_assigned_one_of_its_own_dtype_and_any_shape():
    @fake_op("variable: resource, step: T ->", T=("float64",))
    def apply_step(variable, step):
        require("value" in variable, "Could not find variable")
        require(variable["value"].dtype == step.dtype, "wrong dtype")

    scenario = pairing(apply_step, var_handle_op, assign_variable_op).scenarios[0]
    assert ops_of(scenario) == ["VarHandleOp", "AssignVariableOp", "ApplyStep"]
    assert scenario.earlier[0].attributes == {"dtype": "float64", "shape": None}


def test_two_handle_inputs_get_two_resources_with_different_names():
    @fake_op("source: resource, target: resource ->")
    def table_copy(source, target):
        require(source is not target, "a table cannot be copied to itself")

    scenario = pairing(table_copy, table_open, table_insert).scenarios[0]
    assert ops_of(scenario) == ["TableOpen", "TableInsert"] * 2 + ["TableCopy"]
    first, _, second, insert = scenario.earlier
    assert first.attributes["shared_name"] != second.attributes["shared_name"]
    assert insert.handles[0].call == 2


def test_a_crash_on_a_foreign_handle_is_dropped_if_the_op_accepts_its_own():
    @fake_op("table: resource, keys: int64 -> found: bool")
    def table_size_of(table, keys):
        check(isinstance(table, dict))
        return np.ones(keys.shape, bool)

    assert pairing(table_size_of, table_size_queue).crashes
    found = pairing(table_size_of, table_size_queue, table_open)
    assert (ops_of(found.scenarios[0]), found.crashes) == (["TableOpen", "TableSizeOf"], [])


@pytest.mark.parametrize("result", [[1], []], ids=["useful", "empty"])
def test_a_crash_on_a_new_resource_is_kept_though_the_op_accepts_a_filled_one(result):
    @fake_op("table: resource -> key: int64")
    def table_first(table):
        check(table)
        return result

    found = pairing(table_first, table_insert, table_open)
    assert ops_of(found.scenarios[0]) == ["TableOpen", "TableInsert", "TableFirst"]
    (crash,) = found.crashes
    assert ops_of(crash.experiment.scenario) == ["TableOpen", "TableFirst"]


def test_an_op_may_wait_on_a_new_resource():
    @fake_op("table: resource -> key: int64")
    def table_next(table):
        return next(iter(table)) if table else hang()

    found = pairing(table_next, table_insert, table_open)
    assert (len(found.scenarios), found.crashes) == (1, [])


def test_every_other_maker_of_the_right_kind_gets_a_scenario():
    @fake_op("-> table: resource")
    def load_vocabulary():
        return {1: 2}

    subject = FakeSubject(table_size, table_open, load_vocabulary, table_size_queue, var_handle_op)
    search, op = HandleSearch(subject, subject.signatures), table_size
    (first,) = search.find(op.signature, op.overload).scenarios
    others = search.with_other_makers(op.signature, op.overload, first)
    assert [each.earlier[0].op for each in (first, *others)] == ["TableOpen", "LoadVocabulary"]
