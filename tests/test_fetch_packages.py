"""`fetch` and --offline for pip's packages."""

import pytest

from support.offline import missing, network
from support.small_wheels import VERSION, SmallRelease, write_wheel

pytestmark = pytest.mark.venv


def test_a_package_is_fetched_as_the_lock_says_and_installed_in_a_new_checkout(project, tmp_path):
    release = SmallRelease.make(tmp_path)
    with network(project, release) as (served, address):
        by_url = write_wheel(served, "helper", "1")
        tables = f'package = "tensorflow-cpu"\nrequirements = ["{address}/{by_url.name}"]\n'
        project.write("opbuild.toml", f"[tensorflow]\n{tables}")
        assert by_url.name in missing(project)
        project.opbuild("lock")
        write_wheel(served / "simple/termcolor", "termcolor", "10")
        project.opbuild("fetch")
    project.opbuild("clean")

    project.opbuild("all", "--offline", "--locked")
    installed = {path.name for path in project.root.glob(".opbuild/venv/lib/*/site-packages/*")}
    assert {
        f"tensorflow_cpu-{VERSION}.dist-info",
        "termcolor-9.dist-info",
        "helper.py",
    } <= installed
