"""What the last release has written opens in this one: config, lock, records and wheel."""

import pytest

from opbuild.config.load import Options, load
from support import first_release, two_tensorflows
from support.toolbox import OLD
from support.two_tensorflows import install, value_and_gradient, wheel_of

pytestmark = [pytest.mark.tensorflow, pytest.mark.full]

LAST_RELEASE = "01433ef"


def test_its_config_lock_records_and_wheel_open(project, tmp_path):
    two_tensorflows.declare(project)
    source = first_release.unpack(tmp_path, LAST_RELEASE)
    with first_release.in_use(source):
        project.opbuild("lock")
        project.opbuild("lock", "--variant", "old")
        before = project.opbuild("all")
        wheel = wheel_of(project.opbuild("dist", "--variant", "old"))
    lock, record = (project.root / "opbuild.lock").read_text(), project.record("build/Scale.so")
    site = install(wheel, OLD, tmp_path / "site")

    assert project.opbuild("doctor", "build/Scale.so").document["findings"] == []
    assert project.opbuild("doctor", next(site.glob("*.ops/old/Scale.so"))).codes() == []
    after = project.opbuild("all", "--locked")
    assert first_release.fields(before.document) <= first_release.fields(after.document)
    assert record.keys() <= project.record("build/Scale.so").keys()
    project.opbuild("lock")
    assert (project.root / "opbuild.lock").read_text() == lock
    assert value_and_gradient(OLD.python, "scale", site) == (2, 2)
    project.write("val.c", "int val() { return 5; }")
    assert wheel_of(project.opbuild("dist", "--variant", "old", "--locked")) == wheel
    project.opbuild("clean")
    assert not (project.root / "build").exists()


def test_the_example_config_of_the_last_release_is_accepted(project, tmp_path):
    first_release.unpack(tmp_path, LAST_RELEASE, "opbuild.toml.example")
    lines = (tmp_path / "opbuild.toml.example").read_text().splitlines()
    project.write("opbuild.toml", "\n".join(lines))
    config, _ = load(Options(project.root))
    assert config.ops
