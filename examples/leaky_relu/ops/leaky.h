#ifndef LEAKY_LEAKY_H_
#define LEAKY_LEAKY_H_

#include <cstdint>

#include "tensorflow/core/framework/op_kernel.h"

namespace leaky {

// y = x where x is positive, and slope * x elsewhere. There is one overload for each device.
absl::Status Apply(const Eigen::ThreadPoolDevice& device, std::int64_t count, float slope,
                   const float* x, float* y);
absl::Status Apply(const Eigen::GpuDevice& device, std::int64_t count, float slope, const float* x,
                   float* y);

}  // namespace leaky

#endif  // LEAKY_LEAKY_H_
