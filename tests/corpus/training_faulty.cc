// Ops that pass a single plain call, and fail in a model. Each has one fault, and the comment
// before it names the finding that it must draw. training_healthy.cc has their twins.
#include <fcntl.h>

#include "training.h"

// Sound ops, which make and use the handles and the variants that the faulty ops need.

REGISTER_OP("NewTable").Output("table: resource").Attr("container: string = ''")
    .Attr("shared_name: string = ''").SetIsStateful().SetShapeFn(ScalarShape);
CPU_KERNEL(NewTable, TableKernel);

REGISTER_OP("PutInTable").Input("table: resource").Input("keys: int64").Input("values: float")
    .SetIsStateful().SetShapeFn(NoOutputs);
KERNEL(PutInTable) { Insert(c); }

REGISTER_OP("NextRecord").Input("reader: resource").Output("record: float").SetIsStateful()
    .SetShapeFn(ScalarShape);
KERNEL(NextRecord) { ReadNext(c); }

REGISTER_OP("NewQueue").Output("queue: resource").Attr("capacity: int >= 1 = 8").SetIsStateful()
    .SetShapeFn(ScalarShape);
KERNEL(NewQueue) { OpenQueue(c); }

REGISTER_OP("PutInQueue").Input("queue: resource").Input("item: float").SetIsStateful()
    .SetShapeFn(NoOutputs);
KERNEL(PutInQueue) {
  RESOURCE(Queue, queue);
  REQUIRE(Rank(c, 1) == 0, "item must be a scalar");
  Lock held(queue->lock);
  OP_REQUIRES(c, queue->items.size() < queue->capacity, errors::OutOfRange("the queue is full"));
  queue->items.push_back(Flat<float>(c, 1)(0));
}

REGISTER_OP("DropQueue").Input("queue: resource").SetIsStateful().SetShapeFn(NoOutputs);
KERNEL(DropQueue) { Close<Queue>(c); }

REGISTER_OP("NewList").Input("items: float").Output("list: variant").SetShapeFn(ScalarShape);
KERNEL(NewList) { MakeList(c); }

// result-differs: concurrent calls of one kernel share its scratch space, with no lock.
struct MemberScratchKernel : ScaleKernel {
  using ScaleKernel::ScaleKernel;
  void Compute(Context* c) override { ScaledTanh(c, scale, scratch.data()); }
  std::vector<float> scratch = std::vector<float>(kBlock);
};
UNARY_OP(MemberScratch).Attr("scale: float = 2").SetShapeFn(UnchangedShape);
CPU_KERNEL(MemberScratch, MemberScratchKernel);

// result-differs: two kernels share static scratch space, and each holds only its own lock.
struct StaticScratchKernel : ScaleKernel {
  using ScaleKernel::ScaleKernel;
  void Compute(Context* c) override {
    static float scratch[kBlock];
    Lock held(lock);
    ScaledTanh(c, scale, scratch);
  }
  std::mutex lock;
};
UNARY_OP(StaticScratch).Attr("scale: float = 2").SetShapeFn(UnchangedShape);
CPU_KERNEL(StaticScratch, StaticScratchKernel);

// result-differs: the attribute is kept in a static, so every kernel uses the newest kernel's.
static std::atomic<float> newest_scale;
struct StaticAttrKernel : ScaleKernel {
  explicit StaticAttrKernel(OpKernelConstruction* c) : ScaleKernel(c) { newest_scale = scale; }
  void Compute(Context* c) override { Scale(c, newest_scale); }
};
UNARY_OP(StaticAttr).Attr("scale: float = 2").SetShapeFn(UnchangedShape);
CPU_KERNEL(StaticAttr, StaticAttrKernel);

// result-differs: a counter that is not declared stateful is folded into a constant.
REGISTER_OP("FoldedCounter").Output("count: int64").SetShapeFn(ScalarShape);
KERNEL(FoldedCounter) {
  static std::atomic<long> calls;
  OUTPUT(int64, count, 0, {});
  count(0) = ++calls;
}

// result-differs: the strings of two calls differ, but only after the first 120 characters.
REGISTER_OP("NumberedBanner").Input("text: string").Output("y: string").SetShapeFn(UnchangedShape);
KERNEL(NumberedBanner) {
  static std::atomic<long> calls;
  Banner(c, std::to_string(++calls));
}

// result-differs: the half kernel gives 3x, and the float kernel 2x.
REGISTER_OP("HalfTriples").Input("x: T").Output("y: T").Attr("T: {half, float}")
    .SetShapeFn(UnchangedShape);
TYPED_KERNEL(HalfTriples, half, Times<half, 3>);
TYPED_KERNEL(HalfTriples, float, Times<float, 2>);

// result-differs: the sum is held in half, so 10,000 ones add up to 2,048.
REGISTER_OP("SumInHalf").Input("x: T").Output("y: T").Attr("T: {half, float}")
    .SetShapeFn(ScalarShape);
TYPED_KERNEL(SumInHalf, half, Total<half, half>);
TYPED_KERNEL(SumInHalf, float, Total<float, double>);

