// Ops without a fault. Most are twins of the ops in training_faulty.cc, which the comments name.
#include "training.h"

// The twin of MemberScratch.
struct LockedScratchKernel : ScaleKernel {
  using ScaleKernel::ScaleKernel;
  void Compute(Context* c) override {
    Lock held(lock);
    ScaledTanh(c, scale, scratch.data());
  }
  std::mutex lock;
  std::vector<float> scratch = std::vector<float>(kBlock);
};
UNARY_OP(LockedScratch).Attr("scale: float = 2").SetShapeFn(UnchangedShape);
CPU_KERNEL(LockedScratch, LockedScratchKernel);

// A twin of StaticScratch: the lock is static too.
UNARY_OP(StaticLock).Attr("scale: float = 2").SetShapeFn(UnchangedShape);
KERNEL(StaticLock) {
  static std::mutex lock;
  static float scratch[kBlock];
  Lock held(lock);
  ScaledTanh(c, Attr<float>(c, "scale"), scratch);
}

// Another twin of StaticScratch. Memory grows once for each thread that calls it.
UNARY_OP(ThreadScratch).Attr("scale: float = 2").SetShapeFn(UnchangedShape);
KERNEL(ThreadScratch) {
  thread_local std::vector<float> scratch(kBlock);
  ScaledTanh(c, Attr<float>(c, "scale"), scratch.data());
}

// The twin of StaticAttr.
struct MemberAttrKernel : ScaleKernel {
  using ScaleKernel::ScaleKernel;
  void Compute(Context* c) override { Scale(c, scale); }
};
UNARY_OP(MemberAttr).Attr("scale: float = 2").SetShapeFn(UnchangedShape);
CPU_KERNEL(MemberAttr, MemberAttrKernel);

// The twin of FoldedCounter.
REGISTER_OP("StatefulCounter").Output("count: int64").SetIsStateful().SetShapeFn(ScalarShape);
KERNEL(StatefulCounter) {
  static std::atomic<long> calls;
  OUTPUT(int64, count, 0, {});
  count(0) = ++calls;
}

// The twin of NumberedBanner.
REGISTER_OP("PlainBanner").Input("text: string").Output("y: string").SetShapeFn(UnchangedShape);
KERNEL(PlainBanner) { Banner(c, "."); }

// The twin of HalfTriples and FloatOnlyGradient.
REGISTER_OP("Twice").Input("x: T").Output("y: T").Attr("T: {half, bfloat16, float}")
    .SetShapeFn(UnchangedShape);
TYPED_KERNEL(Twice, half, Times<half, 2>);
TYPED_KERNEL(Twice, bfloat16, Times<bfloat16, 2>);
TYPED_KERNEL(Twice, float, Times<float, 2>);

// The twin of SumInHalf and SumInBfloat.
REGISTER_OP("SumInDouble").Input("x: T").Output("y: T").Attr("T: {half, bfloat16, float}")
    .SetShapeFn(ScalarShape);
TYPED_KERNEL(SumInDouble, half, Total<half, double>);
TYPED_KERNEL(SumInDouble, bfloat16, Total<bfloat16, double>);
TYPED_KERNEL(SumInDouble, float, Total<float, double>);

// The twin of SquareInHalf.
REGISTER_OP("SquareInDouble").Input("x: T").Output("y: T").Attr("T: {half, float}")
    .SetShapeFn(UnchangedShape);
TYPED_KERNEL(SquareInDouble, half, SmoothAbs<half, double>);
TYPED_KERNEL(SquareInDouble, float, SmoothAbs<float, double>);

// The twin of StaticBatchGradient. Like a Keras layer, its gradient needs the static last size.
UNARY_OP(DynamicBatchGradient).SetShapeFn(RowSumsShape);
KERNEL(DynamicBatchGradient) { SumRows(c, false); }

// The twin of UnreducedBias.
REGISTER_OP("ReducedBias").Input("x: float").Input("bias: float").Output("y: float")
    .SetShapeFn(AddBiasShape);
