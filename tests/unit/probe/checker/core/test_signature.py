from opbuild.probe.checker.core.signature import Argument, Attribute, Kernel
from support.fake_ops import signature

TYPED = signature("x: T -> y: T", T=("int32", "float16", "float32"))


def names(overloads):
    return [str(overload) for overload in overloads]


def test_each_kernel_on_an_available_device_is_covered_and_float32_on_the_cpu_comes_first():
    kernels = [Kernel("GPU", {"T": ["float16"]}), Kernel("CPU", {"T": ["int32", "float32"]})]
    op = TYPED._replace(kernels=kernels)
    on_the_cpu = ["CPU, T=float32", "CPU, T=int32"]
    assert names(op.overloads(["CPU"])) == on_the_cpu
    assert names(op.overloads(["GPU", "CPU"])) == [*on_the_cpu, "GPU, T=float16"]


def test_a_kernel_for_a_dtype_that_cannot_be_generated_is_named_and_not_called():
    kernel = Kernel("CPU", {"T": ["qint8"]})
    op = signature("x: T -> y: T", T=())._replace(kernels=[kernel])
    assert op.overloads(["CPU"]) == []
    assert op.unusable_dtypes(kernel) == ["qint8"]


def test_an_argument_that_cannot_be_supplied_is_an_obstacle():
    reference = signature()._replace(inputs=[Argument("v", "float32", is_reference=True)])
    assert reference.obstacle() == "v, a reference"
    assert signature("x: qint8 ->").obstacle() == "x, a qint8 tensor"
    assert signature(f=Attribute("f", "func")).obstacle() == "f, an attribute of type func"
    assert signature("table: resource ->", f=Attribute("f", "func", False, True)).obstacle() == ""


def test_the_first_call_keeps_defaults_and_minimums_and_passes_no_inferred_attribute():
    length, depth = Attribute("N", "int", minimum=3), Attribute("depth", "int", minimum=4)
    op = signature("xs: N * T -> y: T", T=("float32",), N=length, depth=depth, rate=0.25)
    call = op.first_call({"T": "float32"})
    assert call.attributes == {"depth": 4, "rate": 0.25}
    assert [call.label(at) for at in range(len(call.tensors))] == ["xs[0]", "xs[1]", "xs[2]"]
    assert len({each.values for each in call.tensors}) == 3


def test_a_call_keeps_its_elements_in_another_dtype_only_if_they_fit():
    call = TYPED.first_call({"T": "float32"})

    def as_half(*elements):
        converted = TYPED.converted(call.changed([0], values=elements), {"T": "float16"})
        assert TYPED.types_of(converted) == {"T": "float16"}
        return converted.tensors[0].values

    assert as_half(3.5) == (3.5,)
    assert max(as_half(1e6)) < 65504
