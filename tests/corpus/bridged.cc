// Ops with only ordinary kernels. Each one tries one thing that the XLA bridge must get right.
#define EIGEN_USE_THREADS
#include "corpus.h"
#include "tensorflow/core/framework/resource_mgr.h"

// Several types, and an attribute. It counts how often its kernel is constructed.
static std::atomic<int> constructions;
REGISTER_OP("Times")
    .Input("x: T")
    .Output("y: T")
    .Attr("T: {float, half, bfloat16, double, int32, complex64}")
    .Attr("factor: int = 2")
    .SetShapeFn(UnchangedShape);
template <typename T>
struct TimesKernel : OpKernel {
  explicit TimesKernel(OpKernelConstruction* c) : OpKernel(c) {
    ++constructions;
    OP_REQUIRES_OK(c, c->GetAttr("factor", &factor));
    REQUIRE(factor != 0, "factor must not be 0");
  }
  void Compute(Context* c) override {
    OUTPUT(T, y, 0, Shape(c, 0));
    y.device(c->eigen_cpu_device()) = Flat<T>(c, 0) * T(factor);
  }
  int factor;
};
#define TIMES(T) \
  REGISTER_KERNEL_BUILDER(Name("Times").Device(DEVICE_CPU).TypeConstraint<T>("T"), TimesKernel<T>)
TIMES(float);
TIMES(Eigen::half);
TIMES(bfloat16);
TIMES(int32_t);
TIMES(complex64);

REGISTER_OP("Constructions").Output("count: int32").SetIsStateful().SetShapeFn(ScalarShape);
KERNEL(Constructions) {
  OUTPUT(int32_t, count, 0, {});
  count(0) = constructions;
}

// Lists in and out, and one more output.
REGISTER_OP("Reversed")
    .Input("xs: N * float")
    .Output("ys: N * float")
    .Output("count: int64")
    .Attr("N: int")
    .SetShapeFn(SHAPE(const int n = c->num_inputs();
                      for (int i = 0; i < n; ++i) c->set_output(i, c->input(n - 1 - i));
                      c->set_output(n, c->Scalar())));
KERNEL(Reversed) {
  const int n = c->num_inputs();
  for (int i = 0; i < n; ++i) c->set_output(i, c->input(n - 1 - i));
  OUTPUT(int64_t, count, n, {});
  count(0) = n;
}

// The result depends on the order of the elements in memory.
UNARY_OP(RunningSum).SetShapeFn(UnchangedShape);
KERNEL(RunningSum) {
  OUTPUT(float, y, 0, Shape(c, 0));
  std::partial_sum(Flat<float>(c, 0).data(), Flat<float>(c, 0).data() + y.size(), y.data());
}

// The output's size is the value of an input.
REGISTER_OP("Repeated")
    .Input("x: float")
    .Input("size: int32")
    .Output("y: float")
    .SetShapeFn(SHAPE(RANKS(0, 1); ShapeHandle shape;
                      TF_RETURN_IF_ERROR(c->MakeShapeFromShapeTensor(1, &shape));
                      c->set_output(0, shape)));
KERNEL(Repeated) {
  REQUIRE(Rank(c, 0) == 0 && Rank(c, 1) == 1, "x must be a scalar, and size a vector");
  TensorShape shape;
  OP_REQUIRES_OK(c, TensorShapeUtils::MakeShape(Flat<int32_t>(c, 1).data(), Size(c, 1, 0), &shape));
  OUTPUT(float, y, 0, shape);
  y.setConstant(Flat<float>(c, 0)(0));
}

// The shape function reads `index` only to check it, so `index` need not be a constant.
REGISTER_OP("Pick")
    .Input("x: float")
    .Input("index: int32")
    .Output("y: float")
    .SetShapeFn(SHAPE(RANKS(1, 0); const Tensor* index = c->input_tensor(1);
                      if (index && index->scalar<int32_t>()() <
                                       0) return errors::InvalidArgument("negative");
                      c->set_output(0, c->Scalar())));
