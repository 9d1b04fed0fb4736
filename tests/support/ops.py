"""C++ for small ops."""

PRELUDE = """\
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
using namespace tensorflow;
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
namespace {
Status SameShape(shape_inference::InferenceContext* c) {
  c->set_output(0, c->input(0));
  return Status();
}
}
"""


def definition(name, spec='.Input("x: float").Output("y: float")', shape=True):
    return f'REGISTER_OP("{name}"){spec}{".SetShapeFn(SameShape)" if shape else ""};\n'


def kernel_class(factor="2"):
    """`Scale`, which multiplies a float tensor by a C++ expression."""
    return f"""namespace {{
struct Scale : OpKernel {{
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* c) override {{
    Tensor* y;
    OP_REQUIRES_OK(c, c->allocate_output(0, c->input(0).shape(), &y));
    for (int i = 0; i < y->NumElements(); ++i)
      y->flat<float>()(i) = c->input(0).flat<float>()(i) * ({factor});
  }}
}};
}}
"""


def kernel(name, spec=".Device(DEVICE_CPU)"):
    return f'REGISTER_KERNEL_BUILDER(Name("{name}"){spec}, Scale);\n'


def scale_op(name, factor="2", before=""):
    """A whole, healthy op."""
    return PRELUDE + before + definition(name) + kernel_class(factor) + kernel(name)
