"""Reading Bazel's build event file, which records a build's options, outputs and cache hits."""

import base64
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from opbuild.engine import files
from opbuild.tools.bazel import flags

_KINDS = {"remote cache hit": "remote_cache", "disk cache hit": "disk_cache", "remote": "remote"}
_WITHOUT_A_PROCESS = {"total", "internal", "action cache hit"}


@dataclass(frozen=True)
class BazelOptions:
    """The options that a build actually used, from the command line and from every rc file."""

    startup: list[str]
    command: list[str]
    rc_files: list[Path]
    """The rc files that supplied at least one option."""


@dataclass(frozen=True)
class FailedAction:
    label: str
    mnemonic: str
    """The kind of action, such as CppCompile."""
    command: list[str]
    output: str
    """What the command printed."""
    message: str
    """Bazel's description of the failure."""


def options(events: Path) -> BazelOptions:
    found = BazelOptions([], [], [])
    for event in _read(events, "optionsParsed", "unstructuredCommandLine"):
        parsed = event.get("optionsParsed", {})
        found.startup.extend(parsed.get("startupOptions", []))
        found.command.extend(parsed.get("cmdLine", []))
        sent = event.get("unstructuredCommandLine", {}).get("args", [])
        for source in flags.values(sent, "rc_source"):
            if source != "client":
                found.rc_files.append(local_path(source))
    return found


def outputs(events: Path) -> list[Path]:
    """Return the default outputs of the targets that were built."""
    file_sets: dict[str, Any] = {}
    groups = []
    for event in _read(events, "namedSet", "targetCompleted"):
        if "namedSet" in event["id"]:
            file_sets[event["id"]["namedSet"]["id"]] = event["namedSetOfFiles"]
        groups += event.get("completed", {}).get("outputGroup", [])
    paths: list[Path] = []
    for group in groups:
        if group["name"] == "default":
            paths += _files(group, file_sets)
    return list(dict.fromkeys(paths))


def failed_action(events: Path) -> FailedAction | None:
    """Return the first failed action. Call this before the next build, which deletes its log."""
    for event in _read(events, "actionCompleted"):
        action = event.get("action", {})
        if action.get("success") or "label" not in action:
            continue
        streams = [_file(action.get(name, {})) for name in ("stdout", "stderr")]
        output = "".join(files.read_text(path) for path in streams if path)
        message = action.get("failureDetail", {}).get("message", "")
        label = re.sub(r"^@+(?=//)", "", action["label"])  # The main repository has no name.
        command = action.get("commandLine", [])
        return FailedAction(label, action.get("type", ""), command, output, message)
    return None


def actions(events: Path) -> Counter[str]:
    """Count the actions that need a process, by where they ran or which cache had the result."""
    from_metrics: dict[str, int] = {}
    from_log: dict[str, int] = {}  # Bazel 4 reports the counts only in the log.
    for event in _read(events, "buildMetrics", "buildToolLogs"):
        for runner in event.get("buildMetrics", {}).get("actionSummary", {}).get("runnerCount", []):
            from_metrics[runner["name"]] = int(runner.get("count", 0))
        for log in event.get("buildToolLogs", {}).get("log", []):
            if log["name"] == "process stats":
                line = base64.b64decode(log["contents"]).decode().partition(":")[2]
                for count, name in re.findall(r"(\d+) ([^,.]+)", line):
                    from_log[name] = int(count)
    counts: Counter[str] = Counter()
    for name, count in (from_log | from_metrics).items():
        if count and name not in _WITHOUT_A_PROCESS:
            counts[_KINDS.get(name, "local")] += count
    return counts


def local_path(text: str) -> Path:
    """Repair a path printed by Bazel, which decodes file names as Latin-1 before version 8."""
    if not os.path.lexists(text):
        with suppress(UnicodeError):
            return Path(os.fsdecode(text.encode("latin-1")))
    return Path(text)


def _read(events: Path, *kinds: str) -> Iterator[Any]:
    """Yield the events of these kinds. For speed, the many other events are not parsed."""
    *whole_lines, _ = files.read_text(events).split("\n")
    starts = tuple(f'{{"id":{{"{kind}"' for kind in kinds)
    return (json.loads(line) for line in whole_lines if line.startswith(starts))


def _file(entry: Any) -> Path | None:
    uri = entry.get("uri", "")
    if not uri.startswith("file://"):
        return None
    return local_path(os.fsdecode(unquote_to_bytes(uri.removeprefix("file://"))))


def _files(node: Any, file_sets: dict[str, Any]) -> Iterator[Path]:
    for file in node.get("files", []):
        if path := _file(file):
            yield path
    for nested in node.get("fileSets", []):
        yield from _files(file_sets[nested["id"]], file_sets)
