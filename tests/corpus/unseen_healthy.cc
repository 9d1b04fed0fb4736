// Correct ops, with traits that could be taken for faults.
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "corpus.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tensorflow/core/platform/threadpool.h"

using shape_inference::DimensionHandle;

#define CLASS_KERNEL(op) REGISTER_KERNEL_BUILDER(Name(#op).Device(DEVICE_CPU), op##Op)

// Like OUTPUT, for computed dimensions: refuses an output that is unreasonably large.
#define SIZED_OUTPUT(T, name, index, ...)                            \
  REQUIRE(IsReasonable({__VA_ARGS__}), "the output is too large"); \
  OUTPUT(T, name, index, TensorShape({__VA_ARGS__}))

static bool IsReasonable(std::initializer_list<int64> dims) {
  double count = 1;
  for (int64 dim : dims) count *= std::max<int64>(dim, 1);
  return count <= (1 << 28);
}

static bool AllFinite(const Tensor& tensor) {
  const float* data = tensor.flat<float>().data();
  return std::all_of(data, data + tensor.NumElements(), [](float v) { return std::isfinite(v); });
}

// A strict weak order in which NaN is the largest value.
static bool NanLast(double a, double b) { return std::isnan(b) ? !std::isnan(a) : a < b; }

// Multiplies each frame by a periodic Hann window. The windows are kept in a bounded cache.
REGISTER_OP("ApplyHannWindow")
    .Input("frames: float")
    .Output("windowed: float")
    .SetShapeFn(SHAPE(RANKS(2); c->set_output(0, c->input(0))));
class ApplyHannWindowOp : public OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(Context* c) override {
    REQUIRE(Rank(c, 0) == 2, "frames must be a matrix");
    auto x = Flat<float>(c, 0);
    OUTPUT(float, y, 0, Shape(c, 0));
    if (y.size() == 0) return;
    const int64 length = Size(c, 0, 1);
    const auto window = Window(length);
    for (int64 i = 0; i < y.size(); ++i) y(i) = x(i) * (*window)[i % length];
  }

 private:
  std::shared_ptr<const std::vector<float>> Window(int64 length) {
    std::lock_guard<std::mutex> lock(mu_);
    const auto entry = cache_.find(length);
    if (entry != cache_.end()) return entry->second;
    auto window = std::make_shared<std::vector<float>>(length);
    for (int64 i = 0; i < length; ++i) (*window)[i] = 0.5 - 0.5 * std::cos(2 * M_PI * i / length);
    if (cache_.size() >= 32) cache_.clear();
    return cache_[length] = window;
  }
  std::mutex mu_;
  std::map<int64, std::shared_ptr<const std::vector<float>>> cache_;
};
CLASS_KERNEL(ApplyHannWindow);

// Draws one class for each row of logits. A seed of 0 means a seed from the system.
REGISTER_OP("GumbelArgmax")
    .Input("logits: float")
    .Attr("seed: int = 0")
    .Output("classes: int64")
    .SetIsStateful()
    .SetShapeFn(SHAPE(RANKS(2); c->set_output(0, c->Vector(c->Dim(c->input(0), 0)))));
class GumbelArgmaxOp : public OpKernel {
 public:
  explicit GumbelArgmaxOp(OpKernelConstruction* c) : OpKernel(c) {
    int64 seed;
    OP_REQUIRES_OK(c, c->GetAttr("seed", &seed));
    random_.seed(seed ? seed : std::random_device()());
  }
  void Compute(Context* c) override {
    REQUIRE(Rank(c, 0) == 2 && Size(c, 0, 1) > 0, "logits must be a matrix with columns");
    REQUIRE(AllFinite(c->input(0)), "logits must be finite");
    const int64 n = Size(c, 0, 0), k = Size(c, 0, 1);
    SIZED_OUTPUT(int64, classes, 0, n);
    std::lock_guard<std::mutex> lock(mu_);
    for (int64 i = 0; i < n; ++i) {
      const float* row = Flat<float>(c, 0).data() + i * k;
      const double top = *std::max_element(row, row + k);
      double best = 0;
      for (int64 j = 0; j < k; ++j) {
        const double uniform = std::ldexp((random_() >> 12) + 0.5, -52);
        const double score = row[j] - top - std::log(-std::log(uniform));
        if (j > 0 && score <= best) continue;
        best = score;
        classes(i) = j;
      }
    }
  }

 private:
  std::mutex mu_;
  std::mt19937_64 random_;
};
CLASS_KERNEL(GumbelArgmax);