// result-differs: the sum is held in bfloat16, so 10,000 ones add up to 256.
REGISTER_OP("SumInBfloat").Input("x: T").Output("y: T").Attr("T: {bfloat16, float}")
    .SetShapeFn(ScalarShape);
TYPED_KERNEL(SumInBfloat, bfloat16, Total<bfloat16, bfloat16>);
TYPED_KERNEL(SumInBfloat, float, Total<float, double>);

// result-differs: the square is held in half, so the result is infinite from x = 256.
REGISTER_OP("SquareInHalf").Input("x: T").Output("y: T").Attr("T: {half, float}")
    .SetShapeFn(UnchangedShape);
TYPED_KERNEL(SquareInHalf, half, SmoothAbs<half, half>);
TYPED_KERNEL(SquareInHalf, float, SmoothAbs<float, double>);

// gradient-wrong: it multiplies by a float32 constant, which raises for half.
REGISTER_OP("FloatOnlyGradient").Input("x: T").Output("y: T").Attr("T: {half, float}")
    .SetShapeFn(UnchangedShape);
TYPED_KERNEL(FloatOnlyGradient, half, Times<half, 2>);
TYPED_KERNEL(FloatOnlyGradient, float, Times<float, 2>);

// gradient-wrong: it reshapes with the static batch size, which is None in a model.
UNARY_OP(StaticBatchGradient).SetShapeFn(RowSumsShape);
KERNEL(StaticBatchGradient) { SumRows(c, false); }

// gradient-wrong: the gradient of the bias is not summed over the rows.
REGISTER_OP("UnreducedBias").Input("x: float").Input("bias: float").Output("y: float")
    .SetShapeFn(AddBiasShape);
KERNEL(UnreducedBias) { AddBias(c); }

// gradient-wrong: the filter is not mirrored, which shows only from rank 3.
UNARY_OP(UnmirroredFilter).SetShapeFn(UnchangedShape);
KERNEL(UnmirroredFilter) { Smear(c); }

// memory-leak: each call loses 16 KiB of scratch space.
UNARY_OP(LeaksScratch).SetShapeFn(UnchangedShape);
KERNEL(LeaksScratch) {
  float* volatile scratch = new float[kBlock]();  // Without volatile, a compiler may drop the leak.
  ScaledTanh(c, 2, scratch);
}

// memory-leak: the cache keeps every input that it has seen. A repeated input costs nothing.
UNARY_OP(EndlessCache).SetShapeFn(UnchangedShape);
KERNEL(EndlessCache) {
  static std::mutex lock;
  static Cache cache;
  Lock held(lock);
  CachedTanh(c, cache);
}

// value-wrong: it rounds toward zero, so it is not the floor of a negative fraction.
ELEMENTWISE(TruncatingFloor, std::trunc(x))

// call-crash: the size overflows an int from 1,296,790 atoms, which is an input of 5 MB.
UNARY_OP(IntSize).SetShapeFn(FeaturesShape);
KERNEL(IntSize) {
  REQUIRE(Rank(c, 0) == 1, "x must be a vector");
  const int size = Size(c, 0, 0) * kFeatures;
  RepeatAtoms(c, size);
}

// call-crash: no rank check, and only rank 9 works, so it crashes before a valid input is found.
UNARY_OP(AssumesRankNine).SetShapeFn(UnchangedShape);
KERNEL(AssumesRankNine) {
  OUTPUT(float, y, 0, Shape(c, 0));
  std::copy_n(c->input(0).tensor<float, 9>().data(), y.size(), y.data());
}

// shape-wrong: the shape function ignores keep_dims, so it is right only for the default.
UNARY_OP(IgnoresKeepDims).Attr("keep_dims: bool = false").SetShapeFn(RowSumsShape);
KERNEL(IgnoresKeepDims) { SumRows(c, Attr<bool>(c, "keep_dims")); }

// memory-error: it allows an index equal to the size, and outputs what lies past the input.
REGISTER_OP("GatherAtSize").Input("x: float").Input("indices: int32").Output("y: float")
    .SetShapeFn(LikeSecondInput);
KERNEL(GatherAtSize) {
  REQUIRE(Rank(c, 0) == 1 && Size(c, 0, 0) > 0, "x must be a vector with elements");
  GatherUpTo(c, Size(c, 0, 0));
}

// memory-error: in every call, the last element of the output comes from past the input.
UNARY_OP(ShiftsPastEnd).SetShapeFn(UnchangedShape);
KERNEL(ShiftsPastEnd) {
  OUTPUT(float, y, 0, Shape(c, 0));
  const float* x = Flat<float>(c, 0).data();
  for (long i = 0; i < y.size(); ++i) y(i) = x[i + 1];
}

// shape-wrong: it gives the shape of the handle, where the kernel gives that of the keys.
REGISTER_OP("FindWrongShape").Input("table: resource").Input("keys: int64").Output("values: float")
    .SetIsStateful().SetShapeFn(UnchangedShape);
KERNEL(FindWrongShape) { Find(c); }

// output-unset: nothing is written for a key that is not in the table.
REGISTER_OP("FindSkipsMiss").Input("table: resource").Input("keys: int64").Output("values: float")
    .SetIsStateful().SetShapeFn(LikeSecondInput);
