"""Downloading an official Bazel release, from the same URL that Bazelisk would use."""

import hashlib
import platform
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from opbuild.engine import disk

_OFFICIAL = "https://releases.bazel.build/%v/%r/bazel-%v%c-%o-%m"
_RELEASE = re.compile(r"(\d+\.\d+\.\d+)(rc\d+)?")
_TIMEOUT_SECONDS = 30


class DownloadError(Exception):
    """Raised when Bazel cannot be downloaded."""


def location(folder: Path, version: str) -> Path:
    """Return the path of a Bazel version's executable in the downloads folder."""
    return folder / f"{re.sub(r'[^0-9a-z.]', '_', version)}-{platform.machine()}" / "bazel"


def download(version: str, destination: Path, variables: Mapping[str, str]) -> None:
    """Download a Bazel release. `destination` is written only if the SHA-256 matches."""
    from http.client import HTTPException  # These are slow to import, and rarely needed.
    from urllib.error import HTTPError
    from urllib.request import urlopen

    address = url(version, variables)
    try:
        expected = variables.get("BAZELISK_VERIFY_SHA256")
        if not expected:
            with urlopen(f"{address}.sha256", timeout=_TIMEOUT_SECONDS) as response:
                expected = response.read(64).decode(errors="replace")
        with (
            urlopen(address, timeout=_TIMEOUT_SECONDS) as response,
            disk.replacing(destination) as temporary,
        ):
            with temporary.open("wb") as stream:
                shutil.copyfileobj(response, stream)
            if hashlib.sha256(temporary.read_bytes()).hexdigest() != expected.lower():
                raise DownloadError(f"{address} does not match its SHA-256")
            temporary.chmod(0o755)
    except (OSError, ValueError, HTTPException) as error:
        if isinstance(error, HTTPError):
            error.close()
        reason = getattr(error, "reason", None) or type(error).__name__
        raise DownloadError(f"{address}: {reason}") from error


def url(version: str, variables: Mapping[str, str]) -> str:
    """Return a Bazel release's URL. Use a mirror if Bazelisk's `variables` name one."""
    release = _RELEASE.fullmatch(version)
    if not release:
        raise DownloadError(f"{version} is not an exact release, and only Bazelisk can resolve it")
    machine = platform.machine().replace("aarch64", "arm64")
    if base := variables.get("BAZELISK_BASE_URL"):
        return f"{base.rstrip('/')}/{version}/bazel-{version}-linux-{machine}"
    checksum = variables.get("BAZELISK_VERIFY_SHA256", "")
    values = {"v": version, "o": "linux", "m": machine, "e": "", "h": checksum, "%": "%"}
    template = variables.get("BAZELISK_FORMAT_URL")
    if not template:
        template = _OFFICIAL
        values |= {"v": release[1], "r": release[2] or "release", "c": release[2] or ""}
    return re.sub(r"%(.)", lambda match: values.get(match[1], match[0]), template)