KERNEL(Pick) {
  REQUIRE(Rank(c, 0) == 1 && Rank(c, 1) == 0, "x must be a vector, and index a scalar");
  const int index = Flat<int32_t>(c, 1)(0);
  OP_REQUIRES(c, index >= 0 && index < Size(c, 0, 0), errors::OutOfRange("no element ", index));
  OUTPUT(float, y, 0, {});
  y(0) = Flat<float>(c, 0)(index);
}

// Its shape function takes only five strides and a matrix, and needs a positive `channels`.
REGISTER_OP("Canvas")
    .Input("x: float")
    .Input("size: int32")
    .Output("y: float")
    .Attr("strides: list(int)")
    .Attr("channels: int = -1")
    .SetShapeFn([](InferenceContext* c) {
      std::vector<int> strides;
      int channels;
      TF_RETURN_IF_ERROR(c->GetAttr("strides", &strides));
      TF_RETURN_IF_ERROR(c->GetAttr("channels", &channels));
      if (strides.size() != 5) return errors::InvalidArgument("It needs five strides");
      if (channels < 0 || c->Rank(c->input(0)) != 2) return UnknownShape(c);
      ShapeHandle shape;
      TF_RETURN_IF_ERROR(c->MakeShapeFromShapeTensor(1, &shape));
      c->set_output(0, shape);
      return Status();
    });
KERNEL(Canvas) {
  REQUIRE(Rank(c, 0) == 2 && Shape(c, 1) == TensorShape({1}), "x must be a matrix, and size [n]");
  const int size = Flat<int32_t>(c, 1)(0);
  REQUIRE(size >= 0 && size < 1000, "size is out of range");
  OUTPUT(float, y, 0, {size});
  y.setConstant(1);
}

// It would overwrite its input if it were allowed to.
UNARY_OP(NegatedInPlace).SetShapeFn(UnchangedShape);
KERNEL(NegatedInPlace) {
  Tensor* y;
  OP_REQUIRES_OK(c, c->forward_input_or_allocate_output({0}, 0, Shape(c, 0), &y));
  y->flat<float>() = -Flat<float>(c, 0);
}

// Each output ends in the memory that was allocated for the other.
REGISTER_OP("Swapped")
    .Input("x: float")
    .Output("doubled: float")
    .Output("same: float")
    .SetShapeFn(SHAPE(c->set_output(0, c->input(0)); c->set_output(1, c->input(0))));
KERNEL(Swapped) {
  OUTPUT(float, first, 0, Shape(c, 0));
  OUTPUT(float, second, 1, Shape(c, 0));
  first = Flat<float>(c, 0);
  second = Flat<float>(c, 0) * 2.0f;
  std::swap(*first_tensor, *second_tensor);
}

// It gives the addresses of its input and of its first output.
REGISTER_OP("Addresses")
    .Input("x: float")
    .Output("y: float")
    .Output("at: int64")
    .SetIsStateful()
    .SetShapeFn(SHAPE(c->set_output(0, c->input(0)); c->set_output(1, c->Vector(2))));
KERNEL(Addresses) {
  OUTPUT(float, y, 0, Shape(c, 0));
  y = Flat<float>(c, 0);
  OUTPUT(int64_t, at, 1, {2});
  at(0) = reinterpret_cast<int64_t>(c->input(0).data());
  at(1) = reinterpret_cast<int64_t>(y.data());
}

// It waits for shards on the device's threads.
UNARY_OP(Sharded).SetShapeFn(UnchangedShape);
KERNEL(Sharded) {
  OUTPUT(float, y, 0, Shape(c, 0));
  InParallel(c, y.size(), [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) y(i) = std::sin(Flat<float>(c, 0)(i));
  });
}

// It finishes on another thread, which releases the input only afterwards.
UNARY_OP(Later).SetShapeFn(UnchangedShape);
struct LaterKernel : AsyncOpKernel {
  using AsyncOpKernel::AsyncOpKernel;
  void ComputeAsync(Context* c, DoneCallback done) override {
    Tensor* y;
    OP_REQUIRES_OK_ASYNC(c, c->allocate_output(0, Shape(c, 0), &y), done);
    std::thread([x = c->input(0), y, done] {
      y->flat<float>() = x.flat<float>() + 1.0f;
      done();
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }).detach();
  }
};
REGISTER_KERNEL_BUILDER(Name("Later").Device(DEVICE_CPU), LaterKernel);