// The sigmoid, to within 1e-6, from a table that is built on first use.
REGISTER_OP("TableSigmoid").Input("x: float").Output("y: float").SetShapeFn(UnchangedShape);
KERNEL(TableSigmoid) {
  static const std::vector<double>* const table = [] {
    auto* values = new std::vector<double>(4098);
    for (int i = 0; i < 4098; ++i) (*values)[i] = 1 / (1 + std::exp(16 - i / 128.0));
    return values;
  }();
  auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, Shape(c, 0));
  for (int64 i = 0; i < y.size(); ++i) {
    const double value = x(i);
    if (std::abs(value) < 16) {
      const double position = (value + 16) * 128;
      const int cell = position;
      y(i) = (*table)[cell] + (position - cell) * ((*table)[cell + 1] - (*table)[cell]);
    } else {
      y(i) = 1 / (1 + std::exp(-value));
    }
  }
}

// Rounds to a grid on [-1, 1], for quantisation-aware training. The gradient is straight-through.
REGISTER_OP("QuantizeActivations")
    .Input("x: float")
    .Attr("bits: int >= 2 = 8")
    .Output("y: float")
    .SetShapeFn(UnchangedShape);
KERNEL(QuantizeActivations) {
  const int64 bits = Attr<int64>(c, "bits");
  REQUIRE(bits <= 16, "bits must be at most 16");
  const double levels = (1 << (bits - 1)) - 1;
  auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, Shape(c, 0));
  for (int64 i = 0; i < y.size(); ++i) {
    const double clipped = x(i) < -1 ? -1 : x(i) > 1 ? 1 : x(i);
    y(i) = std::nearbyint(clipped * levels) / levels;
  }
}

// Divides each row by its root mean square. The sums are in double for either type.
REGISTER_OP("RmsNormalize")
    .Input("x: T")
    .Attr("T: {half, float}")
    .Attr("epsilon: float = 0.001")
    .Output("y: T")
    .SetShapeFn(SHAPE(ShapeHandle s; TF_RETURN_IF_ERROR(c->WithRankAtLeast(c->input(0), 1, &s));
                      c->set_output(0, s)));
template <typename T>
static void RmsNormalize(Context* c) {
  const double epsilon = Attr<float>(c, "epsilon");
  REQUIRE(epsilon > 0 && std::isfinite(epsilon), "epsilon must be positive and finite");
  REQUIRE(Rank(c, 0) >= 1, "x must not be a scalar");
  const int64 width = Size(c, 0, Rank(c, 0) - 1);
  auto x = Flat<T>(c, 0);
  Tensor* out;
  OP_REQUIRES_OK(c, c->allocate_output(0, Shape(c, 0), &out));
  auto y = out->flat<T>();
  const auto at = [&](int64 i) -> double { return static_cast<float>(x(i)); };
  for (int64 row = 0; row < x.size(); row += width) {
    double squares = 0;
    for (int64 i = row; i < row + width; ++i) squares += at(i) * at(i);
    const double root = std::sqrt(squares / width + epsilon);
    for (int64 i = row; i < row + width; ++i) y(i) = T(static_cast<float>(at(i) / root));
  }
}
TYPED_KERNEL(RmsNormalize, float, RmsNormalize<float>);
TYPED_KERNEL(RmsNormalize, Eigen::half, RmsNormalize<Eigen::half>);

// Projects each row onto the probability simplex. It is piecewise linear.
REGISTER_OP("SimplexProject")
    .Input("logits: float")
    .Output("probabilities: float")
    .SetShapeFn(SHAPE(RANKS(2); c->set_output(0, c->input(0))));
KERNEL(SimplexProject) {
  REQUIRE(Rank(c, 0) == 2, "logits must be a matrix");
  REQUIRE(AllFinite(c->input(0)), "logits must be finite");
  const int64 width = Size(c, 0, 1);
  auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, Shape(c, 0));
  for (int64 row = 0; row < x.size(); row += width) {
    std::vector<double> sorted(x.data() + row, x.data() + row + width);
    std::sort(sorted.rbegin(), sorted.rend());
    const double top = sorted[0];
    double sum = 0, threshold = -1;
    for (int64 k = 1; k < width && sorted[k] - top > threshold; ++k) {
      sum += sorted[k] - top;
      threshold = (sum - 1) / (k + 1);
    }
    for (int64 i = row; i < row + width; ++i) y(i) = std::max(x(i) - top - threshold, 0.0);
  }
}

