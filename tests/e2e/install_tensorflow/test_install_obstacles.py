"""What would send an install elsewhere, or refuse it: pip's settings, and empty wheels."""

import pytest

from support.small_wheels import VERSION, SmallRelease, write_wheel


@pytest.mark.venv
def test_the_users_settings_do_not_reach_opbuilds_install(project, tmp_path):
    release = SmallRelease.make(tmp_path)
    project.use_wheelhouse(release)
    project.write("opbuild.toml", f'[tensorflow]\npackage = "{release.wheel}"\n')
    elsewhere = tmp_path / "elsewhere"
    settings = {"PIP_USER": "1", "PIP_REQUIRE_HASHES": "1"}
    settings |= dict.fromkeys(("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT"), str(elsewhere))
    assert "install" in project.opbuild("all", env=settings).ran
    assert not elsewhere.exists()


@pytest.mark.venv
def test_a_wheel_that_only_requires_the_real_one_is_followed(project, tmp_path):
    release = SmallRelease.make(tmp_path)
    project.use_wheelhouse(release)
    requires = [
        f'tensorflow-intel=={VERSION}; platform_system == "Windows"',
        f'tensorflow-cpu=={VERSION}; platform_system == "Linux"',
    ]
    write_wheel(release.wheelhouse, "tensorflow", VERSION, {"nothing.txt": ""}, requires)
    project.write("opbuild.toml", f'[tensorflow]\npackage = "tensorflow=={VERSION}"\n')
    project.opbuild("lock")
    assert 'distribution = "tensorflow-cpu"' in (project.root / "opbuild.lock").read_text()
    assert project.opbuild("all", "--locked").calls == []
