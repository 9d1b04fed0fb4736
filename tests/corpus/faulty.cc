// Ops with one planted fault each. The comment before each names the finding that it must draw.
#include "corpus.h"

// call-crash: no rank check.
UNARY_OP(NoRankCheck).SetShapeFn(SHAPE(RANKS(2); c->set_output(0, c->input(0))));
KERNEL(NoRankCheck) {
  OUTPUT(float, y, 0, Shape(c, 0));
  y_tensor->matrix<float>() = c->input(0).matrix<float>();
}

// call-crash: it reads the first element of an empty tensor.
UNARY_OP(FirstOfEmpty).SetShapeFn(ScalarShape);
KERNEL(FirstOfEmpty) {
  OUTPUT(float, y, 0, {});
  y(0) = Flat<float>(c, 0)(0);
}

// call-crash: it divides by an attribute.
REGISTER_OP("ZeroDivisor").Input("x: int32").Output("y: int32").Attr("divisor: int = 2")
    .SetShapeFn(UnchangedShape);
KERNEL(ZeroDivisor) {
  OUTPUT(int, y, 0, Shape(c, 0));
  for (int i = 0; i < y.size(); ++i) y(i) = Flat<int>(c, 0)(i) / Attr<int>(c, "divisor");
}

// call-crash: indices are not checked.
REGISTER_OP("WildGather").Input("x: float").Input("indices: int32").Output("y: float")
    .SetShapeFn(SHAPE(c->set_output(0, c->input(1))));
KERNEL(WildGather) {
  REQUIRE(Rank(c, 0) == 1 && Size(c, 0, 0) > 0, "x must be a vector with elements");
  OUTPUT(float, y, 0, Shape(c, 1));
  for (int i = 0; i < y.size(); ++i) y(i) = Flat<float>(c, 0)(Flat<int>(c, 1)(i));
}

// call-crash: as with a wild index, a large value crashes by chance, and a larger one every time.
REGISTER_OP("CrashesByChance").Input("index: int32").Output("y: int32").SetShapeFn(UnchangedShape);
KERNEL(CrashesByChance) {
  static int calls = 0;
  ++calls;
  OUTPUT(int, y, 0, Shape(c, 0));
  for (int i = 0; i < y.size(); ++i) {
    y(i) = Flat<int>(c, 0)(i);
    if (y(i) > 1000000 || (y(i) == 65536 && calls > 25)) abort();
  }
}

// call-crash: a negative size.
REGISTER_OP("NegativeCount").Input("count: int32").Output("y: float")
    .SetShapeFn(SHAPE(c->set_output(0, c->Vector(c->UnknownDim()))));
KERNEL(NegativeCount) {
  REQUIRE(Rank(c, 0) == 0, "count must be a scalar");
  OUTPUT(float, y, 0, TensorShape({Flat<int>(c, 0)(0)}));
  y.setZero();
}

// call-crash: sizes that disagree.
REGISTER_OP("UncheckedAdd").Input("a: float").Input("b: float").Output("y: float")
    .SetShapeFn(UnchangedShape);
KERNEL(UncheckedAdd) {
  OUTPUT(float, y, 0, Shape(c, 0));
  for (int i = 0; i < y.size(); ++i) y(i) = Flat<float>(c, 0)(i) + Flat<float>(c, 1)(i);
}

// call-crash: the kernel for double is the one for float.
template <typename T>
void Copy(Context* c) {
  OUTPUT(T, y, 0, Shape(c, 0));
  y = Flat<T>(c, 0);
}
REGISTER_OP("WrongTemplate").Input("x: T").Output("y: T").Attr("T: {float, double}")
    .SetShapeFn(UnchangedShape);
TYPED_KERNEL(WrongTemplate, float, Copy<float>);
TYPED_KERNEL(WrongTemplate, double, Copy<float>);

// call-crash: the shape function counts on a constant.
REGISTER_OP("NeedsConstant").Input("count: int32").Output("y: float")
    .SetShapeFn(SHAPE(RANKS(0); c->set_output(
        0, c->Vector(std::min(9, std::max(0, c->input_tensor(0)->flat<int>()(0)))))));
