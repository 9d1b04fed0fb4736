"""The evidence for patch releases, as `dist` writes it and as a generated module reads it."""

import json

import pytest

from opbuild.runtime import patch_release, shipped
from opbuild.tf import patch_releases

VERSION_H = "include/tensorflow/core/public/version.h"
VERSION = '#define TF_MINOR_VERSION 19\n#define TF_PATCH_VERSION 0\n#define TF_VERSION_SUFFIX ""\n'
HEADERS = {VERSION_H: VERSION, "include/op.h": "int op;", "include/probed.h": None}


@pytest.fixture
def difference(tmp_path):
    """A function that changes some headers, and returns what a generated module then says."""

    def write(headers):
        for name, text in headers.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).unlink(missing_ok=True)
            if text is not None:
                (tmp_path / name).write_text(text)

    write(HEADERS)
    digests = {name: patch_releases.header_digest(tmp_path, name) for name in HEADERS}
    evidence = tmp_path / "evidence.json"
    evidence.write_text(json.dumps({"flags": ["-DA=1"], "headers": digests}))

    def after(changes, flags=("-I/elsewhere", "-DA=1")):
        write(changes)
        return patch_release.difference(str(evidence), str(tmp_path), list(flags))

    return after


def test_the_patch_number_and_unused_headers_do_not_matter(difference):
    patched = VERSION.replace("VERSION 0", "VERSION 12").replace('""', '"-rc1"')
    assert difference({VERSION_H: patched, "include/unused.h": "new"}) is None


@pytest.mark.parametrize(
    ("changes", "ending"),
    [
        ({"include/op.h": "long op;"}, "differ in this TensorFlow: op.h"),
        ({"include/op.h": None}, "this TensorFlow lacks: op.h"),
        ({"include/probed.h": ""}, "differ in this TensorFlow: probed.h"),
        ({VERSION_H: VERSION + "#define TF_GRAPH_DEF_VERSION 9\n"}, "public/version.h"),
    ],
)
def test_a_difference_in_a_header_is_named(difference, changes, ending):
    assert difference(changes).endswith(ending)


def test_other_flags_and_damaged_evidence_are_named(difference):
    assert difference({}, ["-DA=2"]).endswith("flags -DA=1, and this TensorFlow needs -DA=2")
    assert "cannot be read" in difference({"evidence.json": "{"})


def test_an_exact_match_comes_first_and_other_minor_releases_and_abis_are_left_out():
    rows = [("2.2.0", 1, True), ("2.22.0", 1, False), ("2.22.0", 1, True), ("2.22.1", 0, True)]
    rows += [("2.22.1", 1, False), ("2.21.1", 1, True)]
    builds = [dict(zip(("tensorflow", "cxx11_abi", "cuda"), row, strict=True)) for row in rows]
    assert shipped.candidates(builds, "2.22.1", 1, True) == [builds[4], builds[2], builds[1]]


@pytest.mark.parametrize(
    ("source", "macro"),
    [
        ("#if TF_PATCH_VERSION > 0\n#endif", "TF_PATCH_VERSION"),
        ("const char* v = TF_VERSION_STRING;", "TF_VERSION_STRING"),
        ("#if TF_PATCH_\\\nVERSION\n#endif", "TF_PATCH_VERSION"),
        ("#define PART(x) TF_##x##_VERSION", "TF_##"),
        ('#include "tensorflow/core/public/version.h"\nint v = TF_MINOR_VERSION;', None),
        ("// Not TF_PATCH_VERSION.\n/* Nor TF_VERSION_STRING. */", None),
    ],
)
def test_only_a_use_of_the_patch_number_counts(source, macro):
    assert patch_releases.patch_macro_in(source, may_paste=True) == macro
