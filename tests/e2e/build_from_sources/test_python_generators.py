"""A Python generator is reused while all that it was seen to read is the same, and no longer."""

import os
import py_compile
import sys

import pytest

from support.tiny_project import TinyProject
from support.toolbox import call

CONFIG = """
[tensorflow]
python = "{python}"

[generate.value]
command = ["python", "-m", "tools.gen", "{{generated}}/value.h"]
outputs = ["{{generated}}/value.h"]

[ops.Lib]
sources = ["lib.c"]
"""
WRITES = "open(sys.argv[1], 'w').write('#define MARK \"<value=%s>\"' % value)\n"


def declare(project, code, python=sys.executable):
    """`code` sets `value`, which ends up as a mark in the library."""
    project.write("opbuild.toml", CONFIG.format(python=python))
    project.write("tools/gen.py", f"import glob, os, pathlib, sys\n{code}\n{WRITES}")
    project.write("lib.c", '#include "value.h"\nchar mark[] = MARK;')
    return project


def value(project):
    project.build()
    return project.marks()["value"]


@pytest.fixture
def tiny(tmp_path):
    return TinyProject(tmp_path)


OPTIONAL_IMPORT = "try:\n    from extra import value\nexcept ImportError:\n    value = 1"
READS = {
    "a file": ("value = open('data/a').read()", "printf 2 > data/a"),
    "a dot file": ("value = pathlib.Path('data/.b').read_text()", "printf 2 > data/.b"),
    "a file outside": ("value = open('../outside').read()", "printf 2 > ../outside"),
    "a listing": ("value = len(os.listdir('data')) - 1", "touch data/c"),
    "a glob": ("value = len(glob.glob('data/**/?', recursive=True))", "mkdir data/dd; :>data/dd/c"),
    "a link to a folder": (
        "value = (pathlib.Path('current').resolve() / 'a').read_text()",
        "mkdir v2; printf 2 > v2/a; ln -sfn v2 current",
    ),
    "an entry's size": (
        "value = sum(e.stat().st_size for e in os.scandir('data')) - 1",
        "printf 22 > data/a",
    ),
    "an absence": ("value = 1 + os.path.exists('flag')", "touch flag"),
    "an absence by pathlib": ("value = 1 + pathlib.Path('flag').is_file()", "touch flag"),
    "a failed import": (OPTIONAL_IMPORT, "echo 'value = 2' > extra.py"),
    "another folder": (
        "os.chdir('data'); value = open('a').read(); os.chdir('..')",
        "printf 2 > data/a",
    ),
}


@pytest.mark.parametrize("kind", READS)
def test_what_it_reads_is_an_input(tiny, kind):
    code, change = READS[kind]
    declare(tiny, code).write_all({"data/a": "1", "data/.b": "1", "../outside": "1"})
    tiny.link("current", "data")
    assert value(tiny) == "1"
    tiny.write("unrelated.txt", "")
    assert tiny.build().did_nothing
    tiny.shell(change)
    assert value(tiny) == "2"


def test_a_variable_that_it_reads_is_an_input_and_no_other(tiny):
    declare(tiny, "value = os.environ.get('VALUE', 1)")
    assert value(tiny) == "1"
    tiny.env["UNRELATED"] = "1"
    assert tiny.build().did_nothing
    tiny.env["VALUE"] = "2"
    assert value(tiny) == "2"


UNSEEN = {
    "starts another program": "value = os.popen('cat data').read()",
    "reads the whole environment": "dict(os.environ); value = open('data').read()",
    "calls C code": "import ctypes; ctypes.CDLL(None).getpid(); value = open('data').read()",
    "opens a database": "import sqlite3; sqlite3.connect('data'); value = open('data').read()",
    "which is compiled code": "import psutil; value = open('data').read()",
    "log.txt is not in its `outputs`": "value = open('data').read(); open('log.txt', 'w')",
}


@pytest.mark.parametrize("reason", UNSEEN)
def test_where_reads_may_be_unseen_it_runs_again_and_is_not_stored(tiny, reason):
    declare(tiny, UNSEEN[reason]).write("data", "1")
    tiny.build()
    steps = tiny.build(dry_run=True).report.steps
    assert reason in next(step.reason for step in steps if step.name == "generate:value")
    tiny.forget()
    build = tiny.build()
    assert (build.ran, build.calls) == (["generate:value"], [])


def test_a_fresh_checkout_in_the_same_folder_restores_the_outputs(tiny):
    declare(tiny, "value = 1").build()
    tiny.forget()
    build = tiny.build()
    assert (build.states["generate:value"], build.calls) == ("restored", [])


@pytest.mark.parametrize(
    ("first", "second"),
    [("value = 'one'", "value = 'two'"), ("value = pathlib.Path.cwd().name",) * 2],
)
def test_another_project_with_the_same_command_gets_its_own_output(tmp_path, first, second):
    assert value(declare(TinyProject(tmp_path, "one"), first)) == "one"
    assert value(declare(TinyProject(tmp_path, "two"), second)) == "two"


@pytest.mark.parametrize(
    "command", [None, '["sh", "-c", "python -m tools.gen $0", "{generated}/value.h"]']
)
def test_old_bytecode_is_not_run(tiny, command):
    declare(tiny, "from tools.settings import value")
    assignments = [f"generate.value.command={command}"] * bool(command)
    for number in "12":
        settings = tiny.write("tools/settings.py", f"value = {number}")
        os.utime(settings, (1e9, 1e9))
        if number == "1":
            py_compile.compile(settings, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
        tiny.build(*assignments)
        assert tiny.marks() == {"value": number}


def test_an_installed_package_is_an_input_by_its_content(tiny, tmp_path):
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    declare(tiny, "from settings import value", tmp_path / "venv/bin/python")
    for number in "12":
        tiny.write(site / "settings/__init__.py", f"value = {number}")
        assert value(tiny) == number
        assert tiny.build().did_nothing


def test_it_runs_after_a_later_generator_whose_output_it_reads_without_saying_so(tiny):
    declare(tiny, "value = open('.opbuild/generated/first').read()")
    first = '[generate.first]\ncommand = ["cp", "in", "{generated}/first"]\n'
    tiny.edit("opbuild.toml", "[ops", f'{first}outputs = ["{{generated}}/first"]\n[ops')
    for number in "123":
        tiny.write("in", number)
        assert value(tiny) == number
