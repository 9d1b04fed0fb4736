// Twenty correct ops, with traits that could be taken for faults.
#include <list>
#include <memory>
#include <string>

#include "corpus.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

// Whether a tensor of this shape is small enough to make. Empty axes count as one.
static bool Fits(std::initializer_list<int64> dims) {
  double count = 1;
  for (int64 dim : dims) count *= std::max<int64>(dim, 1);
  return count <= (1 << 28);
}

static bool Finite(const Tensor& tensor) {
  const float* data = tensor.flat<float>().data();
  return std::all_of(data, data + tensor.NumElements(), [](float v) { return std::isfinite(v); });
}

static uint64 HashBytes(const char* data, size_t size) {
  uint64 hash = 14695981039346656037ull;
  for (size_t i = 0; i < size; ++i) hash = (hash ^ uint8(data[i])) * 1099511628211ull;
  return hash;
}

static Status IntAttr(InferenceContext* c, const char* name, int64* value) {
  TF_RETURN_IF_ERROR(c->GetAttr(name, value));
  if (!Fits({*value})) return errors::InvalidArgument(name, " is too large");
  return Status();
}

#define SIZED_OUTPUT(T, name, index, ...)               \
  REQUIRE(Fits({__VA_ARGS__}), "output is too large"); \
  OUTPUT(T, name, index, TensorShape({__VA_ARGS__}))

#define DIM(index, axis) c->Dim(c->input(index), axis)
#define INT_ATTR(name) \
  int64 name;          \
  TF_RETURN_IF_ERROR(IntAttr(c, #name, &name))
#define CLASS_KERNEL(op) REGISTER_KERNEL_BUILDER(Name(#op).Device(DEVICE_CPU), op##Kernel)

// Adds sinusoids of the position. The last few small tables are cached, under a lock.
REGISTER_OP("AddTimingSignal")
    .Input("x: float")
    .Output("y: float")
    .SetShapeFn(SHAPE(RANKS(3); c->set_output(0, c->input(0))));
class AddTimingSignalKernel : public OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(Context* c) override {
    REQUIRE(Rank(c, 0) == 3, "x must have shape [batch, time, depth]");
    auto x = Flat<float>(c, 0);
    OUTPUT(float, y, 0, Shape(c, 0));
    if (x.size() == 0) return;
    const auto table = TableFor(Size(c, 0, 1), Size(c, 0, 2));
    for (int64 i = 0; i < x.size(); ++i) y(i) = x(i) + table->values[i % table->values.size()];
  }

 private:
  struct Signal {
    int64 steps, depth;
    std::vector<float> values;
  };
  std::shared_ptr<const Signal> TableFor(int64 steps, int64 depth) {
    std::lock_guard<std::mutex> hold(lock_);
    for (const auto& table : cache_) {
      if (table->steps == steps && table->depth == depth) return table;
    }
    auto table = std::make_shared<Signal>(Signal{steps, depth, std::vector<float>(steps * depth)});
    for (int64 d = 0; d < depth; ++d) {
      const double rate = std::pow(1e4, -double(d - d % 2) / depth);
      for (int64 t = 0; t < steps; ++t) {
        table->values[t * depth + d] = d % 2 ? std::cos(t * rate) : std::sin(t * rate);
      }
    }
    if (steps * depth <= (1 << 18)) cache_.push_front(table);
    if (cache_.size() > 16) cache_.pop_back();
    return table;
  }
  std::mutex lock_;
  std::list<std::shared_ptr<const Signal>> cache_;
};
CLASS_KERNEL(AddTimingSignal);

// Adds fresh noise in each call.
REGISTER_OP("GaussianJitter")
    .Input("points: float")
    .Output("jittered: float")
    .Attr("stddev: float = 0.05")
    .Attr("seed: int = 0")
    .SetIsStateful()
    .SetShapeFn(UnchangedShape);
class GaussianJitterKernel : public OpKernel {
 public:
  explicit GaussianJitterKernel(OpKernelConstruction* c) : OpKernel(c) {
    int64 seed;
    OP_REQUIRES_OK(c, c->GetAttr("seed", &seed));
    OP_REQUIRES_OK(c, c->GetAttr("stddev", &stddev_));
    REQUIRE(std::isfinite(stddev_) && stddev_ >= 0, "stddev must be finite and not negative");
    engine_.seed(seed ? seed : std::random_device()());
  }
  void Compute(Context* c) override {
    auto points = Flat<float>(c, 0);
    OUTPUT(float, jittered, 0, Shape(c, 0));
    std::normal_distribution<double> noise;
    std::lock_guard<std::mutex> hold(lock_);
    for (int64 i = 0; i < points.size(); ++i) jittered(i) = points(i) + stddev_ * noise(engine_);
  }

 private:
  float stddev_;
  std::mutex lock_;
  std::mt19937_64 engine_;
};
CLASS_KERNEL(GaussianJitter);

// Rounds up or down without bias. The same seed gives the same result.
REGISTER_OP("SeededStochasticRound")
    .Input("x: float")
    .Input("seed: int64")
    .Output("y: float")
    .SetShapeFn(SHAPE(ShapeHandle seed; TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 0, &seed));
                      c->set_output(0, c->input(0))));
