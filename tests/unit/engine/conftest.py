import pytest

from opbuild.engine import stamps, stat_cache
from opbuild.engine.world import World
from support.fake_steps import Sandbox


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path / "project")


@pytest.fixture
def world(box):
    return World(box.root)


@pytest.fixture
def settled(monkeypatch):
    """Count every file as old enough to cache. Change files through `box`, which makes it safe."""
    monkeypatch.setattr(stamps, "_MARGIN_NS", -(10**18))


@pytest.fixture
def unsettled(monkeypatch):
    """Count every file as too new to cache."""
    monkeypatch.setattr(stamps, "_MARGIN_NS", 10**18)


@pytest.fixture
def hashed(monkeypatch):
    """The names of the files that were read to get their digests."""
    names, hash_file = [], stat_cache.hash_file

    def counting(path):
        names.append(path.rpartition("/")[2])
        return hash_file(path)

    monkeypatch.setattr(stat_cache, "hash_file", counting)
    return names
