"""What each type of config value accepts, and its advice for the rest."""

import pytest
from pydantic import TypeAdapter, ValidationError

from opbuild.config import values

EMPTY = "it cannot be empty"
LINE_BREAK = "it cannot contain a line break or a NUL character"
# For each type: the values that it accepts, and for each piece of advice the values that get it.
CASES = {
    "Text": (["a", " a b\t"], {EMPTY: ["", " \t"], LINE_BREAK: ["a\0", "a\r", "a\nb"]}),
    "Word": (["", "a\nb"], {"it cannot contain a NUL character": ["a\0b"]}),
    "Requirement": (
        ["a", " a-b >= 1", "./a.whl"],
        {"write a requirement, not a pip option": ["--index-url=x", " -e ."], EMPTY: [""]},
    ),
    "Package": (
        ["z", " gtk-3 >= 1"],
        {"write a package's name, not an option": ["--libs", " -x"], EMPTY: [""]},
    ),
    "LabelText": (
        ["//a", "//a/b:c.so", ":c.so", "@repo//a:b", "//a:all.so"],
        {
            "write one label: //package:name.so": [
                *("--flag", "a:b", "//", "//a //b"),
                *("//a/...", "//a:all", "//a:*"),
            ]
        },
    ),
    "PythonName": (
        ["tf.my_op", "tensorflow.raw_ops.MyOp"],
        {"write a name such as tf.my_op": ["tf", "tf.", "tf_op", "np.add", "tf.a()"]},
    ),
    "Capability": (
        ["8.0", "12.0", "sm_80", "sm_90a", "compute_100f"],
        {"write 8.0, sm_80 or compute_80": ["80", "800", ".0", "8.10", "sm_", "sm80", "sm_90x"]},
    ),
    "Version": (["12", "12.10.1"], {"write a version: 12.5.1": ["", "12.", "v12", "12-1"]}),
    "Cpu": (
        ["native", "x86-64-v3", "armv8.2-a+fp16"],
        {"write one -march value: x86-64-v3": ["", "-mavx", "native -O3"]},
    ),
    "Address": (
        ["https://example.invalid/a-b.git", "."],
        {"write an address or a path, not a git option": ["--bare"], EMPTY: [" "]},
    ),
    "Ref": (
        ["a", "v2.15.0-rc1+a", "me@team/topic"],
        {"write the name of a tag, branch or commit": ["", "-b", "a b", "HEAD~1"]},
    ),
    "ModuleName": (
        ["my_ops", "pkg.os", "pkg.__init__.ops"],
        {
            "write a Python identifier that is not a keyword or a standard module": [
                *("", "1a", "a-b", "class", "os", "os.mine", "pkg.", "pkg.a.1b", "pkg.class"),
                *("tensorflow", "numpy", "keras", "absl", "google"),
            ],
            "name a module in the package, not the package's __init__": [
                "pkg.__init__",
                "pkg.sub.__init__",
            ],
        },
    ),
    "PythonFile": (
        ["a/b.py"],
        {"write the path of a .py file": ["val.c", "a.pyc", "copy"], EMPTY: [""]},
    ),
    "Silenced": (
        ["Noise:result-differs", "A>B:call-crash"],
        {
            "write OP:CODE, with one of the codes call-crash, call-failed, call-timeout, "
            "device-unavailable, gradient-wrong, input-modified, memory-error, memory-leak, "
            "op-unchecked, output-unset, result-differs, shape-wrong, value-wrong, "
            "xla-unsupported": [
                *("Scale", "Scale:no-ops", ":call-crash", "call-crash", "A:B:call-crash"),
            ]
        },
    ),
    "VariantName": (
        ["a", "2", "Tf2.15_a-B", "a" * 60],
        {
            "a name is up to 60 letters and digits, with _ . - between them": [
                *("", "../x", "_a", "a.", "a b", "a" * 61),
            ],
            **{
                f"opbuild uses {name}/ in the output folder, so choose another name": [name]
                for name in ("python", "release", "debug", "asan")
            },
        },
    ),
    "PackageName": (
        ["a", "My-ops_2.x", "a" * 100],
        {"a name is letters and digits, with _ . - between them": ["", "-a", "a_", "a" * 101]},
    ),
    "PackageVersion": (["1.0"], {"write a version that pip accepts: 1.0, 2.1rc1": ["", "one"]}),
    "Backend": (
        ["hatchling.build", "a.b:c.d", "opbuilder"],
        {"name the backend to wrap: hatchling.build": ["opbuild.backend", "", "a:", "a b"]},
    ),
    "Abi": ([0, 1], {"write 0, 1, false or true": [2, -1, "1", 1.0]}),
    "VenvSetting": (
        ["env", False],
        {"write a path, or false to install into `python` itself": [True, 0], EMPTY: [""]},
    ),
    "LibraryName": (
        ["A", "_a", "Addons>a.b+c-1", "a" * 100],
        {
            "a name is a letter, then letters, digits and _ . > + -": [
                "../x",
                "1a",
                "a/b",
                "a" * 101,
            ]
        },
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_type_keeps_good_values_and_refuses_the_others_with_advice(name):
    adapter = TypeAdapter(getattr(values, name))
    accepted, refused = CASES[name]
    assert list(map(adapter.validate_python, accepted)) == accepted
    for advice, bad_values in refused.items():
        for value in bad_values:
            with pytest.raises(ValidationError) as caught:
                print("Accepted:", adapter.validate_python(value))
            assert caught.value.errors()[0]["msg"] == f"Value error, {advice}", value


@pytest.mark.parametrize(
    ("name", "written", "kept"),
    [("Abi", True, "1"), ("Abi", False, "0"), ("PackageVersion", "v2.1-RC1", "2.1rc1")],
)
def test_a_value_with_several_spellings_is_kept_in_one(name, written, kept):
    assert str(TypeAdapter(getattr(values, name)).validate_python(written)) == kept


@pytest.mark.parametrize(
    ("name", "schema"),
    [
        ("Abi", {"enum": [0, 1, False, True]}),
        ("Memory", {"type": ["string", "number"]}),
        ("VenvSetting", {"anyOf": [{"type": "string"}, {"enum": [False]}]}),
    ],
)
def test_a_type_with_its_own_parser_describes_itself_to_editors(name, schema):
    assert repr(TypeAdapter(getattr(values, name)).json_schema()) == repr(schema)