struct Sketch : ResourceBase {
  static constexpr int kDepth = 4, kWidth = 4096;
  std::string DebugString() const override { return "Sketch"; }
  std::mutex mu;
  int64 cells[kDepth][kWidth] = {};
};

// Makes or finds the count-min sketch of this name. DestroyResourceOp frees it.
REGISTER_OP("SketchHandle")
    .Attr("shared_name: string = 'sketch'")
    .Output("sketch: resource")
    .SetIsStateful()
    .SetShapeFn(ScalarShape);
KERNEL(SketchHandle) {
  const auto name = Attr<std::string>(c, "shared_name");
  const ResourceHandle handle = MakeResourceHandle<Sketch>(c, "", name);
  Sketch* sketch;
  OP_REQUIRES_OK(c, LookupOrCreateResource<Sketch>(c, handle, &sketch, [](Sketch** made) {
                   *made = new Sketch;
                   return Status();
                 }));
  core::ScopedUnref unref(sketch);
  OUTPUT(ResourceHandle, out, 0, TensorShape({}));
  out(0) = handle;
}

// Counts each key, and gives an upper bound on how often it has been seen so far.
REGISTER_OP("SketchCount")
    .Input("sketch: resource")
    .Input("keys: int64")
    .Output("counts: int64")
    .SetIsStateful()
    .SetShapeFn(SHAPE(RANKS(0); c->set_output(0, c->input(1))));
KERNEL(SketchCount) {
  REQUIRE(Rank(c, 0) == 0, "sketch must be a scalar");
  Sketch* sketch;
  OP_REQUIRES_OK(c, LookupResource(c, Flat<ResourceHandle>(c, 0)(0), &sketch));
  core::ScopedUnref unref(sketch);
  auto keys = Flat<int64>(c, 1);
  OUTPUT(int64, counts, 0, Shape(c, 1));
  std::lock_guard<std::mutex> lock(sketch->mu);
  for (int64 i = 0; i < keys.size(); ++i) {
    uint64_t hash = keys(i);
    int64 least = std::numeric_limits<int64>::max();
    for (int row = 0; row < Sketch::kDepth; ++row) {
      hash = (hash ^ (hash >> 29)) * 0x9E3779B97F4A7C15ull + 1;
      least = std::min(least, ++sketch->cells[row][(hash >> 40) % Sketch::kWidth]);
    }
    counts(i) = least;
  }
}

// The nearest codeword of each vector, on the intra-op pool. Ties go to the lower index.
REGISTER_OP("NearestCodeword")
    .Input("vectors: float")
    .Input("codebook: float")
    .Output("codes: int64")
    .SetShapeFn(SHAPE(RANKS(2, 2); c->set_output(0, c->Vector(c->Dim(c->input(0), 0)))));
KERNEL(NearestCodeword) {
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 2, "vectors and codebook must be matrices");
  const int64 n = Size(c, 0, 0), k = Size(c, 1, 0), dims = Size(c, 0, 1);
  REQUIRE(k > 0 && dims > 0 && Size(c, 1, 1) == dims, "codebook is empty or of another width");
  REQUIRE(AllFinite(c->input(0)) && AllFinite(c->input(1)), "the inputs must be finite");
  auto vectors = Flat<float>(c, 0), codebook = Flat<float>(c, 1);
  SIZED_OUTPUT(int64, codes, 0, n);
  InParallel(c, n, [&](int64 begin, int64 end) {
    for (int64 i = begin; i < end; ++i) {
      double best = 0;
      for (int64 j = 0; j < k; ++j) {
        double squared = 0;
        for (int64 d = 0; d < dims; ++d) {
          const double delta = static_cast<double>(vectors(i * dims + d)) - codebook(j * dims + d);
          squared += delta * delta;
        }
        if (j > 0 && squared >= best) continue;
        best = squared;
        codes(i) = j;
      }
    }
  });
}

// Moves values towards zero. It works in place when nothing else holds the input.
REGISTER_OP("SoftThreshold")
    .Input("x: float")
    .Attr("threshold: float = 0.5")
    .Output("y: float")
    .SetShapeFn(UnchangedShape);
KERNEL(SoftThreshold) {
  const float threshold = Attr<float>(c, "threshold");
  REQUIRE(threshold >= 0 && std::isfinite(threshold), "threshold must be finite, not negative");
  auto x = Flat<float>(c, 0);
  Tensor* out;
  OP_REQUIRES_OK(c, c->forward_input_or_allocate_output({0}, 0, Shape(c, 0), &out));
  auto y = out->flat<float>();
  for (int64 i = 0; i < y.size(); ++i) {
    const float value = x(i);
    y(i) = std::abs(value) <= threshold ? 0 : value - std::copysign(threshold, value);
  }
}

