import pytest

from opbuild.config.load import Options
from opbuild.model import credentials
from opbuild.project.variants import open_variants


@pytest.fixture(autouse=True)
def forget_credentials(monkeypatch):
    """Opening a project remembers its secrets. Keep them from being masked in a later test."""
    monkeypatch.setattr(credentials, "_remembered", [])


@pytest.fixture
def opened(tmp_path):
    """Return a function that writes a config and other files, and opens the project."""

    def run(config, files=None, **options):
        for name, text in {"opbuild.toml": config, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return open_variants(Options(tmp_path, **options))

    return run