KERNEL(NeedsConstant) {
  REQUIRE(Rank(c, 0) == 0, "count must be a scalar");
  OUTPUT(float, y, 0, TensorShape({std::min(9, std::max(0, Flat<int>(c, 0)(0)))}));
  y.setZero();
}

// call-crash, and memory-error under the sanitizer: a write past the output.
UNARY_OP(OnePast).SetShapeFn(UnchangedShape);
KERNEL(OnePast) {
  OUTPUT(float, y, 0, Shape(c, 0));
  y = Flat<float>(c, 0);
  if (y.size()) y.data()[y.size()] = 1.1f;
}

// memory-error, which only the sanitizer sees: a read past the input.
UNARY_OP(ReadsPast).SetShapeFn(UnchangedShape);
KERNEL(ReadsPast) {
  OUTPUT(float, y, 0, Shape(c, 0));
  y = Flat<float>(c, 0);
  const volatile float* x = Flat<float>(c, 0).data();
  if (y.size()) (void)x[y.size()];
}

// call-crash: a C++ exception.
UNARY_OP(Throws).SetShapeFn(ScalarShape);
KERNEL(Throws) {
  const auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, {});
  y(0) = std::vector<float>(x.data(), x.data() + x.size()).at(1);
}

// call-timeout: a step of zero.
UNARY_OP(ZeroStep).Attr("step: int = 1").SetShapeFn(ScalarShape);
KERNEL(ZeroStep) {
  const long step = Attr<int>(c, "step");
  REQUIRE(step >= 0, "step cannot be negative");
  OUTPUT(float, y, 0, {});
  y(0) = 0;
  for (volatile long i = 0; i < Flat<float>(c, 0).size(); i = i + step) {
    y(0) += Flat<float>(c, 0)(i);
  }
}

// call-failed: the constructor reads an attribute that the op does not have.
struct MisnamedAttrKernel : Kernel<Copy<float>> {
  explicit MisnamedAttrKernel(OpKernelConstruction* c) : Kernel(c) {
    float scale;
    OP_REQUIRES_OK(c, c->GetAttr("scale", &scale));
  }
};
UNARY_OP(MisnamedAttr).Attr("factor: float = 1").SetShapeFn(UnchangedShape);
REGISTER_KERNEL_BUILDER(Name("MisnamedAttr").Device(DEVICE_CPU), MisnamedAttrKernel);

static void Transpose(Context* c) {
  REQUIRE(Rank(c, 0) == 2, "x must be a matrix");
  OUTPUT(float, y, 0, TensorShape({Size(c, 0, 1), Size(c, 0, 0)}));
  const long rows = Size(c, 0, 0), columns = Size(c, 0, 1);
  for (long i = 0; i < y.size(); ++i) y(i) = Flat<float>(c, 0)(i % rows * columns + i / rows);
}

// shape-wrong: swapped.
UNARY_OP(SwappedShape).SetShapeFn(UnchangedShape);
KERNEL(SwappedShape) { Transpose(c); }

// shape-wrong: a scalar, where the kernel gives a vector of one.
UNARY_OP(NotAScalar).SetShapeFn(ScalarShape);
KERNEL(NotAScalar) {
  OUTPUT(float, y, 0, TensorShape({1}));
  y(0) = Flat<float>(c, 0).size();
}

// shape-wrong: it does sums on a size that may be unknown.
UNARY_OP(UnknownPlusOne).SetShapeFn(
    SHAPE(c->set_output(0, c->Vector(c->Value(c->NumElements(c->input(0))) + 1))));
KERNEL(UnknownPlusOne) {
  OUTPUT(float, y, 0, TensorShape({Flat<float>(c, 0).size() + 1}));
  y.setZero();
}

// shape-wrong: the shape function and the kernel demand different ranks.
UNARY_OP(RanksDisagree).SetShapeFn(SHAPE(RANKS(3); c->set_output(0, c->UnknownShape())));
KERNEL(RanksDisagree) { Transpose(c); }

// output-unset: the last element is not written.
UNARY_OP(SkipsLast).SetShapeFn(UnchangedShape);
KERNEL(SkipsLast) {
  OUTPUT(float, y, 0, Shape(c, 0));
  for (int i = 0; i + 1 < y.size(); ++i) y(i) = Flat<float>(c, 0)(i);
}