// State in the kernel object.
REGISTER_OP("CountCalls")
    .Input("x: float")
    .Output("count: int32")
    .SetIsStateful()
    .SetShapeFn(ScalarShape);
struct CountCallsKernel : OpKernel {
  using OpKernel::OpKernel;
  void Compute(Context* c) override {
    OUTPUT(int32_t, count, 0, {});
    count(0) = ++calls;
  }
  std::atomic<int> calls{0};
};
REGISTER_KERNEL_BUILDER(Name("CountCalls").Device(DEVICE_CPU), CountCallsKernel);

// State in the device's resource manager, which two ops share. Append has no output.
struct Digits : ResourceBase {
  std::string DebugString() const override { return "digits"; }
  static core::RefCountPtr<Digits> Of(Context* c) {
    Digits* digits;
    auto make = [](Digits** made) { return *made = new Digits, Status(); };
    TF_CHECK_OK(c->resource_manager()->LookupOrCreate<Digits>("corpus", "digits", &digits, make));
    return core::RefCountPtr<Digits>(digits);
  }
  std::atomic<uint32_t> number{0};
};
REGISTER_OP("Append")
    .Input("x: float")
    .Attr("digit: int")
    .SetIsStateful()
    .SetShapeFn(shape_inference::NoOutputs);
KERNEL(Append) {
  auto digits = Digits::Of(c);
  digits->number = digits->number * 10 + Attr<int>(c, "digit");
}
REGISTER_OP("TakeDigits").Output("number: int64").SetIsStateful().SetShapeFn(ScalarShape);
KERNEL(TakeDigits) {
  OUTPUT(int64_t, number, 0, {});
  number(0) = Digits::Of(c)->number.exchange(0);
}

// xla-unsupported: the output's size depends on the data.
UNARY_OP(Positives).SetShapeFn(SHAPE(c->set_output(0, c->Vector(c->UnknownDim()))));
KERNEL(Positives) {
  const auto x = Flat<float>(c, 0);
  auto is_positive = [](float value) { return value > 0; };
  OUTPUT(float, y, 0, {std::count_if(x.data(), x.data() + x.size(), is_positive)});
  std::copy_if(x.data(), x.data() + x.size(), y.data(), is_positive);
}

// xla-unsupported: a string.
REGISTER_OP("Length").Input("text: string").Output("length: int32").SetShapeFn(UnchangedShape);
KERNEL(Length) {
  OUTPUT(int32_t, length, 0, Shape(c, 0));
  for (int i = 0; i < length.size(); ++i) length(i) = Flat<tstring>(c, 0)(i).size();
}

// xla-unsupported: the kernel keeps its input. Only a call shows that.
UNARY_OP(KeepsInput).SetShapeFn(UnchangedShape);
struct KeepsInputKernel : OpKernel {
  using OpKernel::OpKernel;
  void Compute(Context* c) override {
    std::lock_guard<std::mutex> lock(mutex);
    last = c->input(0);
    OUTPUT(float, y, 0, Shape(c, 0));
    y = last.flat<float>() * 3.0f;
  }
  std::mutex mutex;
  Tensor last;
};
REGISTER_KERNEL_BUILDER(Name("KeepsInput").Device(DEVICE_CPU), KeepsInputKernel);

// shape-wrong: the output has `extra` more elements than the shape function says.
UNARY_OP(Longer).Attr("extra: int = 1000").SetShapeFn(UnchangedShape);
KERNEL(Longer) {
  TensorShape shape;
  OP_REQUIRES_OK(c, shape.AddDimWithStatus(c->input(0).NumElements() + Attr<int>(c, "extra")));
  OUTPUT(float, y, 0, shape);
  y.setConstant(1);
}

// output-unset: it returns without an output.
UNARY_OP(Forgets).SetShapeFn(UnchangedShape);
KERNEL(Forgets) {}
