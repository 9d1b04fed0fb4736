// Ops without a fault, each with a trait that a careless check would take for one.
#include "corpus.h"

ELEMENTWISE(Kink, std::max(x, 0.f))
ELEMENTWISE(KinkAtHalf, std::abs(x - 0.5f))
ELEMENTWISE(NanForNegatives, std::log(x))
ELEMENTWISE(Steep, std::exp(20 * x))
ELEMENTWISE(Wiggly, std::sin(300 * x))
ELEMENTWISE(LargeOffset, 1e6f + x)
ELEMENTWISE(StraightThrough, std::round(4 * x) / 4)

REGISTER_OP("Counter").Output("count: int64").SetIsStateful().SetShapeFn(ScalarShape);
KERNEL(Counter) {
  static std::atomic<long> calls;
  OUTPUT(int64, count, 0, {});
  count(0) = ++calls;
}

REGISTER_OP("Toggle").Output("is_on: bool").SetIsStateful().SetShapeFn(ScalarShape);
KERNEL(Toggle) {
  static std::atomic<long> calls;
  OUTPUT(bool, is_on, 0, {});
  is_on(0) = ++calls % 2;
}

REGISTER_OP("RandomBytes").Input("x: uint8").Output("y: uint8").SetIsStateful()
    .SetShapeFn(UnchangedShape);
KERNEL(RandomBytes) {
  OUTPUT(uint8, y, 0, Shape(c, 0));
  std::mt19937 random(std::random_device{}());
  for (int i = 0; i < y.size(); ++i) y(i) = random();
}

UNARY_OP(RandomDrop).Attr("rate: float").SetIsStateful().SetShapeFn(UnchangedShape);
KERNEL(RandomDrop) {
  const float rate = Attr<float>(c, "rate");
  REQUIRE(rate >= 0 && rate < 1, "rate must be in [0, 1)");
  OUTPUT(float, y, 0, Shape(c, 0));
  std::mt19937 random(std::random_device{}());
  for (int i = 0; i < y.size(); ++i) y(i) = random() % 100 < 100 * rate ? 0 : Flat<float>(c, 0)(i);
}

REGISTER_OP("Backwards").Input("text: string").Output("y: string").SetShapeFn(UnchangedShape);
KERNEL(Backwards) {
  OUTPUT(tstring, y, 0, Shape(c, 0));
  for (int i = 0; i < y.size(); ++i) {
    const std::string text = Flat<tstring>(c, 0)(i);
    y(i) = std::string(text.rbegin(), text.rend());
  }
}

REGISTER_OP("ParseDigits").Input("text: string").Output("y: int32").SetShapeFn(UnchangedShape);
KERNEL(ParseDigits) {
  OUTPUT(int, y, 0, Shape(c, 0));
  for (int i = 0; i < y.size(); ++i) {
    const std::string text = Flat<tstring>(c, 0)(i);
    REQUIRE(text.size() == 1 && isdigit(text[0]), "cannot parse ", text);
    y(i) = text[0] - '0';
  }
}

REGISTER_OP("SumOfList").Input("parts: N * float").Output("y: float").Attr("N: int >= 3")
    .SetShapeFn(UnchangedShape);
KERNEL(SumOfList) {
  for (int i = 1; i < c->num_inputs(); ++i) REQUIRE(Shape(c, i) == Shape(c, 0), "shapes differ");
  OUTPUT(float, y, 0, Shape(c, 0));
  y.setZero();
  for (int i = 0; i < c->num_inputs(); ++i) y += Flat<float>(c, i);
}

REGISTER_OP("Copies").Input("x: float").Output("copies: count * float").Attr("count: int >= 0")
    .SetShapeFn(SHAPE(for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->input(0))));
KERNEL(Copies) {
  for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->input(0));
}

REGISTER_OP("MixedList").Input("x: T").Output("y: T").Attr("T: list(type)")
    .SetShapeFn(SHAPE(for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->input(i))));
KERNEL(MixedList) {
  for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->input(i));
}

