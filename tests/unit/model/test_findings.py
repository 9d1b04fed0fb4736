"""Findings, and the exit status that they cause."""

import pytest

from opbuild.model.findings import Code, Finding, exit_status


def test_the_most_serious_error_decides_the_exit_status():
    codes = [Code.TEST_FAILED, Code.OP_SHADOWED, Code.TOOL_MISSING, Code.CONFIG_INVALID]
    findings = [Finding(code, "") for code in codes]
    assert [exit_status(findings[:n]) for n in range(5)] == [0, 1, 3, 4, 2]
    assert exit_status(finding.as_warning() for finding in findings) == 0


@pytest.mark.parametrize(
    ("status", "codes"),
    [
        (1, ["build-failed", "disk-full", "download-failed", "out-of-memory", "test-failed"]),
        (2, ["config-invalid", "file-in-the-way", "lock-drift", "not-shipped"]),
        (3, ["abi-mismatch", "gradient-wrong", "load-crash", "tensorflow-stale"]),
        (4, ["cpu-unsupported", "tensorflow-broken", "tool-missing"]),
    ],
)
def test_a_code_keeps_the_exit_status_that_scripts_rely_on(status, codes):
    assert {code: Code(code).exit_status for code in codes} == dict.fromkeys(codes, status)


def test_every_code_has_a_documented_exit_status():
    assert {code.exit_status for code in Code} == {1, 2, 3, 4}


def test_the_commands_in_a_fix_get_the_variant():
    finding = Finding(Code.LOCK_DRIFT, "", "Run `opbuild lock`, not `opbuild init`.")
    assert finding.in_variant(None) == finding
    moved = finding.in_variant("v")
    assert moved.variant == "v"
    assert moved.fix == "Run `opbuild lock --variant v`, not `opbuild init`."


def test_places_are_found_in_the_message_and_the_detail():
    finding = Finding(Code.BUILD_FAILED, "a.toml, line 2: bad", detail="b.cc:3:1: x\nc.cu(4): y")
    assert finding.places() == [("a.toml", "2"), ("b.cc", "3"), ("c.cu", "4")]
