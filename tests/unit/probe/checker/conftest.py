import pytest

from opbuild.probe.checker.inputs import search, valid


@pytest.fixture
def short_search(monkeypatch):
    """For an op that has no valid input. A search of the full length would take half a second."""
    for module in (search, valid):
        monkeypatch.setattr(module, "MOST_TRIES", 20)