KERNEL(SeededStochasticRound) {
  REQUIRE(Rank(c, 1) == 0, "seed must be a scalar");
  auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, Shape(c, 0));
  std::mt19937_64 engine(Flat<int64>(c, 1)(0));
  for (int64 i = 0; i < x.size(); ++i) {
    const double low = std::floor(x(i)), chance = std::ldexp(double(engine() >> 11), -53);
    y(i) = low + (chance < x(i) - low);
  }
}

// Quantisation-aware training: a staircase, with the usual straight-through gradient.
REGISTER_OP("SymmetricFakeQuant")
    .Input("x: float")
    .Output("y: float")
    .Attr("bits: int >= 2 = 8")
    .Attr("limit: float = 4.0")
    .SetShapeFn(UnchangedShape);
KERNEL(SymmetricFakeQuant) {
  const int64 bits = Attr<int64>(c, "bits");
  const double limit = Attr<float>(c, "limit");
  REQUIRE(bits <= 16, "bits must be at most 16");
  REQUIRE(std::isfinite(limit) && limit > 0, "limit must be finite and positive");
  const double step = limit / ((1 << (bits - 1)) - 1);
  auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, Shape(c, 0));
  for (int64 i = 0; i < x.size(); ++i) {
    const double clipped = x(i) > limit ? limit : x(i) < -limit ? -limit : x(i);
    y(i) = std::round(clipped / step) * step;
  }
}

// The sigmoid to within 1e-6, from a table that the first call builds.
REGISTER_OP("TableSigmoid").Input("x: float").Output("y: float").SetShapeFn(UnchangedShape);
static double ExactSigmoid(double x) { return 1 / (1 + std::exp(-x)); }
KERNEL(TableSigmoid) {
  static const std::vector<double>* table = [] {
    auto* values = new std::vector<double>(4097);
    for (int i = 0; i <= 4096; ++i) (*values)[i] = ExactSigmoid(i / 128.0 - 16);
    return values;
  }();
  auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, Shape(c, 0));
  for (int64 i = 0; i < x.size(); ++i) {
    if (std::abs(x(i)) < 16) {
      const double place = (x(i) + 16.0) * 128;
      const int k = place;
      y(i) = (*table)[k] + (place - k) * ((*table)[k + 1] - (*table)[k]);
    } else {
      y(i) = ExactSigmoid(x(i));
    }
  }
}

// Half precision with wide sums, and rows in parallel.
REGISTER_OP("RootMeanSquareNorm")
    .Input("x: T")
    .Input("gain: T")
    .Output("y: T")
    .Attr("T: {float, half}")
    .Attr("epsilon: float = 0.00001")
    .SetShapeFn(SHAPE(RANKS(2, 1); c->set_output(0, c->input(0))));
