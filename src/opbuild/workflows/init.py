"""`init`: a config for the ops that are there, or for a new one. It overwrites nothing."""

import keyword
import re
from pathlib import Path
from string import Template
from typing import Any

from opbuild.config import load
from opbuild.config.schema import OpTable
from opbuild.config.toml_file import Document, invalid
from opbuild.config.writing import dump, spell_key
from opbuild.steps.library import Library
from opbuild.steps.project import Project
from opbuild.tf import discovery, naming
from opbuild.tf.discovery import Found
from opbuild.tf.graph import USER_OPS
from opbuild.tf.tree import SourceTree
from opbuild.tools.programs import resolve_path
from opbuild.workflows.session import Request

_TEMPLATES = Path(__file__).with_name("templates")
_OP_NAME = re.compile(r"[A-Z][A-Za-z0-9_]*(>[A-Z][A-Za-z0-9_]*)*")


def init(request: Request, name: str | None) -> None:
    given = resolve_path(str(request.options.config or "."), Path.cwd())
    path = given if given.suffix == ".toml" else given / load.FILE_NAME
    root, is_tree = path.parent, not SourceTree(path.parent).defect()
    if path.exists():
        raise invalid(f"{path} exists already.", "Add an [ops.NAME] table to it.")
    source = load.Source(Document(path))
    data: dict[str, Any] = {"tensorflow": {"source": "."} if is_tree else {}, "ops": {}}
    found = discovery.in_tree(root) if is_tree else discovery.among_sources(root)
    if name and len(found) != 1:
        found = [each for each in found if name in each.ops]
    for each in found:
        data["ops"][name or each.ops[0].rpartition(">")[2]] = _table(each)
    new_files = (
        {} if found or (is_tree and not name) else _scaffold(name or "MyOp", data, source, is_tree)
    )
    project = Project(load.apply(data, source, request.options), source)
    if not (project.installs_tensorflow or project.base_python.tensorflow_dir):
        data["tensorflow"]["package"] = "tensorflow-cpu"
    contents = {root / relative: text for relative, text in new_files.items()} | {path: _toml(data)}
    if taken := [each for each in contents if each.exists() or each.is_symlink()]:
        raise invalid(f"{taken[0]} exists already.", "Give the op another name.")
    for file, text in contents.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
        request.report.notes.append(f"Wrote {file.relative_to(root)}")
    request.report.notes += [f"Found {', '.join(each.ops)}" for each in found]
    request.report.notes.append("Next: opbuild all")


def _table(found: Found) -> dict[str, object]:
    if found.target:
        return {"target": found.target, "provides": found.ops}
    folders = {"include_dirs": sorted(found.include_dirs)} if found.include_dirs else {}
    return {"sources": sorted(found.sources), **folders, "provides": found.ops}


def _scaffold(op: str, data: dict[str, Any], source: load.Source, is_tree: bool) -> dict[str, str]:
    function = naming.function_name(op)
    if not _OP_NAME.fullmatch(op) or naming.is_reserved(function) or keyword.iskeyword(function):
        raise invalid(f"{op} cannot be an op's name.", "Write it in CamelCase, such as MyOp.")
    library, root = op.rpartition(">")[2], source.document.path.parent
    module = Library(library, OpTable.model_construct(), root, root, source).module_name
    folder = f"{USER_OPS}/{module}/" if is_tree else ""
    places = {
        "op.cc": f"{folder or 'ops/'}{module}.cc",
        "gradient.py": f"{folder}{module}_gradient.py",
        "test.py": f"{folder}test_{module}.py",
    }
    data["ops"][library] = {
        "sources": [places["op.cc"]],
        "provides": [op],
        "test": ["python", places["test.py"]],
    }
    values = {"op": op, "library": library, "module": module, "function": function}
    return {
        place: Template((_TEMPLATES / f"{template}.in").read_text()).substitute(values)
        for template, place in places.items()
    }


def _toml(data: dict[str, Any]) -> str:
    tables = {name: table for name, table in data.items() if name != "ops" and table}
    return dump(tables | {f"ops.{spell_key(name)}": table for name, table in data["ops"].items()})
