// What the GPU ops of the corpus share.
#define EIGEN_USE_GPU

#include "corpus.h"

constexpr int kThreads = 128;

inline int BlocksFor(long count) { return (count + kThreads - 1) / kThreads; }
inline cudaStream_t StreamOf(Context* c) { return c->eigen_gpu_device().stream(); }
__device__ inline long Index() { return blockIdx.x * static_cast<long>(blockDim.x) + threadIdx.x; }

// Opens the body of an op's GPU kernel.
#define GPU_KERNEL(op)                                                        \
  static void ComputeOnGpu##op(Context*);                                     \
  REGISTER_KERNEL_BUILDER(Name(#op).Device(DEVICE_GPU), Kernel<ComputeOnGpu##op>); \
  static void ComputeOnGpu##op(Context* c)

// Declares the input `x`, its size `n`, and an output `y` of the same shape.
#define X_AND_Y                  \
  auto x = Flat<float>(c, 0);    \
  const long n = x.size();       \
  OUTPUT(float, y, 0, Shape(c, 0))

// An op that adds up its input, with a healthy CPU kernel.
#define SUM(op)                                                        \
  UNARY_OP(op).SetShapeFn(ScalarShape);                                \
  KERNEL(op) {                                                         \
    auto x = Flat<float>(c, 0);                                        \
    OUTPUT(float, y, 0, TensorShape());                                \
    y(0) = std::accumulate(x.data(), x.data() + x.size(), 0.0);        \
  }

template <typename T>
__global__ void Twice(long n, const T* x, T* y) {
  if (Index() < n) y[Index()] = static_cast<T>(2 * static_cast<float>(x[Index()]));
}

static __global__ void AddUp(long n, const float* x, float* sum) {
  if (Index() < n) atomicAdd(sum, x[Index()]);
}

// One block adds up the input in shared memory.
template <bool kSynchronises>
__global__ void AddUpInBlock(long n, const float* x, float* sum) {
  __shared__ float parts[kThreads];
  float part = 0;
  for (long i = threadIdx.x; i < n; i += kThreads) part += x[i];
  parts[threadIdx.x] = part;
  for (int half = kThreads / 2; half > 0; half /= 2) {
    if (kSynchronises) __syncthreads();
    if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
  }
  if (threadIdx.x == 0) *sum = parts[0];
}
