// What the GPU ops with state share. Nothing here has a fault.
#include "gpu.h"
#include "tensorflow/core/framework/device_attributes.pb.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

#define ON_CPU(op, ...) REGISTER_KERNEL_BUILDER(Name(#op).Device(DEVICE_CPU), __VA_ARGS__)
#define ON_GPU(op, ...) REGISTER_KERNEL_BUILDER(Name(#op).Device(DEVICE_GPU), __VA_ARGS__)
#define WITH_HANDLE_ON_GPU(op, ...) \
  REGISTER_KERNEL_BUILDER(Name(#op).Device(DEVICE_GPU).HostMemory("handle"), __VA_ARGS__)

// Declares `name`, the resource behind the first input.
#define HANDLE(T, name)                                    \
  REQUIRE(Rank(c, 0) == 0, "the handle must be a scalar"); \
  core::RefCountPtr<T> name;                               \
  OP_REQUIRES_OK(c, LookupResource(c, HandleFromInput(c, 0), &name))

#define OPENER(op)                                                                  \
  REGISTER_OP(#op).Input("initial: float").Output("handle: resource").SetIsStateful() \
      .SetShapeFn(ScalarShape)
#define ADDER(op) \
  REGISTER_OP(#op).Input("handle: resource").Input("x: float").SetShapeFn(shape_inference::NoOutputs)
#define READER(op) REGISTER_OP(#op).Input("handle: resource").Output("y: float").SetShapeFn(AnyVector)
#define NOISE(op) UNARY_OP(op).Attr("seed: int = 0").SetIsStateful().SetShapeFn(UnchangedShape)

namespace {

Status AnyVector(InferenceContext* c) {
  c->set_output(0, c->Vector(c->UnknownDim()));
  return Status();
}

bool IsOnGpu(Context* c) { return c->device()->attributes().device_type() == DEVICE_GPU; }

__global__ void SumOnGpu(long n, const float* a, float factor, const float* b, float* y) {
  if (Index() < n) y[Index()] = a[Index()] + factor * b[Index()];
}

// Sets the first n elements of y to a + factor * b, on the kernel's device.
void Sum(Context* c, long n, const Tensor& a, float factor, const Tensor& b, Tensor* y) {
  const float *one = a.flat<float>().data(), *other = b.flat<float>().data();
  float* result = y->flat<float>().data();
  if (!IsOnGpu(c)) {
    for (long i = 0; i < n; ++i) result[i] = one[i] + factor * other[i];
  } else if (n) {
    SumOnGpu<<<BlocksFor(n), kThreads, 0, StreamOf(c)>>>(n, one, factor, other, result);
  }
}

void Copy(Context* c, const Tensor& from, Tensor* to) { Sum(c, from.NumElements(), from, 0, from, to); }

// Running totals, in the memory of the device that opened them.
struct Totals : ResourceBase {
  std::string DebugString() const override { return "totals"; }
  std::mutex lock;
  Tensor sums;
};

void OpenTotals(Context* c) {
  static std::atomic<long> count;
  REQUIRE(Rank(c, 0) == 1, "initial must be a vector");
  Tensor sums;
  OP_REQUIRES_OK(c, c->allocate_temp(DT_FLOAT, Shape(c, 0), &sums));
  Copy(c, c->input(0), &sums);
  OUTPUT(ResourceHandle, handle, 0, {});
  handle(0) = MakeResourceHandle<Totals>(c, "corpus", std::to_string(++count));
  auto* totals = new Totals;
  totals->sums = sums;
  OP_REQUIRES_OK(c, CreateResource(c, handle(0), totals));
}

void AddToTotals(Context* c) {
  HANDLE(Totals, totals);
  std::lock_guard<std::mutex> held(totals->lock);
  REQUIRE(Shape(c, 1) == totals->sums.shape(), "x must have the shape of the totals");
  Sum(c, totals->sums.NumElements(), totals->sums, 1, c->input(1), &totals->sums);
}

// Outputs (1 + kExtra) * totals, and leaves out the last kSkipped elements.
template <int kExtra = 0, int kSkipped = 0>
void ReadTotals(Context* c) {
  HANDLE(Totals, totals);
  std::lock_guard<std::mutex> held(totals->lock);
  OUTPUT(float, y, 0, totals->sums.shape());
  Sum(c, std::max(0L, y.size() - kSkipped), totals->sums, kExtra, totals->sums, y_tensor);
}

// Adds x to a tf.Variable. An earlier read may share the variable's buffer, so it needs a new one.
template <bool kInPlace = false>
void AddToVariable(Context* c) {
  HANDLE(Var, variable);
  mutex_lock held(*variable->mu());
  Tensor sum = *variable->tensor();
  REQUIRE(variable->is_initialized && sum.dtype() == DT_FLOAT, "the variable must hold floats");
  REQUIRE(sum.shape() == Shape(c, 1), "x must have the variable's shape");
  if (!kInPlace) OP_REQUIRES_OK(c, c->allocate_temp(DT_FLOAT, Shape(c, 1), &sum));
  Sum(c, sum.NumElements(), *variable->tensor(), 1, c->input(1), &sum);
  *variable->tensor() = sum;
}

__host__ __device__ float Uniform(unsigned long state) {
  for (int i = 0; i < 2; ++i) state = (state ^ state >> 31) * 0x9E3779B97F4A7C15UL + 1;
  return (state >> 40) / float(1 << 24);
}

__global__ void AddNoise(long n, unsigned long start, const float* x, float* y) {
  if (Index() < n) y[Index()] = x[Index()] + Uniform(~(start + Index()));
}

// Adds random numbers. As usual, the two devices draw different ones.
template <bool kAdvances = true>
struct NoiseKernel : OpKernel {
  using OpKernel::OpKernel;
  void Compute(Context* c) override {
    X_AND_Y;
    const unsigned long start = (Attr<int64_t>(c, "seed") << 40) + drawn.fetch_add(kAdvances * n);
    if (!IsOnGpu(c)) {
      for (long i = 0; i < n; ++i) y(i) = x(i) + Uniform(start + i);
    } else if (n) {
      AddNoise<<<BlocksFor(n), kThreads, 0, StreamOf(c)>>>(n, start, x.data(), y.data());
    }
  }
  std::atomic<unsigned long> drawn{0};
};

}  // namespace