template <typename T>
void NormaliseRows(Context* c) {
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 1, "x must be a matrix and gain a vector");
  const int64 depth = Size(c, 0, 1);
  const double epsilon = Attr<float>(c, "epsilon");
  REQUIRE(Size(c, 1, 0) == depth, "need one gain for each column");
  REQUIRE(std::isfinite(epsilon) && epsilon > 0, "epsilon must be finite and positive");
  auto x = Flat<T>(c, 0), gain = Flat<T>(c, 1);
  OUTPUT(T, y, 0, Shape(c, 0));
  if (x.size() == 0) return;
  InParallel(c, Size(c, 0, 0), [&](int64 begin, int64 end) {
    for (int64 at = begin * depth; at < end * depth; at += depth) {
      double squares = 0;
      for (int64 d = 0; d < depth; ++d) squares += std::pow(double(float(x(at + d))), 2);
      const double scale = 1 / std::sqrt(squares / depth + epsilon);
      for (int64 d = 0; d < depth; ++d) {
        y(at + d) = T(float(scale * float(x(at + d)) * float(gain(d))));
      }
    }
  });
}
TYPED_KERNEL(RootMeanSquareNorm, float, NormaliseRows<float>);
TYPED_KERNEL(RootMeanSquareNorm, Eigen::half, NormaliseRows<Eigen::half>);

// Sparsemax. It is piecewise linear, and most of its outputs are exactly zero.
REGISTER_OP("SimplexProjection")
    .Input("logits: float")
    .Output("weights: float")
    .SetShapeFn(SHAPE(RANKS(2); c->set_output(0, c->input(0))));
KERNEL(SimplexProjection) {
  REQUIRE(Rank(c, 0) == 2, "logits must be a matrix");
  REQUIRE(Finite(c->input(0)), "logits must be finite");
  const int64 width = Size(c, 0, 1);
  auto logits = Flat<float>(c, 0);
  OUTPUT(float, weights, 0, Shape(c, 0));
  for (int64 at = 0; at < logits.size(); at += width) {
    std::vector<double> sorted(logits.data() + at, logits.data() + at + width);
    std::sort(sorted.rbegin(), sorted.rend());
    const double top = sorted[0];
    double sum = 0, level = -1;
    for (int64 k = 0; k < width && sorted[k] - top > level; ++k) {
      sum += sorted[k] - top;
      level = (sum - 1) / (k + 1);
    }
    for (int64 k = at; k < at + width; ++k) weights(k) = std::max(logits(k) - top - level, 0.0);
  }
}

// The first largest value of each row, and its place. An empty row gives -inf and -1.
REGISTER_OP("RaggedRowMax")
    .Input("values: float")
    .Input("row_splits: int64")
    .Output("largest: float")
    .Output("places: int64")
    .SetShapeFn([](InferenceContext* c) {
      RANKS(1, 1);
      shape_inference::DimensionHandle rows;
      TF_RETURN_IF_ERROR(c->Subtract(DIM(1, 0), 1, &rows));
      c->set_output(0, c->Vector(rows));
      c->set_output(1, c->Vector(rows));
      return Status();
    });
KERNEL(RaggedRowMax) {
  REQUIRE(Rank(c, 0) == 1 && Rank(c, 1) == 1, "values and row_splits must be vectors");
  auto values = Flat<float>(c, 0);
  auto splits = Flat<int64>(c, 1);
  const int64 rows = splits.size() - 1;
  REQUIRE(rows >= 0 && splits(0) == 0 && splits(rows) == values.size() &&
              std::is_sorted(splits.data(), splits.data() + rows + 1),
          "row_splits must rise from 0 to the number of values");
  SIZED_OUTPUT(float, largest, 0, rows);
  SIZED_OUTPUT(int64, places, 1, rows);
  for (int64 r = 0; r < rows; ++r) {
    int64 best = -1;
    for (int64 i = splits(r); i < splits(r + 1); ++i) {
      if (best < 0 || values(i) > values(best) || std::isnan(values(i))) best = i;
    }
    largest(r) = best < 0 ? -INFINITY : values(best);
    places(r) = best;
  }
}

// A streaming metric: a resource that lives on between calls.
struct RunningMoments : ResourceBase {
  std::string DebugString() const override { return "RunningMoments"; }
  std::mutex lock;
  int64 count = 0;
  double mean = 0, squares = 0;
};
static Status FindMoments(Context* c, RunningMoments** moments) {
  if (Rank(c, 0) != 0) return errors::InvalidArgument("handle must be a scalar");
  return LookupOrCreateResource<RunningMoments>(c, Flat<ResourceHandle>(c, 0)(0), moments,
                                                [](RunningMoments** made) {
                                                  *made = new RunningMoments;
                                                  return Status();
                                                });
}

