"""`check` on a second device, and on ops that take a resource. XLA_CPU replaces a GPU."""

import pytest

from support import corpus
from support.toolbox import OLD

pytestmark = [pytest.mark.tensorflow, pytest.mark.full]

TWO_DEVICES = """
void Triple(Context* c) {
  OUTPUT(float, y, 0, Shape(c, 0));
  y = 3 * Flat<float>(c, 0);
}
#define ON_XLA(op) Name(#op).Device("XLA_CPU").HostMemory("x").HostMemory("y")
ELEMENTWISE(Same, 3 * x)
REGISTER_KERNEL_BUILDER(ON_XLA(Same), Kernel<Triple>);
ELEMENTWISE(Other, 2 * x)
REGISTER_KERNEL_BUILDER(ON_XLA(Other), Kernel<Triple>);
void Forward(Context* c) { c->set_output(0, c->input(0)); }
REGISTER_OP("NotOnTheCpu").Input("x: T").Output("y: T").Attr("T: {float, double}")
    .SetShapeFn(UnchangedShape);
TYPED_KERNEL(NotOnTheCpu, double, Forward);
REGISTER_KERNEL_BUILDER(ON_XLA(NotOnTheCpu).TypeConstraint<float>("T"), Kernel<Forward>);

// These two return the errors that CUDA would.
void WithoutImage(Context* c) {
  c->SetStatus(errors::Internal("no kernel image is available for execution on the device"));
}
ELEMENTWISE(NoImage, 3 * x)
REGISTER_KERNEL_BUILDER(ON_XLA(NoImage), Kernel<WithoutImage>);
void WithIllegalAddress(Context* c) {
  c->SetStatus(errors::Internal("an illegal memory access was encountered"));
}
ELEMENTWISE(IllegalAddress, 3 * x)
REGISTER_KERNEL_BUILDER(ON_XLA(IllegalAddress), Kernel<WithIllegalAddress>);
"""


def declare_for_two_devices(project, header, source):
    project.env["TF_XLA_FLAGS"] = "--tf_xla_enable_xla_devices"
    project.write("two.cc", f'#include "{corpus.FOLDER}/{header}"\n{source}')
    project.configure(OLD, '[ops.Two]\nsources = ["two.cc"]\n')


def test_another_device_is_compared_with_the_cpu_and_its_failures_are_told_apart(project):
    declare_for_two_devices(project, "corpus.h", TWO_DEVICES)
    result = project.opbuild("check", status=4)
    checked, errors = corpus.checked_by_op(result), corpus.errors_by_op(result)
    assert "devices" in checked["Same"]
    assert "devices" not in checked["NotOnTheCpu"]
    assert set(errors) == {"Other", "IllegalAddress"}
    assert "of Other is 1.82 on the CPU, and 2.73 on the XLA_CPU" in errors["Other"][0]["message"]
    corpus.run_script(project, errors["Other"][0])
    assert "illegal memory access" in result.finding("call-crash", "IllegalAddress")
    unavailable = result.finding("device-unavailable")
    assert "NoImage cannot run here" in unavailable
    assert "cuda.compute_capabilities" in unavailable
    assert "shapes" in checked["NoImage"]


RARE_INPUTS = """
void Double(Context* c) {
  OUTPUT(float, y, 0, Shape(c, 0));
  y = 2 * Flat<float>(c, 0);
}
void WrongForOneSize(Context* c) {
  REQUIRE(Flat<float>(c, 0).size() != 41, "this size is not supported");
  Double(c);
  if (c->input(0).NumElements() == 43) c->mutable_output(0)->flat<float>()(0) += 1;
}
void WrongForImages(Context* c) {
  Double(c);
  if (Rank(c, 0) == 4) c->mutable_output(0)->flat<float>() = Flat<float>(c, 0);
}
#define ON_XLA(op) Name(#op).Device("XLA_CPU").HostMemory("x").HostMemory("y")
ELEMENTWISE(ForOneSize, 2 * x)
REGISTER_KERNEL_BUILDER(ON_XLA(ForOneSize), Kernel<WrongForOneSize>);
ELEMENTWISE(ForImages, 2 * x)
REGISTER_KERNEL_BUILDER(ON_XLA(ForImages), Kernel<WrongForImages>);
"""
SIZES = 'def examples():\n    return {"ForOneSize": [{"x": [1.0] * n} for n in (3, 41, 43)]}\n'


def test_another_device_gets_every_example_and_rank(project):
    declare_for_two_devices(project, "corpus.h", RARE_INPUTS)
    project.write("sizes.py", SIZES)
    result = project.opbuild("check", "--set", "ops.Two.examples=sizes.py", status=3)
    errors = corpus.errors_by_op(result)
    codes = {op: [each["code"] for each in found] for op, found in errors.items()}
    assert codes == {"ForOneSize": ["result-differs"], "ForImages": ["result-differs"]}
    left_out = corpus.not_checked_by_op(result)["ForOneSize"]["examples"]
    assert "number 2 on XLA_CPU" in left_out and "this size is not supported" in left_out


