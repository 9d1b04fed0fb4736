// Twenty ops that pass one plain eager call and fail in a real model. Each has one fault.
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "corpus.h"
#include "tensorflow/core/framework/resource_mgr.h"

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

// A sound helper: the handle of a table of counts.
struct IdCounts : ResourceBase {
  std::string DebugString() const override { return "IdCounts"; }
  std::mutex lock;
  std::unordered_map<int64, int64> counts;
};

REGISTER_OP("IdCountsHandle")
    .Output("handle: resource")
    .Attr("container: string = ''")
    .Attr("shared_name: string = ''")
    .SetIsStateful()
    .SetShapeFn(ScalarShape);
REGISTER_KERNEL_BUILDER(Name("IdCountsHandle").Device(DEVICE_CPU), ResourceHandleOp<IdCounts>);

// gradient-wrong: a point that is in several groups gets the gradient of only one of them.
REGISTER_OP("GroupNeighbours")
    .Input("features: float")
    .Input("indices: int32")
    .Output("grouped: float")
    .SetShapeFn(SHAPE(RANKS(2, 2);
                      c->set_output(0, c->MakeShape({DIM(1, 0), DIM(1, 1), DIM(0, 1)}))));
KERNEL(GroupNeighbours) {
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 2, "features and indices must be matrices");
  const int64 points = Size(c, 0, 0), channels = Size(c, 0, 1);
  auto features = Flat<float>(c, 0);
  auto indices = Flat<int32>(c, 1);
  SIZED_OUTPUT(float, grouped, 0, Size(c, 1, 0), Size(c, 1, 1), channels);
  for (int64 i = 0; i < indices.size(); ++i) {
    REQUIRE(indices(i) >= 0 && indices(i) < points, "index out of range: ", indices(i));
    std::copy_n(features.data() + indices(i) * channels, channels, grouped.data() + i * channels);
  }
}

// value-wrong: the sum is kept in T, so in half precision it stalls on long sequences.
REGISTER_OP("SequenceMeanPool")
    .Input("states: T")
    .Input("lengths: int32")
    .Output("pooled: T")
    .Attr("T: {float, half}")
    .SetShapeFn(SHAPE(RANKS(3, 1); c->set_output(0, c->Matrix(DIM(0, 0), DIM(0, 2)))));
template <typename T>
void MeanOverTime(Context* c) {
  REQUIRE(Rank(c, 0) == 3 && Rank(c, 1) == 1, "states must have rank 3 and lengths rank 1");
  const int64 batch = Size(c, 0, 0), steps = Size(c, 0, 1), depth = Size(c, 0, 2);
  REQUIRE(Size(c, 1, 0) == batch, "need one length for each sequence");
  auto states = Flat<T>(c, 0);
  auto lengths = Flat<int32>(c, 1);
  SIZED_OUTPUT(T, pooled, 0, batch, depth);
  for (int64 b = 0; b < batch; ++b) {
    REQUIRE(lengths(b) >= 0 && lengths(b) <= steps, "length out of range: ", lengths(b));
    for (int64 d = 0; d < depth; ++d) {
      T sum(0.f);
      for (int64 t = 0; t < lengths(b); ++t) sum += states((b * steps + t) * depth + d);
      pooled(b * depth + d) = T(float(sum) / std::max(lengths(b), 1));
    }
  }
}
TYPED_KERNEL(SequenceMeanPool, float, MeanOverTime<float>);
TYPED_KERNEL(SequenceMeanPool, Eigen::half, MeanOverTime<Eigen::half>);

// result-differs: the window buffer is a member of the kernel, which concurrent calls share.
REGISTER_OP("RollingDeviation")
    .Input("signal: float")
    .Output("deviation: float")
    .Attr("window: int >= 1 = 5")
    .SetShapeFn(SHAPE(RANKS(1); c->set_output(0, c->input(0))));