REGISTER_OP("RunningMomentsHandle")
    .Output("handle: resource")
    .Attr("container: string = ''")
    .Attr("shared_name: string = ''")
    .SetIsStateful()
    .SetShapeFn(ScalarShape);
REGISTER_KERNEL_BUILDER(Name("RunningMomentsHandle").Device(DEVICE_CPU),
                        ResourceHandleOp<RunningMoments>);

REGISTER_OP("RunningMomentsUpdate")
    .Input("handle: resource")
    .Input("values: float")
    .Output("count: int64")
    .SetIsStateful()
    .SetShapeFn(SHAPE(RANKS(0); c->set_output(0, c->Scalar())));
KERNEL(RunningMomentsUpdate) {
  REQUIRE(Finite(c->input(1)), "values must be finite");
  RunningMoments* moments;
  OP_REQUIRES_OK(c, FindMoments(c, &moments));
  core::ScopedUnref unref(moments);
  auto values = Flat<float>(c, 1);
  OUTPUT(int64, count, 0, TensorShape());
  std::lock_guard<std::mutex> hold(moments->lock);
  for (int64 i = 0; i < values.size(); ++i) {
    const double change = values(i) - moments->mean;
    moments->mean += change / ++moments->count;
    moments->squares += change * (values(i) - moments->mean);
  }
  count(0) = moments->count;
}

REGISTER_OP("RunningMomentsRead")
    .Input("handle: resource")
    .Output("mean: double")
    .Output("variance: double")
    .SetIsStateful()
    .SetShapeFn(SHAPE(RANKS(0); c->set_output(0, c->Scalar()); c->set_output(1, c->Scalar())));
KERNEL(RunningMomentsRead) {
  RunningMoments* moments;
  OP_REQUIRES_OK(c, FindMoments(c, &moments));
  core::ScopedUnref unref(moments);
  OUTPUT(double, mean, 0, TensorShape());
  OUTPUT(double, variance, 1, TensorShape());
  std::lock_guard<std::mutex> hold(moments->lock);
  mean(0) = moments->mean;
  variance(0) = moments->squares / std::max<int64>(moments->count, 1);
}

// Searches on a pool of its own, made once. Ties go to the lower index; -1 pads a short row.
REGISTER_OP("ClosestPoints")
    .Input("points: float")
    .Input("queries: float")
    .Output("indices: int64")
    .Attr("k: int >= 1 = 2")
    .SetShapeFn(SHAPE(RANKS(2, 2); INT_ATTR(k); c->set_output(0, c->Matrix(DIM(1, 0), k))));
KERNEL(ClosestPoints) {
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 2, "points and queries must be matrices");
  const int64 n = Size(c, 0, 0), m = Size(c, 1, 0), depth = Size(c, 0, 1);
  const int64 k = Attr<int64>(c, "k");
  REQUIRE(depth > 0 && Size(c, 1, 1) == depth, "points and queries must have one positive width");
  REQUIRE(Fits({n, m, depth}), "too many pairs for an exhaustive search");
  REQUIRE(Finite(c->input(0)) && Finite(c->input(1)), "coordinates must be finite");
  auto points = c->input(0).matrix<float>(), queries = c->input(1).matrix<float>();
  SIZED_OUTPUT(int64, indices, 0, m, k);
  static auto* pool = new thread::ThreadPool(Env::Default(), "closest_points", 3);
  Shard(3, pool, m, 10 * n * depth + 1, [&](int64 begin, int64 end) {
    std::vector<std::pair<double, int64>> order(n);
    for (int64 q = begin; q < end; ++q) {
      for (int64 p = 0; p < n; ++p) {
        double squared = 0;
        for (int64 d = 0; d < depth; ++d) {
          squared += std::pow(double(points(p, d)) - queries(q, d), 2);
        }
        order[p] = {squared, p};
      }
      std::partial_sort(order.begin(), order.begin() + std::min(k, n), order.end());
      for (int64 j = 0; j < k; ++j) indices(q * k + j) = j < n ? order[j].second : -1;
    }
  });
}

