"""Bazel's build events: the one reliable record of where a build put its outputs."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from opbuild.engine import files


def server_pid(events: Path) -> int | None:
    match = re.search(r'"serverPid":\s*"?(\d+)\D', files.read_text(events).partition("\n")[0])
    return int(match[1]) if match else None


def outputs(events: Path) -> list[Path]:
    """The default outputs of the targets that were built."""
    file_sets: dict[str, Any] = {}
    wanted: list[Any] = []
    for line in files.read_text(events).split("\n"):
        if '"namedSet"' not in line and '"targetCompleted"' not in line:
            continue
        event = json.loads(line)
        if "namedSet" in event["id"]:
            file_sets[event["id"]["namedSet"]["id"]] = event["namedSetOfFiles"]
        for group in event.get("completed", {}).get("outputGroup", []):
            if group["name"] == "default":
                wanted.append(group)
    return list(dict.fromkeys(path for group in wanted for path in _files(group, file_sets)))


def _files(node: Any, file_sets: dict[str, Any]) -> Iterator[Path]:
    for file in node.get("files", []):
        if file.get("uri", "").startswith("file://"):
            yield _path(file["uri"].removeprefix("file://"))
    for nested in node.get("fileSets", []):
        yield from _files(file_sets[nested["id"]], file_sets)


def _path(escaped: str) -> Path:
    path = Path(os.fsdecode(unquote_to_bytes(escaped)))
    if not path.exists():
        with suppress(UnicodeError):  # Bazel reads a name's bytes as Latin-1.
            return Path(os.fsdecode(str(path).encode("latin-1")))
    return path