KERNEL(ReducedBias) { AddBias(c); }

// The twin of UnmirroredFilter.
UNARY_OP(MirroredFilter).SetShapeFn(UnchangedShape);
KERNEL(MirroredFilter) { Smear(c); }

// The twin of LeaksScratch.
UNARY_OP(FreesScratch).SetShapeFn(UnchangedShape);
KERNEL(FreesScratch) {
  std::vector<float> scratch(kBlock);
  ScaledTanh(c, 2, scratch.data());
}

// The twin of EndlessCache. It grows for 3,000 different inputs, and keeps no large input.
UNARY_OP(BoundedCache).SetShapeFn(UnchangedShape);
KERNEL(BoundedCache) {
  static std::mutex lock;
  static Cache cache;
  Cache for_this_call;
  Lock held(lock);
  CachedTanh(c, Flat<float>(c, 0).size() <= 1024 ? cache : for_this_call);
  if (cache.size() > 3000) cache.erase(cache.begin());
}

// The twin of TruncatingFloor. Its reference takes the string attribute.
UNARY_OP(RoundTo).Attr("direction: {'down', 'up'} = 'down'").SetShapeFn(UnchangedShape);
KERNEL(RoundTo) {
  const bool is_down = Attr<std::string>(c, "direction") == "down";
  OUTPUT(float, y, 0, Shape(c, 0));
  const auto x = Flat<float>(c, 0);
  for (long i = 0; i < y.size(); ++i) y(i) = is_down ? std::floor(x(i)) : std::ceil(x(i));
}

// Its reference raises for a negative element, where the kernel gives 0.
ELEMENTWISE(ClampedRoot, x < 0 ? 0 : std::sqrt(x))

// The twin of IntSize. An input of 5 MB asks for an output of 8 GiB.
UNARY_OP(WideSize).SetShapeFn(FeaturesShape);
KERNEL(WideSize) {
  REQUIRE(Rank(c, 0) == 1, "x must be a vector");
  const int64 size = Size(c, 0, 0) * kFeatures;
  RepeatAtoms(c, size);
}

// The twin of AssumesRankNine.
UNARY_OP(RequiresRankSix).SetShapeFn(SHAPE(RANKS(6); c->set_output(0, c->input(0))));
KERNEL(RequiresRankSix) {
  REQUIRE(Rank(c, 0) == 6, "x must have rank 6");
  OUTPUT(float, y, 0, Shape(c, 0));
  std::copy_n(c->input(0).tensor<float, 6>().data(), y.size(), y.data());
}

// The twin of IgnoresKeepDims.
static Status KeptDimsShape(InferenceContext* c) {
  bool keep_dims;
  TF_RETURN_IF_ERROR(c->GetAttr("keep_dims", &keep_dims));
  TF_RETURN_IF_ERROR(RowSumsShape(c));
  if (keep_dims) c->set_output(0, c->Matrix(c->Dim(c->input(0), 0), 1));
  return Status();
}
UNARY_OP(HonoursKeepDims).Attr("keep_dims: bool = false").SetShapeFn(KeptDimsShape);
KERNEL(HonoursKeepDims) { SumRows(c, Attr<bool>(c, "keep_dims")); }

// The twin of GatherAtSize.
REGISTER_OP("GatherBelowSize").Input("x: float").Input("indices: int32").Output("y: float")
    .SetShapeFn(LikeSecondInput);
KERNEL(GatherBelowSize) {
  REQUIRE(Rank(c, 0) == 1, "x must be a vector");
  GatherUpTo(c, Size(c, 0, 0) - 1);
}

// The twin of ShiftsPastEnd.
UNARY_OP(ShiftsAround).SetShapeFn(UnchangedShape);
KERNEL(ShiftsAround) {
  OUTPUT(float, y, 0, Shape(c, 0));
  const float* x = Flat<float>(c, 0).data();
  for (long i = 0; i < y.size(); ++i) y(i) = x[(i + 1) % y.size()];
}

