"""Bazel's build events: the one reliable record of a build's outputs and cache hits."""

import base64
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from opbuild.engine import files

_PLACES = {"remote cache hit": "remote_cache", "disk cache hit": "disk_cache", "remote": "remote"}


def server_pid(events: Path) -> int | None:
    match = re.search(r'"serverPid":\s*"?(\d+)\D', files.read_text(events).partition("\n")[0])
    return int(match[1]) if match else None


def outputs(events: Path) -> list[Path]:
    """The default outputs of the targets that were built."""
    file_sets: dict[str, Any] = {}
    wanted: list[Any] = []
    for event in _read(events, "namedSet", "targetCompleted"):
        if "namedSet" in event["id"]:
            file_sets[event["id"]["namedSet"]["id"]] = event["namedSetOfFiles"]
        for group in event.get("completed", {}).get("outputGroup", []):
            if group["name"] == "default":
                wanted.append(group)
    return list(dict.fromkeys(path for group in wanted for path in _files(group, file_sets)))


def actions(events: Path) -> Counter[str]:
    """Those that needed a process, by where their results came from."""
    runners: dict[str, int] = {}
    for event in _read(events, "buildMetrics", "buildToolLogs"):
        for each in event.get("buildMetrics", {}).get("actionSummary", {}).get("runnerCount", []):
            runners[each["name"]] = int(each.get("count", 0))
        for log in event.get("buildToolLogs", {}).get("log", []):
            if log["name"] == "process stats":  # All that Bazel 4 has.
                line = base64.b64decode(log["contents"]).decode().partition(":")[2]
                runners = {
                    name: int(n) for n, name in re.findall(r"(\d+) ([^,.]+)", line)
                } | runners
    counts: Counter[str] = Counter()
    for name in runners.keys() - {"total", "internal", "action cache hit"}:
        counts[_PLACES.get(name, "local")] += runners[name]
    return +counts


def _read(events: Path, *kinds: str) -> Iterator[Any]:
    """The events of these kinds. A build has very many, so the others are not parsed."""
    *whole_lines, _ = files.read_text(events).split("\n")
    starts = tuple(f'{{"id":{{"{kind}"' for kind in kinds)
    return (json.loads(line) for line in whole_lines if line.startswith(starts))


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
