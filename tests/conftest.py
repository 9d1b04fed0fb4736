import pytest

from support import needs, toolbox
from support.project import Project

collect_ignore = ["gpu"]  # Only `scripts/test --gpu` runs these.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Tell the toolbox which markers a test has, before any of its fixtures is set up."""
    with needs.declared(marker.name for marker in item.iter_markers()):
        return (yield)


@pytest.fixture
def tmp_path(tmp_path, request):
    """Empty the folder after a slow test passes. Many such tests install a whole TensorFlow."""
    failures = request.session.testsfailed
    yield tmp_path
    if request.node.get_closest_marker("full") and request.session.testsfailed == failures:
        toolbox.empty(tmp_path)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
