import ast
import builtins
import symtable
from functools import cache
from pathlib import Path
from textwrap import dedent

import pytest

from opbuild.probe import checker
from opbuild.probe.checker.core.excerpt import excerpt

CHECKER = Path(checker.__file__).parent
IN_EVERY_SCRIPT = [
    (CHECKER / "core/verdicts.py", "NotTested"),
    (CHECKER / "runners/program.py", "Program"),
    (CHECKER / "runners/program.py", "array"),
    (CHECKER / "runners/program.py", "kept"),
    (CHECKER / "runners/devices.py", "start_device"),
    (CHECKER / "runners/eager.py", "attempt"),
]
NAMES_OF_THE_SCRIPT = ["main", "library", "restart_clock", "VARIABLES"]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(dedent(text))


def test_a_function_is_copied_with_what_it_uses_from_other_files_and_nothing_else(tmp_path):
    area = """\
        import os
        from math import pi as half_turn
        from ..core.powers import square

        def unused():
            return os.sep

        def area(radius):
            return half_turn * square(radius)
        """
    powers = """\
        import functools
        POWER: int = 2

        # The comment belongs to the function.
        @functools.cache
        def square(x):
            return x ** POWER if x >= 0 else square(-x)
        """
    write(tmp_path, {"properties/area.py": area, "core/powers.py": powers})
    imports, definitions = excerpt([(tmp_path / "properties/area.py", "area")])
    assert sorted(imports) == ["from math import pi as half_turn", "import functools"]
    assert [text.splitlines()[0] for text in definitions] == [
        "POWER: int = 2",
        "# The comment belongs to the function.",
        "def area(radius):",
    ]
    names = {}
    exec("\n".join([*imports, *definitions]), names)
    assert names["area"](-2) == pytest.approx(12.566, abs=0.001)


def test_two_definitions_of_one_name_are_refused(tmp_path):
    write(tmp_path, {"a.py": "LIMIT = 1\nA = LIMIT\n", "b.py": "LIMIT = 2\nB = LIMIT\n"})
    with pytest.raises(ValueError, match=r"b\.py and .*a\.py define LIMIT"):
        excerpt([(tmp_path / "a.py", "A"), (tmp_path / "b.py", "B")])


def property_tests():
    """Return the file and name of each property's test. Importing the table needs TensorFlow."""
    found = set()
    for node in ast.walk(ast.parse((CHECKER / "properties/table.py").read_text())):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Property":
            module, name = ast.unparse(node.args[1]).split(".")
            found.add((CHECKER / f"properties/{module}.py", name))
    return sorted(found)


@cache
def names_in(statement):
    """Compile a statement. Return the globals that it defines, uses at once, and uses at all."""
    compile(statement, "script", "exec")
    top = symtable.symtable(statement, "script", "exec")
    defined = {each.get_name() for each in top.get_symbols() if each.is_local()}
    at_once = {each.get_name() for each in top.get_symbols() if not each.is_local()}
    used, scopes = set(at_once), top.get_children()
    for scope in scopes:
        used |= {each.get_name() for each in scope.get_symbols() if each.is_global()}
        scopes += scope.get_children()
    return defined, at_once, used


def test_the_excerpt_for_each_propertys_test_is_a_whole_program():
    tests = property_tests()
    assert len(tests) > 20
    for file, test in tests:
        imports, definitions = excerpt([*IN_EVERY_SCRIPT, (file, test)])
        known, needed = {*dir(builtins), *NAMES_OF_THE_SCRIPT}, {test}
        for statement in (*imports, *definitions):
            defined, at_once, used = names_in(statement)
            assert not defined & known, f"The script for {test} defines a name twice."
            assert at_once <= known, f"The script for {test} uses a name before its definition."
            known |= defined
            needed |= used
        assert not needed - known, f"The script for {test} leaves a name undefined."
