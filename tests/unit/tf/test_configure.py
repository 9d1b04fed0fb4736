"""What .tf_configure.bazelrc says, and whether opbuild or the user owns it."""

import pytest

from opbuild.engine.world import World
from opbuild.tf import configure
from opbuild.tf.tree import SourceTree

RC = """\
build --action_env PYTHON_BIN_PATH="/old/python"
build --action_env PYTHON_BIN_PATH="/my env/python"
build --repo_env=CLANG_CUDA_COMPILER_PATH=/bin/clang
build --config=cuda_clang
build:opt --copt=-O2
"""


def configure_rc(folder, text=None):
    if text is not None:
        (folder / ".tf_configure.bazelrc").write_text(text)
    return configure.ConfigureRc(SourceTree(folder, World(folder)))


def test_a_file_is_the_users_unless_it_is_absent_or_signed_and_unchanged(tmp_path):
    assert not configure_rc(tmp_path).is_users
    signed = configure_rc(tmp_path, RC).signed_text()
    assert signed.startswith(RC)
    assert not configure_rc(tmp_path, signed).is_users
    for text in ("", RC, signed.replace("-O2", "-O3"), signed + "build --mine\n"):
        assert configure_rc(tmp_path, text).is_users


@pytest.mark.parametrize(
    ("setting", "if_absent", "if_users"),
    [(None, True, False), (True, True, True), (False, False, False)],
)
def test_the_users_file_is_replaced_only_on_request(tmp_path, setting, if_absent, if_users):
    assert configure_rc(tmp_path).is_replaced(setting) == if_absent
    assert configure_rc(tmp_path, RC).is_replaced(setting) == if_users


def test_the_last_value_of_each_setting_is_read(tmp_path):
    rc = configure_rc(tmp_path, RC)
    assert (rc.python, rc.clang) == ("/my env/python", "/bin/clang")
    assert (rc.cuda_line, rc.is_complete) == ("build --config=cuda_clang", True)


def test_comments_other_configs_and_the_trees_own_rc_file_set_nothing(tmp_path):
    (tmp_path / ".bazelrc").write_text(RC)
    text = "# build --config=cuda\nbuild:gpu --config=cuda\nbuild --action_env TF_NEED_CUDA=0"
    rc = configure_rc(tmp_path, text)
    assert (rc.python, rc.clang, rc.cuda_line, rc.is_complete) == ("", "", "", False)


def test_only_variables_that_configure_reads_are_ambient_settings():
    settings = ["TF_NEED_CUDA", "HERMETIC_PYTHON_VERSION", "PYTHONPATH", "CC"]
    others = ["PATH", "CCACHE_DIR", "MY_TF_DIR"]
    assert list(filter(configure.is_ambient_setting, settings + others)) == settings


@pytest.mark.parametrize("flag", ["action_env", "host_action_env", "repo_env", "define"])
def test_the_python_is_found_in_any_flag_that_assigns(tmp_path, flag):
    assert configure_rc(tmp_path, f"build --{flag} PYTHON_BIN_PATH=/py\n").python == "/py"
