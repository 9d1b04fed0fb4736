// Two ops with an XLA kernel of their own, for TensorFlow 2.22. The library's table needs:
//
//   include_dirs = [
//     "{tf_include}/external/highwayhash",
//     "{tf_include}/external/farmhash_archive/src",
//   ]
//   linkopts = ["-l:libtensorflow_cc.so.2"]
#include "corpus.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "xla/hlo/builder/xla_builder.h"

struct MultipliesKernel : XlaOpKernel {
  using XlaOpKernel::XlaOpKernel;
  void Compile(XlaOpKernelContext* c) override { c->SetOutput(0, c->Input(0) * c->Input(0)); }
};
ELEMENTWISE(CompiledSquare, x * x)
REGISTER_XLA_OP(Name("CompiledSquare"), MultipliesKernel);

// result-differs: the XLA kernel gives x + x, and the ordinary kernel x * x.
struct AddsKernel : XlaOpKernel {
  using XlaOpKernel::XlaOpKernel;
  void Compile(XlaOpKernelContext* c) override { c->SetOutput(0, c->Input(0) + c->Input(0)); }
};
ELEMENTWISE(CompiledAsSum, x * x)
REGISTER_XLA_OP(Name("CompiledAsSum"), AddsKernel);
