"""Where a project's config is."""

from pathlib import Path

from opbuild.config.location import STATE_FOLDER, named_config, nearest_config


def test_a_folder_selects_the_config_inside_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert named_config(tmp_path) == named_config("~") == tmp_path / "opbuild.toml"
    assert named_config("~/absent.toml") == tmp_path / "absent.toml"
    assert named_config("absent") == Path("absent")


def test_the_nearest_file_in_or_above_the_current_folder_is_found(tmp_path, monkeypatch):
    (tmp_path / "a/b/opbuild.toml").mkdir(parents=True)
    (tmp_path / "a/b/c").mkdir()
    monkeypatch.chdir(tmp_path / "a/b/c")
    assert nearest_config() is None
    for folder in (".", "a", "a/b/c"):
        (tmp_path / folder / "opbuild.toml").touch()
        assert nearest_config() == tmp_path / folder / "opbuild.toml"


def test_the_state_folder_has_the_name_that_users_tell_git_to_ignore():
    assert STATE_FOLDER == ".opbuild"