class RollingDeviationKernel : public OpKernel {
 public:
  explicit RollingDeviationKernel(OpKernelConstruction* c) : OpKernel(c) {
    int64 window;
    OP_REQUIRES_OK(c, c->GetAttr("window", &window));
    REQUIRE(window <= 4096, "window must be at most 4096");
    window_.resize(window);
  }
  void Compute(Context* c) override {
    REQUIRE(Rank(c, 0) == 1, "signal must be a vector");
    auto signal = Flat<float>(c, 0);
    OUTPUT(float, deviation, 0, Shape(c, 0));
    for (int64 i = 0; i < signal.size(); ++i) {
      const int64 n = std::min<int64>(i + 1, window_.size());
      for (int64 k = 0; k < n; ++k) window_[k] = signal(i - k);
      const double mean = std::accumulate(window_.begin(), window_.begin() + n, 0.0) / n;
      double squares = 0;
      for (int64 k = 0; k < n; ++k) squares += (window_[k] - mean) * (window_[k] - mean);
      deviation(i) = std::sqrt(squares / n);
    }
  }

 private:
  std::vector<double> window_;
};
CLASS_KERNEL(RollingDeviation);

// call-crash: std::stof throws on a field such as "N/A", and nothing catches it.
REGISTER_OP("ParseNumericColumn")
    .Input("fields: string")
    .Output("values: float")
    .Attr("missing: float = 0.0")
    .SetShapeFn(UnchangedShape);
KERNEL(ParseNumericColumn) {
  const float missing = Attr<float>(c, "missing");
  auto fields = Flat<tstring>(c, 0);
  OUTPUT(float, values, 0, Shape(c, 0));
  for (int64 i = 0; i < fields.size(); ++i) {
    const std::string field(fields(i).data(), fields(i).size());
    size_t used = 0;
    values(i) = field.empty() ? missing : std::stof(field, &used);
    REQUIRE(used == field.size(), "field ", i, " has text after the number");
  }
}

// output-unset: the row of a query with no point within the radius is never written.
REGISTER_OP("RadiusNeighbours")
    .Input("points: float")
    .Input("queries: float")
    .Output("indices: int32")
    .Output("counts: int32")
    .Attr("radius: float = 2.0")
    .Attr("limit: int >= 1 = 4")
    .SetShapeFn(SHAPE(RANKS(2, 2); INT_ATTR(limit); c->set_output(0, c->Matrix(DIM(1, 0), limit));
                      c->set_output(1, c->Vector(DIM(1, 0)))));
KERNEL(RadiusNeighbours) {
  REQUIRE(Rank(c, 0) == 2 && Size(c, 0, 1) == 3, "points must have shape [n, 3]");
  REQUIRE(Rank(c, 1) == 2 && Size(c, 1, 1) == 3, "queries must have shape [m, 3]");
  const double radius = Attr<float>(c, "radius");
  const int64 limit = Attr<int64>(c, "limit"), n = Size(c, 0, 0), m = Size(c, 1, 0);
  REQUIRE(radius > 0, "radius must be positive");
  auto points = c->input(0).matrix<float>();
  auto queries = c->input(1).matrix<float>();
  SIZED_OUTPUT(int32, indices, 0, m, limit);
  SIZED_OUTPUT(int32, counts, 1, m);
  for (int64 q = 0; q < m; ++q) {
    int32 found = 0;
    for (int64 p = 0; p < n && found < limit; ++p) {
      double squared = 0;
      for (int d = 0; d < 3; ++d) squared += std::pow(double(points(p, d)) - queries(q, d), 2);
      if (!(squared <= radius * radius)) continue;
      // The first hit also pads the row.
      if (found == 0) std::fill_n(indices.data() + q * limit, limit, p);
      indices(q * limit + found++) = p;
    }
    counts(q) = found;
  }
}