RESOURCES_ON_TWO_DEVICES = """
// As with a GPU, TensorFlow prefers the second device.
#define ON_XLA(op) Name(#op).Device("XLA_CPU").Priority(1).HostMemory("handle")
template <int kKind> struct Number : Locked { float value; };
template <int kKind> void Store(Context* c) {
  REQUIRE(Rank(c, 0) == 0, "x must be a scalar");
  Open<Number<kKind>>(c, UniqueName(c->op_kernel()), [&](auto& number) {
    number.value = Flat<float>(c, 0)(0);
  });
}
template <int kKind, int kFactor> void Fetch(Context* c) {
  RESOURCE(Number<kKind>, number);
  OUTPUT(float, y, 0, {});
  y(0) = kFactor * number->value;
}
#define STORE(op, kind) \\
  REGISTER_OP(#op).Input("x: float").Output("handle: resource").SetIsStateful() \\
      .SetShapeFn(ScalarShape); \\
  CPU_KERNEL(op, Kernel<Store<kind>>)
#define FETCH(op, kind, factor) \\
  REGISTER_OP(#op).Input("handle: resource").Output("y: float").SetShapeFn(ScalarShape); \\
  CPU_KERNEL(op, Kernel<Fetch<kind, 1>>); \\
  REGISTER_KERNEL_BUILDER(ON_XLA(op).HostMemory("y"), Kernel<Fetch<kind, factor>>)
STORE(Anywhere, 0);
REGISTER_KERNEL_BUILDER(ON_XLA(Anywhere).HostMemory("x"), Kernel<Store<0>>);
FETCH(AnywhereSame, 0, 1);
FETCH(AnywhereOther, 0, 2);
REGISTER_OP("AnywhereSeeded").Input("handle: resource").Output("y: float").Attr("seed: int = 0")
    .SetShapeFn(ScalarShape);
CPU_KERNEL(AnywhereSeeded, Kernel<Fetch<0, 1>>);
REGISTER_KERNEL_BUILDER(ON_XLA(AnywhereSeeded).HostMemory("y"), Kernel<Fetch<0, 2>>);
STORE(OnTheCpu, 1);
FETCH(OnTheCpuOther, 1, 2);
"""


def test_an_op_with_a_resource_is_checked_on_the_device_where_the_resource_is(project):
    declare_for_two_devices(project, "training.h", RESOURCES_ON_TWO_DEVICES)
    result = project.opbuild("check", status=3)
    checked, errors = corpus.checked_by_op(result), corpus.errors_by_op(result)
    assert "devices" in checked["AnywhereSame"]
    assert set(errors) == {"AnywhereOther"}
    corpus.run_script(project, errors["AnywhereOther"][0])
    assert "devices" not in checked["OnTheCpuOther"]
    assert "the op that makes the resource" in result.finding("op-unchecked", "OnTheCpuOther")
    assert "random numbers" in corpus.not_checked_by_op(result)["AnywhereSeeded"]["devices"]

    kernel = 'REGISTER_KERNEL_BUILDER(ON_XLA(OnTheCpu).HostMemory("x"), Kernel<Store<1>>);\n'
    project.edit("two.cc", "FETCH(OnTheCpuOther", f"{kernel}FETCH(OnTheCpuOther")
    assert "OnTheCpuOther" in corpus.errors_by_op(project.opbuild("check", status=3))


FRONT_OF_A_QUEUE = """
REGISTER_OP("QueueNew").Output("queue: resource").Attr("capacity: int = 8").SetIsStateful()
    .SetShapeFn(ScalarShape);
CPU_KERNEL(QueueNew, Kernel<OpenQueue>);
REGISTER_OP("QueuePut").Input("queue: resource").Input("x: float").SetIsStateful()
    .SetShapeFn(NoOutputs);
KERNEL(QueuePut) {
  RESOURCE(Queue, queue);
  Lock held(queue->lock);
  queue->items = {1};
}
REGISTER_OP("QueueFront").Input("queue: resource").Output("y: float").SetIsStateful()
    .SetShapeFn(ScalarShape);
KERNEL(QueueFront) {
  RESOURCE(Queue, queue);
  OUTPUT(float, y, 0, {});
  Lock held(queue->lock);
  CHECK(!queue->items.empty());
  y(0) = queue->items.front();
}
"""


def test_a_crash_on_a_resource_that_was_never_written_is_found(project):
    project.write("queue.cc", f'#include "{corpus.FOLDER}/training.h"\n{FRONT_OF_A_QUEUE}')
    project.configure(OLD, '[ops.Queues]\nsources = ["queue.cc"]\n')
    ((op, (finding,)),) = corpus.errors_by_op(project.opbuild("check", status=3)).items()
    assert (op, finding["code"]) == ("QueueFront", "call-crash")
    corpus.run_script(project, finding)
