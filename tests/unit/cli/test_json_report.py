"""The fields that say which checks ran."""

import json

from opbuild.cli import json_report
from opbuild.model.report import LibraryReport, OpReport, Report


def op_in_json(**coverage):
    op = OpReport("Scale", "scale", ("CPU",), "(x)", {}, **coverage)
    report = Report(libraries=[LibraryReport("Lib", "lib.so", (op,))])
    return json.loads(json.dumps(json_report.document(report)))["libraries"][0]["ops"][0]


def test_each_check_that_was_left_out_has_its_reason():
    reasons = {"repeats": "it is stateful", "graph": "it is stateful"}
    op = op_in_json(checked=("edges",), not_checked=reasons)
    assert (op["checked"], op["not_checked"]) == (["edges"], reasons)


def test_both_fields_are_present_and_empty_if_no_check_ran():
    op = op_in_json()
    assert (op["checked"], op["not_checked"]) == ([], {})
