"""`init`: a config for the ops that are there, or for a new one. It overwrites nothing."""

import keyword
import os
import platform
import re
from pathlib import Path
from string import Template
from typing import Any

from opbuild.config import load, location
from opbuild.config.toml_file import Document, invalid
from opbuild.config.writing import dump, spell_key
from opbuild.engine.gate import Gate
from opbuild.engine.world import World
from opbuild.project.library import default_module_name
from opbuild.project.opening import Project
from opbuild.tf import discovery, naming, versions
from opbuild.tf.discovery import DiscoveredLibrary
from opbuild.tf.graph import USER_OPS
from opbuild.tf.tree import SourceTree
from opbuild.tools.programs import resolve_path
from opbuild.workflows.session import Request

_TEMPLATES = Path(__file__).with_name("templates")
_OP_NAME = re.compile(r"[A-Z][A-Za-z0-9_]*(>[A-Z][A-Za-z0-9_]*)*")


def init(request: Request, name: str | None) -> None:
    path = resolve_path(str(request.options.config or "."), Path.cwd())
    if path.suffix != ".toml":
        path /= location.FILE_NAME
    if path.exists():
        raise invalid(f"{path} exists already.", "Add an [ops.NAME] table to it.")
    root = path.parent
    is_tree = not SourceTree(root).defect()
    data: dict[str, Any] = {"tensorflow": {}, "ops": {}}
    if is_tree:
        data["tensorflow"]["source"] = "."
        if level := versions.OFFICIAL_CPU.get(platform.machine()):
            data["build"] = {"cpu": level}

    libraries = _discover(root, name, is_tree=is_tree)
    for library in libraries:
        data["ops"][name or _table_name(library.ops[0])] = _table(library)
    new_files = {}
    if not libraries and (name or not is_tree):
        new_files = _scaffold(name or "MyOp", data["ops"], is_tree=is_tree)
    source = load.Source(Document(path))
    python = Project.of(load.apply(data, source, request.options), source, World(root)).python
    if not python.is_installed_into and not python.base.tensorflow_dir:
        data["tensorflow"]["package"] = "tensorflow-cpu"
    new_files[path.name] = _toml(data)

    _write(root, new_files)
    notes = request.report.notes
    notes += [f"Wrote {file}" for file in new_files]
    notes += [f"Found {', '.join(library.ops)}" for library in libraries]
    notes.append("Next: opbuild all")


def _discover(root: Path, name: str | None, *, is_tree: bool) -> list[DiscoveredLibrary]:
    """Return the libraries that are there. A name picks among several, or names the only one."""
    found = discovery.in_tree(root) if is_tree else discovery.among_sources(root)
    if name and len(found) != 1:
        return [library for library in found if name in library.ops]
    return found


def _table_name(op: str) -> str:
    """Return an op's name without its namespace."""
    return op.rpartition(">")[2]


def _table(library: DiscoveredLibrary) -> dict[str, object]:
    if library.target:
        return {"target": library.target, "provides": library.ops}
    table: dict[str, object] = {"sources": sorted(library.sources)}
    if library.include_dirs:
        table["include_dirs"] = sorted(library.include_dirs)
    table["provides"] = library.ops
    return table


def _scaffold(op: str, tables: dict[str, object], *, is_tree: bool) -> dict[str, str]:
    """Add a table for a new op, and return the text of its files by their names."""
    function = naming.function_name(op)
    if not _OP_NAME.fullmatch(op) or naming.is_reserved(function) or keyword.iskeyword(function):
        raise invalid(f"{op} cannot be an op's name.", "Write it in CamelCase, such as MyOp.")
    library = _table_name(op)
    module = default_module_name(library)
    source_dir, python_dir = "ops/", ""
    if is_tree:
        source_dir = python_dir = f"{USER_OPS}/{module}/"
    names = {
        "op.cc": f"{source_dir}{module}.cc",
        "gradient.py": f"{python_dir}{module}_gradient.py",
        "test.py": f"{python_dir}test_{module}.py",
    }
    tables[library] = {
        "sources": [names["op.cc"]],
        "provides": [op],
        "test": ["python", names["test.py"]],
    }
    values = {"op": op, "library": library, "module": module, "function": function}
    texts = {}
    for template, name in names.items():
        texts[name] = Template((_TEMPLATES / f"{template}.in").read_text()).substitute(values)
    return texts


def _toml(data: dict[str, Any]) -> str:
    tables = {name: table for name, table in data.items() if name != "ops" and table}
    for name, table in data["ops"].items():
        tables[f"ops.{spell_key(name)}"] = table
    return dump(tables)


def _write(root: Path, texts: dict[str, str]) -> None:
    """Write all of these files, or none if one is there already."""
    for name in texts:
        if os.path.lexists(root / name):
            raise invalid(f"{root / name} exists already.", "Give the op another name.")
    for name, text in texts.items():
        Gate().write(root / name, text.encode())
