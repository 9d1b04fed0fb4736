// What the ops of the corpus share, so that each can be read in a few lines.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/work_sharder.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

using namespace tensorflow;
using shape_inference::InferenceContext;
using shape_inference::ScalarShape;
using shape_inference::ShapeHandle;
using shape_inference::UnchangedShape;
using shape_inference::UnknownShape;
using Context = OpKernelContext;

#define REQUIRE(condition, ...) OP_REQUIRES(c, condition, errors::InvalidArgument(__VA_ARGS__))

// Declares `name`, the flat view of a new output of this shape.
#define OUTPUT(T, name, index, ...)                                           \
  Tensor* name##_tensor;                                                      \
  OP_REQUIRES_OK(c, c->allocate_output(index, __VA_ARGS__, &name##_tensor)); \
  auto name = name##_tensor->flat<T>()

#define SHAPE(...)          \
  [](InferenceContext* c) { \
    __VA_ARGS__;            \
    return Status();        \
  }

template <void (*compute)(Context*)>
struct Kernel : OpKernel {
  using OpKernel::OpKernel;
  void Compute(Context* c) override { compute(c); }
};

// Opens the body of an op's CPU kernel.
#define KERNEL(op)                                                                 \
  static void Compute##op(Context*);                                               \
  REGISTER_KERNEL_BUILDER(Name(#op).Device(DEVICE_CPU), Kernel<Compute##op>); \
  static void Compute##op(Context* c)

#define TYPED_KERNEL(op, T, ...) \
  REGISTER_KERNEL_BUILDER(Name(#op).Device(DEVICE_CPU).TypeConstraint<T>("T"), Kernel<__VA_ARGS__>)

#define UNARY_OP(op) REGISTER_OP(#op).Input("x: float").Output("y: float")

// A healthy op that applies an expression to each `x`.
#define ELEMENTWISE(op, expression)         \
  UNARY_OP(op).SetShapeFn(UnchangedShape);  \
  KERNEL(op) {                              \
    OUTPUT(float, y, 0, Shape(c, 0));       \
    for (int i = 0; i < y.size(); ++i) {    \
      const float x = Flat<float>(c, 0)(i); \
      y(i) = expression;                    \
    }                                       \
  }

template <typename T>
typename TTypes<T>::ConstFlat Flat(Context* c, int index) {
  return c->input(index).flat<T>();
}

inline const TensorShape& Shape(Context* c, int index) { return c->input(index).shape(); }
inline int Rank(Context* c, int index) { return c->input(index).dims(); }
inline long Size(Context* c, int index, int axis) { return c->input(index).dim_size(axis); }

template <typename T>
T Attr(Context* c, const char* name) {
  T value{};
  GetNodeAttr(c->op_kernel().def(), name, &value).IgnoreError();
  return value;
}

inline Status RequireRanks(InferenceContext* c, std::vector<int> ranks) {
  ShapeHandle unused;
  for (size_t i = 0; i < ranks.size(); ++i) {
    TF_RETURN_IF_ERROR(c->WithRank(c->input(i), ranks[i], &unused));
  }
  return Status();
}

#define RANKS(...) TF_RETURN_IF_ERROR(RequireRanks(c, {__VA_ARGS__}))

inline void InParallel(Context* c, long count, std::function<void(int64, int64)> work) {
  auto* threads = c->device()->tensorflow_cpu_worker_threads();
  Shard(threads->num_threads, threads->workers, count, 20, work);
}