// A table: the twins of InsertUnequal, FindWrongShape and FindSkipsMiss.
REGISTER_OP("TableOpen").Output("table: resource").Attr("container: string = ''")
    .Attr("shared_name: string = ''").SetIsStateful().SetShapeFn(ScalarShape);
CPU_KERNEL(TableOpen, TableKernel);

REGISTER_OP("TableInsert").Input("table: resource").Input("keys: int64").Input("values: float")
    .SetIsStateful().SetShapeFn(NoOutputs);
KERNEL(TableInsert) { Insert(c); }

REGISTER_OP("TableFind").Input("table: resource").Input("keys: int64").Output("values: float")
    .SetIsStateful().SetShapeFn(LikeSecondInput);
KERNEL(TableFind) { Find(c); }

// A reader: the twin of OpenOverwrites. Each call makes a reader, which lives until it is closed.
REGISTER_OP("RecordsOpen").Input("records: float").Output("reader: resource").SetIsStateful()
    .SetShapeFn(ScalarShape);
KERNEL(RecordsOpen) { OpenReader(c, UniqueName(c->op_kernel())); }

REGISTER_OP("RecordsNext").Input("reader: resource").Output("record: float").SetIsStateful()
    .SetShapeFn(ScalarShape);
KERNEL(RecordsNext) { ReadNext(c); }

REGISTER_OP("RecordsClose").Input("reader: resource").SetIsStateful().SetShapeFn(NoOutputs);
KERNEL(RecordsClose) { Close<Reader>(c); }

// Repeats `attempt` on a thread of its own, until it is done, fails, or the call is cancelled.
// It works with a Status, because OP_REQUIRES aborts the process in an asynchronous kernel.
template <Status (*attempt)(Context*, Queue&, bool* must_wait)>
struct WaitingKernel : AsyncOpKernel {
  using AsyncOpKernel::AsyncOpKernel;
  static Status Attempt(Context* c, bool* must_wait) {
    if (Rank(c, 0) != 0) return errors::InvalidArgument("the handle must be a scalar");
    if (c->cancellation_manager() && c->cancellation_manager()->IsCancelled()) {
      return errors::Cancelled("the call was cancelled");
    }
    core::RefCountPtr<Queue> queue;
    TF_RETURN_IF_ERROR(LookupResource(c, HandleFromInput(c, 0), &queue));
    Lock held(queue->lock);
    return attempt(c, *queue, must_wait);
  }
  static bool IsOver(Context* c) {
    bool must_wait = false;
    c->SetStatus(Attempt(c, &must_wait));
    return !must_wait;
  }
  void ComputeAsync(Context* c, DoneCallback done) override {
    if (IsOver(c)) return done();
    c->env()->SchedClosure([c, done] {
      while (!IsOver(c)) c->env()->SleepForMicroseconds(1000);
      done();
    });
  }
};

// A bounded queue. Each call makes a queue, which lives until it is closed.
REGISTER_OP("ChannelOpen").Output("queue: resource").Attr("capacity: int >= 1 = 8").SetIsStateful()
    .SetShapeFn(ScalarShape);
KERNEL(ChannelOpen) { OpenQueue(c); }

// It waits while the queue is full.
static Status Enqueue(Context* c, Queue& queue, bool* must_wait) {
  if (Rank(c, 1) != 0) return errors::InvalidArgument("item must be a scalar");
  *must_wait = queue.items.size() == queue.capacity;
  if (!*must_wait) queue.items.push_back(Flat<float>(c, 1)(0));
  return Status();
}
REGISTER_OP("ChannelEnqueue").Input("queue: resource").Input("item: float").SetIsStateful()
    .SetShapeFn(NoOutputs);
CPU_KERNEL(ChannelEnqueue, WaitingKernel<Enqueue>);

// It waits while the queue is empty.
static Status Dequeue(Context* c, Queue& queue, bool* must_wait) {
  *must_wait = queue.items.empty();
  if (*must_wait) return Status();
  c->set_output(0, Tensor(queue.items.front()));
  queue.items.pop_front();
  return Status();
}
REGISTER_OP("ChannelDequeue").Input("queue: resource").Output("item: float").SetIsStateful()
    .SetShapeFn(ScalarShape);
