"""Findings, and the exit status that they cause."""

from opbuild.model.findings import Code, Finding, exit_status


def test_among_several_errors_the_exit_status_is_the_gravest():
    codes = [Code.TEST_FAILED, Code.OP_SHADOWED, Code.TOOL_MISSING, Code.CONFIG_INVALID]
    findings = [Finding(code, "") for code in codes]
    assert [exit_status(findings[:n]) for n in range(5)] == [0, 1, 3, 4, 2]
    assert exit_status(finding.as_warning() for finding in findings) == 0
