from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from opbuild.diagnose import install
from opbuild.diagnose.linkage import explain
from opbuild.engine.api import World
from opbuild.model import Code, Finding, Interpreter
from opbuild.tf.tree import SourceTree
from opbuild.tools.python.pip import Distribution
from support.facts import PYTHON, error, linkage, symbol, tensorflow, warning

ABI = "-D_GLIBCXX_USE_CXX11_ABI"


def test_a_python_needs_exactly_one_tensorflow():
    python = Interpreter(PYTHON, Path("/base"), (3, 11, 0), (), Path(), Path("/tf"), Path())
    assert install.tensorflow_absent(python) == error("tensorflow-broken", str(PYTHON), "--python")
    owners = [Distribution(name, "2.5", Path()) for name in ("tensorflow", "tf-nightly")]
    texts = ("tf-nightly 2.5 ... /tf", f"{PYTHON} -m pip uninstall -y tensorflow tf-nightly`")
    assert install.tensorflow_installed_twice(python, owners) == error("tensorflow-broken", *texts)


@pytest.mark.parametrize(("wrong", "right"), [(0, 1), (1, 0)])
def test_the_abi_in_the_config_must_be_tensorflows(wrong, right):
    installed = tensorflow(cxx11_abi=right)
    message = f"{wrong}, ... 2.15.1 ... {right}."
    expected = error("abi-mismatch", message, f"cxx11_abi = {right}")
    assert list(install.abi_contradiction(wrong, installed)) == [expected]
    for configured in (None, right):
        assert list(install.abi_contradiction(configured, installed)) == []

    flags = [f"--cxxopt={ABI}={right}", f"--cxxopt={ABI}={wrong}"]
    expected = warning("abi-mismatch", message, "bazel.flags")
    assert list(install.flag_contradicts_abi(flags, installed)) == [expected]
    for harmless in (flags[::-1], ["-s"]):
        assert list(install.flag_contradicts_abi(harmless, installed)) == []


def test_only_the_fix_for_the_other_abi_is_reworded_for_bazel():
    other_abi = explain(linkage(symbol("f()", "f[abi:cxx11]()")), tensorflow())
    expected = error("abi-mismatch", other_abi.message, "bazel.flags ... copts")
    assert install.with_fix_for_bazel(other_abi) == expected
    debug_mode = explain(linkage(imports=["_ZNSt7__debug6vector"]), tensorflow())
    for finding in (debug_mode, Finding(Code.BUILD_FAILED, "Failed.", other_abi.fix)):
        assert install.with_fix_for_bazel(finding) == finding


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("2.14.3", error("tensorflow-mismatch", "/w ... 2.14.3 ... 2.15.1", "2.14 ( ... 2.15.1")),
        ("1.15.1", error("tensorflow-mismatch")),
        ("2.15.0", None),
        (None, None),
    ],
)
def test_a_tree_may_differ_from_the_install_only_in_its_patch_number(version, expected):
    assert install.tree_mismatch(SimpleNamespace(root="/w", version=version), "2.15.1") == expected


def test_a_toolkit_must_have_the_wheels_major_version():
    expected = error("cuda-mismatch", "12.6 ... 11.8", "CUDA 11 toolkit ... cuda.allow_mismatch")
    assert install.toolkit_mismatch("12.6", "11.8", False) == expected
    for wheel, allowed in [("11.8", True), ("12.2.1", False), (None, False)]:
        assert install.toolkit_mismatch("12.6", wheel, allowed) is None


def test_a_crash_is_blamed_on_a_tree_only_if_its_headers_differ(tmp_path):
    tree = SourceTree(tmp_path / "tree", World(tmp_path))
    facts = replace(tensorflow(), include_dir=tmp_path / "include")
    crash, other = Finding(Code.LOAD_CRASH, "It crashed."), Finding(Code.SYMBOL_UNDEFINED, "No f.")
    for folder in (tree.root, facts.include_dir):
        assert install.with_header_mismatch(crash, tree, facts) == crash
        header = folder / "tensorflow/core/framework/op_def_builder.h"
        header.parent.mkdir(parents=True)
        header.write_text("class OpDefBuilder;")
    assert install.with_header_mismatch(crash, tree, facts) == crash
    header.write_text("class OpDefBuilder {};")
    expected = error("load-crash", "It crashed. ... op_def_builder.h", f"tag v{facts.version}")
    assert install.with_header_mismatch(crash, tree, facts) == expected
    assert install.with_header_mismatch(other, tree, facts) == other
