"""Fetching an official Bazel release, from where Bazelisk would."""

import hashlib
import os
import platform
import re
from pathlib import Path

from opbuild.engine import files
from opbuild.model.credentials import redact

_OFFICIAL = "https://releases.bazel.build/%v/%r/bazel-%v%c-%o-%m"
_RELEASE = re.compile(r"(\d+\.\d+\.\d+)(rc\d+)?")
_TIMEOUT_SECONDS = 30


class NotAvailable(Exception):
    """With the reason."""


def location(folder: Path, version: str) -> Path:
    return folder / f"{re.sub(r'[^0-9a-z.]', '_', version)}-{platform.machine()}" / "bazel"


def download(version: str, destination: Path) -> None:
    """Nothing reaches `destination` unless it matches its SHA-256."""
    import urllib.request  # Slow to import, and rarely needed.
    from http.client import HTTPException

    url = _url(version)
    shown = redact(url)
    try:
        expected = os.environ.get("BAZELISK_VERIFY_SHA256")
        if not expected:
            with urllib.request.urlopen(f"{url}.sha256", timeout=_TIMEOUT_SECONDS) as response:
                expected = response.read(64).decode(errors="replace")
        hasher = hashlib.sha256()
        with (
            urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
            files.replacing(destination) as temporary,
        ):
            with temporary.open("wb") as stream:
                while chunk := response.read(1 << 20):
                    hasher.update(chunk)
                    stream.write(chunk)
            if hasher.hexdigest() != expected.lower():
                raise NotAvailable(f"{shown} does not match its SHA-256")
            temporary.chmod(0o755)
    except (OSError, ValueError, HTTPException) as error:
        getattr(error, "close", lambda: None)()
        raise NotAvailable(
            f"{shown}: {getattr(error, 'reason', None) or type(error).__name__}"
        ) from error


def _url(version: str) -> str:
    if not (release := _RELEASE.fullmatch(version)):
        raise NotAvailable(f"{version} is not an exact release")
    machine = {"aarch64": "arm64"}.get(platform.machine(), platform.machine())
    values = {"v": version, "o": "linux", "m": machine, "e": "", "%": "%"}
    values["h"] = os.environ.get("BAZELISK_VERIFY_SHA256", "")
    if base := os.environ.get("BAZELISK_BASE_URL"):
        return f"{base.rstrip('/')}/{version}/bazel-{version}-linux-{machine}"
    if not (template := os.environ.get("BAZELISK_FORMAT_URL")):
        template = _OFFICIAL
        values |= {"v": release[1], "r": release[2] or "release", "c": release[2] or ""}
    return re.sub(r"%(.)", lambda match: values.get(match[1], match[0]), template)
