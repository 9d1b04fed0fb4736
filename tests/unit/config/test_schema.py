"""The keys of opbuild.toml: their defaults, their types, and which of them go together."""

import re

import pytest
from pydantic import ValidationError

from opbuild.config.schema import TABLES, Config, OpTable, heading
from support.toolbox import REPOSITORY

CODE_KEYS = ["exclude", "uses", "include_dirs", "defines", "copts", "nvcc_flags", "pkg_config"]
CODE_KEYS += ["linkopts", "libs", "lib_dirs"]
KINDS = {"sources": ["a.cc"], "target": "//:a.so", "builtin": True}
OP_KEYS = {
    **{key: ["a"] for key in (*CODE_KEYS, "provides", "test")},
    "check": True,
    "check_ignore": ["A:call-crash"],
    "examples": "a.py",
    "reference": "a.py",
    "gradient": "a.py",
    "xla": True,
    "output": "a.so",
    "module": "a",
    "workspace": ".",
    "python_api": ["tf.a"],
}
OF_EVERY_KIND = {"provides", "test", "check", "check_ignore", "examples", "reference"}


def test_a_key_is_unset_empty_or_off_unless_it_has_one_of_these_defaults():
    defaults = {
        f"{name}.{key}": value
        for name, table in TABLES.items()
        for key, value in table.model_construct()
        if value not in (None, [], {}) and value is not False
    }
    assert defaults == {
        "tensorflow.venv": ".opbuild/venv",
        "build.pch": True,
        "build.output_dir": "build",
        "bazel.configs": ["opt"],
        "dist.version": "0.0.0",
        "dist.backend": "setuptools.build_meta",
        "dist.manylinux": True,
    }


def test_an_empty_config_has_every_table_with_its_defaults(read):
    config = read("")
    assert set(Config.model_fields) == set(TABLES)
    for name, table in TABLES.items():
        is_named = name in ("ops", "helpers", "generate", "variants")
        assert getattr(config, name) == ({} if is_named else table())
        assert heading(name) == (f"[{name}.NAME]" if is_named else f"[{name}]")
    assert (config.tensorflow.configure, config.cuda.enabled) == (None, False)


def test_a_config_cannot_be_changed(read):
    with pytest.raises(ValidationError, match="frozen"):
        read("").build.jobs = 1


def test_every_key_has_a_description():
    assert all(key.description for table in TABLES.values() for key in table.model_fields.values())


def test_no_key_takes_text_with_a_nul_character():
    for name, table in TABLES.items():
        for value in ("a\0", ["a\0"]):
            with pytest.raises(ValidationError) as caught:
                table.model_validate(dict.fromkeys(table.model_fields, value))
            refused = {error["loc"][0] for error in caught.value.errors()}
            assert refused == set(table.model_fields), name


def test_the_example_config_is_valid_and_shows_every_key(read):
    text = (REPOSITORY / "opbuild.toml.example").read_text()
    assert read(text).ops
    shown = set(re.findall(r"^(?:# )?(\w+) = ", text, re.MULTILINE))
    tables = [table for name, table in TABLES.items() if name != "variants"]
    assert shown == {key for table in tables for key in table.model_fields}


