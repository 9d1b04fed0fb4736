#include "leaky.h"

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace leaky {

namespace tf = tensorflow;

REGISTER_OP("Leaky")
    .Input("x: float")
    .Output("y: float")
    .Attr("slope: float = 0.1")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

absl::Status Apply(const Eigen::ThreadPoolDevice&, std::int64_t count, float slope, const float* x,
                   float* y) {
  for (std::int64_t i = 0; i < count; ++i) y[i] = x[i] > 0 ? x[i] : slope * x[i];
  return absl::OkStatus();
}

template <typename Device>
class LeakyKernel : public tf::OpKernel {
 public:
  explicit LeakyKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("slope", &slope_));
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& x = context->input(0);
    tf::Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    if (x.NumElements() == 0) return;
    OP_REQUIRES_OK(context, Apply(context->eigen_device<Device>(), x.NumElements(), slope_,
                                  x.flat<float>().data(), y->flat<float>().data()));
  }

 private:
  float slope_;
};

REGISTER_KERNEL_BUILDER(Name("Leaky").Device(tf::DEVICE_CPU), LeakyKernel<Eigen::ThreadPoolDevice>);
#if GOOGLE_CUDA
REGISTER_KERNEL_BUILDER(Name("Leaky").Device(tf::DEVICE_GPU), LeakyKernel<Eigen::GpuDevice>);
#endif

}  // namespace leaky
