"""How a mistake in the config is worded."""

import pytest

from opbuild.config.schema import OpTable

LIST = 'write a list of strings: ["one", "two"]'


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("[build]\ncompiler = 3", 2, "build.compiler cannot be 3: write it as text, in quotes"),
        ('[ops.A]\nsources = "é.cc"', 2, f'ops.A.sources cannot be "é.cc": {LIST}'),
        ("ops.A.sources = {a = 1}", 1, f'ops.A.sources cannot be {{"a": 1}}: {LIST}'),
        ("build.copts = 2020-01-02", 1, f'build.copts cannot be "2020-01-02": {LIST}'),
        (
            '[ops.A]\nsources = ["a.cc", 3]',
            2,
            "ops.A.sources cannot be 3: write it as text, in quotes",
        ),
        ("build.jobs = true", 1, "build.jobs cannot be true: write a whole number, without quotes"),
        ('build.pch = "no"', 1, 'build.pch cannot be "no": write true or false, without quotes'),
        (
            "[build]\njobs = 0",
            2,
            "build.jobs cannot be 0: input should be greater than or equal to 1",
        ),
        ('build.compiler = ""', 1, 'build.compiler cannot be "": it cannot be empty'),
        ("build = 1", 1, "build cannot be 1: it must be a table of keys"),
        ("ops.A = 1", 1, "ops.A cannot be 1: it must be a table of keys"),
        ("ops = 1", 1, "ops cannot be 1: it must contain tables: [ops.NAME]"),
        ("variants = 1", 1, "variants cannot be 1: it must contain tables: [variants.NAME]"),
        ("variants.v.ops = 1", 1, "variants.v.ops cannot be 1: it must be a table of keys"),
        (
            "\n[helpers.1a]",
            2,
            'helpers.1a cannot be "1a": a name is a letter, then letters, digits and _ . > + -',
        ),
    ],
)
def test_a_wrong_value_is_quoted_with_advice(read, refusal, text, line, says):
    finding = refusal(read, text)
    assert (finding.message, finding.fix) == (f"opbuild.toml, line {line}: {says}.", "")


def test_a_quoted_value_is_masked_and_then_cut(read, refusal):
    value = f'"{"x" * 55} https://me:hunter2hunter2@cache/{"y" * 50}"'
    shown = value.replace("me:hunter2hunter2", "***")[:80]
    assert f"cannot be {shown}: write" in refusal(read, f"bazel.flags = {value}").message


def test_a_deeply_nested_value_can_be_quoted(read, refusal):
    text = "build.copts = " + "[" * 390 + "]" * 390
    assert "build.copts cannot be [[[" in refusal(read, text).message


@pytest.mark.parametrize(
    ("key", "fix"),
    [
        ("biuld", "Did you mean build?"),
        ("build.job", "Did you mean jobs?"),
        ("build.JOBS", "Did you mean jobs?"),
        ("ops.A.inclde_dirs", "Did you mean include_dirs?"),
        ("ops.A.source", "Did you mean sources?"),
        ("generate.g.output", "Did you mean outputs?"),
        ("ops.A.include", "Move include under [dist]."),
        ("ops.A.output_dir", "Move output_dir under [build]."),
        ("bazel.ram", "Move ram under [build]."),
        ("jobs", "Move jobs under [build]."),
        ("build.sources", "Move sources under [ops.NAME]."),
        ("ops.A.whatever", f"The keys here are: {', '.join(OpTable.model_fields)}."),
        ("dist.ops", "The keys here are: name, version, backend, include, external, manylinux."),
        ("dist.15", "The keys here are: name, version, backend, include, external, manylinux."),
        ("variants.tf2.15", 'A name with a dot goes in quotes: [variants."tf2.15"].'),
        ("variants.tf2.5a", 'A name with a dot goes in quotes: [variants."tf2.5a"].'),
        ("variants.v.package", "Write tensorflow.package."),
        ("variants.v.defines", "Write ops.NAME.defines."),
        ("variants.v.backend", "Move backend under [dist]."),
    ],
)
def test_an_unknown_key_gets_its_table_or_a_similar_key(read, refusal, key, fix):
    finding = refusal(read, f"# {key} = 1\n{key} = 2")
    assert (finding.message, finding.fix) == (f"opbuild.toml, line 2: unknown key {key}.", fix)


def test_an_unknown_key_is_not_placed_at_a_longer_key_that_contains_it(read, refusal):
    text = '[ops.A]\nsources = ["a.cc"]\n[ops.B]\nsources = ["b.cc"]\nsource = []'
    assert refusal(read, text).message == "opbuild.toml, line 5: unknown key ops.B.source."
