"""The environment of a Python that runs with AddressSanitizer."""

from opbuild.engine.api import Command, World
from opbuild.tools.python.startup import with_sanitizer


def test_cuda_can_start_and_the_users_options_come_last(tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "protect_shadow_gap=1")
    command = with_sanitizer(Command(["python"]), tmp_path, tmp_path, World(tmp_path), None)
    *own, users = command.env["ASAN_OPTIONS"].split(":")
    assert "protect_shadow_gap=0" in own
    assert users == "protect_shadow_gap=1"
