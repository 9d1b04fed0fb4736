// GPU kernels without a fault. None may draw a finding.
#include "gpu.h"

template <typename T>
void TwiceOnGpu(Context* c) {
  auto x = Flat<T>(c, 0);
  OUTPUT(T, y, 0, Shape(c, 0));
  if (x.size()) Twice<<<BlocksFor(x.size()), kThreads, 0, StreamOf(c)>>>(x.size(), x.data(), y.data());
}

ELEMENTWISE(Doubled, 2 * x)
GPU_KERNEL(Doubled) { TwiceOnGpu<float>(c); }

// It has no CPU kernel, and three types.
REGISTER_OP("OnlyOnGpu").Attr("T: {float, half, bfloat16}").Input("x: T").Output("y: T")
    .SetShapeFn(UnchangedShape);
#define ONLY_ON_GPU(T) \
  REGISTER_KERNEL_BUILDER(Name("OnlyOnGpu").Device(DEVICE_GPU).TypeConstraint<T>("T"), Kernel<TwiceOnGpu<T>>)
ONLY_ON_GPU(float);
ONLY_ON_GPU(Eigen::half);
ONLY_ON_GPU(bfloat16);

// It has no GPU kernel.
ELEMENTWISE(OnlyOnCpu, 2 * x)

// The order of its additions differs from call to call.
SUM(AtomicSum)
GPU_KERNEL(AtomicSum) {
  auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, TensorShape());
  cudaMemsetAsync(y.data(), 0, sizeof(float), StreamOf(c));
  if (x.size()) AddUp<<<BlocksFor(x.size()), kThreads, 0, StreamOf(c)>>>(x.size(), x.data(), y.data());
}

SUM(BlockSum)
GPU_KERNEL(BlockSum) {
  auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, TensorShape());
  AddUpInBlock<true><<<1, kThreads, 0, StreamOf(c)>>>(x.size(), x.data(), y.data());
}

// It frees a larger scratch tensor before it allocates its output, which may get that memory.
ELEMENTWISE(WithScratch, 2 * x)
GPU_KERNEL(WithScratch) {
  {
    Tensor scratch;
    OP_REQUIRES_OK(c, c->allocate_temp(DT_FLOAT, {Flat<float>(c, 0).size() + 7}, &scratch));
    cudaMemsetAsync(scratch.data(), 1, scratch.TotalBytes(), StreamOf(c));
  }
  TwiceOnGpu<float>(c);
}

// It reuses its input's memory if nobody else holds the input.
ELEMENTWISE(Forwards, 2 * x)
GPU_KERNEL(Forwards) {
  auto x = Flat<float>(c, 0);
  Tensor* y;
  OP_REQUIRES_OK(c, c->forward_input_or_allocate_output({0}, 0, Shape(c, 0), &y));
  if (!x.size()) return;
  Twice<<<BlocksFor(x.size()), kThreads, 0, StreamOf(c)>>>(x.size(), x.data(), y->flat<float>().data());
}

__global__ void Scale(long n, float factor, const float* x, float* y) {
  if (Index() < n) y[Index()] = factor * x[Index()];
}

// The GPU kernel reads one of its inputs on the host.
REGISTER_OP("Scaled").Input("x: float").Input("factor: int32").Output("y: float")
    .SetShapeFn(UnchangedShape);
KERNEL(Scaled) {
  REQUIRE(Rank(c, 1) == 0, "factor must be a scalar");
  X_AND_Y;
  for (long i = 0; i < n; ++i) y(i) = Flat<int32>(c, 1)(0) * x(i);
}
void ScaledOnGpu(Context* c) {
  REQUIRE(Rank(c, 1) == 0, "factor must be a scalar");
  X_AND_Y;
  const float factor = Flat<int32>(c, 1)(0);
  if (n) Scale<<<BlocksFor(n), kThreads, 0, StreamOf(c)>>>(n, factor, x.data(), y.data());
}
REGISTER_KERNEL_BUILDER(Name("Scaled").Device(DEVICE_GPU).HostMemory("factor"), Kernel<ScaledOnGpu>);

// Its output is its input's own memory.
ELEMENTWISE(PassesOn, x)
GPU_KERNEL(PassesOn) { c->set_output(0, c->input(0)); }

template <typename Id>
__global__ void Mark(long n, const Id* ids, const bool* wanted, Id* y) {
  if (Index() < n) y[Index()] = wanted[Index()] ? ids[Index()] : 0;
}

// Its tensors are not floats. TensorFlow's own kernels keep int32 on the host, but this does not.
REGISTER_OP("Masked").Attr("T: {int32, int64}").Input("ids: T").Input("wanted: bool").Output("y: T")
    .SetShapeFn(UnchangedShape);
template <typename Id>
void MaskedOnGpu(Context* c) {
  REQUIRE(Shape(c, 0) == Shape(c, 1), "ids and wanted must have the same shape");
  const long n = Flat<Id>(c, 0).size();
  OUTPUT(Id, y, 0, Shape(c, 0));
  if (!n) return;
  Mark<<<BlocksFor(n), kThreads, 0, StreamOf(c)>>>(n, Flat<Id>(c, 0).data(), Flat<bool>(c, 1).data(), y.data());
}
#define MASKED(T) \
  REGISTER_KERNEL_BUILDER(Name("Masked").Device(DEVICE_GPU).TypeConstraint<T>("T"), Kernel<MaskedOnGpu<T>>)
MASKED(int32);
MASKED(int64_t);