// Writes over its input when nothing else holds it. It has two kinks.
REGISTER_OP("SoftShrink")
    .Input("x: float")
    .Output("y: float")
    .Attr("threshold: float = 0.5")
    .SetShapeFn(UnchangedShape);
KERNEL(SoftShrink) {
  const float threshold = Attr<float>(c, "threshold");
  REQUIRE(std::isfinite(threshold) && threshold >= 0, "threshold must be finite and not negative");
  auto x = Flat<float>(c, 0);
  Tensor* output;
  OP_REQUIRES_OK(c, c->forward_input_or_allocate_output({0}, 0, Shape(c, 0), &output));
  auto y = output->flat<float>();
  for (int64 i = 0; i < x.size(); ++i) {
    y(i) = std::abs(x(i)) <= threshold ? 0 : x(i) - std::copysign(threshold, x(i));
  }
}

// An optimiser step. It locks two variables in a fixed order, and leaves earlier reads alone.
REGISTER_OP("ApplyLionStep")
    .Input("weights: resource")
    .Input("momentum: resource")
    .Input("gradient: float")
    .Input("rate: float")
    .Attr("beta1: float = 0.9")
    .Attr("beta2: float = 0.99")
    .SetIsStateful()
    .SetShapeFn(SHAPE(RANKS(0, 0); ShapeHandle rate;
                      TF_RETURN_IF_ERROR(c->WithRank(c->input(3), 0, &rate))));
KERNEL(ApplyLionStep) {
  REQUIRE(Rank(c, 0) == 0 && Rank(c, 1) == 0 && Rank(c, 3) == 0, "handles and rate are scalars");
  const double beta1 = Attr<float>(c, "beta1"), beta2 = Attr<float>(c, "beta2");
  REQUIRE(beta1 >= 0 && beta1 <= 1 && beta2 >= 0 && beta2 <= 1, "the betas must be in [0, 1]");
  REQUIRE(Finite(c->input(2)) && Finite(c->input(3)), "gradient and rate must be finite");
  core::RefCountPtr<Var> weights, momentum;
  OP_REQUIRES_OK(c, LookupResource(c, Flat<ResourceHandle>(c, 0)(0), &weights));
  OP_REQUIRES_OK(c, LookupResource(c, Flat<ResourceHandle>(c, 1)(0), &momentum));
  REQUIRE(weights.get() != momentum.get(), "weights and momentum must be two variables");
  mutex *first = weights->mu(), *second = momentum->mu();
  if (std::less<mutex*>()(second, first)) std::swap(first, second);
  mutex_lock hold_first(*first);
  mutex_lock hold_second(*second);
  for (Var* variable : {weights.get(), momentum.get()}) {
    const Tensor& value = *variable->tensor();
    REQUIRE(value.IsInitialized() && value.dtype() == DT_FLOAT && value.shape() == Shape(c, 2),
            "the variables must be initialised, float, and shaped like the gradient");
  }
  Tensor new_weights, new_momentum;
  OP_REQUIRES_OK(c, c->allocate_temp(DT_FLOAT, Shape(c, 2), &new_weights));
  OP_REQUIRES_OK(c, c->allocate_temp(DT_FLOAT, Shape(c, 2), &new_momentum));
  auto w = weights->tensor()->flat<float>(), m = momentum->tensor()->flat<float>();
  auto next_w = new_weights.flat<float>(), next_m = new_momentum.flat<float>();
  auto g = Flat<float>(c, 2);
  const float rate = Flat<float>(c, 3)(0);
  for (int64 i = 0; i < g.size(); ++i) {
    const double blend = beta1 * m(i) + (1 - beta1) * g(i);
    next_w(i) = w(i) - rate * ((blend > 0) - (blend < 0));
    next_m(i) = beta2 * m(i) + (1 - beta2) * g(i);
  }
  *weights->tensor() = new_weights;
  *momentum->tensor() = new_momentum;
}

// Gives each example a number that no other call in this process gets.
REGISTER_OP("StampExamples")
    .Input("examples: string")
    .Output("serials: int64")
    .SetIsStateful()
    .SetShapeFn(UnchangedShape);