// memory-leak: the return that abandons a hopeless pair skips the delete[] of the two rows.
REGISTER_OP("TimeWarpDistance")
    .Input("a: float")
    .Input("b: float")
    .Output("distance: float")
    .Attr("cutoff: float = 100.0")
    .SetShapeFn(SHAPE(RANKS(1, 1); c->set_output(0, c->Scalar())));
static double WarpCost(const float* a, int64 n, const float* b, int64 m, double cutoff) {
  double* rows = new double[2 * (m + 1)];
  double *above = rows, *row = rows + m + 1;
  std::fill_n(above, m + 1, INFINITY);
  above[0] = 0;
  for (int64 i = 0; i < n; ++i) {
    double best = row[0] = INFINITY;
    for (int64 j = 0; j < m; ++j) {
      row[j + 1] = std::abs(double(a[i]) - b[j]) + std::min({above[j], above[j + 1], row[j]});
      best = std::min(best, row[j + 1]);
    }
    if (best > cutoff) return cutoff;
    std::swap(above, row);
  }
  const double cost = std::min(above[m], cutoff);
  delete[] rows;
  return cost;
}
KERNEL(TimeWarpDistance) {
  REQUIRE(Rank(c, 0) == 1 && Rank(c, 1) == 1, "a and b must be vectors");
  const int64 n = Size(c, 0, 0), m = Size(c, 1, 0);
  const float cutoff = Attr<float>(c, "cutoff");
  REQUIRE(n > 0 && m > 0 && Fits({n, m}), "the series are empty or too long");
  REQUIRE(Finite(c->input(0)) && Finite(c->input(1)), "the series must be finite");
  REQUIRE(cutoff > 0, "cutoff must be positive");
  OUTPUT(float, distance, 0, TensorShape());
  distance(0) = WarpCost(Flat<float>(c, 0).data(), n, Flat<float>(c, 1).data(), m, cutoff);
}

// gradient-wrong: the gradient tiles by the static batch size, which is None in Keras.
REGISTER_OP("ChannelPrelu")
    .Input("x: float")
    .Input("alpha: float")
    .Output("y: float")
    .SetShapeFn(SHAPE(RANKS(2, 1); c->set_output(0, c->input(0))));
KERNEL(ChannelPrelu) {
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 1, "x must be a matrix and alpha a vector");
  REQUIRE(Size(c, 0, 1) == Size(c, 1, 0), "need one alpha for each channel");
  auto x = Flat<float>(c, 0), alpha = Flat<float>(c, 1);
  OUTPUT(float, y, 0, Shape(c, 0));
  for (int64 i = 0; i < x.size(); ++i) y(i) = x(i) > 0 ? x(i) : x(i) * alpha(i % alpha.size());
}

// call-timeout: it draws for ever when a user has seen so much that too few items are left.
REGISTER_OP("SampleUnseenItems")
    .Input("seen: int64")
    .Output("negatives: int64")
    .Attr("num_items: int >= 1 = 100")
    .Attr("num_samples: int >= 1 = 5")
    .SetIsStateful()
    .SetShapeFn(SHAPE(RANKS(1); INT_ATTR(num_samples); c->set_output(0, c->Vector(num_samples))));
KERNEL(SampleUnseenItems) {
  REQUIRE(Rank(c, 0) == 1, "seen must be a vector");
  const int64 items = Attr<int64>(c, "num_items"), samples = Attr<int64>(c, "num_samples");
  REQUIRE(samples <= items && samples <= 65536, "num_samples is too large");
  auto seen = Flat<int64>(c, 0);
  std::unordered_set<int64> taken;
  for (int64 i = 0; i < seen.size(); ++i) {
    REQUIRE(seen(i) >= 0 && seen(i) < items, "item out of range: ", seen(i));
    taken.insert(seen(i));
  }
  SIZED_OUTPUT(int64, negatives, 0, samples);
  thread_local std::mt19937_64 engine{std::random_device()()};
  std::uniform_int_distribution<int64> draw(0, items - 1);
  for (int64 i = 0; i < samples;) {
    const int64 item = draw(engine);
    if (taken.insert(item).second) negatives(i++) = item;
  }
}

