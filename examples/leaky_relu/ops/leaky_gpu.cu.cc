#define EIGEN_USE_GPU

#include <algorithm>

#include "leaky.h"
#include "tensorflow/core/util/gpu_kernel_helper.h"

namespace leaky {

__global__ void Kernel(std::int64_t count, float slope, const float* x, float* y) {
  for (std::int64_t i : tensorflow::GpuGridRangeX(count)) y[i] = x[i] > 0 ? x[i] : slope * x[i];
}

absl::Status Apply(const Eigen::GpuDevice& device, std::int64_t count, float slope, const float* x,
                   float* y) {
  constexpr std::int64_t kThreads = 256, kMostBlocks = 4096;
  const int blocks = std::min((count + kThreads - 1) / kThreads, kMostBlocks);
  return tensorflow::GpuLaunchKernel(Kernel, blocks, kThreads, 0, device.stream(), count, slope, x,
                                     y);
}

}  // namespace leaky