CPU_KERNEL(ChannelDequeue, WaitingKernel<Dequeue>);

// The twin of UnpaddedBatch.
REGISTER_OP("ChannelBatch").Input("queue: resource").Output("batch: float").SetIsStateful()
    .SetShapeFn(SHAPE(c->set_output(0, c->Vector(4))));
KERNEL(ChannelBatch) {
  TakeBatch(c, [](float* begin, float* end) { std::fill(begin, end, 0.f); });
}

REGISTER_OP("ChannelClose").Input("queue: resource").SetIsStateful().SetShapeFn(NoOutputs);
KERNEL(ChannelClose) { Close<Queue>(c); }

// The twin of MaxDropsOld.
REGISTER_OP("MaxKeepsOld").Input("variable: resource").Input("x: float").Output("y: float")
    .SetIsStateful().SetShapeFn(LikeSecondInput);
KERNEL(MaxKeepsOld) {
  UpdateVariable(c, [](float old, float x, float& y) { y = x > old ? x : old; });
}

// A list in a variant: the twin of ReverseSkipsMiddle.
REGISTER_OP("ListOf").Input("items: float").Output("list: variant").SetShapeFn(ScalarShape);
KERNEL(ListOf) { MakeList(c); }

REGISTER_OP("ListReversed").Input("list: variant").Output("y: float").SetShapeFn(AnyVector);
KERNEL(ListReversed) {
  LIST(list);
  OUTPUT(float, y, 0, list->items.shape());
  const float* items = list->items.flat<float>().data();
  std::reverse_copy(items, items + y.size(), y.data());
}

// It allocates by `shape` before it looks at `weights`, so a call that it would refuse can first
// ask for more memory than a call may have.
REGISTER_OP("AllocatesFirst").Input("shape: int32").Input("weights: float").Output("y: float")
    .SetShapeFn(shape_inference::RandomShape);
KERNEL(AllocatesFirst) {
  REQUIRE(Rank(c, 0) == 1, "shape must be a vector");
  TensorShape shape;
  OP_REQUIRES_OK(c, TensorShapeUtils::MakeShape(Flat<int>(c, 0).data(), Size(c, 0, 0), &shape));
  REQUIRE(shape.num_elements() < (1L << 31), "shape has too many elements");
  std::vector<float> cells(shape.num_elements() * 25);
  REQUIRE(Shape(c, 1) == TensorShape({5, 5}), "weights must have the shape [5, 5]");
  OUTPUT(float, y, 0, shape);
  const float* weights = Flat<float>(c, 1).data();
  for (long i = 0; i < y.size(); ++i) {
    float* cell = cells.data() + i * 25;
    std::partial_sum(weights, weights + 25, cell);
    y(i) = cell[i % 25];
  }
}

// Two required attributes give the sizes of three inputs.
REGISTER_OP("SizedByAttrs").Input("left: float").Input("right: float").Input("weights: float")
    .Output("y: float").Attr("rows: int").Attr("columns: int")
    .SetShapeFn(SHAPE(c->set_output(0, c->input(2))));
KERNEL(SizedByAttrs) {
  const int64 rows = Attr<int64>(c, "rows"), columns = Attr<int64>(c, "columns");
  REQUIRE(rows > 0 && columns > 0, "rows and columns must be positive");
  REQUIRE(Rank(c, 0) == 1 && Size(c, 0, 0) == rows, "left must have the shape [rows]");
  REQUIRE(Rank(c, 1) == 1 && Size(c, 1, 0) == columns, "right must have the shape [columns]");
  REQUIRE(Rank(c, 2) == 1 && Size(c, 2, 0) == rows * columns,
          "weights must have the shape [rows * columns]");
  OUTPUT(float, y, 0, Shape(c, 2));
  const auto left = Flat<float>(c, 0), right = Flat<float>(c, 1), weights = Flat<float>(c, 2);
  for (long i = 0; i < y.size(); ++i) y(i) = left(i / columns) * right(i % columns) * weights(i);
}