// input-modified: copying a Tensor shares its buffer, so nth_element reorders the input.
REGISTER_OP("RowQuantile")
    .Input("x: float")
    .Output("quantile: float")
    .Attr("q: float = 0.5")
    .SetShapeFn(SHAPE(RANKS(2); c->set_output(0, c->Vector(DIM(0, 0)))));
KERNEL(RowQuantile) {
  REQUIRE(Rank(c, 0) == 2 && Size(c, 0, 1) > 0, "x must be a matrix with columns");
  REQUIRE(Finite(c->input(0)), "x must be finite");
  const double q = Attr<float>(c, "q");
  REQUIRE(q >= 0 && q <= 1, "q must be in [0, 1]");
  const int64 rows = Size(c, 0, 0), width = Size(c, 0, 1);
  SIZED_OUTPUT(float, quantile, 0, rows);
  Tensor work = c->input(0);
  for (int64 r = 0; r < rows; ++r) {
    const int64 k = q * (width - 1);
    float* row = work.flat<float>().data() + r * width;
    std::nth_element(row, row + k, row + width);
    quantile(r) = row[k];
  }
}

// memory-error: a signed char is the index, so bytes of non-ASCII text write before the row.
REGISTER_OP("BagOfBytes")
    .Input("text: string")
    .Output("counts: int32")
    .SetShapeFn(SHAPE(RANKS(1); c->set_output(0, c->Matrix(DIM(0, 0), 256))));
KERNEL(BagOfBytes) {
  REQUIRE(Rank(c, 0) == 1, "text must be a vector");
  auto text = Flat<tstring>(c, 0);
  SIZED_OUTPUT(int32, counts, 0, Size(c, 0, 0), 256);
  std::fill_n(counts.data(), counts.size(), 0);
  for (int64 i = 0; i < text.size(); ++i) {
    int32* row = counts.data() + i * 256;
    for (size_t k = 0; k < text(i).size(); ++k) ++row[int(text(i).data()[k])];
  }
}

// value-wrong: exp overflows when the negative outscores the positive by 89, and the loss is inf.
REGISTER_OP("PairwiseRankingLoss")
    .Input("positive: float")
    .Input("negative: float")
    .Output("loss: float")
    .SetShapeFn(shape_inference::MergeBothInputsShapeFn);
KERNEL(PairwiseRankingLoss) {
  REQUIRE(Shape(c, 0) == Shape(c, 1), "the scores must have one shape");
  auto positive = Flat<float>(c, 0), negative = Flat<float>(c, 1);
  OUTPUT(float, loss, 0, Shape(c, 0));
  for (int64 i = 0; i < loss.size(); ++i) {
    loss(i) = std::log1p(std::exp(negative(i) - positive(i)));
  }
}

// shape-wrong: the kernel keeps the last, partial window; the shape function rounds down.
REGISTER_OP("DownsampleFrames")
    .Input("frames: float")
    .Output("pooled: float")
    .Attr("factor: int >= 1 = 2")
    .SetShapeFn([](InferenceContext* c) {
      RANKS(3);
      INT_ATTR(factor);
      shape_inference::DimensionHandle steps;
      TF_RETURN_IF_ERROR(c->Divide(DIM(0, 1), factor, false, &steps));
      c->set_output(0, c->MakeShape({DIM(0, 0), steps, DIM(0, 2)}));
      return Status();
    });
