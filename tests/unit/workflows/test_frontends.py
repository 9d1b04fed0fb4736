"""The build backend's `-C` settings, and its warning about cibuildwheel."""

import pytest

from opbuild.engine.api import World
from opbuild.model import Failure
from opbuild.workflows import frontends
from opbuild.workflows.frontends import OwnSettings


def test_the_last_of_a_repeated_setting_wins_and_the_backend_gets_the_others():
    settings = {"opbuild.python": ["/a", "/b"], "opbuild.variant": "", "editable_mode": "strict"}
    assert OwnSettings.parse(settings) == OwnSettings("/b", None)
    assert frontends.without_own_settings(settings) == {"editable_mode": "strict"}


def test_a_misspelt_setting_is_refused():
    with pytest.raises(Failure) as raised:
        OwnSettings.parse({"opbuild.pyhton": "/a"})
    assert "no setting opbuild.pyhton" in raised.value.findings[0].message


@pytest.mark.parametrize(
    ("pyproject", "count"),
    [
        ("", 1),
        ("tool.cibuildwheel = 3", 1),
        ('[tool.cibuildwheel.macos]\nrepair-wheel-command = ""', 1),
        ('[tool.cibuildwheel]\nrepair-wheel-command = ""', 0),
        ('[tool.cibuildwheel.linux]\nrepair-wheel-command = ""', 0),
        ('[[tool.cibuildwheel.overrides]]\nrepair-wheel-command = ""', 0),
    ],
)
def test_only_cibuildwheels_default_repair_is_warned_of(tmp_path, monkeypatch, pyproject, count):
    (tmp_path / "pyproject.toml").write_text(pyproject)
    monkeypatch.delenv("CIBUILDWHEEL", raising=False)
    assert frontends.cibuildwheel_warnings(World(tmp_path)) == []
    monkeypatch.setenv("CIBUILDWHEEL", "1")
    assert len(frontends.cibuildwheel_warnings(World(tmp_path))) == count
