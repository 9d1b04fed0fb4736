"""The advice for a name that selects no op."""

import pytest

SCALE = "[ops.Scale]\nbuiltin = true\n"


@pytest.mark.parametrize(
    ("config", "name", "advice"),
    [
        (SCALE, "Nope", "Known names: Scale.\nGive one of the known names, or no name"),
        (SCALE, "Scael", "Did you mean Scale?"),
        ("", "Nope", "Known names: none.\nAdd an [ops.NAME] table."),
    ],
    ids=["unknown", "misspelt", "no ops"],
)
def test_a_new_table_is_advised_only_if_the_config_has_no_ops(project, config, name, advice):
    project.write("opbuild.toml", config)
    assert advice in project.opbuild("bench", name, status=2).finding("config-invalid")
