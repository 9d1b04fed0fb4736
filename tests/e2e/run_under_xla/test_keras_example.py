"""examples/ripple: an op in a Keras layer, from an installed wheel with the project deleted."""

import os
import re
import shutil

import pytest

from support import corpus, two_tensorflows
from support.bridge import EXAMPLE, bridged_project, copy_example
from support.toolbox import NEW, call

pytestmark = [pytest.mark.tensorflow, pytest.mark.full, pytest.mark.xdist_group("ripple")]


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """The result of `check`, and a folder in which the wheel is installed."""
    base = tmp_path_factory.mktemp("ripple")
    project = bridged_project(base)
    copy_example(project)
    checked = project.opbuild("check", "--strict")
    wheel = two_tensorflows.wheel_of(project.opbuild("dist", "--strict"))
    two_tensorflows.install(wheel, NEW, base / "site")
    shutil.rmtree(project.root)
    shutil.copy(EXAMPLE / "train.py", base)
    return checked, base


def train(base, *options):
    """Return whether the model used XLA, and its loss."""
    env = os.environ | {"PYTHONPATH": str(base / "site")}
    printed = call(NEW.python, "train.py", *options, cwd=base, env=env)
    xla, loss = re.fullmatch(r"xla: (\w+), loss: (\S+)\n", printed).groups()
    return xla == "True", float(loss)


def test_check_proves_the_gradient_the_values_and_xla(shipped):
    checked = corpus.checked_by_op(shipped[0])
    assert {"gradient", "values", "types", "xla"} <= set(checked["Ripple"])
    assert "xla" in checked["RippleGrad"]


@pytest.mark.parametrize(
    ("policy", "tolerance"), [("float32", 1e-3), ("mixed_float16", 0.1), ("mixed_bfloat16", 0.2)]
)
def test_it_trains_to_the_same_loss_with_and_without_xla(shipped, policy, tolerance):
    _, base = shipped
    used_xla, loss = train(base, "--policy", policy)
    assert not used_xla
    assert loss < 1  # The data's variance is 4.
    assert train(base, "--policy", policy, "--xla") == (True, pytest.approx(loss, rel=tolerance))


def test_a_saved_model_loads_in_a_new_process(shipped):
    _, base = shipped
    trained = train(base, "--xla", "--policy", "mixed_float16", "--save", "model.keras")
    assert train(base, "--load", "model.keras") == trained