static bool AreRowSplits(const Tensor& tensor, int64 total) {
  const int64* splits = tensor.flat<int64>().data();
  const int64 n = tensor.NumElements();
  return tensor.dims() == 1 && n > 0 && splits[0] == 0 && splits[n - 1] == total &&
         std::is_sorted(splits, splits + n);
}

// The softmax of each row of a ragged tensor. Rows may be empty.
REGISTER_OP("RaggedRowSoftmax")
    .Input("values: float")
    .Input("row_splits: int64")
    .Output("weights: float")
    .SetShapeFn(SHAPE(RANKS(1, 1); c->set_output(0, c->input(0))));
KERNEL(RaggedRowSoftmax) {
  REQUIRE(Rank(c, 0) == 1, "values must be a vector");
  REQUIRE(AreRowSplits(c->input(1), Size(c, 0, 0)), "row_splits must rise from 0 to the size");
  REQUIRE(AllFinite(c->input(0)), "values must be finite");
  auto x = Flat<float>(c, 0);
  auto splits = Flat<int64>(c, 1);
  OUTPUT(float, y, 0, Shape(c, 0));
  for (int64 r = 0; r + 1 < splits.size(); ++r) {
    const int64 begin = splits(r), end = splits(r + 1);
    if (begin == end) continue;
    const double top = *std::max_element(x.data() + begin, x.data() + end);
    double sum = 0;
    for (int64 i = begin; i < end; ++i) sum += std::exp(x(i) - top);
    for (int64 i = begin; i < end; ++i) y(i) = std::exp(x(i) - top) / sum;
  }
}

// Splits texts at ASCII white space into a ragged tensor. Other bytes are kept as they are.
REGISTER_OP("SplitWords")
    .Input("texts: string")
    .Output("words: string")
    .Output("row_splits: int64")
    .SetShapeFn(SHAPE(RANKS(1); DimensionHandle n;
                      TF_RETURN_IF_ERROR(c->Add(c->Dim(c->input(0), 0), 1, &n));
                      c->set_output(0, c->Vector(c->UnknownDim()));
                      c->set_output(1, c->Vector(n))));
KERNEL(SplitWords) {
  REQUIRE(Rank(c, 0) == 1, "texts must be a vector");
  auto texts = Flat<tstring>(c, 0);
  SIZED_OUTPUT(int64, splits, 1, Size(c, 0, 0) + 1);
  const auto is_space = [](char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); };
  std::vector<std::pair<const char*, size_t>> spans;
  splits(0) = 0;
  for (int64 i = 0; i < texts.size(); ++i) {
    const char *at = texts(i).data(), *end = at + texts(i).size();
    while ((at = std::find_if_not(at, end, is_space)) != end) {
      const char* stop = std::find_if(at, end, is_space);
      spans.emplace_back(at, stop - at);
      at = stop;
    }
    splits(i + 1) = spans.size();
  }
  const int64 count = spans.size();
  SIZED_OUTPUT(tstring, words, 0, count);
  for (int64 i = 0; i < count; ++i) words(i).assign(spans[i].first, spans[i].second);
}

// Greedy CTC collapse: drops repeats and then blanks. The size of the output depends on the data.
REGISTER_OP("CollapseAlignment")
    .Input("alignment: int32")
    .Attr("blank: int = 0")
    .Output("labels: int32")
    .SetShapeFn(SHAPE(RANKS(1); c->set_output(0, c->Vector(c->UnknownDim()))));
KERNEL(CollapseAlignment) {
  REQUIRE(Rank(c, 0) == 1, "alignment must be a vector");
  const int64 blank = Attr<int64>(c, "blank");
  auto x = Flat<int32>(c, 0);
  std::vector<int32> kept;
  for (int64 i = 0; i < x.size(); ++i) {
    if (x(i) != blank && (i == 0 || x(i) != x(i - 1))) kept.push_back(x(i));
  }
  const int64 count = kept.size();
  if (count == x.size()) return c->set_output(0, c->input(0));  // Shares the input's buffer.
  SIZED_OUTPUT(int32, labels, 0, count);
  std::copy(kept.begin(), kept.end(), labels.data());
}

// The Adler-32 checksum of each record, computed asynchronously on a pool that the process keeps.
REGISTER_OP("RecordChecksum")
    .Input("records: string")
    .Output("checksums: int64")
    .SetShapeFn(UnchangedShape);