@pytest.mark.parametrize(
    "text",
    [
        "build.jobs = 1",
        "build.jobs = 5000",
        'tensorflow = {source = "a", git = "b", ref = "c", patches = ["d"]}',
        'generate."A>b" = {command = ["gen", ""], outputs = ["a.h"]}',
        'helpers._a = {sources = ["a.cc"]}',
        'ops.A = {sources = ["a.cc"], builtin = false, python_api = [], test = ["sh", ""]}',
    ],
)
def test_these_settings_are_valid(read, text):
    read(text)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('tensorflow.git = "--bare"', "not a git option"),
        ('tensorflow.ref = "a b"', "tag, branch or commit"),
        ('tensorflow.package = "--pre"', "not a pip option"),
        ('tensorflow.requirements = ["--index-url=x"]', "not a pip option"),
        ("tensorflow.venv = true", "write a path, or false"),
        ("build.cxx11_abi = 2", "write 0, 1, false or true"),
        ('build.cpu = "a b"', "-march"),
        ("build.ram = 6", 'perhaps "6GB"'),
        ("build.jobs = 0", "greater than or equal to 1."),
        ("build.jobs = 5001", "less than or equal to 5000."),
        ('cuda.version = "new"', "write a version: 12"),
        ('cuda.compute_capabilities = ["80"]', "sm_80"),
        ('ops.A.target = "--flag"', "write one label"),
        ('ops.A.module = "os"', "standard module"),
        ('ops.A.pkg_config = ["--libs"]', "a package's name"),
        ('ops.A.check_ignore = ["Scale"]', "write OP:CODE"),
        ('ops.A.examples = "val.c"', "a .py file"),
        ('ops.A.gradient = "val.c"', "a .py file"),
        ('ops.A.python_api = ["a"]', "tf.my_op"),
        ('ops."../x".builtin = true', "a name is a letter"),
        ('helpers."../x" = {}', "a name is a letter"),
        ('generate."../x" = {command = ["a"], outputs = ["b"]}', "a name is a letter"),
        ("helpers.a.provides = []", "unknown key"),
        ('dist.name = "a b"', "letters and digits"),
        ('dist.version = "one"', "that pip accepts"),
        ('dist.backend = "opbuild.backend"', "backend to wrap"),
    ],
)
def test_a_key_is_held_to_its_type(read, refusal, text, advice):
    assert advice in refusal(read, text).message


NEEDS_GIT = "ref and patches need git: opbuild changes only a tree that it cloned"
ONE_KIND = "it needs exactly one of sources, target and builtin"


@pytest.mark.parametrize(
    ("table", "keys", "cause"),
    [
        ("tensorflow", 'source = "a", package = "b"', "set source or package, not both"),
        ("tensorflow", 'git = "a"', "git needs source, the folder to clone into"),
        ("tensorflow", 'source = "a", ref = "b"', NEEDS_GIT),
        ("tensorflow", 'source = "a", patches = ["b"]', NEEDS_GIT),
        ("generate.g", 'outputs = ["a"]', "it needs a command"),
        ("generate.g", 'command = [" ", "a"], outputs = ["a"]', "it needs a command"),
        ("generate.g", 'command = ["a"]', "it needs outputs, the files that the command writes"),
        ("ops.A", "", ONE_KIND),
        ("ops.A", 'sources = ["a"], builtin = true', f"{ONE_KIND}, but it has sources and builtin"),
        (
            "ops.A",
            'target = "//a", libs = ["m"], copts = ["-g"]',
            "copts and libs would have no effect on a `target` op",
        ),
    ],
)
def test_keys_that_do_not_go_together_are_refused(read, refusal, table, keys, cause):
    finding = refusal(read, f"\n{table} = {{{keys}}}")
    assert (finding.message, finding.fix) == (f"opbuild.toml, line 2: [{table}]: {cause}.", "")


@pytest.mark.parametrize(
    ("kind", "own_keys"),
    [
        ("sources", {*CODE_KEYS, "output", "module", "gradient", "xla"}),
        ("target", {"workspace", "output", "module", "gradient", "xla"}),
        ("builtin", {"python_api"}),
    ],
)
def test_each_kind_of_op_takes_only_the_keys_that_have_an_effect_on_it(kind, own_keys):
    assert {*KINDS, *OP_KEYS} == set(OpTable.model_fields)
    unused = " and ".join(sorted(OP_KEYS.keys() - own_keys - OF_EVERY_KIND))
    with pytest.raises(ValidationError, match=f", {unused} would have no effect on a `{kind}` op"):
        OpTable.model_validate({kind: KINDS[kind], **OP_KEYS})
