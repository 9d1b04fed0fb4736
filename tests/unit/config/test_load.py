"""opbuild.toml as people write and save it."""

import re

import pytest

from opbuild.config.load import Options, load
from opbuild.config.memory import GIB, MIB, Ram
from opbuild.config.schema import TABLES
from opbuild.model.errors import Failure
from support.toolbox import REPOSITORY

ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
CLEAN = """\
[build]
ram = "6GB"  # déjà vu
copts = ["-DNAME=#1 $HOME ~"]

[ops.Resampler]
sources = [
    "ops/é/*.cc",
]
"""


@pytest.fixture
def read(tmp_path):
    def run(content, *assignments):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "opbuild.toml").write_bytes(data)
        return load(Options(tmp_path, None, assignments))[0]

    return run


def complaint(read, *arguments):
    with pytest.raises(Failure) as caught:
        read(*arguments)
    (finding,) = caught.value.findings
    assert finding.code.exit_status == 2
    return f"{finding.message} {finding.fix}"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["unmarked", "marked"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings_and_line_ends_read_the_same(read, encoding, mark, newline):
    assert read((mark + CLEAN.replace("\n", newline)).encode(encoding)) == read(CLEAN)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "start", ["", "\n", "#", "#é", "#\u4e00", "#\U0001f600", "\ufeff"], ids=ascii
)
def test_the_encoding_is_told_from_any_first_characters(read, start, encoding):
    assert read(start.encode(encoding)) == read("")
    assert read(f"{start}\n{CLEAN}".encode(encoding)) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CLEAN.encode("cp1252"), "line 2: not valid UTF-8"),
        (b"\xef\xbb\xbf\n\n\xe9", "line 3: not valid UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "line 8: not valid UTF-16"),
        ("[build]\n# job = 1\njob = 2", "line 3: unknown key build.job. Did you mean jobs?"),
        ("[ops.A]\nsources = ['a']\nwhatever = 1", "ops.A.whatever. The keys here are: sources,"),
        ("[biuld]\njobs = 2", "line 1: unknown key biuld. Did you mean build?"),
        ('[bazel]\nram = "6g"', "line 2: unknown key bazel.ram. Move ram under [build]."),
        (CLEAN + '[ops.B]\nsources = ["b.cc"]\nsource = []', "line 11: unknown key ops.B.source"),
        ('[ops.A]\nsources = "a.cc"', 'line 2: ops.A.sources cannot be "a.cc": write a list'),
        ('[ops.A]\nsources = ["a.cc", 3]', "line 2: ops.A.sources cannot be 3"),
        ("\n[ops.A]", "line 2: [ops.A]: it needs exactly one of sources, target and builtin"),
        ('[ops.A]\nsources = ["a"]\nbuiltin = true', "but it has sources and builtin"),
        ('[ops.A]\ntarget = "//a"\nlibs = ["m"]', "libs would have no effect"),
        ('[ops.A]\ntarget = "--flag"', "write one label"),
        ('[ops.A]\ntarget = "//a/..."', "write one label"),
        ('[ops."../x"]\nbuiltin = true', "a name is a letter"),
        ('[ops.A]\nsources = ["a"]\nmodule = "os"', "standard module"),
        ('[tensorflow]\nsource = "a"\npackage = "b"', "not both"),
        ('[tensorflow]\nrequirements = ["--index-url=x"]', "not a pip option"),
        ("[tensorflow]\nvenv = true", "write a path, or false"),
        ("[build]\ncxx11_abi = 2", "write 0, 1, false or true"),
        ("[build]\njobs = 0", "line 2: build.jobs cannot be 0"),
        ("[build]\njobs = true", "whole number"),
        ("[build]\nram = 6", 'perhaps "6GB"'),
        ('[build]\nram = "150%"', "at most 100%"),
        ('[build]\nram = "lots"', "write MiB"),
        ("[build]\nram = 6GB", "line 2: not valid TOML"),
        ("[build]\nram = \u201c6GB\u201d", "curly quotes"),
        ("[build]\njobs =\u00a02", "non-breaking"),
        (f"```toml\n{CLEAN}```\n", "Remove the Markdown fences"),
        ('[build]\ncompiler = "g++\\u0000"', "NUL"),
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("a" + ".a" * 100_000 + " = 1", "nested too deeply"),
        ("[build]\ncopts = " + "[" * 390 + "]" * 390, "build.copts cannot be"),
        ("#" * (2 << 20), "limit of 1 MiB"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_mistake_is_named_with_its_line(read, text, expected):
    assert expected in complaint(read, text)


@pytest.mark.parametrize(
    ("value", "size"),
    [
        (4096, 4 * GIB),
        ("4096", 4 * GIB),
        ("6GB", 6 * GIB),
        ("6 GiB", 6 * GIB),
        ("6g", 6 * GIB),
        ("1.5G", 1536 * MIB),
        ("512Mi", 512 * MIB),
        ("75%", 12 * GIB),
    ],
)
def test_spellings_of_ram(value, size):
    assert Ram.parse(value).bytes_of(16 * GIB) == size


def test_set_takes_toml_or_else_text(read):
    config = read(
        '[tensorflow]\nsource = "tree"',
        "tensorflow.package=tensorflow-cpu==2.22.0",
        "build.cxx11_abi=false",
        "cuda.version=12.10",
        'ops."A.b".sources=["a.cc"]',
    )
    assert (config.tensorflow.source, config.tensorflow.package) == (None, "tensorflow-cpu==2.22.0")
    assert (config.build.cxx11_abi, config.cuda.version) == (0, "12.10")
    assert config.ops["A.b"].sources == ["a.cc"]


def test_a_bad_set_is_blamed_and_not_the_file(read):
    assert complaint(read, CLEAN, "build.ram=lots").startswith("--set build.ram:")
    assert complaint(read, CLEAN, "biuld.ram=6g").startswith("--set biuld.ram:")
    assert "expected KEY=VALUE" in complaint(read, CLEAN, "build.ram")


def test_the_config_is_found_upward(tmp_path, monkeypatch):
    (tmp_path / "opbuild.toml").write_text("[build]\njobs = 7")
    (tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a/b")
    assert load(Options())[0].build.jobs == 7


def test_the_example_config_is_valid_and_shows_every_key(read):
    text = (REPOSITORY / "opbuild.toml.example").read_text()
    assert read(text).ops
    shown = set(re.findall(r"^(?:# )?(\w+) = ", text, re.MULTILINE))
    tables = [table for name, table in TABLES.items() if name != "variants"]
    assert shown == {key for table in tables for key in table.model_fields}