class RecordChecksumOp : public AsyncOpKernel {
 public:
  using AsyncOpKernel::AsyncOpKernel;
  void ComputeAsync(Context* c, DoneCallback done) override {
    static auto* const pool = new thread::ThreadPool(Env::Default(), "checksum", 2);
    Tensor* out;
    OP_REQUIRES_OK_ASYNC(c, c->allocate_output(0, Shape(c, 0), &out), done);
    pool->Schedule([c, out, done] {
      auto records = Flat<tstring>(c, 0);
      for (int64 i = 0; i < records.size(); ++i) {
        int64 low = 1, high = 0;
        for (const unsigned char byte : records(i)) {
          low = (low + byte) % 65521;
          high = (high + low) % 65521;
        }
        out->flat<int64>()(i) = high << 16 | low;
      }
      done();
    });
  }
};
CLASS_KERNEL(RecordChecksum);

// The dynamic time warping distance of two series. Each thread keeps a bounded scratch row.
REGISTER_OP("WarpingDistance")
    .Input("a: float")
    .Input("b: float")
    .Output("distance: float")
    .SetShapeFn(SHAPE(RANKS(1, 1); c->set_output(0, c->Scalar())));
KERNEL(WarpingDistance) {
  REQUIRE(Rank(c, 0) == 1 && Rank(c, 1) == 1, "a and b must be vectors");
  const int64 n = Size(c, 0, 0), m = Size(c, 1, 0);
  REQUIRE(n > 0 && m > 0 && n <= 4096 && m <= 4096, "a series must have 1 to 4096 values");
  REQUIRE(AllFinite(c->input(0)) && AllFinite(c->input(1)), "the series must be finite");
  auto a = Flat<float>(c, 0), b = Flat<float>(c, 1);
  const double infinity = std::numeric_limits<double>::infinity();
  static thread_local std::vector<double> row;
  row.assign(m + 1, infinity);
  for (int64 i = 0; i < n; ++i) {
    double diagonal = i == 0 ? 0 : infinity;
    for (int64 j = 1; j <= m; ++j) {
      const double best = std::min({diagonal, row[j], row[j - 1]});
      diagonal = row[j];
      row[j] = best + std::abs(static_cast<double>(a(i)) - b(j - 1));
    }
  }
  OUTPUT(float, distance, 0, TensorShape({}));
  distance(0) = row[m];
}

// The k largest values of each row in their original order. Ties go to the earlier value.
REGISTER_OP("KMaxPool")
    .Input("x: float")
    .Attr("k: int >= 1 = 2")
    .Output("values: float")
    .Output("positions: int64")
    .SetShapeFn(SHAPE(RANKS(2); int64 k; TF_RETURN_IF_ERROR(c->GetAttr("k", &k));
                      const ShapeHandle s = c->Matrix(c->Dim(c->input(0), 0), k);
                      c->set_output(0, s); c->set_output(1, s)));
KERNEL(KMaxPool) {
  const int64 k = Attr<int64>(c, "k");
  REQUIRE(Rank(c, 0) == 2 && Size(c, 0, 1) >= k, "x must be a matrix of at least k columns");
  const int64 rows = Size(c, 0, 0), width = Size(c, 0, 1);
  SIZED_OUTPUT(float, values, 0, rows, k);
  SIZED_OUTPUT(int64, positions, 1, rows, k);
  for (int64 r = 0; r < rows; ++r) {
    const float* row = Flat<float>(c, 0).data() + r * width;
    std::vector<int64> order(width);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [row](int64 a, int64 b) { return NanLast(row[b], row[a]); });
    std::sort(order.begin(), order.begin() + k);
    for (int64 j = 0; j < k; ++j) {
      positions(r * k + j) = order[j];
      values(r * k + j) = row[order[j]];
    }
  }
}

// The backward pass of KMaxPool. It uses only the shape of x.
REGISTER_OP("KMaxPoolGrad")
    .Input("x: float")
    .Input("positions: int64")
    .Input("grad: float")
    .Output("backprop: float")
    .SetShapeFn(SHAPE(RANKS(2, 2, 2); c->set_output(0, c->input(0))));
