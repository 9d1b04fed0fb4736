"""Finding the config, and applying a variant and the command line to it."""

from pathlib import Path

import pytest

from opbuild.config.load import ConfigOrigin, Options, find, load, load_all
from opbuild.config.toml_file import Document
from opbuild.model import Code, Failure, Finding, Profile

BASE = """\
[tensorflow]
source = "tree"
requirements = ["a"]
[build]
copts = ["-O1"]
jobs = 3
[ops.A]
sources = ["a.cc"]
defines = ["X"]
"""
CLONE = 'tensorflow = {source = "tree", git = "a", ref = "b", patches = ["c"], python = "py"}\n'
PACKAGE = 'tensorflow = {package = "a", python = "py"}\n'


@pytest.fixture
def variants(tmp_path):
    """Return a function that loads a config: the chosen and the other configs, by variant."""

    def run(text, *assignments, **options):
        (tmp_path / "opbuild.toml").write_text(text)
        groups = load_all(Options(tmp_path, assignments=assignments, **options))
        return [{origin.variant: config for config, origin in group} for group in groups]

    return run


def test_the_config_is_found_upward_and_the_options_apply(tmp_path, monkeypatch):
    (tmp_path / "opbuild.toml").write_text("[build]\njobs = 7")
    (tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a/b")
    config, origin = load(Options(assignments=["build.cpu=native"]), required=False)
    assert (config.build.jobs, config.build.cpu) == (7, "native")
    assert (origin.document.path, origin.variant) == (tmp_path / "opbuild.toml", None)


def test_a_named_configs_folder_is_resolved_but_not_a_link_to_the_file(tmp_path, monkeypatch):
    (tmp_path / "real").mkdir()
    (tmp_path / "linked").symlink_to("real")
    (tmp_path / "opbuild.toml").touch()
    (tmp_path / "real/other.toml").symlink_to("../opbuild.toml")
    monkeypatch.chdir(tmp_path)
    assert find(Path("linked/other.toml")) == tmp_path / "real/other.toml"


def test_a_named_config_must_exist(tmp_path, refusal):
    finding = refusal(load, Options(tmp_path), required=False)
    assert finding.message == f"There is no config file at {tmp_path}/opbuild.toml."
    assert finding.fix == "Correct the path after --config."


def test_no_config_is_an_error_unless_none_is_required(tmp_path, monkeypatch, read, refusal):
    monkeypatch.chdir(tmp_path)
    for function in (load, load_all):
        finding = refusal(function, Options())
        assert finding.message == f"There is no opbuild.toml in {tmp_path} or above it."
        assert finding.fix == "Run `opbuild init` to write one, or pass --config PATH."
    empty = (read(""), ConfigOrigin(Document(tmp_path / "opbuild.toml", "")))
    assert load(Options(), required=False) == empty
    assert load_all(Options(), required=False) == ([empty], [])


def test_the_default_profile_is_release():
    assert Options().profile is Profile.RELEASE


@pytest.mark.parametrize(
    ("assignment", "toml"),
    [
        ("build.jobs=4", "build.jobs = 4"),
        (" build . jobs = 4", "build.jobs = 4"),
        ("build.cxx11_abi=false", "build.cxx11_abi = 0"),
        ('build.compiler="4"', 'build.compiler = "4"'),
        ("build={jobs = 4}", "build.jobs = 4"),
        (
            "tensorflow.package=tensorflow-cpu==2.22.0",
            'tensorflow.package="tensorflow-cpu==2.22.0"',
        ),
        ("cuda.version=12.10", 'cuda.version = "12.10"'),
        ("build.output_dir=2020-01-02", 'build.output_dir = "2020-01-02"'),
        ('ops."A.b".sources=["a.cc"]', 'ops."A.b".sources = ["a.cc"]'),
        (" ops.A>b..builtin =true", 'ops."A>b".builtin = true'),
    ],
)
def test_set_takes_toml_or_else_text(read, assignment, toml):
    assert read("", assignment) == read(toml)


def test_set_changes_only_its_key_and_the_last_one_wins(read):
    assert read(BASE, "build.jobs=4", "build.jobs=5") == read(BASE.replace("3", "5"))


def test_set_replaces_a_value_that_should_be_a_table(read):
    assert read("build = 1", "build.jobs=4").build.jobs == 4


@pytest.mark.parametrize("assignment", ["build.ram", "=4", "..=4", "# a=4"])
def test_set_needs_a_key_and_a_value(read, refusal, assignment):
    finding = refusal(read, "", assignment)
    assert finding.message == f"--set {assignment}: expected KEY=VALUE."
    assert finding.fix == "Example: --set build.jobs=4"


def test_set_cannot_bring_a_second_key_in_its_value(read, refusal):
    assert "line break" in refusal(read, "", 'build.compiler="a"\nb = 1').message


@pytest.mark.parametrize(
    ("given", "kept"),
    [("python3.9", "python3.9"), ("env/python", "{cwd}/env/python"), ("~/python", "/me/python")],
)
def test_the_python_option_wins_and_starts_at_the_current_folder(read, monkeypatch, given, kept):
    monkeypatch.setenv("HOME", "/me")
    config = read(PACKAGE, "tensorflow.python=other", python=given)
    assert config.tensorflow.python == kept.format(cwd=Path.cwd())


@pytest.mark.parametrize(("text", "key"), [(CLONE, "package"), (PACKAGE, "source")])
def test_source_and_package_unset_each_other(read, variants, text, key):
    setting = f'tensorflow.{key} = "new"'
    expected = read(f'{setting}\ntensorflow.python = "py"').tensorflow
    assert read(text, setting).tensorflow == expected
    chosen, _ = variants(f"{text}variants.v.{setting}", variants=["v"])
    assert chosen["v"].tensorflow == expected
    variant = text.replace("tensorflow", "variants.v.tensorflow")
    chosen, _ = variants(variant, f"variants.v.{setting}", variants=["v"])
    assert chosen["v"].tensorflow == expected


@pytest.mark.parametrize(
    ("text", "assignments", "place"),
    [
        (BASE, ["build.ram=lots"], "--set build.ram"),
        (BASE, ["build.cpu=native", "build.jobs=0"], "--set build.jobs"),
        (BASE, ["build={jobs = 0}"], "--set build"),
        (BASE, ["build.copts=[1]"], "--set build.copts"),
        (BASE, ["biuld.ram=6g"], "--set biuld.ram"),
        (BASE, ["ops.B.check=true"], "--set ops.B.check"),
        ("[build]\njobs = 0", ["build.cpu=native"], "opbuild.toml, line 2"),
        ("\n[ops.A]", ["ops.A.check=true"], "opbuild.toml, line 2"),
    ],
)
def test_a_mistake_is_blamed_on_the_option_or_line_that_made_it(
    read, refusal, text, assignments, place
):
    assert refusal(read, text, *assignments).message.startswith(f"{place}: ")


def test_a_bad_python_option_is_blamed(read, refusal):
    assert refusal(read, PACKAGE, python=" ").message.startswith("--python: tensorflow.python ")


def test_the_first_ten_mistakes_are_reported(read):
    with pytest.raises(Failure) as caught:
        read("".join(f"key{number} = 1\n" for number in range(1, 12)))
    messages = [finding.message for finding in caught.value.findings]
    assert messages == [f"opbuild.toml, line {n}: unknown key key{n}." for n in range(1, 11)]


@pytest.mark.parametrize(
    ("variant", "key", "overridden", "place"),
    [
        (None, "build.jobs", "", "a.toml, line 6"),
        ("v", "build.jobs", "", "a.toml, line 11"),
        ("v", "build.copts", "", "a.toml, line 5"),
        ("v", "build.ram", "bazel.path", "a.toml"),
        ("v", "build.jobs", "build.jobs", "the option"),
        ("v", "build.jobs", "variants.v.build.jobs", "the option"),
        ("v", "cuda", "variants.v.cuda.path", "the option"),
        ("v", "build.jobs", "variants.w.build.jobs", "a.toml, line 11"),
    ],
)
def test_a_problem_is_placed_where_its_key_was_last_set(variant, key, overridden, place):
    document = Document(Path("a.toml"), f"{BASE}[variants.v]\nbuild.jobs = 4")
    options = {tuple(overridden.split(".")): "the option"}
    finding = ConfigOrigin(document, options, variant).problem(key.split("."), "Bad.")
    assert finding == Finding(Code.CONFIG_INVALID, f"{place}: Bad.", variant=variant)


def test_a_problem_in_a_named_table_names_the_table():
    origin = ConfigOrigin(Document(Path("a.toml"), BASE))
    finding = origin.table_problem("ops", "A", "defines", "bad.", "Mend it.")
    assert (finding.message, finding.fix) == ("a.toml, line 9: [ops.A]: bad.", "Mend it.")
    assert origin.table_problem("ops", "A", "defines", "bad.").fix == ""


def test_a_variants_tables_are_merged_and_its_lists_replace(variants):
    overrides = 'tensorflow.package = "tensorflow"\nbuild.copts = ["-g"]\nops.B.builtin = true\n'
    overrides += 'ops.A.libs = ["m"]\ncuda.enabled = true'
    chosen, others = variants(f"{BASE}[variants.v]\n{overrides}", variants=["v"])
    config = chosen["v"]
    assert (config.tensorflow.package, config.tensorflow.source) == ("tensorflow", None)
    assert (config.tensorflow.requirements, config.build.jobs) == (["a"], 3)
    assert (config.build.copts, config.cuda.enabled) == (["-g"], True)
    assert (config.ops["A"].defines, config.ops["A"].libs) == (["X"], ["m"])
    assert config.ops["B"].builtin
    assert (others[None].build.copts, list(others[None].ops)) == (["-O1"], ["A"])


@pytest.mark.parametrize(
    ("options", "chosen", "others"),
    [
        ({}, {None: 5}, {"a": 4, "b": 3}),
        ({"variants": ["a"]}, {"a": 5}, {None: 3, "b": 3}),
        ({"variants": ["b", "a"]}, {"a": 5, "b": 5}, {None: 3}),
        ({"all_variants": True}, {"a": 5, "b": 5}, {None: 3}),
    ],
)
def test_the_command_line_applies_only_to_the_chosen_configs(variants, options, chosen, others):
    text = f"{BASE}[variants.a]\nbuild.jobs = 4\n[variants.b]"
    groups = variants(text, "build.jobs=5", **options)
    jobs = [{name: config.build.jobs for name, config in group.items()} for group in groups]
    assert jobs == [chosen, others]


def test_all_variants_of_a_config_without_any_is_the_config(read, variants):
    assert variants(BASE, all_variants=True) == [{None: read(BASE)}, {}]


def test_the_command_line_can_define_a_variant(variants):
    assignment = "variants.w.build.cpu=x86-64"
    chosen, others = variants(BASE, assignment, "build.jobs=5", all_variants=True)
    assert (list(chosen), list(others)) == (["w"], [None])
    assert (chosen["w"].build.cpu, chosen["w"].build.jobs) == ("x86-64", 5)
    _, others = variants(BASE, assignment)
    assert others["w"].build.cpu == "x86-64"


def test_an_option_may_set_a_key_of_a_table_that_only_the_variant_has(variants):
    text = f'{BASE}[variants.v]\nops.B.sources = ["b.cc"]'
    chosen, _ = variants(text, 'ops.B.defines=["Y"]', variants=["v"])
    assert chosen["v"].ops["B"].defines == ["Y"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[variants.python]", "uses python/ in the output folder"),
        ("[variants.asan]", "uses asan/ in the output folder"),
        ('[variants."../x"]', "letters and digits"),
        ("[variants.tf2.15]\nbuild.jobs = 1", 'in quotes: [variants."tf2.15"]'),
        ('[variants.v]\npackage = "x"', "Write tensorflow.package."),
        ('[variants.v]\ntensorflow = "2.15"', "it must be a table of keys"),
        ('[variants.v]\n\ntensorflow.pakage = "x"', "line 12: unknown key tensorflow.pakage"),
        ("[variants.v]\nbuild.jobs = 0", "line 11: build.jobs cannot be 0"),
        ("[variants.v]\nbuild.jobs.a = 1", 'line 11: build.jobs cannot be {"a": 1}'),
        ("[variants.v]\nops.A = 1", "line 11: ops.A cannot be 1"),
        ('[variants.v.tensorflow]\nsource = "x"\npackage = "y"', "source or package, not both"),
        ("[variants.v.variants.w]", "unknown key variants.v.variants"),
        ('[variants.v]\ndist.name = "x"', "unknown key variants.v.dist"),
    ],
)
def test_a_mistake_in_any_variant_is_named(variants, refusal, text, expected):
    finding = refusal(variants, BASE + text)
    assert expected in f"{finding.message} {finding.fix}"


@pytest.mark.parametrize(
    ("text", "names", "known", "fix"),
    [
        ("[variants.a]\n[variants.tf215]", ["a", "tf25"], "a, tf215", "Did you mean tf215?"),
        ("", ["tf2.5"], "none", 'Add a [variants."tf2.5"] table.'),
    ],
)
def test_an_unknown_variant_is_named_with_the_known_ones(
    variants, refusal, text, names, known, fix
):
    finding = refusal(variants, text, variants=names)
    assert finding.message == f"The config has no variant {names[-1]}. Known variants: {known}."
    assert finding.fix == fix
