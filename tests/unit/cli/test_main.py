"""How a mistake on the command line is reported."""


def test_a_wrong_choice_is_reported_without_pydantics_prefix(project):
    text = project.opbuild("op", "--profile", "nope", status=2).finding("config-invalid")
    assert "'--profile': 'nope' is not one of 'release', " in text
    assert text.endswith("See `opbuild op --help`.")