KERNEL(KMaxPoolGrad) {
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 2, "x and positions must be matrices");
  REQUIRE(Shape(c, 1) == Shape(c, 2) && Size(c, 0, 0) == Size(c, 1, 0), "the shapes must agree");
  const int64 width = Size(c, 0, 1), k = Size(c, 1, 1);
  auto positions = Flat<int64>(c, 1);
  auto grad = Flat<float>(c, 2);
  OUTPUT(float, backprop, 0, Shape(c, 0));
  backprop.setZero();
  for (int64 i = 0; i < positions.size(); ++i) {
    REQUIRE(positions(i) >= 0 && positions(i) < width, "a position is out of range");
    backprop(i / k * width + positions(i)) += grad(i);
  }
}

// One step of sign descent with weight decay. Earlier reads of the variable keep their values.
REGISTER_OP("ApplySignDescent")
    .Input("variable: resource")
    .Input("grad: float")
    .Input("learning_rate: float")
    .Attr("weight_decay: float = 0.01")
    .SetIsStateful()
    .SetShapeFn(SHAPE(RANKS(0); ShapeHandle s;
                      TF_RETURN_IF_ERROR(c->WithRank(c->input(2), 0, &s))));
KERNEL(ApplySignDescent) {
  const double decay = Attr<float>(c, "weight_decay");
  REQUIRE(decay >= 0 && decay <= 1, "weight_decay must be in [0, 1]");
  REQUIRE(Rank(c, 0) == 0 && Rank(c, 2) == 0, "variable and learning_rate must be scalars");
  REQUIRE(AllFinite(c->input(1)) && AllFinite(c->input(2)), "the inputs must be finite");
  Var* variable;
  OP_REQUIRES_OK(c, LookupResource(c, Flat<ResourceHandle>(c, 0)(0), &variable));
  core::ScopedUnref unref(variable);
  mutex_lock lock(*variable->mu());
  Tensor* tensor = variable->tensor();
  REQUIRE(variable->is_initialized && tensor->dtype() == DT_FLOAT, "variable must hold floats");
  REQUIRE(tensor->shape() == Shape(c, 1), "variable and grad must have the same shape");
  Tensor updated;
  OP_REQUIRES_OK(c, c->allocate_temp(DT_FLOAT, Shape(c, 1), &updated));
  const float* before = tensor->unaligned_flat<float>().data();
  auto after = updated.flat<float>();
  auto grad = Flat<float>(c, 1);
  const double rate = Flat<float>(c, 2)(0);
  for (int64 i = 0; i < grad.size(); ++i) {
    after(i) = before[i] - rate * ((grad(i) > 0) - (grad(i) < 0) + decay * before[i]);
  }
  *tensor = updated;
}

// Gives each example a number that no other call in this process gives.
REGISTER_OP("AssignExampleIds")
    .Input("examples: string")
    .Output("ids: int64")
    .SetIsStateful()
    .SetShapeFn(UnchangedShape);
KERNEL(AssignExampleIds) {
  static std::atomic<int64> next(0);
  OUTPUT(int64, ids, 0, Shape(c, 0));
  std::iota(ids.data(), ids.data() + ids.size(), next.fetch_add(ids.size()));
}

// A CSR matrix times a vector. Columns may repeat and be in any order.
REGISTER_OP("CsrTimesVector")
    .Input("values: float")
    .Input("columns: int64")
    .Input("row_splits: int64")
    .Input("dense: float")
    .Output("product: float")
    .SetShapeFn(SHAPE(RANKS(1, 1, 1, 1); DimensionHandle n;
                      TF_RETURN_IF_ERROR(c->Subtract(c->Dim(c->input(2), 0), 1, &n));
                      c->set_output(0, c->Vector(n))));
KERNEL(CsrTimesVector) {
  REQUIRE(Rank(c, 0) == 1 && Rank(c, 3) == 1, "values and dense must be vectors");
  REQUIRE(Shape(c, 0) == Shape(c, 1), "one column is needed for each value");
  REQUIRE(AreRowSplits(c->input(2), Size(c, 0, 0)), "row_splits must rise from 0 to the size");
  auto values = Flat<float>(c, 0), dense = Flat<float>(c, 3);
  auto columns = Flat<int64>(c, 1), splits = Flat<int64>(c, 2);
  SIZED_OUTPUT(float, product, 0, Size(c, 2, 0) - 1);
  for (int64 r = 0; r < product.size(); ++r) {
    double sum = 0;
    for (int64 i = splits(r); i < splits(r + 1); ++i) {
      REQUIRE(columns(i) >= 0 && columns(i) < dense.size(), "a column is out of range");
      sum += static_cast<double>(values(i)) * dense(columns(i));
    }
    product(r) = sum;
  }
}
