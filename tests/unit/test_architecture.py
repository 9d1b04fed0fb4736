"""The rules of docs/architecture.md that are not about imports. `lint-imports` checks those."""

import ast
import re
from functools import cache
from pathlib import Path

import opbuild

PACKAGE = Path(opbuild.__file__).parent
WRITES = {"write_text", "write_bytes", "symlink_to", "copyfile", "copytree", "rename"}
REMOVALS = {"unlink", "rmdir", "rmtree"}


@cache
def dotted_names():
    """Return the dotted names in each module, except those that run in the user's Python."""
    names = {}
    for path in PACKAGE.rglob("*.py"):
        module = str(path.relative_to(PACKAGE))
        if not module.startswith(("probe/", "runtime/")):
            nodes = ast.walk(ast.parse(path.read_text()))
            names[module] = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    return names


def modules_that_use(pattern):
    matches = re.compile(pattern).fullmatch
    return {module for module, names in dotted_names().items() if any(map(matches, names))}


def test_only_two_modules_replace_and_remove_files():
    methods = "|".join(WRITES | REMOVALS)
    writers = modules_that_use(rf".*\.({methods})|os\.(remove|replace)")
    assert writers == {"engine/disk.py", "engine/gate.py"}


def test_only_the_world_reads_the_environment():
    readers = modules_that_use(r"os\.(environ|getenv|get_exec_path)")
    outside_the_cli = {name for name in readers if not name.startswith(("cli/", "backend"))}
    # A command hands the whole environment on to its child, and looks at none of it.
    assert outside_the_cli == {"engine/world.py", "engine/process.py"}


def test_only_four_modules_start_processes():
    starters = modules_that_use(r"subprocess\.(run|Popen|call|check_\w+)|os\.(system|popen)")
    # The quick no-op and the head start cannot afford to import the runner.
    early = {"engine/questions.py", "engine/head_start.py"}
    assert starters == {"engine/runner.py", "engine/background.py", *early}


def test_a_tree_and_its_rc_files_are_read_through_the_world():
    """Keys are made from them, and the quick no-op knows only what the world has seen."""
    direct_read = r"(?!.*\bworld\.).*\.(read_text|read_bytes|exists|is_file|is_dir|glob|realpath)"
    readers = modules_that_use(direct_read)
    assert readers.isdisjoint({"tf/tree.py", "tf/configure.py", "tools/bazel/rcfiles.py"})
