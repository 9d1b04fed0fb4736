"""The kinds of file that opbuild writes among the user's files, and how it recognises each."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opbuild.engine import disk, files, typed_json
from opbuild.engine.api import Output, hash_file
from opbuild.engine.gate import ProjectGate
from opbuild.model.build_record import MANIFEST, RECORD_SUFFIX, BuildRecord, Manifest, record_path
from opbuild.project import pymodule
from opbuild.project.layout import Layout
from opbuild.tools.python import wheelfile


def artifact(path: Path, fix: str = "Move the file away.") -> Output:
    """Describe a library or a TensorFlow wheel, recognised by the digest in its build record."""
    return Output(path, _matches_its_record, fix)


def build_record(artifact: Path) -> Output:
    return Output(record_path(artifact), has_our_format=_is_build_record)


def module(path: Path, library: str) -> Output:
    """Describe a generated module or stub, recognised by the checksum in its first line."""
    fix = f"Move the file, or set `module` in [ops.{library}]."
    return Output(path, _has_checksum, fix, has_our_format=_has_old_header)


def compile_commands(path: Path) -> Output:
    """Describe compile_commands.json. If another tool wrote that file, it is kept without error."""
    return Output(path, is_optional=True, has_our_format=_names_our_objects)


def wheel_of_ops(path: Path) -> Output:
    """Describe a wheel made by `dist`, recognised by opbuild's manifest and an intact RECORD."""
    fix = "Move the file, or choose another folder with --out."
    return Output(path, lambda found: has_manifest(found) and wheelfile.is_intact(found), fix)


def remove_made(paths: Sequence[Path], gate: ProjectGate) -> list[Path]:
    """Remove files that opbuild made, except those edited since. Return the removed paths."""
    # Remove artifacts before their build records. If the ledger is damaged, only the record proves
    # that opbuild made the artifact.
    records = [path for path in paths if path.name.endswith(RECORD_SUFFIX)]
    described = [path.with_name(path.name.removesuffix(RECORD_SUFFIX)) for path in records]
    removed = [path for path in described if gate.remove(artifact(path))]
    removed += [path for path in paths if gate.remove(path)]
    for path in removed:
        bytecode_dir = path.parent / "__pycache__"
        if path.suffix == ".py":
            for bytecode in bytecode_dir.glob(f"{path.stem}.*.pyc"):
                disk.remove(bytecode)
            disk.remove_if_empty(bytecode_dir)
    if paths:
        gate.forget([*paths, *described])
    return removed


def remove_empty_folders(removed: Sequence[Path], layout: Layout) -> None:
    """Remove the subfolders of the output folders that removing these files left empty."""
    for path in removed:
        for folder in path.parents:
            if not layout.configured_dirs.isdisjoint(folder.parents):
                disk.remove_if_empty(folder)


def _matches_its_record(path: Path) -> bool:
    record = typed_json.load(BuildRecord, record_path(path))
    return bool(record and record.digest == hash_file(path))


def _is_build_record(path: Path) -> bool:
    return typed_json.load(BuildRecord, path) is not None


def has_manifest(wheel: Path) -> bool:
    return _manifest_member(wheel) is not None


def supported_tensorflows(wheel: Path) -> set[str]:
    """Return the TensorFlow versions that an op wheel supports; an empty set for any other file."""
    member = _manifest_member(wheel)
    if not member:
        return set()
    try:
        manifest = typed_json.from_json(Manifest, json.loads(wheelfile.read(wheel, member)))
    except ValueError:
        return set()
    served = set()
    for library in manifest.libraries:
        served.add(f"{library.tensorflow} with CUDA" if library.cuda else library.tensorflow)
    return served


def _manifest_member(wheel: Path) -> str | None:
    for name in wheelfile.contents(wheel):
        if name.endswith(f".dist-info/{MANIFEST}"):
            return name
    return None


def is_module(path: Path) -> bool:
    """Return whether a file is a module or a stub that opbuild has written."""
    return _has_checksum(path) or _has_old_header(path)


def _has_checksum(path: Path) -> bool:
    text = _text(path)
    return text == pymodule.signed(text.partition("\n")[2])


def _has_old_header(path: Path) -> bool:
    return _text(path).startswith(pymodule.HEADER_WITHOUT_CHECKSUM)


def _text(path: Path) -> str:
    """Return a file's text with LF line ends, since a git checkout may convert them to CRLF."""
    return files.read_text(path).replace("\r\n", "\n")


def _names_our_objects(path: Path) -> bool:
    """Return whether opbuild wrote every entry of a compile_commands.json file."""
    entries = typed_json.load(list[dict[str, Any]], path)
    if not entries:
        return False
    return all(str(entry.get("output")).startswith(".opbuild/") for entry in entries)