// The shards add their sums in whatever order they finish.
UNARY_OP(ParallelSum).SetShapeFn(ScalarShape);
KERNEL(ParallelSum) {
  OUTPUT(float, y, 0, {});
  y(0) = 0;
  std::mutex lock;
  const auto x = Flat<float>(c, 0);
  InParallel(c, x.size(), [&](int64 begin, int64 end) {
    const float sum = std::accumulate(x.data() + begin, x.data() + end, 0.f);
    std::lock_guard<std::mutex> held(lock);
    y(0) += sum;
  });
}

template <typename T>
void Triple(Context* c) {
  Tensor* y;
  const auto x = Flat<T>(c, 0);
  OP_REQUIRES_OK(c, c->forward_input_or_allocate_output({0}, 0, Shape(c, 0), &y));
  y->flat<T>() = x + x + x;
}
REGISTER_OP("Forwards").Input("x: T").Output("y: T")
    .Attr("T: {half, bfloat16, float, double, int8, int64, complex64}").SetShapeFn(UnchangedShape);
TYPED_KERNEL(Forwards, Eigen::half, Triple<Eigen::half>);
TYPED_KERNEL(Forwards, bfloat16, Triple<bfloat16>);
TYPED_KERNEL(Forwards, float, Triple<float>);
TYPED_KERNEL(Forwards, double, Triple<double>);
TYPED_KERNEL(Forwards, int8, Triple<int8>);
TYPED_KERNEL(Forwards, int64, Triple<int64>);
TYPED_KERNEL(Forwards, complex64, Triple<complex64>);

// Only the kernel knows the ranks, and which sizes must agree.
REGISTER_OP("Affine").Input("x: double").Input("weights: double").Input("bias: double")
    .Output("y: double").SetShapeFn(UnknownShape);
KERNEL(Affine) {
  REQUIRE(Rank(c, 0) == 3 && Rank(c, 1) == 2 && Rank(c, 2) == 1, "bad ranks");
  REQUIRE(Size(c, 0, 2) == Size(c, 1, 0) && Size(c, 1, 1) == Size(c, 2, 0), "bad sizes");
  const long rows = Size(c, 0, 0) * Size(c, 0, 1), inner = Size(c, 1, 0), columns = Size(c, 1, 1);
  OUTPUT(double, y, 0, TensorShape({Size(c, 0, 0), Size(c, 0, 1), columns}));
  for (long i = 0; i < rows * columns; ++i) {
    y(i) = Flat<double>(c, 2)(i % columns);
    for (long k = 0; k < inner; ++k) {
      y(i) += Flat<double>(c, 0)(i / columns * inner + k) *
              Flat<double>(c, 1)(k * columns + i % columns);
    }
  }
}

REGISTER_OP("RaggedSum").Input("values: float").Input("splits: int64").Output("y: float")
    .SetShapeFn(SHAPE(RANKS(1, 1); c->set_output(0, c->Vector(c->UnknownDim()))));
KERNEL(RaggedSum) {
  REQUIRE(Rank(c, 0) == 1 && Rank(c, 1) == 1 && Size(c, 1, 0) > 0, "both must be vectors");
  const auto splits = Flat<int64>(c, 1);
  const long rows = splits.size() - 1;
  REQUIRE(splits(0) == 0, "splits must start with 0");
  REQUIRE(std::is_sorted(splits.data(), splits.data() + rows + 1), "splits must be sorted");
  REQUIRE(splits(rows) == Size(c, 0, 0), "splits must end with the number of values");
  OUTPUT(float, y, 0, TensorShape({rows}));
  const float* values = Flat<float>(c, 0).data();
  for (long i = 0; i < rows; ++i) {
    y(i) = std::accumulate(values + splits(i), values + splits(i + 1), 0.f);
  }
}

REGISTER_OP("CloudSizes").Input("points: float").Input("lengths: int32").Output("y: int32")
    .Attr("order: string").SetShapeFn(SHAPE(c->set_output(0, c->input(1))));
KERNEL(CloudSizes) {
  const auto order = Attr<std::string>(c, "order");
  REQUIRE(order == "xyz" || order == "zyx", "order must be 'xyz' or 'zyx', not ", order);
  REQUIRE(Rank(c, 0) == 2 && Size(c, 0, 1) == 7, "points must have the shape [N, 7]");
  REQUIRE(Rank(c, 1) == 1, "lengths must be a vector");
  const auto lengths = Flat<int>(c, 1);
  const long total = std::accumulate(lengths.data(), lengths.data() + lengths.size(), 0L);
  REQUIRE(total == Size(c, 0, 0), "lengths add up to ", total, ", not ", Size(c, 0, 0));
  c->set_output(0, c->input(1));
}

// A huge count asks for more memory than a call may have.
REGISTER_OP("OnesOf").Input("count: int32").Output("y: float")
    .SetShapeFn(SHAPE(c->set_output(0, c->Vector(c->UnknownDim()))));
KERNEL(OnesOf) {
  REQUIRE(Rank(c, 0) == 0 && Flat<int>(c, 0)(0) >= 0, "count must be a scalar, and not negative");
  const std::vector<float> ones(Flat<int>(c, 0)(0), 1);
  OUTPUT(float, y, 0, TensorShape({static_cast<long>(ones.size())}));
  std::copy(ones.begin(), ones.end(), y.data());
}

// A huge count is long work, and no hang.
UNARY_OP(Iterates).Attr("rounds: int = 3").SetShapeFn(UnchangedShape);
KERNEL(Iterates) {
  OUTPUT(float, y, 0, Shape(c, 0));
  y = Flat<float>(c, 0);
  for (int left = Attr<int>(c, "rounds"); left > 0; --left) y = y.tanh();
}

// Its work grows with the cube of its input.
UNARY_OP(Cubic).SetShapeFn(ScalarShape);
KERNEL(Cubic) {
  OUTPUT(float, y, 0, {});
  const auto x = Flat<float>(c, 0);
  y(0) = 0;
  for (long i = 0; i < x.size() * x.size() * x.size(); ++i) y(0) += x(i % x.size());
}

// Its gradient ignores the upstream of `saved`.
UNARY_OP(SavesValue).Output("saved: float")
    .SetShapeFn(SHAPE(c->set_output(0, c->input(0)); c->set_output(1, c->input(0))));
KERNEL(SavesValue) {
  OUTPUT(float, y, 0, Shape(c, 0));
  OUTPUT(float, saved, 1, Shape(c, 0));
  y = Flat<float>(c, 0).square();
  saved = 2 * Flat<float>(c, 0);
}

// Each value of `scale` gets a kernel, whose threads' stacks count against the limit on memory.
struct OwnPoolKernel : OpKernel {
  using OpKernel::OpKernel;
  void Compute(Context* c) override { c->set_output(0, c->input(0)); }
  thread::ThreadPool pool{Env::Default(), "own", 24};
};
UNARY_OP(OwnPool).Attr("scale: int = 1").SetShapeFn(UnchangedShape);
REGISTER_KERNEL_BUILDER(Name("OwnPool").Device(DEVICE_CPU), OwnPoolKernel);

// Its threads start when the library is loaded, and would not come through a fork.
static thread::ThreadPool* const static_pool = new thread::ThreadPool(Env::Default(), "static", 2);
UNARY_OP(StaticPool).SetShapeFn(UnchangedShape);
KERNEL(StaticPool) {
  std::atomic<bool> is_done{false};
  static_pool->Schedule([&] { is_done = true; });
  while (!is_done) std::this_thread::yield();
  c->set_output(0, c->input(0));
}

REGISTER_OP("Positives").Input("x: float").Output("where: int64").Output("mask: bool")
    .SetShapeFn(SHAPE(c->set_output(0, c->Vector(c->UnknownDim())); c->set_output(1, c->input(0))));
KERNEL(Positives) {
  OUTPUT(bool, mask, 1, Shape(c, 0));
  mask = Flat<float>(c, 0) > 0.f;
  OUTPUT(int64, where, 0, TensorShape({std::count(mask.data(), mask.data() + mask.size(), true)}));
  for (int i = 0, found = 0; i < mask.size(); ++i) {
    if (mask(i)) where(found++) = i;
  }
}

REGISTER_OP("NoOutput").Input("in: float").Attr("window: list(int)").SetIsStateful()
    .SetShapeFn(shape_inference::NoOutputs);
KERNEL(NoOutput) {
  REQUIRE(Attr<std::vector<int>>(c, "window").size() == 4, "window must have 4 entries");
}