// output-unset: the second output is never set.
UNARY_OP(ForgetsOutput).Output("z: float").SetShapeFn(UnknownShape);
KERNEL(ForgetsOutput) { Copy<float>(c); }

// output-unset: it adds to memory that it did not clear.
UNARY_OP(AddsToGarbage).SetShapeFn(ScalarShape);
KERNEL(AddsToGarbage) {
  OUTPUT(float, y, 0, {});
  for (int i = 0; i < Flat<float>(c, 0).size(); ++i) y(0) += Flat<float>(c, 0)(i);
}

// output-unset: nothing is written for a negative element.
UNARY_OP(OnlyPositives).SetShapeFn(UnchangedShape);
KERNEL(OnlyPositives) {
  OUTPUT(float, y, 0, Shape(c, 0));
  for (int i = 0; i < y.size(); ++i) {
    if (Flat<float>(c, 0)(i) >= 0) y(i) = Flat<float>(c, 0)(i);
  }
}

// output-unset: it returns early on an empty input.
UNARY_OP(ReturnsEarly).SetShapeFn(UnchangedShape);
KERNEL(ReturnsEarly) {
  if (Flat<float>(c, 0).size()) Copy<float>(c);
}

// input-modified: a copy of a Tensor shares its memory.
UNARY_OP(InPlace).SetShapeFn(UnchangedShape);
KERNEL(InPlace) {
  Tensor y = c->input(0);
  y.flat<float>() = y.flat<float>() * 2.f;
  c->set_output(0, y);
}

// input-modified: it sorts its input.
UNARY_OP(SortsInput).SetShapeFn(ScalarShape);
KERNEL(SortsInput) {
  const long count = Flat<float>(c, 0).size();
  REQUIRE(count > 0, "x is empty");
  float* x = const_cast<float*>(Flat<float>(c, 0).data());
  std::stable_sort(x, x + count);
  OUTPUT(float, y, 0, {});
  y(0) = x[count / 2];
}

// result-differs: hidden state.
static int calls = 0;
ELEMENTWISE(CountsCalls, x + ++calls)

// result-differs: random, but not declared stateful.
ELEMENTWISE(Noise, x + std::random_device()() % 1000 / 1000.f)

// result-differs: each shard counts from zero.
UNARY_OP(ShardIndex).SetShapeFn(UnchangedShape);
KERNEL(ShardIndex) {
  OUTPUT(float, y, 0, Shape(c, 0));
  InParallel(c, y.size(), [&](int64 begin, int64 end) {
    for (int64 i = begin; i < end; ++i) y(i) = Flat<float>(c, 0)(i - begin);
  });
}

// result-differs: it reverses in place when a graph lets it have its input.
UNARY_OP(ForwardedReverse).SetShapeFn(UnchangedShape);
KERNEL(ForwardedReverse) {
  Tensor* y;
  const auto x = Flat<float>(c, 0);
  OP_REQUIRES_OK(c, c->forward_input_or_allocate_output({0}, 0, Shape(c, 0), &y));
  for (int i = 0; i < x.size(); ++i) y->flat<float>()(i) = x(x.size() - 1 - i);
}

// gradient-wrong: doubled.
ELEMENTWISE(DoubledGradient, x * x)

// gradient-wrong: it leaves out the upstream gradient.
ELEMENTWISE(NoUpstream, std::sin(x))

// gradient-wrong: right for positive elements only.
ELEMENTWISE(UnmaskedGradient, std::max(x, 0.f))

// gradient-wrong: it is not transposed back.
UNARY_OP(GradientShape).SetShapeFn(UnknownShape);
KERNEL(GradientShape) { Transpose(c); }

// op-unchecked: no search can guess the password.
REGISTER_OP("Password").Input("word: string").Output("y: float").SetShapeFn(ScalarShape);
KERNEL(Password) {
  REQUIRE(Rank(c, 0) == 0 && Flat<tstring>(c, 0)(0) == "sesame", "access denied");
  OUTPUT(float, y, 0, {});
  y(0) = 1;
}
