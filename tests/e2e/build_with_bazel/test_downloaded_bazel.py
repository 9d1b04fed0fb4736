"""The Bazel that opbuild downloads, over several runs. A script stands for the binary."""

import hashlib
import platform
import sys

import pytest

from support import standin
from support.toolbox import script

MACHINE = {"aarch64": "arm64"}.get(platform.machine(), platform.machine())


@pytest.fixture
def mirror(project, tmp_path):
    """A folder that has the tree's Bazel. The one on PATH is another version."""
    standin.lay_out(project.root / "tree", "script", {"BAZEL_VERSION": "5.3.0"})
    project.write("opbuild.toml", f'[tensorflow]\nsource = "tree"\npython = "{sys.executable}"\n')
    script(project.bin / "bazel", "echo bazel 7.7.1")
    folder = tmp_path / "mirror"
    binary = folder / f"5.3.0/bazel-5.3.0-linux-{MACHINE}"
    script(binary, f"echo bazel 5.3.0\n# {'padding' * 300_000}")
    digest = hashlib.sha256(binary.read_bytes()).hexdigest()
    binary.with_name(f"{binary.name}.sha256").write_text(digest)
    project.env["BAZELISK_BASE_URL"] = folder.as_uri()
    project.env["PATH"] = f"{project.bin}:/usr/bin:/bin"
    return folder


def version_in_use(project):
    return project.plain("bazel", "version").stdout.split()[-1]


def test_a_failed_download_is_tried_again(project, mirror):
    away = mirror.rename(mirror.with_name("away"))
    assert "The download failed" in project.opbuild("doctor").finding("bazel-version")
    assert version_in_use(project) == "7.7.1"

    away.rename(mirror)

    assert "bazel-version" not in project.opbuild("doctor").codes("warning")
    assert version_in_use(project) == "5.3.0"


def test_a_full_store_does_not_evict_it(project, mirror):
    project.env["OPBUILD_CACHE_SIZE"] = "1MB"
    project.opbuild("doctor")
    mirror.rename(mirror.with_name("away"))
    project.opbuild("clean")

    assert "bazel-version" not in project.opbuild("doctor").codes("warning")
    assert version_in_use(project) == "5.3.0"


def test_clean_cache_removes_it(project, mirror, tmp_path):
    project.opbuild("doctor")
    project.opbuild("clean", "--cache")
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == []
