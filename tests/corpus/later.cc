// More ops with one planted fault each, written after the checker and without regard to it.
#include "corpus.h"

// call-crash: a window that is wider than the input gives a negative size.
UNARY_OP(MovingSum).Attr("window: int >= 1 = 2")
    .SetShapeFn(SHAPE(RANKS(1); c->set_output(0, c->Vector(c->UnknownDim()))));
KERNEL(MovingSum) {
  REQUIRE(Rank(c, 0) == 1, "x must be 1-D");
  const long window = Attr<int>(c, "window");
  OUTPUT(float, y, 0, TensorShape({Size(c, 0, 0) - window + 1}));
  const float* x = Flat<float>(c, 0).data();
  for (long i = 0; i < y.size(); ++i) y(i) = std::accumulate(x + i, x + i + window, 0.f);
}

// call-crash: the hash of a string is taken modulo a tensor that may be zero.
REGISTER_OP("Bucketise").Input("text: string").Input("buckets: int64").Output("y: int64")
    .SetShapeFn(UnchangedShape);
KERNEL(Bucketise) {
  REQUIRE(Rank(c, 1) == 0 && Flat<int64>(c, 1)(0) >= 0, "buckets must be a scalar, not negative");
  OUTPUT(int64, y, 0, Shape(c, 0));
  for (int i = 0; i < y.size(); ++i) y(i) = Flat<tstring>(c, 0)(i).size() % Flat<int64>(c, 1)(0);
}

// call-crash: only the first member of the list has its rank checked.
REGISTER_OP("SumOfTraces").Input("matrices: N * double").Output("y: double").Attr("N: int >= 1")
    .SetShapeFn(ScalarShape);
KERNEL(SumOfTraces) {
  REQUIRE(Rank(c, 0) == 2, "matrices must be 2-D");
  OUTPUT(double, y, 0, {});
  y(0) = 0;
  for (int k = 0; k < c->num_inputs(); ++k) {
    const auto matrix = c->input(k).matrix<double>();
    for (int i = 0; i < std::min(matrix.dimension(0), matrix.dimension(1)); ++i) y(0) += matrix(i, i);
  }
}

// call-timeout: an error leaves the lock held, and the next call waits for it.
UNARY_OP(KeepsLock).SetShapeFn(UnchangedShape);
KERNEL(KeepsLock) {
  static std::mutex lock;
  lock.lock();
  REQUIRE(Rank(c, 0) == 2, "x must be a matrix");
  c->set_output(0, c->input(0));
  lock.unlock();
}

// call-timeout: the count of bits never ends for a negative number.
REGISTER_OP("BitLength").Input("x: int32").Output("y: int32").SetShapeFn(UnchangedShape);
KERNEL(BitLength) {
  OUTPUT(int, y, 0, Shape(c, 0));
  for (int i = 0; i < y.size(); ++i) {
    y(i) = 0;
    for (volatile int rest = Flat<int>(c, 0)(i); rest != 0; rest = rest >> 1) ++y(i);
  }
}

// call-failed: the constructor reads an int as a float.
struct WrongAttrTypeKernel : OpKernel {
  explicit WrongAttrTypeKernel(OpKernelConstruction* c) : OpKernel(c) {
    float power;
    OP_REQUIRES_OK(c, c->GetAttr("power", &power));
  }
  void Compute(Context* c) override { c->set_output(0, c->input(0)); }
};
UNARY_OP(WrongAttrType).Attr("power: int").SetShapeFn(UnchangedShape);
REGISTER_KERNEL_BUILDER(Name("WrongAttrType").Device(DEVICE_CPU), WrongAttrTypeKernel);

// shape-wrong: for an unknown size, the shape function computes a size below -1.
UNARY_OP(NegativeStaticSize).SetShapeFn(
    SHAPE(RANKS(1); const auto size = c->Value(c->Dim(c->input(0), 0));
          c->set_output(0, c->Vector(3 * size))));
KERNEL(NegativeStaticSize) {
  REQUIRE(Rank(c, 0) == 1, "x must be a vector");
  OUTPUT(float, y, 0, TensorShape({3 * Size(c, 0, 0)}));
  y.setConstant(1);
}

// shape-wrong: the shape function overlooks `keep_dims`.
UNARY_OP(RowSums).Attr("keep_dims: bool = false")
    .SetShapeFn(SHAPE(RANKS(2); c->set_output(0, c->Vector(c->Dim(c->input(0), 0)))));
KERNEL(RowSums) {
  REQUIRE(Rank(c, 0) == 2, "x must be a matrix");
  TensorShape shape({Size(c, 0, 0)});
  if (Attr<bool>(c, "keep_dims")) shape.AddDim(1);
  OUTPUT(float, y, 0, shape);
  y.setZero();
  for (long i = 0; i < Flat<float>(c, 0).size(); ++i) y(i / Size(c, 0, 1)) += Flat<float>(c, 0)(i);
}

