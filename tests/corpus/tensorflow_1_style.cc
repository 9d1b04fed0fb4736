// An op in the style of TensorFlow 1. It does not compile on TensorFlow 2.22.

#include <algorithm>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/lib/gtl/stl_util.h"

using namespace tensorflow;

REGISTER_OP("CountPrefixed")
    .Input("words: string")
    .Output("total: int64")
    .Attr("prefix: string = 'a'")
    .Attr("limit: int = 100")
    .SetIsStateful()
    .SetShapeFn([](shape_inference::InferenceContext* c) {
      c->set_output(0, c->Scalar());
      return Status::OK();
    });

class CountPrefixedOp : public OpKernel {
 public:
  explicit CountPrefixedOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("prefix", &prefix_));
    long long limit;
    OP_REQUIRES_OK(context, context->GetAttr("limit", &limit));
    limit_ = limit;
    Tensor* total = nullptr;
    OP_REQUIRES_OK(context, context->allocate_persistent(DT_INT64, {}, &total_, &total));
    total->scalar<int64>()() = 0;
  }

  void Compute(OpKernelContext* context) override {
    const auto words = context->input(0).flat<string>();
    mutex_lock lock(mu_);
    Tensor* total = total_.AccessTensor(context);
    for (int64 i = 0; i < std::min(words.size(), 1000LL); ++i) {
      StringPiece word(words(i));
      if (word.starts_with(prefix_)) {
        last_ = word.ToString();
        total->scalar<int64>()() += 1;
      }
    }
    calls_ += 1;
    Tensor* output = nullptr;
    Status status = context->allocate_output(0, {}, &output);
    OP_REQUIRES(context, status.ok(), errors::Internal(status.error_message()));
    const int64 room = std::max(limit_, 0LL);
    output->scalar<int64>()() = std::min(total->scalar<int64>()(), room);
  }

 private:
  string prefix_;
  int64 limit_;
  mutex mu_;
  PersistentTensor total_ GUARDED_BY(mu_);
  string last_ GUARDED_BY(mu_);
  int64 calls_ GUARDED_BY(mu_) = 0;
};

REGISTER_KERNEL_BUILDER(Name("CountPrefixed").Device(DEVICE_CPU), CountPrefixedOp);