KERNEL(StampExamples) {
  static std::atomic<int64> next{0};
  OUTPUT(int64, serials, 0, Shape(c, 0));
  std::iota(serials.data(), serials.data() + serials.size(), next.fetch_add(serials.size()));
}

// Splits any bytes at ASCII white space. The size of the result depends on the data.
REGISTER_OP("HashedWords")
    .Input("text: string")
    .Output("ids: int64")
    .Output("row_splits: int64")
    .Attr("num_buckets: int >= 1 = 1000")
    .SetShapeFn([](InferenceContext* c) {
      RANKS(1);
      shape_inference::DimensionHandle splits;
      TF_RETURN_IF_ERROR(c->Add(DIM(0, 0), 1, &splits));
      c->set_output(0, c->Vector(c->UnknownDim()));
      c->set_output(1, c->Vector(splits));
      return Status();
    });
KERNEL(HashedWords) {
  REQUIRE(Rank(c, 0) == 1, "text must be a vector");
  const uint64 buckets = Attr<int64>(c, "num_buckets");
  const auto blank = [](char b) { return b == ' ' || (b >= '\t' && b <= '\r'); };
  auto text = Flat<tstring>(c, 0);
  SIZED_OUTPUT(int64, splits, 1, Size(c, 0, 0) + 1);
  std::vector<int64> words;
  splits(0) = 0;
  for (int64 i = 0; i < text.size(); ++i) {
    const char *at = text(i).data(), *end = at + text(i).size();
    while ((at = std::find_if_not(at, end, blank)) != end) {
      const char* stop = std::find_if(at, end, blank);
      words.push_back(HashBytes(at, stop - at) % buckets);
      at = stop;
    }
    splits(i + 1) = words.size();
  }
  SIZED_OUTPUT(int64, ids, 0, int64(words.size()));
  std::copy(words.begin(), words.end(), ids.data());
}

// Quadratic time, up to a limit, in a row that each thread keeps for its next call.
REGISTER_OP("TokenEditDistance")
    .Input("hypothesis: int32")
    .Input("truth: int32")
    .Output("distance: int32")
    .SetShapeFn(SHAPE(RANKS(1, 1); c->set_output(0, c->Scalar())));
KERNEL(TokenEditDistance) {
  REQUIRE(Rank(c, 0) == 1 && Rank(c, 1) == 1, "hypothesis and truth must be vectors");
  const int shorter = Size(c, 1, 0) < Size(c, 0, 0);
  auto a = Flat<int32>(c, 1 - shorter), b = Flat<int32>(c, shorter);
  REQUIRE(Fits({a.size(), b.size()}), "the sequences are too long");
  OUTPUT(int32, distance, 0, TensorShape());
  thread_local std::vector<int32> row;
  row.resize(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (int64 i = 0; i < a.size(); ++i) {
    int32 corner = row[0]++;
    for (int64 j = 0; j < b.size(); ++j) {
      const int32 cost = std::min({row[j] + 1, row[j + 1] + 1, corner + (a(i) != b(j))});
      corner = row[j + 1];
      row[j + 1] = cost;
    }
  }
  distance(0) = row.back();
}

// Non-maximum suppression in time. The two ends of a span may come in either order.
REGISTER_OP("SuppressSpans")
    .Input("spans: float")
    .Input("scores: float")
    .Output("kept: int64")
    .Attr("overlap: float = 0.5")
    .Attr("max_kept: int >= 0 = 100")
    .SetShapeFn(SHAPE(RANKS(2, 1); c->set_output(0, c->Vector(c->UnknownDim()))));
KERNEL(SuppressSpans) {
  REQUIRE(Rank(c, 0) == 2 && Size(c, 0, 1) == 2, "spans must have shape [n, 2]");
  const int64 n = Size(c, 0, 0), most = std::min(n, Attr<int64>(c, "max_kept"));
  const double overlap = Attr<float>(c, "overlap");
  REQUIRE(Rank(c, 1) == 1 && Size(c, 1, 0) == n, "need one score for each span");
  REQUIRE(Finite(c->input(0)) && Finite(c->input(1)), "spans and scores must be finite");
  REQUIRE(overlap >= 0 && overlap <= 1, "overlap must be in [0, 1]");
  REQUIRE(Fits({n, most}), "too many spans for this max_kept");
  auto spans = c->input(0).matrix<float>();
  auto scores = Flat<float>(c, 1);
  const auto low = [&](int64 i) -> double { return std::min(spans(i, 0), spans(i, 1)); };
  const auto high = [&](int64 i) -> double { return std::max(spans(i, 0), spans(i, 1)); };
  std::vector<int64> order(n), chosen;
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64 i, int64 j) { return scores(i) > scores(j); });
  for (int64 i : order) {
    if (int64(chosen.size()) == most) break;
    const auto covers = [&](int64 j) {
      return std::min(high(i), high(j)) - std::max(low(i), low(j)) >
             overlap * (std::max(high(i), high(j)) - std::min(low(i), low(j)));
    };
    if (std::none_of(chosen.begin(), chosen.end(), covers)) chosen.push_back(i);
  }
  SIZED_OUTPUT(int64, kept, 0, int64(chosen.size()));
  std::copy(chosen.begin(), chosen.end(), kept.data());
}

