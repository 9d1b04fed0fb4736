"""Settings of the user's pip that would send an install elsewhere, or refuse it."""

import pytest

from support.small_wheels import SmallRelease


@pytest.mark.venv
def test_they_do_not_reach_opbuilds_install(project, tmp_path):
    release = SmallRelease.make(tmp_path)
    project.use_wheelhouse(release)
    project.write("opbuild.toml", f'[tensorflow]\npackage = "{release.wheel}"\n')
    elsewhere = tmp_path / "elsewhere"
    settings = {"PIP_USER": "1", "PIP_REQUIRE_HASHES": "1"}
    settings |= dict.fromkeys(("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT"), str(elsewhere))
    assert "install" in project.opbuild("all", env=settings).ran
    assert not elsewhere.exists()
