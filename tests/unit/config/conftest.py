from pathlib import Path

import pytest

from opbuild.config.load import ConfigOrigin, Options, apply
from opbuild.config.toml_file import Document
from opbuild.model import Code, Failure


@pytest.fixture(scope="session")
def read():
    """Return a function that makes a config from the text of opbuild.toml and values of --set."""

    def run(text, *assignments, **options):
        document = Document(Path("opbuild.toml"), text)
        options = Options(assignments=assignments, **options)
        return apply(document.parse(), ConfigOrigin(document), options)

    return run


@pytest.fixture(scope="session")
def refusal():
    """Return a function that makes a call, and returns the one config error that it raises."""

    def run(function, *arguments, **keywords):
        with pytest.raises(Failure) as caught:
            function(*arguments, **keywords)
        (finding,) = caught.value.findings
        assert finding.code is Code.CONFIG_INVALID
        return finding

    return run
