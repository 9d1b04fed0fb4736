"""TOML files as people write and save them, and the line that defines a key."""

from pathlib import Path

import pytest

from opbuild.config.toml_file import Document, quote_key

PATH = Path("a.toml")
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
KEYS = """\
# jobs, in a comment
[bazel]
path = "jobs"
[build]
copts = [
    "jobs",
]
cpu = "native"
jobs = 2
[ops.A]
jobs = 3
last = 1"""
BACKSLASH_FIX = "In double quotes a backslash starts an escape; use single quotes."
USUAL_FIX = "Correct the quoted line. Text goes in quotes, and a list in [brackets]."


@pytest.fixture
def path(tmp_path):
    return tmp_path / PATH


def saved(path, data):
    path.write_bytes(data)
    return Document.read(path)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings_and_line_ends_read_the_same(path, encoding):
    for mark in ("", "\ufeff"):
        for newline in ("\n", "\r\n", "\r"):
            text = mark + CLEAN.replace("\n", newline)
            assert saved(path, text.encode(encoding)) == Document(path, CLEAN), ascii(text)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_encoding_is_told_from_any_first_characters(path, encoding):
    for start in ("", "\n", "#", "#é", "#\u4e00", "#\U0001f600", "\ufeff"):
        for text in (start, f"{start}\n{CLEAN}"):
            assert saved(path, text.encode(encoding)).text == text.removeprefix("\ufeff")


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (CLEAN.encode("cp1252"), "line 2: not valid UTF-8 text."),
        (b"\xef\xbb\xbf\n\n\xe9", "line 3: not valid UTF-8 text."),
        (CLEAN.encode("utf-16")[:-1], "line 8: not valid UTF-16-LE text."),
    ],
    ids=["cp1252", "marked", "cut short"],
)
def test_bytes_that_are_not_text_are_named_by_their_line(path, refusal, data, says):
    finding = refusal(saved, path, data)
    assert (finding.message, finding.fix) == (f"{path}, {says}", "Save the file as UTF-8.")


def test_a_file_may_have_one_mib(path, refusal):
    assert len(saved(path, b"#" * 2**20).text) == 2**20
    finding = refusal(saved, path, b"#" * (2**20 + 1))
    assert (finding.message, finding.fix) == (f"{path} is larger than the limit of 1 MiB.", "")


def test_a_file_that_cannot_be_read_is_named_with_the_cause(path, refusal):
    assert refusal(Document.read, path).message == f"Cannot read {path}: No such file or directory."


@pytest.mark.parametrize(
    ("text", "line", "fix"),
    [
        ("[build]\nram = 6GB\njobs = 1\n", 2, USUAL_FIX),
        ("\n" * 11 + "a b\nc = 1", 12, USUAL_FIX),
        ("a = [\n1,\n\n\n", 2, USUAL_FIX),
        ('a = 1\nb = "\\\n\n', 2, BACKSLASH_FIX),
        ("a = '```' b", 1, USUAL_FIX),
        (
            f" ```toml\n{CLEAN}```\n",
            1,
            "Remove the Markdown fences that were copied with the text.",
        ),
        *[
            (f"[build]\nram = {quote}6GB", 2, "Replace the curly quotes with straight ones.")
            for quote in "\u2018\u2019\u201c\u201d"
        ],
        *[
            (f"[build]\njobs ={space}2", 2, "Remove the non-breaking or zero-width space.")
            for space in "\u00a0\u200b\ufeff"
        ],
        (r'a = "C:\my"', 1, BACKSLASH_FIX),
    ],
)
def test_a_syntax_error_quotes_its_line_and_gives_a_fix(refusal, text, line, fix):
    finding = refusal(Document(PATH, text).parse)
    assert finding.message.startswith(f"a.toml, line {line}: not valid TOML: ")
    assert (finding.detail, finding.fix) == (text.split("\n")[line - 1], fix)


def test_a_quoted_line_is_masked_and_then_cut(refusal):
    line = f"a = {'x' * 175} https://me:hunter2hunter2@cache/{'y' * 50}"
    masked = line.replace("me:hunter2hunter2", "***")
    assert refusal(Document(PATH, line).parse).detail == masked[:200]


@pytest.mark.parametrize(
    "text", ["a = " + "[" * 100_000, "a" + ".a" * 100_000 + " = 1"], ids=["lists", "tables"]
)
def test_very_deep_nesting_is_a_syntax_error(refusal, text):
    message = refusal(Document(PATH, text).parse).message
    assert message == "a.toml, line 1: not valid TOML: it is nested too deeply."


@pytest.mark.parametrize(
    ("key", "line"),
    [
        (["bazel"], 2),
        (["build", "copts"], 5),
        (["build", "copts", 0], 5),
        (["build", "jobs"], 9),
        (["ops", "A"], 10),
        (["ops", "A", "jobs"], 11),
        (["ops", "A", "last"], 12),
        (["bazel", "jobs"], None),
        (["bazel", "path", "jobs"], None),
        (["build", "ram"], None),
        (["jobs"], None),
        ([0], None),
        ([], None),
    ],
)
def test_a_key_is_placed_at_the_line_that_defines_it(key, line):
    document = Document(PATH, KEYS)
    assert document.line_of(key) == line
    assert document.place_of(key) == (f"a.toml, line {line}" if line else "a.toml")


@pytest.mark.parametrize(("further_lines", "line"), [(200, 1), (201, None)])
def test_a_value_is_followed_for_200_lines(further_lines, line):
    assert Document(PATH, "a = [" + "\n" * further_lines + "]").line_of(["a"]) == line


def test_a_key_is_quoted_only_if_toml_needs_that():
    assert [quote_key("a-b_1"), quote_key("tf2.15")] == ["a-b_1", '"tf2.15"']
