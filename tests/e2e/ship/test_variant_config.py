"""[variants.NAME]: how the commands refuse one. Nothing is built."""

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


def test_a_mistake_in_a_variant_that_is_not_chosen_is_named(project):
    project.write("opbuild.toml", f"{BASE}[variants.v]\nbuild.jobs = 0")
    text = project.opbuild("status", status=2).finding("config-invalid")
    assert "line 11: build.jobs cannot be 0" in text


def test_an_unknown_variant_is_named_with_the_nearest(project):
    project.write("opbuild.toml", f"{BASE}[variants.tf215]")
    result = project.opbuild("all", "--variant", "tf25", status=2)
    assert "Did you mean tf215?" in result.finding("config-invalid")


def test_run_takes_one_variant(project):
    project.write("opbuild.toml", PACKAGES.format("", "", ""))
    done = project.plain("run", "--all-variants", "true")
    assert (done.returncode, "takes one variant" in done.stderr) == (2, True)


def test_a_variant_may_not_install_into_anothers_venv(project):
    project.write("opbuild.toml", PACKAGES.format('venv = "env"', "", 'tensorflow.venv = "b"'))
    text = project.opbuild("status", "--variant", "a", status=2).finding("config-invalid")
    assert "which the base config uses" in text
    assert "In [variants.a], set tensorflow.venv" in text
    project.opbuild("status", "--variant", "a", "--set", "variants.a.tensorflow.venv=own")


def test_a_variant_may_not_build_anothers_tree_and_the_rest_goes_on(project):
    variants = '[variants.a]\nbuild.cxx11_abi = 0\n[variants.b]\ntensorflow.package = "tensorflow"'
    project.write("opbuild.toml", f'[tensorflow]\nsource = "tree"\n{variants}')
    result = project.opbuild("status", "--all-variants", status=2)
    assert "set tensorflow.source to another tree" in result.finding("config-invalid")
    assert [finding["variant"] for finding in result.document["findings"]][:1] == ["a"]
    assert {step["variant"] for step in result.document["steps"]} == {"b"}


def test_a_deeply_nested_key_in_a_variant_is_named(project):
    project.write("opbuild.toml", "[variants.a]\nbuild" + ".a" * 990 + " = 1")
    assert "unknown key" in project.opbuild("status", "--variant", "a", status=2).stderr


def test_a_variant_named_profiling_still_opens_and_excludes_only_that_profile(project):
    project.write("opbuild.toml", f"{PACKAGES.format('', '', '')}[variants.profiling]")
    project.opbuild("status", "--variant", "profiling")
    result = project.opbuild("status", "--profile", "profiling", status=2)
    assert "Rename the variant" in result.finding("config-invalid")
    project.edit("opbuild.toml", "variants.profiling", "variants.other")
    project.opbuild("status", "--profile", "profiling")
