"""[variants.NAME]: how one is merged, chosen and refused. Nothing is built."""

import sys

import pytest

from opbuild.config import lockfile
from opbuild.config.load import Options, load_all
from opbuild.config.lockfile import Lock
from support.toolbox import REPOSITORY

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
PACKAGES = '[tensorflow]\npackage = "tensorflow"\n{}\n[variants.a]\n{}\n[variants.b]\n{}\n'


def chosen(project, text, **options):
    project.write("opbuild.toml", text)
    configs, _ = load_all(Options(project.root, **options))
    return {origin.variant: config for config, origin in configs}


def test_tables_merge_lists_replace_and_package_unsets_source(project):
    overrides = 'tensorflow.package = "tensorflow"\nbuild.copts = ["-g"]\nops.B.builtin = true'
    config = chosen(project, f"{BASE}[variants.v]\n{overrides}", variants=["v"])["v"]
    assert (config.tensorflow.package, config.tensorflow.source) == ("tensorflow", None)
    assert (config.tensorflow.requirements, config.build.jobs) == (["a"], 3)
    assert config.build.copts == ["-g"]
    assert (config.ops["A"].defines, config.ops["B"].builtin) == (["X"], True)


def test_the_command_line_wins_over_a_variant_and_can_define_one(project):
    assignments = ["build.jobs=5", "variants.w.build.cpu=x86-64"]
    text = f"{BASE}[variants.v]\nbuild.jobs = 4"
    configs = chosen(project, text, all_variants=True, assignments=assignments)
    assert {name: config.build.jobs for name, config in configs.items()} == {"v": 5, "w": 5}
    assert configs["w"].build.cpu == "x86-64"


def test_an_option_may_set_a_key_of_a_table_that_only_the_variant_has(project):
    text = f'{BASE}[variants.v]\nops.B.sources = ["b.cc"]'
    configs = chosen(project, text, variants=["v"], assignments=['ops.B.defines=["Y"]'])
    assert configs["v"].ops["B"].defines == ["Y"]


def test_with_no_choice_or_no_variants_the_config_stands(project):
    assert list(chosen(project, f"{BASE}[variants.v]")) == [None]
    assert list(chosen(project, BASE, all_variants=True)) == [None]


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
        ('[variants.v.tensorflow]\nsource = "x"\npackage = "y"', "source or package, not both"),
        ("[variants.v.variants.w]", "unknown key variants.v.variants"),
        ('[variants.v]\ndist.name = "x"', "unknown key variants.v.dist"),
    ],
)
def test_a_mistake_in_any_variant_is_named(project, text, expected):
    project.write("opbuild.toml", BASE + text)
    assert expected in project.opbuild("status", status=2).finding("config-invalid")


def test_an_unknown_variant_is_named_with_the_nearest(project):
    project.write("opbuild.toml", f"{BASE}[variants.tf215]")
    result = project.opbuild("all", "--variant", "tf25", status=2)
    assert "Did you mean tf215?" in result.finding("config-invalid")


def test_run_takes_one_variant(project):
    project.write("opbuild.toml", PACKAGES.format("", "", ""))
    done = project.plain("run", "--all-variants", "true")
    assert (done.returncode, "takes one variant" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("shared", "a", "b", "user"),
    [
        ('venv = "env"', "", 'tensorflow.venv = "b"', "the base config"),
        ("", 'tensorflow.venv = "env"', 'tensorflow.venv = "./env/"', "variant b"),
        (f'python = "{sys.executable}"\nvenv = false', "", "", "the base config"),
    ],
)
def test_a_variant_may_not_install_into_anothers_venv(project, shared, a, b, user):
    project.write("opbuild.toml", PACKAGES.format(shared, a, b))
    text = project.opbuild("status", "--variant", "a", status=2).finding("config-invalid")
    assert f"which {user} uses" in text
    assert "In [variants.a], set tensorflow.venv" in text
    project.opbuild("status", "--variant", "a", "--set", "variants.a.tensorflow.venv=own")


def test_a_variant_may_not_build_anothers_tree_and_the_rest_goes_on(project):
    variants = '[variants.a]\nbuild.cxx11_abi = 0\n[variants.b]\ntensorflow.package = "tensorflow"'
    project.write("opbuild.toml", f'[tensorflow]\nsource = "tree"\n{variants}')
    result = project.opbuild("status", "--all-variants", status=2)
    assert "set tensorflow.source to another tree" in result.finding("config-invalid")
    assert [finding["variant"] for finding in result.document["findings"]][:1] == ["a"]
    assert {step["variant"] for step in result.document["steps"]} == {"b"}


def test_a_lock_keeps_its_format_until_a_variant_is_pinned(tmp_path):
    released = REPOSITORY / "tests/released/tree.lock"
    locks = lockfile.read(released)
    assert lockfile.text(locks) == released.read_text()
    locks["tf2.15"] = Lock(tensorflow={"version": "2.15.1"})
    path = tmp_path / "opbuild.lock"
    path.write_text(lockfile.text(locks))
    assert "format = 3" in path.read_text()
    assert lockfile.read(path) == locks


def test_a_deeply_nested_key_in_a_variant_is_named(project):
    project.write("opbuild.toml", "[variants.a]\nbuild" + ".a" * 990 + " = 1")
    assert "unknown key" in project.opbuild("status", "--variant", "a", status=2).stderr
