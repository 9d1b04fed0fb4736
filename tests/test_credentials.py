"""Credentials are masked, and nothing else is."""

from opbuild.model.credentials import redact_json


def test_a_json_value_is_masked_at_every_depth():
    value = {
        "steps": [{"reason": "https://me:hunter2@cache is down", "seconds": 1.5, "log": None}],
        "flags": ("--remote_header", "a=hun ter2", "-O2"),
    }
    assert redact_json(value) == {
        "steps": [{"reason": "https://***@cache is down", "seconds": 1.5, "log": None}],
        "flags": ["--remote_header", "a=***", "-O2"],
    }