// A choice that is not allowed gets -inf, and its logit is never read.
REGISTER_OP("AllowedLogSoftmax")
    .Input("logits: float")
    .Input("allowed: bool")
    .Output("log_probs: float")
    .SetShapeFn(SHAPE(RANKS(2, 2);
                      TF_RETURN_IF_ERROR(shape_inference::MergeBothInputsShapeFn(c))));
KERNEL(AllowedLogSoftmax) {
  REQUIRE(Rank(c, 0) == 2 && Shape(c, 0) == Shape(c, 1), "need two matrices of one shape");
  const int64 width = Size(c, 0, 1);
  auto logits = Flat<float>(c, 0);
  auto allowed = Flat<bool>(c, 1);
  OUTPUT(float, log_probs, 0, Shape(c, 0));
  for (int64 at = 0; at < logits.size(); at += width) {
    double top = -INFINITY, sum = 0;
    for (int64 i = at; i < at + width; ++i) {
      if (!allowed(i)) continue;
      REQUIRE(std::isfinite(logits(i)), "allowed logits must be finite");
      top = std::max<double>(top, logits(i));
    }
    for (int64 i = at; i < at + width; ++i) sum += allowed(i) ? std::exp(logits(i) - top) : 0;
    for (int64 i = at; i < at + width; ++i) {
      log_probs(i) = allowed(i) ? logits(i) - top - std::log(sum) : -INFINITY;
    }
  }
}

// An id of -1 is padding. The gradient of the table is sparse, with repeated rows.
REGISTER_OP("WeightedEmbeddingBag")
    .Input("table: float")
    .Input("ids: int64")
    .Input("weights: float")
    .Output("bags: float")
    .SetShapeFn(SHAPE(RANKS(2, 2, 2); c->set_output(0, c->Matrix(DIM(1, 0), DIM(0, 1)))));
KERNEL(WeightedEmbeddingBag) {
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 2, "table and ids must be matrices");
  REQUIRE(Shape(c, 1) == Shape(c, 2), "need one weight for each id");
  const int64 rows = Size(c, 0, 0), depth = Size(c, 0, 1), length = Size(c, 1, 1);
  auto table = Flat<float>(c, 0), weights = Flat<float>(c, 2);
  auto ids = Flat<int64>(c, 1);
  for (int64 i = 0; i < ids.size(); ++i) {
    REQUIRE(ids(i) >= -1 && ids(i) < rows, "id out of range: ", ids(i));
  }
  SIZED_OUTPUT(float, bags, 0, Size(c, 1, 0), depth);
  InParallel(c, bags.size(), [&](int64 begin, int64 end) {
    for (int64 i = begin; i < end; ++i) {
      double sum = 0;
      for (int64 k = i / depth * length; k < (i / depth + 1) * length; ++k) {
        if (ids(k) >= 0) sum += double(weights(k)) * table(ids(k) * depth + i % depth);
      }
      bags(i) = sum;
    }
  });
}