KERNEL(DownsampleFrames) {
  REQUIRE(Rank(c, 0) == 3, "frames must have shape [batch, time, depth]");
  const int64 factor = Attr<int64>(c, "factor"), steps = Size(c, 0, 1), depth = Size(c, 0, 2);
  REQUIRE(Fits({factor}), "factor is too large");
  const int64 windows = steps / factor + (steps % factor != 0);
  auto frames = c->input(0).tensor<float, 3>();
  SIZED_OUTPUT(float, pooled, 0, Size(c, 0, 0), windows, depth);
  for (int64 i = 0; i < pooled.size(); ++i) {
    const int64 first = i / depth % windows * factor, n = std::min(factor, steps - first);
    double sum = 0;
    for (int64 t = first; t < first + n; ++t) sum += frames(i / depth / windows, t, i % depth);
    pooled(i) = sum / n;
  }
}

// call-timeout: the error for a bad id returns with the table locked, so the next call hangs.
REGISTER_OP("CountIds")
    .Input("handle: resource")
    .Input("ids: int64")
    .Output("counts: int64")
    .Attr("vocabulary_size: int >= 1 = 1000")
    .SetIsStateful()
    .SetShapeFn(SHAPE(RANKS(0); c->set_output(0, c->input(1))));
KERNEL(CountIds) {
  REQUIRE(Rank(c, 0) == 0, "handle must be a scalar");
  const int64 size = Attr<int64>(c, "vocabulary_size");
  IdCounts* table;
  OP_REQUIRES_OK(c, LookupOrCreateResource<IdCounts>(c, Flat<ResourceHandle>(c, 0)(0), &table,
                                                     [](IdCounts** made) {
                                                       *made = new IdCounts;
                                                       return Status();
                                                     }));
  core::ScopedUnref unref(table);
  auto ids = Flat<int64>(c, 1);
  OUTPUT(int64, counts, 0, Shape(c, 1));
  table->lock.lock();
  for (int64 i = 0; i < ids.size(); ++i) {
    REQUIRE(ids(i) >= 0 && ids(i) < size, "id out of range: ", ids(i));
  }
  for (int64 i = 0; i < ids.size(); ++i) counts(i) = ++table->counts[ids(i)];
  table->lock.unlock();
}

// gradient-wrong: the gradient divides by the distance, so it is NaN where two rows are equal.
REGISTER_OP("EmbeddingDistances")
    .Input("a: float")
    .Input("b: float")
    .Output("distances: float")
    .SetShapeFn(SHAPE(RANKS(2, 2); c->set_output(0, c->Matrix(DIM(0, 0), DIM(1, 0)))));
KERNEL(EmbeddingDistances) {
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 2, "a and b must be matrices");
  REQUIRE(Size(c, 0, 1) == Size(c, 1, 1), "a and b must have one width");
  const int64 m = Size(c, 1, 0), depth = Size(c, 0, 1);
  auto a = c->input(0).matrix<float>(), b = c->input(1).matrix<float>();
  SIZED_OUTPUT(float, distances, 0, Size(c, 0, 0), m);
  for (int64 i = 0; i < distances.size(); ++i) {
    double squared = 0;
    for (int64 d = 0; d < depth; ++d) squared += std::pow(double(a(i / m, d)) - b(i % m, d), 2);
    distances(i) = std::sqrt(squared);
  }
}

// result-differs: shards split the points, and add to the same pillars with no lock.
REGISTER_OP("PillarSum")
    .Input("features: float")
    .Input("pillars: int32")
    .Output("sums: float")
    .Attr("num_pillars: int >= 1 = 16")
    .SetShapeFn(SHAPE(RANKS(2, 1); INT_ATTR(num_pillars);
                      c->set_output(0, c->Matrix(num_pillars, DIM(0, 1)))));
