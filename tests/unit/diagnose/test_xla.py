import pytest

from opbuild.config.schema import OpTable
from opbuild.diagnose import xla
from opbuild.model.facts import Kernel, Load, Op

OPS = (Op("Blur"), Op("Sharpen"))
ON_GPU = Load(ops=OPS, kernels=(Kernel("Blur", "GPU"), Kernel("Sharpen", "GPU")))


def test_gpu_kernels_draw_one_warning_with_both_cures():
    (finding,) = xla.keras_will_ask(ON_GPU, "2.22.0", "Filters")
    assert not finding.is_error
    assert "Blur and Sharpen" in finding.message
    assert "`xla = true` in [ops.Filters]" in finding.fix
    assert "supports_jit = False" in finding.fix


def test_a_release_without_the_bridge_gets_only_the_other_cure():
    (finding,) = xla.keras_will_ask(ON_GPU, "2.16.2", "Filters")
    assert "xla = true" not in finding.fix
    assert "supports_jit = False" in finding.fix


@pytest.mark.parametrize(
    ("load", "version"),
    [
        (ON_GPU, "2.15.1"),
        (Load(ops=OPS, kernels=(Kernel("Blur", "CPU"),)), "2.22.0"),
        (Load(ops=OPS, kernels=(Kernel("MatMul", "GPU"),)), "2.22.0"),
    ],
    ids=["before Keras 3", "no GPU kernel", "a kernel for a built-in op"],
)
def test_no_warning(load, version):
    assert list(xla.keras_will_ask(load, version, "Filters")) == []


def test_check_ignore_silences_only_the_op_that_it_names():
    load = Load(xla_obstacles={"Blur": "it is odd", "Sharpen": "its input has the type string"})
    table = OpTable(sources=["a.cc"], check_ignore=["Blur:xla-unsupported"])
    (finding,) = xla.of_bridged(load, table)
    assert finding.message == "Sharpen cannot run under XLA, because its input has the type string."
    assert '"Sharpen:xla-unsupported"' in finding.fix


def test_an_unknown_shape_is_first_of_all_a_reason_to_complete_the_shape_function():
    finding = xla.unsupported("Blur", "its shape function does not give the full shape of output y")
    assert finding.fix.startswith("If the size follows from shapes")
    assert "supports_jit = False" in finding.fix


def test_a_bridge_that_does_not_load_is_an_error():
    (finding,) = xla.of_bridged(Load(xla_error="undefined symbol"), OpTable(sources=["a.cc"]))
    assert (finding.is_error, finding.detail) == (True, "undefined symbol")
