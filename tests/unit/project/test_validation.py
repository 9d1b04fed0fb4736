"""The config checks that need the file system, or that compare several keys."""

import sys

import pytest

from opbuild.config.load import Options
from opbuild.model import Code, Failure
from opbuild.model.report import Report
from opbuild.project.validation import validate, validate_variant
from opbuild.workflows.doctor import ExaminedPython
from opbuild.workflows.passthrough import run_command
from opbuild.workflows.request import Request

FILES = {"a.cc": "", "tree/WORKSPACE": "", "tree/tensorflow/tools/pip_package/BUILD": ""}
OP = '[ops.A]\nsources = ["a.cc"]\n'
TREE = 'tensorflow.source = "tree"\n'
PACKAGES = '[tensorflow]\npackage = "tensorflow"\n{}\n[variants.a]\n{}\n[variants.b]\n{}\n'


def generator(name, output, *inputs):
    return f'[generate.{name}]\ncommand = ["gen"]\noutputs = ["{output}"]\ninputs = {[*inputs]}\n'


CYCLE = generator("g", "g.h", "h.h") + generator("h", "h.h", "g.h")


def refusal(check, *arguments):
    """Return the message and the fix of the one config error that a check raises."""
    with pytest.raises(Failure) as caught:
        check(*arguments)
    (finding,) = caught.value.findings
    assert finding.code is Code.CONFIG_INVALID
    return f"{finding.message} {finding.fix}"


@pytest.mark.parametrize(
    ("config", "says"),
    [
        (f"{TREE}cuda.enabled = true", "line 2: a CUDA build of a tree needs cuda.compute_cap"),
        ('tensorflow.source = "."', "is not a TensorFlow source tree: it has no WORKSPACE"),
        ('tensorflow = {package = "x", venv = "."}', "is not empty, and is not a working venv"),
        (f'{OP}uses = ["utils"]\n[helpers.util]', "no helper named utils. Did you mean util?"),
        (f'{OP}uses = ["util"]', "Add a [helpers.util] table."),
        ('helpers = {a.uses = ["b"], b.uses = ["c"], c.uses = ["a"]}', "a cycle: a, b, c, a."),
        (f'{OP}gradient = "absent.py"', "absent.py. Correct the path in `gradient`."),
        (f'{OP}examples = "absent.py"', "absent.py. Correct the path in `examples`."),
        ('ops.B.target = "//a:b.so"', "there is no workspace to build the target in"),
        ('ops.B = {target = "//a:b.so", workspace = "."}', "is not a Bazel workspace"),
        (f'{OP}output = "/"', "/ cannot be the library's path"),
        (f'{OP}module = "pkg.a"', "Create pkg/__init__.py"),
        (f'{OP}[ops.a]\nsources = ["a.cc"]', "a.py. Set `module` for one of the two"),
        (f'{OP}[ops.B]\nsources = ["a.cc"]\noutput = "build/A.so"', "A.so. Set `output` for one"),
        (OP + generator("g", "build/A.so"), "[generate.g]: [ops.A] also writes"),
        (generator("g", "a.h") + generator("h", "a.h"), "[generate.h]: [generate.g] also writes"),
        (CYCLE, "the generators read each other's outputs in a cycle: g, h, g."),
        (
            f'{OP}libs = ["build/B.so"]\n[ops.B]\nsources = ["a.cc"]\nlibs = ["build/A.so"]',
            "the libraries link against each other in a cycle: A, B, A.",
        ),
    ],
)
def test_a_config_that_cannot_be_built_is_refused(opened, config, says):
    variants = opened(config, FILES if TREE in config else {})
    assert says in refusal(validate, variants.only, variants.state.world)


@pytest.mark.parametrize(
    "config",
    [
        f'{TREE}cuda = {{enabled = true, compute_capabilities = ["8.0"]}}\nops.B.target = "//a"',
        'tensorflow = {source = "not-cloned-yet", git = "tree"}',
        'cuda.enabled = true\nops.B = {target = "//a", workspace = "tree"}',
        f'{OP}gradient = "made.py"\n' + generator("g", "made.py") + generator("h", "h", "made.py"),
    ],
)
def test_a_config_that_can_be_built_passes(opened, config):
    variants = opened(config, FILES)
    validate(variants.only, variants.state.world)


def test_doctor_refuses_a_cycle_of_generators_before_it_makes_a_plan(opened, tmp_path):
    variants = opened(CYCLE)
    variants.only.python.base = None  # Otherwise a Python would be started, to describe itself.
    request = Request(Options(tmp_path), print, Report())
    assert "cycle: g, h, g." in refusal(ExaminedPython.of, variants.only, variants.state, request)


def test_run_makes_no_plan_of_a_cycle_of_generators_and_still_runs_its_command(opened, tmp_path):
    opened(f'tensorflow.package = "tensorflow"\n{CYCLE}', {"env/pyvenv.cfg": ""})
    (tmp_path / "env/bin").mkdir()
    (tmp_path / "env/bin/python").symlink_to(sys.executable)
    request = Request(Options(tmp_path, assignments=["tensorflow.venv=env"]), print, Report())
    assert list(run_command(request, ["true"]).argv) == ["true"]


@pytest.mark.parametrize(
    ("shared", "a", "b", "user"),
    [
        ('venv = "env"', "", 'tensorflow.venv = "b"', "the base config"),
        ("", 'tensorflow.venv = "env"', 'tensorflow.venv = "./env/"', "variant b"),
        (f'python = "{sys.executable}"\nvenv = false', "", "", "the base config"),
    ],
    ids=["the base's venv", "another variant's venv", "no venv"],
)
def test_a_variant_may_not_install_into_anothers_venv(opened, shared, a, b, user):
    config = PACKAGES.format(shared, a, b)
    variants = opened(config, variants=["a"])
    text = refusal(validate_variant, variants.only, variants.others)
    assert f"which {user} uses. In [variants.a], set tensorflow.venv" in text

    variants = opened(config, variants=["a"], assignments=["variants.a.tensorflow.venv=own"])
    validate_variant(variants.only, variants.others)


def test_a_variant_may_not_build_the_tree_of_the_base_config(opened):
    variants = opened(f'{TREE}[variants."tf2.15"]', variants=["tf2.15"])
    text = refusal(validate_variant, variants.only, variants.others)
    assert 'In [variants."tf2.15"], set tensorflow.source to another tree' in text
    validate_variant(variants.plain, variants.chosen)
