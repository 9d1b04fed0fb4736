"""The op that `init` writes where there is none."""

import keyword
import re
from pathlib import Path
from string import Template

from opbuild.config.toml_file import invalid
from opbuild.project.adoption.tables import TableData, short_name
from opbuild.project.library import default_module_name
from opbuild.tf import naming
from opbuild.tf.graph import USER_OPS

_TEMPLATES = Path(__file__).with_name("templates")
_OP_NAME = re.compile(r"[A-Z][A-Za-z0-9_]*(>[A-Z][A-Za-z0-9_]*)*")


def scaffold(op: str, tables: dict[str, TableData], *, is_tree: bool) -> dict[str, str]:
    """Add a table for a new op, and return the text of its files by their names."""
    function = naming.function_name(op)
    if not _OP_NAME.fullmatch(op) or naming.is_reserved(function) or keyword.iskeyword(function):
        raise invalid(f"{op} cannot be an op's name.", "Write it in CamelCase, such as MyOp.")
    library = short_name(op)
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
        "gradient": names["gradient.py"],
        "test": ["python", names["test.py"]],
    }
    values = {"op": op, "library": library, "module": module, "function": function}
    texts = {}
    for template, name in names.items():
        texts[name] = Template((_TEMPLATES / f"{template}.in").read_text()).substitute(values)
    return texts
