"""Finding Bazel, and downloading it from a mirror on loopback. A script stands for the binary."""

import hashlib
import platform
import sys

import pytest

from support import servers, standin, toolbox

MACHINE = {"aarch64": "arm64"}.get(platform.machine(), platform.machine())


@pytest.fixture
def release(project, tmp_path):
    standin.lay_out(project.root / "tree", "script", {"BAZEL_VERSION": "5.3.0"})
    project.write("opbuild.toml", f'[tensorflow]\nsource = "tree"\npython = "{sys.executable}"\n')
    path = tmp_path / f"mirror/5.3.0/bazel-5.3.0-linux-{MACHINE}"
    digest = hashlib.sha256(toolbox.script(path, "echo the download").read_bytes()).hexdigest()
    path.with_name(f"{path.name}.sha256").write_text(f"{digest}  {path.name}\n")
    with servers.http(tmp_path / "mirror") as address:
        project.env |= {"BAZELISK_BASE_URL": address}
        project.env |= {"PATH": f"{project.bin}:/usr/bin:/bin", "no_proxy": "127.0.0.1"}
        yield path


def test_it_is_downloaded_once(project, release):
    toolbox.script(project.bin / "bazel", "echo bazel 7.7.1")
    assert project.plain("bazel", "version").stdout == "the download\n"
    release.unlink()
    project.opbuild("clean")
    assert project.plain("bazel", "version").stdout == "the download\n"


def test_a_launcher_on_path_that_gives_the_version_is_preferred(project, release):
    toolbox.script(project.bin / "bazel", "echo bazel 7.7.1")
    toolbox.script(project.bin / "bazelisk", "echo bazel $(cat .bazelversion)")
    assert project.plain("bazel", "version").stdout == "bazel 5.3.0\n"


def test_a_bazeliskrc_names_the_version_and_the_mirror(project, release):
    project.write("tree/.bazelversion", "1.0.0")
    mirror = project.env.pop("BAZELISK_BASE_URL")
    project.write("home/.bazeliskrc", f"USE_BAZEL_VERSION=2.0.0\nBAZELISK_BASE_URL={mirror}\n")
    project.write("tree/.bazeliskrc", "# USE_BAZEL_VERSION=3.0.0\r\nUSE_BAZEL_VERSION = 5.3.0\r\n")
    done = project.plain("bazel", "version", env={"HOME": str(project.root / "home")})
    assert done.stdout == "the download\n"


@pytest.mark.parametrize(
    ("label", "warnings"),
    [("7.x", []), ("6.x", ["bazel-version"])],
)
def test_a_label_stands_for_any_version_that_fits_it(project, release, label, warnings):
    project.write("tree/.bazelversion", label)
    toolbox.script(project.bin / "bazel", "echo bazel 7.7.1")
    found = project.opbuild("doctor").codes("warning")
    assert [code for code in found if code == "bazel-version"] == warnings


def test_the_workspaces_wrapper_runs_bazel(project, release):
    toolbox.script(project.root / "tree/tools/bazel", 'echo wrapped; exec "$BAZEL_REAL" "$@"')
    assert project.plain("bazel", "version").stdout == "wrapped\nthe download\n"
    skipped = project.plain("bazel", "version", env={"BAZELISK_SKIP_WRAPPER": "1"})
    assert skipped.stdout == "the download\n"


def test_the_format_url(project, release):
    template = project.env.pop("BAZELISK_BASE_URL") + "/%v/bazel-%v-%o-%m%e"
    assert project.plain("bazel", "version", env={"BAZELISK_FORMAT_URL": template}).returncode == 0


@pytest.mark.parametrize("how", ["altered", "pinned"])
def test_a_wrong_checksum_leaves_nothing_to_run(project, release, tmp_path, how):
    if how == "altered":
        release.write_text("#!/bin/sh\necho altered")
    env = {"BAZELISK_VERIFY_SHA256": "0" * 64} if how == "pinned" else {}
    assert "SHA-256" in project.opbuild("all", status=4, env=env).finding("tool-missing")
    assert not [path for path in tmp_path.glob("cache/*/bazel/**/*") if path.is_file()]


def test_without_a_download_another_version_is_a_warning_and_none_an_error(project, release):
    release.unlink()
    assert "Install Bazelisk" in project.opbuild("doctor", status=4).finding("tool-missing")
    toolbox.script(project.bin / "bazel", "echo bazel 7.7.1")
    assert "The download failed" in project.opbuild("doctor").finding("bazel-version")