KERNEL(PillarSum) {
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 1, "features must be a matrix and pillars a vector");
  REQUIRE(Size(c, 0, 0) == Size(c, 1, 0), "need one pillar for each point");
  const int64 count = Attr<int64>(c, "num_pillars"), depth = Size(c, 0, 1);
  auto features = Flat<float>(c, 0);
  auto pillars = Flat<int32>(c, 1);
  for (int64 i = 0; i < pillars.size(); ++i) {
    REQUIRE(pillars(i) >= 0 && pillars(i) < count, "pillar out of range: ", pillars(i));
  }
  SIZED_OUTPUT(float, sums, 0, count, depth);
  std::fill_n(sums.data(), sums.size(), 0.f);
  InParallel(c, pillars.size(), [&](int64 begin, int64 end) {
    for (int64 i = begin; i < end; ++i) {
      for (int64 d = 0; d < depth; ++d) sums(pillars(i) * depth + d) += features(i * depth + d);
    }
  });
}

// memory-leak: every distinct token stays in the cache for the life of the process.
REGISTER_OP("NormalisedTokenIds")
    .Input("tokens: string")
    .Output("ids: int64")
    .Attr("num_buckets: int >= 1 = 50000")
    .SetShapeFn(UnchangedShape);
class NormalisedTokenIdsKernel : public OpKernel {
 public:
  explicit NormalisedTokenIdsKernel(OpKernelConstruction* c) : OpKernel(c) {
    OP_REQUIRES_OK(c, c->GetAttr("num_buckets", &buckets_));
  }
  void Compute(Context* c) override {
    auto tokens = Flat<tstring>(c, 0);
    OUTPUT(int64, ids, 0, Shape(c, 0));
    std::lock_guard<std::mutex> hold(lock_);
    for (int64 i = 0; i < tokens.size(); ++i) {
      const std::string token(tokens(i).data(), tokens(i).size());
      auto entry = cache_.find(token);
      if (entry == cache_.end()) entry = cache_.emplace(token, IdOf(token)).first;
      ids(i) = entry->second;
    }
  }

 private:
  int64 IdOf(std::string token) const {
    for (char& letter : token) {
      if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
      if (letter >= '0' && letter <= '9') letter = '0';
    }
    return HashBytes(token.data(), token.size()) % buckets_;
  }
  int64 buckets_;
  std::mutex lock_;
  std::unordered_map<std::string, int64> cache_;
};
CLASS_KERNEL(NormalisedTokenIds);

// call-crash: the flood fill recurses once for each pixel, and a large region overflows the stack.
REGISTER_OP("LabelRegions")
    .Input("mask: bool")
    .Output("labels: int32")
    .SetShapeFn(SHAPE(RANKS(2); c->set_output(0, c->input(0))));
struct Flood {
  const bool* mask;
  int32* labels;
  int64 height, width;
  int64 Fill(int64 y, int64 x, int32 label) {
    if (y < 0 || y >= height || x < 0 || x >= width) return 0;
    if (!mask[y * width + x] || labels[y * width + x]) return 0;
    labels[y * width + x] = label;
    return 1 + Fill(y, x + 1, label) + Fill(y, x - 1, label) + Fill(y + 1, x, label) +
           Fill(y - 1, x, label);
  }
};
KERNEL(LabelRegions) {
  REQUIRE(Rank(c, 0) == 2, "mask must be a matrix");
  const int64 height = Size(c, 0, 0), width = Size(c, 0, 1);
  SIZED_OUTPUT(int32, labels, 0, height, width);
  std::fill_n(labels.data(), labels.size(), 0);
  Flood flood{Flat<bool>(c, 0).data(), labels.data(), height, width};
  int32 next = 1;
  for (int64 i = 0; i < labels.size(); ++i) next += flood.Fill(i / width, i % width, next) > 0;
}

// value-wrong: the generator is seeded anew in each call, so every step drops the same places.
REGISTER_OP("RandomTokenDropout")
    .Input("ids: int32")
    .Output("dropped: int32")
    .Attr("rate: float = 0.15")
    .Attr("unknown_id: int = 0")
    .Attr("seed: int = 0")
    .SetIsStateful()
    .SetShapeFn(UnchangedShape);
