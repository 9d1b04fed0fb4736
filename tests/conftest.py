import pytest

from support import needs
from support.project import Project

collect_ignore = ["gpu"]  # Only `scripts/test --gpu` runs these.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Tell the toolbox which markers a test has, before any of its fixtures is set up."""
    with needs.declared(marker.name for marker in item.iter_markers()):
        return (yield)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
