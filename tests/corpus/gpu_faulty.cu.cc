// The usual faults of GPU kernels. Each op's CPU kernel is healthy, and its comment starts with the
// code of the finding that it must draw.
#include "gpu.h"

// output-unset: the number of blocks is rounded down.
ELEMENTWISE(GridRoundedDown, 2 * x)
GPU_KERNEL(GridRoundedDown) {
  X_AND_Y;
  const int blocks = std::max(1L, n / kThreads);
  Twice<<<blocks, kThreads, 0, StreamOf(c)>>>(n, x.data(), y.data());
}

// output-unset: one block cannot cover a large input.
ELEMENTWISE(OneBlock, 2 * x)
GPU_KERNEL(OneBlock) {
  X_AND_Y;
  Twice<<<1, 1024, 0, StreamOf(c)>>>(n, x.data(), y.data());
}

// output-unset: a block has at most 1,024 threads, and the launch's error is ignored.
ELEMENTWISE(TooManyThreads, 2 * x)
GPU_KERNEL(TooManyThreads) {
  X_AND_Y;
  Twice<<<1, n, 0, StreamOf(c)>>>(n, x.data(), y.data());
}

// output-unset: it adds into an output that it never zeroed.
SUM(NeverZeroed)
GPU_KERNEL(NeverZeroed) {
  auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, TensorShape());
  if (x.size()) AddUp<<<BlocksFor(x.size()), kThreads, 0, StreamOf(c)>>>(x.size(), x.data(), y.data());
}

__global__ void TwiceWithoutBounds(const float* x, float* y) { y[Index()] = 2 * x[Index()]; }

// memory-error: the last block's threads go past the end.
ELEMENTWISE(NoBoundsCheck, 2 * x)
GPU_KERNEL(NoBoundsCheck) {
  X_AND_Y;
  if (n) TwiceWithoutBounds<<<BlocksFor(n), kThreads, 0, StreamOf(c)>>>(x.data(), y.data());
}

__global__ void AddUpWithoutBounds(const float* x, float* sum) {
  __shared__ float parts[kThreads];
  parts[threadIdx.x] = x[Index()];
  __syncthreads();
  if (threadIdx.x) return;
  for (int i = 1; i < kThreads; ++i) parts[0] += parts[i];
  atomicAdd(sum, parts[0]);
}

// memory-error: the last block adds up what lies after the input.
SUM(ReadsPastTheEnd)
GPU_KERNEL(ReadsPastTheEnd) {
  auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, TensorShape());
  cudaMemsetAsync(y.data(), 0, sizeof(float), StreamOf(c));
  if (x.size()) AddUpWithoutBounds<<<BlocksFor(x.size()), kThreads, 0, StreamOf(c)>>>(x.data(), y.data());
}

// result-differs: on the default stream, it does not wait for the op that computes its input.
ELEMENTWISE(DefaultStream, 2 * x)
GPU_KERNEL(DefaultStream) {
  X_AND_Y;
  if (n) Twice<<<BlocksFor(n), kThreads>>>(n, x.data(), y.data());
}

// result-differs: threads read shared memory that others have not written yet.
SUM(NoSyncthreads)
GPU_KERNEL(NoSyncthreads) {
  auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, TensorShape());
  AddUpInBlock<false><<<1, kThreads, 0, StreamOf(c)>>>(x.size(), x.data(), y.data());
}

// call-crash: the host reads the GPU's memory.
ELEMENTWISE(ReadsOnHost, 2 * x)
GPU_KERNEL(ReadsOnHost) {
  X_AND_Y;
  if (!n) return;
  REQUIRE(!std::isnan(x(0)), "x starts with NaN");
  Twice<<<BlocksFor(n), kThreads, 0, StreamOf(c)>>>(n, x.data(), y.data());
}

// call-crash: the GPU reads through a null pointer.
ELEMENTWISE(IllegalAddress, 2 * x)
GPU_KERNEL(IllegalAddress) {
  X_AND_Y;
  const float* unset = nullptr;
  if (n) Twice<<<BlocksFor(n), kThreads, 0, StreamOf(c)>>>(n, unset, y.data());
}

// call-crash: an empty input gives no blocks, and the launch's error ends the process.
ELEMENTWISE(EmptyGrid, 2 * x)
GPU_KERNEL(EmptyGrid) {
  X_AND_Y;
  Twice<<<BlocksFor(n), kThreads, 0, StreamOf(c)>>>(n, x.data(), y.data());
  CHECK_EQ(cudaGetLastError(), cudaSuccess);
}

// input-modified: it works in its input's memory, and copies the result.
ELEMENTWISE(InPlace, 2 * x)
GPU_KERNEL(InPlace) {
  X_AND_Y;
  if (!n) return;
  Twice<<<BlocksFor(n), kThreads, 0, StreamOf(c)>>>(n, x.data(), const_cast<float*>(x.data()));
  cudaMemcpyAsync(y.data(), x.data(), n * sizeof(float), cudaMemcpyDeviceToDevice, StreamOf(c));
}

// result-differs: the two kernels compute different functions.
ELEMENTWISE(OtherFormula, 2 * x + 1)
GPU_KERNEL(OtherFormula) {
  X_AND_Y;
  if (n) Twice<<<BlocksFor(n), kThreads, 0, StreamOf(c)>>>(n, x.data(), y.data());
}

// memory-leak: it never frees a tensor of the GPU's memory.
ELEMENTWISE(LeaksTensor, 2 * x)
GPU_KERNEL(LeaksTensor) {
  X_AND_Y;
  OP_REQUIRES_OK(c, c->allocate_temp(DT_FLOAT, {4096}, new Tensor));
  if (n) Twice<<<BlocksFor(n), kThreads, 0, StreamOf(c)>>>(n, x.data(), y.data());
}

// memory-leak: it never frees what it took from cudaMalloc.
ELEMENTWISE(LeaksCudaMalloc, 2 * x)
GPU_KERNEL(LeaksCudaMalloc) {
  X_AND_Y;
  void* scratch;
  cudaMalloc(&scratch, 1 << 16);
  if (n) Twice<<<BlocksFor(n), kThreads, 0, StreamOf(c)>>>(n, x.data(), y.data());
}