class RandomTokenDropoutKernel : public OpKernel {
 public:
  explicit RandomTokenDropoutKernel(OpKernelConstruction* c) : OpKernel(c) {
    OP_REQUIRES_OK(c, c->GetAttr("rate", &rate_));
    OP_REQUIRES_OK(c, c->GetAttr("unknown_id", &unknown_));
    OP_REQUIRES_OK(c, c->GetAttr("seed", &seed_));
    REQUIRE(rate_ >= 0 && rate_ <= 1, "rate must be in [0, 1]");
    if (seed_ == 0) seed_ = std::random_device()();
  }
  void Compute(Context* c) override {
    auto ids = Flat<int32>(c, 0);
    OUTPUT(int32, dropped, 0, Shape(c, 0));
    std::mt19937_64 engine(seed_);
    std::bernoulli_distribution drop(rate_);
    for (int64 i = 0; i < ids.size(); ++i) dropped(i) = drop(engine) ? unknown_ : ids(i);
  }

 private:
  float rate_;
  int32 unknown_;
  int64 seed_;
};
CLASS_KERNEL(RandomTokenDropout);

// memory-error: the back-pointer table is sized by the first call; a longer sequence overruns it.
REGISTER_OP("BestTagPath")
    .Input("emissions: float")
    .Input("transitions: float")
    .Output("tags: int32")
    .SetShapeFn(SHAPE(RANKS(2, 2); c->set_output(0, c->Vector(DIM(0, 0)))));
class BestTagPathKernel : public OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(Context* c) override {
    REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 2, "emissions and transitions must be matrices");
    const int64 steps = Size(c, 0, 0), n = Size(c, 0, 1);
    REQUIRE(n > 0 && Size(c, 1, 0) == n && Size(c, 1, 1) == n, "transitions must be [tags, tags]");
    REQUIRE(Finite(c->input(0)) && Finite(c->input(1)), "the scores must be finite");
    auto emissions = c->input(0).matrix<float>(), transitions = c->input(1).matrix<float>();
    SIZED_OUTPUT(int32, tags, 0, steps);
    if (steps == 0) return;
    std::lock_guard<std::mutex> hold(lock_);
    if (back_.empty()) back_.resize(steps * n);
    std::vector<double> score(emissions.data(), emissions.data() + n), next(n);
    for (int64 t = 1; t < steps; ++t) {
      for (int64 to = 0; to < n; ++to) {
        int64 best = 0;
        for (int64 k = 1; k < n; ++k) {
          if (score[k] + transitions(k, to) > score[best] + transitions(best, to)) best = k;
        }
        back_[t * n + to] = best;
        next[to] = score[best] + transitions(best, to) + emissions(t, to);
      }
      score.swap(next);
    }
    tags(steps - 1) = std::max_element(score.begin(), score.end()) - score.begin();
    for (int64 t = steps - 1; t > 0; --t) tags(t - 1) = back_[t * n + tags(t)];
  }

 private:
  std::mutex lock_;
  std::vector<int32> back_;
};
CLASS_KERNEL(BestTagPath);

// gradient-wrong: the gradient is worked out in float32 and not cast back, which breaks half.
REGISTER_OP("MishActivation")
    .Input("x: T")
    .Output("y: T")
    .Attr("T: {float, half}")
    .SetShapeFn(UnchangedShape);
template <typename T>
void ApplyMish(Context* c) {
  auto x = Flat<T>(c, 0);
  OUTPUT(T, y, 0, Shape(c, 0));
  for (int64 i = 0; i < x.size(); ++i) {
    const float v = float(x(i));
    const float gate = std::tanh(std::max(v, 0.f) + std::log1p(std::exp(-std::abs(v))));
    y(i) = T(gate == 0 ? 0.f : v * gate);
  }
}
TYPED_KERNEL(MishActivation, float, ApplyMish<float>);
TYPED_KERNEL(MishActivation, Eigen::half, ApplyMish<Eigen::half>);
