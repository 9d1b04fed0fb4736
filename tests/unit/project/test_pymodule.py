"""The generated Python modules."""

import ast

from opbuild.project import pymodule
from opbuild.tf import reloadability


def test_the_module_is_python_3_6_and_imports_nothing_of_opbuild():
    build = reloadability.Build("digest", ("2.5.3", 0), {}, {}, None)
    tree = ast.parse(pymodule.module_text("../op.so", [], build), feature_version=(3, 6))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not ast.unparse(node).startswith(("from .", "from opbuild", "import opbuild"))