// shape-wrong: the columns of a product are taken from the wrong matrix.
REGISTER_OP("ProductShape").Input("a: float").Input("b: float").Output("y: float")
    .SetShapeFn(SHAPE(RANKS(2, 2); c->set_output(0, c->input(0))));
KERNEL(ProductShape) {
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 2, "a and b must be matrices");
  REQUIRE(Size(c, 0, 1) == Size(c, 1, 0), "the inner sizes differ");
  OUTPUT(float, y, 0, TensorShape({Size(c, 0, 0), Size(c, 1, 1)}));
  y.setZero();
}

// output-unset: the border of the image is not written.
REGISTER_OP("BlurInside").Input("image: uint8").Output("y: uint8").SetShapeFn(UnchangedShape);
KERNEL(BlurInside) {
  REQUIRE(Rank(c, 0) == 3 && Size(c, 0, 2) == 3, "image must be [height, width, 3]");
  OUTPUT(uint8, y, 0, Shape(c, 0));
  const long row = 3 * Size(c, 0, 1);
  const auto x = Flat<uint8>(c, 0);
  for (long i = row; i < y.size() - row; ++i) y(i) = (x(i - row) + x(i + row)) / 2;
}

// output-unset: what is left over after blocks of four is not written, once there is a block.
UNARY_OP(Unrolled).SetShapeFn(UnchangedShape);
KERNEL(Unrolled) {
  OUTPUT(float, y, 0, Shape(c, 0));
  const long end = y.size() < 4 ? y.size() : y.size() / 4 * 4;
  for (long i = 0; i < end; ++i) y(i) = -Flat<float>(c, 0)(i);
}

// output-unset: memset is given the number of elements, and not of bytes.
template <typename T>
void ZerosLike(Context* c) {
  OUTPUT(T, y, 0, Shape(c, 0));
  std::fill_n(reinterpret_cast<char*>(y.data()), y.size(), 0);
}
REGISTER_OP("ShortMemset").Input("x: T").Output("y: T").Attr("T: {int8, int64}")
    .SetShapeFn(UnchangedShape);
TYPED_KERNEL(ShortMemset, int8, ZerosLike<int8>);
TYPED_KERNEL(ShortMemset, int64, ZerosLike<int64>);

// input-modified: negative indices are wrapped where they lie.
REGISTER_OP("WrapsIndices").Input("indices: int32").Output("y: int32").SetShapeFn(UnchangedShape);
KERNEL(WrapsIndices) {
  Tensor shared = c->input(0);
  auto indices = shared.flat<int>();
  for (int i = 0; i < indices.size(); ++i) indices(i) += indices(i) < 0 ? 10 : 0;
  OUTPUT(int, y, 0, Shape(c, 0));
  y = indices;
}

// result-differs: the shards count into one histogram without a lock.
REGISTER_OP("RacyCount").Input("x: float").Output("y: int64").SetShapeFn(ScalarShape);
KERNEL(RacyCount) {
  OUTPUT(int64, y, 0, {});
  y(0) = 0;
  InParallel(c, Flat<float>(c, 0).size(), [&](int64 begin, int64 end) {
    const int64 before = y(0);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    y(0) = before + end - begin;
  });
}

// result-differs: the running maximum is a member, and is never reset.
struct RunningMaxKernel : OpKernel {
  using OpKernel::OpKernel;
  void Compute(Context* c) override {
    for (int i = 0; i < Flat<float>(c, 0).size(); ++i) most = std::max(most, Flat<float>(c, 0)(i));
    OUTPUT(float, y, 0, {});
    y(0) = most;
  }
  float most = 0;
};
UNARY_OP(RunningMax).SetShapeFn(ScalarShape);
REGISTER_KERNEL_BUILDER(Name("RunningMax").Device(DEVICE_CPU), RunningMaxKernel);

// gradient-wrong: the two inputs' gradients are swapped.
REGISTER_OP("Quotient").Input("a: double").Input("b: double").Output("y: double")
    .SetShapeFn(UnchangedShape);
KERNEL(Quotient) {
  REQUIRE(Shape(c, 0) == Shape(c, 1), "a and b differ in shape");
  OUTPUT(double, y, 0, Shape(c, 0));
  y = Flat<double>(c, 0) / Flat<double>(c, 1);
}

// gradient-wrong: by three percent.
ELEMENTWISE(NearlyRight, std::exp(x))

// gradient-wrong: a prefix sum's gradient is a suffix sum.
UNARY_OP(PrefixSum).SetShapeFn(SHAPE(RANKS(1); c->set_output(0, c->input(0))));
KERNEL(PrefixSum) {
  OUTPUT(float, y, 0, Shape(c, 0));
  std::partial_sum(Flat<float>(c, 0).data(), Flat<float>(c, 0).data() + y.size(), y.data());
}

// gradient-wrong: it passes through where the result is clipped at six.
ELEMENTWISE(ClippedAtSix, std::min(x, 6.f))
