"""The kinds of file that opbuild puts among the user's, each with the signature that marks it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from opbuild.engine import files, typed_json
from opbuild.engine.digests import hash_file
from opbuild.engine.gate import Output, ProjectGate
from opbuild.model.build_record import RECORD_SUFFIX, BuildRecord, record_path
from opbuild.model.shipped import MANIFEST, Manifest
from opbuild.project.layout import Layout
from opbuild.tf import pymodule
from opbuild.tools.python import wheelfile


def artifact(path: Path, fix: str = "Move it away.") -> Output:
    """Return a library or a wheel, which is opbuild's if its build record lies beside it."""
    return Output(path, lambda found: _is_build_record(record_path(found)), fix)


def build_record(artifact: Path) -> Output:
    return Output(record_path(artifact), _is_build_record)


def module(path: Path, library: str) -> Output:
    """Return a library's Python module or stub, which is opbuild's if it has the header."""
    return Output(path, has_module_header, f"Move it, or set `module` in [ops.{library}].")


def compile_commands(path: Path) -> Output:
    """Return the compilation database. Another tool's is kept, and serves just as well."""
    return Output(path, _names_our_objects, is_optional=True)


def wheel_of_ops(path: Path) -> Output:
    """Return a wheel that `dist` makes, which is opbuild's if it has the manifest."""
    return Output(path, has_manifest, "Move it away, or name another folder with --out.")


def remove_made(paths: Sequence[Path], gate: ProjectGate) -> list[Path]:
    """Remove files that are in the ledger, and return those that went.

    One that has been changed since opbuild made it stays, as the user's.
    """
    paths = list(dict.fromkeys([*_adopt_described(paths, gate), *paths]))
    removed = [path for path in paths if gate.remove(path)]
    for path in removed:
        bytecode_dir = path.parent / "__pycache__"
        if path.suffix == ".py":
            for bytecode in bytecode_dir.glob(f"{path.stem}.*.pyc"):
                gate.remove(Output(bytecode, is_signed=lambda _: True))
            gate.remove_if_empty(bytecode_dir)
    if paths:
        gate.forget(paths)
    return removed


def _adopt_described(paths: Sequence[Path], gate: ProjectGate) -> Iterator[Path]:
    """Yield each artifact that is just as a record among these paths describes it.

    A damaged ledger may lack it, and without its record it would pass for a file of the user's.
    """
    for path in paths:
        artifact = path.with_name(path.name.removesuffix(RECORD_SUFFIX))
        if artifact == path or artifact.is_symlink() or not artifact.is_file():
            continue
        record = typed_json.load(BuildRecord, path)
        if record and record.digest == hash_file(artifact):
            gate.adopt(artifact)
            yield artifact


def remove_empty_folders(removed: Sequence[Path], layout: Layout, gate: ProjectGate) -> None:
    """Remove the folders inside an output folder that held only these files."""
    for path in removed:
        for folder in path.parents:
            if not layout.configured_dirs.isdisjoint(folder.parents):
                gate.remove_if_empty(folder)


def _is_build_record(path: Path) -> bool:
    # Either field will do, so that one damaged byte does not disown a record.
    text = files.read_text(path)
    return '"opbuild":' in text or '"cxx11_abi":' in text


def has_manifest(wheel: Path) -> bool:
    return _manifest_member(wheel) is not None


def tensorflows_served(wheel: Path) -> set[str]:
    """Return the TensorFlows that a wheel of ops has builds for; none for any other file."""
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


def has_module_header(path: Path) -> bool:
    return files.read_text(path).removeprefix("\ufeff").startswith(pymodule.HEADER.rstrip())


def _names_our_objects(path: Path) -> bool:
    """Return whether every entry of a compilation database is one of opbuild's."""
    entries = typed_json.load(list[dict[str, Any]], path)
    if not entries:
        return False
    return all(str(entry.get("output")).startswith(".opbuild/") for entry in entries)
