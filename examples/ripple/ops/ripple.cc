// An activation with one learned height for each channel: y = x + height * sin(x).
// These are ordinary kernels. Nothing in this file is about XLA.
#include <cmath>
#include <cstdint>
#include <vector>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/work_sharder.h"

namespace ripple {

namespace tf = tensorflow;

REGISTER_OP("Ripple")
    .Input("x: T")
    .Input("height: float")
    .Output("y: T")
    .Attr("T: {float, half, bfloat16}")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

REGISTER_OP("RippleGrad")
    .Input("x: T")
    .Input("height: float")
    .Input("upstream: T")
    .Output("x_gradient: T")
    .Output("height_gradient: float")
    .Attr("T: {float, half, bfloat16}")
    .SetShapeFn([](tf::shape_inference::InferenceContext* context) {
      context->set_output(0, context->input(0));
      context->set_output(1, context->input(1));
      return absl::OkStatus();
    });

absl::Status CheckShapes(const tf::Tensor& x, const tf::Tensor& height) {
  if (x.dims() > 0 && height.dims() == 1 && x.dim_size(x.dims() - 1) == height.dim_size(0)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("x must be [..., channels], and height must be [channels]");
}

template <typename T>
class RippleKernel : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    OP_REQUIRES_OK(context, CheckShapes(context->input(0), context->input(1)));
    tf::Tensor* output = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, context->input(0).shape(), &output));
    if (output->NumElements() == 0) return;

    const auto x = context->input(0).flat_inner_dims<T>();
    const auto height = context->input(1).vec<float>();
    auto y = output->flat_inner_dims<T>();
    const auto fill_rows = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        for (std::int64_t channel = 0; channel < height.size(); ++channel) {
          const float value = float(x(row, channel));
          y(row, channel) = T(value + height(channel) * std::sin(value));
        }
      }
    };
    const auto* threads = context->device()->tensorflow_cpu_worker_threads();
    tf::Shard(threads->num_threads, threads->workers, x.dimension(0),
              /*cost_per_unit=*/30 * height.size(), fill_rows);
  }
};

template <typename T>
class RippleGradKernel : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::TensorShape& shape = context->input(0).shape();
    OP_REQUIRES_OK(context, CheckShapes(context->input(0), context->input(1)));
    OP_REQUIRES(context, context->input(2).shape() == shape,
                absl::InvalidArgumentError("upstream must have the shape of x"));
    tf::Tensor *for_x = nullptr, *for_height = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, shape, &for_x));
    OP_REQUIRES_OK(context, context->allocate_output(1, context->input(1).shape(), &for_height));
    if (for_height->NumElements() == 0) return;

    const auto x = context->input(0).flat_inner_dims<T>();
    const auto height = context->input(1).vec<float>();
    const auto upstream = context->input(2).flat_inner_dims<T>();
    auto x_gradient = for_x->flat_inner_dims<T>();
    std::vector<double> sums(height.size());  // A long sum in half would lose its small terms.
    for (std::int64_t row = 0; row < x.dimension(0); ++row) {
      for (std::int64_t channel = 0; channel < height.size(); ++channel) {
        const float value = float(x(row, channel)), weight = float(upstream(row, channel));
        x_gradient(row, channel) = T(weight * (1 + height(channel) * std::cos(value)));
        sums[channel] += weight * std::sin(value);
      }
    }
    std::copy(sums.begin(), sums.end(), for_height->vec<float>().data());
  }
};

#define REGISTER(T)                                                                         \
  REGISTER_KERNEL_BUILDER(Name("Ripple").Device(tf::DEVICE_CPU).TypeConstraint<T>("T"),     \
                          RippleKernel<T>);                                                 \
  REGISTER_KERNEL_BUILDER(Name("RippleGrad").Device(tf::DEVICE_CPU).TypeConstraint<T>("T"), \
                          RippleGradKernel<T>)
REGISTER(float);
REGISTER(Eigen::half);
REGISTER(tf::bfloat16);

}  // namespace ripple
