#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/work_sharder.h"

#include "bilinear.h"

namespace resampler {

namespace tf = tensorflow;

absl::Status Invalid(const char* message) { return absl::InvalidArgumentError(message); }

template <typename T>
class ResampleKernel : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& images = context->input(0);
    const tf::Tensor& transformation = context->input(1);
    const tf::Tensor& size = context->input(2);
    OP_REQUIRES(context, images.dims() == 4,
                Invalid("input_image must be [batch, height, width, channels]"));
    const std::int64_t batch = images.dim_size(0), channels = images.dim_size(3);
    OP_REQUIRES(context, transformation.shape() == tf::TensorShape({batch, 2, 3}),
                Invalid("transformation must be [batch, 2, 3]"));
    OP_REQUIRES(context, size.shape() == tf::TensorShape({2}),
                Invalid("output_size must be (height, width)"));
    const std::int64_t height = size.vec<int>()(0), width = size.vec<int>()(1);

    tf::TensorShape shape;
    const std::int64_t dims[] = {batch, height, width, channels};
    OP_REQUIRES_OK(context, tf::TensorShapeUtils::MakeShape(dims, 4, &shape));
    tf::Tensor* output = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, shape, &output));
    if (output->NumElements() == 0) return;

    const auto matrices = transformation.tensor<float, 3>();
    const T* in = images.flat<T>().data();
    float* out = output->flat<float>().data();
    const auto fill_rows = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        const std::int64_t n = row / height, y = row % height;
        const Image<T> image{in + n * (images.NumElements() / batch), images.dim_size(1),
                             images.dim_size(2), channels};
        const float* m = &matrices(n, 0, 0);
        for (std::int64_t x = 0; x < width; ++x) {
          Sample(image, m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5],
                 out + (row * width + x) * channels);
        }
      }
    };
    const auto* threads = context->device()->tensorflow_cpu_worker_threads();
    tf::Shard(threads->num_threads, threads->workers, batch * height,
              /*cost_per_unit=*/width * (20 + 8 * channels), fill_rows);
  }
};

REGISTER_KERNEL_BUILDER(Name("Resample").Device(tf::DEVICE_CPU).TypeConstraint<float>("T"),
                        ResampleKernel<float>);
REGISTER_KERNEL_BUILDER(Name("Resample").Device(tf::DEVICE_CPU).TypeConstraint<int>("T"),
                        ResampleKernel<int>);

}  // namespace resampler