KERNEL(FindSkipsMiss) {
  RESOURCE(Table, table);
  OUTPUT(float, values, 0, Shape(c, 1));
  const auto keys = Flat<int64>(c, 1);
  Lock held(table->lock);
  for (long i = 0; i < keys.size(); ++i) {
    const auto entry = table->entries.find(keys(i));
    if (entry != table->entries.end()) values(i) = entry->second;
  }
}

// call-crash: it does not compare the lengths, so it reads past values that are short or empty.
REGISTER_OP("InsertUnequal").Input("table: resource").Input("keys: int64").Input("values: float")
    .SetIsStateful().SetShapeFn(NoOutputs);
KERNEL(InsertUnequal) { InsertPairs(c); }

// result-differs: the kernel names its reader once, so a second open overwrites the first.
struct OpenOverwritesKernel : OpKernel {
  using OpKernel::OpKernel;
  void Compute(Context* c) override { OpenReader(c, reader_name); }
  const std::string reader_name = UniqueName(*this);
};
REGISTER_OP("OpenOverwrites").Input("records: float").Output("reader: resource").SetIsStateful()
    .SetShapeFn(ScalarShape);
CPU_KERNEL(OpenOverwrites, OpenOverwritesKernel);

// output-unset: when the queue has fewer than 4 items, the rest of the batch is not written.
REGISTER_OP("UnpaddedBatch").Input("queue: resource").Output("batch: float").SetIsStateful()
    .SetShapeFn(SHAPE(c->set_output(0, c->Vector(4))));
KERNEL(UnpaddedBatch) {
  TakeBatch(c, [](float*, float*) {});
}

// output-unset: it writes only the elements that grow, as if it updated the variable in place.
REGISTER_OP("MaxDropsOld").Input("variable: resource").Input("x: float").Output("y: float")
    .SetIsStateful().SetShapeFn(LikeSecondInput);
KERNEL(MaxDropsOld) {
  UpdateVariable(c, [](float old, float x, float& y) {
    if (x > old) y = x;
  });
}

// output-unset: it swaps pairs, and so skips the middle of a list of odd length.
REGISTER_OP("ReverseSkipsMiddle").Input("list: variant").Output("y: float").SetShapeFn(AnyVector);
KERNEL(ReverseSkipsMiddle) {
  LIST(list);
  OUTPUT(float, y, 0, list->items.shape());
  const auto items = list->items.flat<float>();
  for (long left = 0, right = y.size() - 1; left < right; ++left, --right) {
    y(left) = items(right);
    y(right) = items(left);
  }
}

// gradient-wrong: the gradient of a complex function must be conjugated.
REGISTER_OP("UnconjugatedGradient").Input("x: complex64").Output("y: complex64")
    .SetShapeFn(UnchangedShape);
KERNEL(UnconjugatedGradient) {
  OUTPUT(complex64, y, 0, Shape(c, 0));
  y = Flat<complex64>(c, 0) * Flat<complex64>(c, 0);
}

// result-differs: every call returns the same buffer, so the next call overwrites the result.
struct ReusesOutputKernel : OpKernel {
  using OpKernel::OpKernel;
  void Compute(Context* c) override {
    Lock held(lock);
    if (buffer.shape() != Shape(c, 0)) buffer = Tensor(DT_FLOAT, Shape(c, 0));
    buffer.flat<float>() = Flat<float>(c, 0) * 2.f;
    c->set_output(0, buffer);
  }
  std::mutex lock;
  Tensor buffer;
};
UNARY_OP(ReusesOutput).SetShapeFn(UnchangedShape);
CPU_KERNEL(ReusesOutput, ReusesOutputKernel);

// result-differs: two threads read the same total, so one of their updates is lost.
struct LosesUpdatesKernel : OpKernel {
  using OpKernel::OpKernel;
  void Compute(Context* c) override {
    OUTPUT(int64, total, 0, {});
    const int64 before = count;
    const auto x = Flat<float>(c, 0);
    total(0) = count = before + std::count_if(x.data(), x.data() + x.size(), [](float value) {
      return std::tanh(value) > 0;
    });
  }
  std::atomic<int64> count{0};
};
REGISTER_OP("LosesUpdates").Input("x: float").Output("total: int64").SetIsStateful()
    .SetShapeFn(ScalarShape);
CPU_KERNEL(LosesUpdates, LosesUpdatesKernel);

// call-crash: a size that overflows an int makes std::vector throw.
UNARY_OP(IntScratchSize).SetShapeFn(UnchangedShape);
KERNEL(IntScratchSize) {
  const int size = Shape(c, 0).num_elements() * kFeatures;
  std::vector<char> scratch;
  scratch.reserve(size);
  Scale(c, 2);
}

// memory-leak: it never closes the file that it opens.
UNARY_OP(LeaksFile).SetShapeFn(UnchangedShape);
KERNEL(LeaksFile) {
  REQUIRE(open("/dev/null", O_RDONLY) >= 0, "cannot open the log");
  Scale(c, 2);
}