// Sound ops that have no faulty twin.

// Its scratch matrix of n by n exceeds the memory of a call when n is large.
UNARY_OP(Farthest).SetShapeFn(UnchangedShape);
KERNEL(Farthest) {
  REQUIRE(Rank(c, 0) == 1, "x must be a vector");
  OUTPUT(float, y, 0, Shape(c, 0));
  const long n = y.size();
  const Eigen::Map<const Eigen::ArrayXf> x(Flat<float>(c, 0).data(), n);
  std::unique_ptr<double[]> distances(new double[n * n]);
  for (long i = 0; i < n; ++i) {
    Eigen::Map<Eigen::ArrayXd> row(distances.get() + i * n, n);
    row = (x - x(i)).abs().cast<double>();
    y(i) = row.maxCoeff();
  }
}

// It orders equal elements differently from its reference.
REGISTER_OP("UnstableSort").Input("x: float").Output("order: int32").SetShapeFn(UnchangedShape);
KERNEL(UnstableSort) {
  REQUIRE(Rank(c, 0) == 1, "x must be a vector");
  const auto x = Flat<float>(c, 0);
  for (long i = 0; i < x.size(); ++i) REQUIRE(!std::isnan(x(i)), "x cannot have NaN");
  OUTPUT(int, order, 0, Shape(c, 0));
  std::iota(order.data(), order.data() + order.size(), 0);
  std::sort(order.data(), order.data() + order.size(), [&](int a, int b) { return x(a) < x(b); });
}

// Its reference returns a list, also when the list has one member.
REGISTER_OP("PassAll").Input("xs: T").Output("ys: T").Attr("T: list(type)")
    .SetShapeFn(SHAPE(for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->input(i))));
KERNEL(PassAll) {
  for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->input(i));
}

// It is random, but a few small calls will most likely agree.
template <typename T>
void DropRarely(Context* c) {
  static thread_local std::mt19937 random(std::random_device{}());
  OUTPUT(T, y, 0, Shape(c, 0));
  y = Flat<T>(c, 0);
  if (std::bernoulli_distribution(0.03)(random)) y.setZero();
}
REGISTER_OP("RareDrop").Input("x: T").Output("y: T").Attr("T: {half, float}").SetIsStateful()
    .SetShapeFn(UnchangedShape);
TYPED_KERNEL(RareDrop, half, DropRarely<half>);
TYPED_KERNEL(RareDrop, float, DropRarely<float>);

// The variable's dtype is not among the op's attributes.
template <typename Index>
void GatherFromVariable(Context* c) {
  RESOURCE(Var, variable);
  mutex_lock held(*variable->mu());
  REQUIRE(variable->is_initialized && variable->tensor()->dtype() == DT_FLOAT, "it has no floats");
  OUTPUT(float, y, 0, Shape(c, 1));
  const auto stored = variable->tensor()->flat<float>();
  for (long i = 0; i < y.size(); ++i) {
    const Index index = Flat<Index>(c, 1)(i);
    REQUIRE(index >= 0 && index < stored.size(), "an index is out of range");
    y(i) = stored(index);
  }
}
REGISTER_OP("VariableGather").Input("variable: resource").Input("indices: T").Output("y: float")
    .Attr("T: {int32, int64}").SetShapeFn(LikeSecondInput);
TYPED_KERNEL(VariableGather, int32, GatherFromVariable<int32>);
TYPED_KERNEL(VariableGather, int64, GatherFromVariable<int64>);

// The twin of UnconjugatedGradient.
REGISTER_OP("ComplexSquare").Input("x: complex64").Output("y: complex64")
    .SetShapeFn(UnchangedShape);
KERNEL(ComplexSquare) {
  OUTPUT(complex64, y, 0, Shape(c, 0));
  y = Flat<complex64>(c, 0) * Flat<complex64>(c, 0);
}
