// Ops that pass one plain call and fail in a real model. Each has one fault.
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

struct IdTable : ResourceBase {
  std::string DebugString() const override { return "IdTable"; }
  std::mutex mu;
  std::unordered_map<int64, int64> rows;
};

// Makes or finds the table of this name. DestroyResourceOp frees it.
REGISTER_OP("IdTableHandle")
    .Attr("shared_name: string = 'ids'")
    .Output("table: resource")
    .SetIsStateful()
    .SetShapeFn(ScalarShape);
KERNEL(IdTableHandle) {
  const auto name = Attr<std::string>(c, "shared_name");
  const ResourceHandle handle = MakeResourceHandle<IdTable>(c, "", name);
  IdTable* table;
  OP_REQUIRES_OK(c, LookupOrCreateResource<IdTable>(c, handle, &table, [](IdTable** made) {
                   *made = new IdTable;
                   return Status();
                 }));
  core::ScopedUnref unref(table);
  OUTPUT(ResourceHandle, out, 0, TensorShape({}));
  out(0) = handle;
}

// result-differs: the window buffer is a member of the kernel, so concurrent calls share it.
REGISTER_OP("MedianFilter")
    .Input("signal: float")
    .Attr("radius: int >= 0 = 2")
    .Output("smoothed: float")
    .SetShapeFn(SHAPE(RANKS(1); c->set_output(0, c->input(0))));
class MedianFilterOp : public OpKernel {
 public:
  explicit MedianFilterOp(OpKernelConstruction* c) : OpKernel(c) {
    OP_REQUIRES_OK(c, c->GetAttr("radius", &radius_));
    REQUIRE(radius_ <= 256, "radius must be at most 256");
    window_.resize(2 * radius_ + 1);
  }
  void Compute(Context* c) override {
    REQUIRE(Rank(c, 0) == 1, "signal must be a vector");
    auto x = Flat<float>(c, 0);
    OUTPUT(float, y, 0, Shape(c, 0));
    const int64 n = x.size();
    for (int64 i = 0; i < n; ++i) {
      for (int64 j = -radius_; j <= radius_; ++j) {
        window_[j + radius_] = x(std::min(std::max<int64>(i + j, 0), n - 1));
      }
      for (size_t pass = 0; pass <= static_cast<size_t>(radius_); ++pass) {
        std::iter_swap(window_.begin() + pass,
                       std::min_element(window_.begin() + pass, window_.end(), NanLast));
      }
      y(i) = window_[radius_];
    }
  }

 private:
  int64 radius_;
  std::vector<float> window_;
};
CLASS_KERNEL(MedianFilter);

// gradient-wrong: the backward pass assigns rather than adds, so an id that repeats loses updates.
REGISTER_OP("EmbeddingBagSum")
    .Input("table: float")
    .Input("ids: int32")
    .Output("bags: float")
    .SetShapeFn(SHAPE(
        RANKS(2, 2); c->set_output(0, c->Matrix(c->Dim(c->input(1), 0), c->Dim(c->input(0), 1)))));
KERNEL(EmbeddingBagSum) {
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 2, "table and ids must be matrices");
  const int64 rows = Size(c, 0, 0), width = Size(c, 0, 1), length = Size(c, 1, 1);
  auto table = Flat<float>(c, 0);
  auto ids = Flat<int32>(c, 1);
  SIZED_OUTPUT(float, bags, 0, Size(c, 1, 0), width);
  bags.setZero();
  for (int64 i = 0; i < ids.size(); ++i) {
    REQUIRE(ids(i) >= 0 && ids(i) < rows, "id ", ids(i), " is out of range");
    for (int64 d = 0; d < width; ++d) bags(i / length * width + d) += table(ids(i) * width + d);
  }
}

// call-timeout: the rejection loop never ends when the positives leave too few items to draw.
REGISTER_OP("SampleNegatives")
    .Input("positives: int64")
    .Attr("num_items: int >= 1 = 100")
    .Attr("num_sampled: int >= 0 = 5")
    .Attr("seed: int = 0")
    .Output("negatives: int64")
    .SetIsStateful()
    .SetShapeFn(SHAPE(RANKS(1); int64 n; TF_RETURN_IF_ERROR(c->GetAttr("num_sampled", &n));
                      c->set_output(0, c->Vector(n))));
class SampleNegativesOp : public OpKernel {
 public:
  explicit SampleNegativesOp(OpKernelConstruction* c) : OpKernel(c) {
    int64 seed;
    OP_REQUIRES_OK(c, c->GetAttr("num_items", &items_));
    OP_REQUIRES_OK(c, c->GetAttr("num_sampled", &sampled_));
    OP_REQUIRES_OK(c, c->GetAttr("seed", &seed));
    REQUIRE(sampled_ <= items_ && sampled_ <= 100000, "num_sampled is too large");
    random_.seed(seed);
  }
  void Compute(Context* c) override {
    REQUIRE(Rank(c, 0) == 1, "positives must be a vector");
    auto positives = Flat<int64>(c, 0);
    std::unordered_set<int64> taken;
    for (int64 i = 0; i < positives.size(); ++i) {
      REQUIRE(positives(i) >= 0 && positives(i) < items_, "a positive is out of range");
      taken.insert(positives(i));
    }
    SIZED_OUTPUT(int64, negatives, 0, sampled_);
    std::uniform_int_distribution<int64> draw(0, items_ - 1);
    std::lock_guard<std::mutex> lock(mu_);
    for (int64 i = 0; i < sampled_;) {
      const int64 item = draw(random_);
      if (taken.insert(item).second) negatives(i++) = item;
    }
  }

 private:
  int64 items_, sampled_;
  std::mutex mu_;
  std::mt19937_64 random_;
};
CLASS_KERNEL(SampleNegatives);

// shape-wrong: the kernel pads the last group of frames, but the shape function rounds down.
REGISTER_OP("StackFrames")
    .Input("frames: float")
    .Attr("factor: int >= 1 = 2")
    .Output("stacked: float")
    .SetShapeFn([](InferenceContext* c) {
      RANKS(3);
      int64 factor;
      TF_RETURN_IF_ERROR(c->GetAttr("factor", &factor));
      if (factor > 1024) return Status(errors::InvalidArgument("factor must be at most 1024"));
      DimensionHandle time, depth;
      TF_RETURN_IF_ERROR(c->Divide(c->Dim(c->input(0), 1), factor, false, &time));
      TF_RETURN_IF_ERROR(c->Multiply(c->Dim(c->input(0), 2), factor, &depth));
      c->set_output(0, c->MakeShape({c->Dim(c->input(0), 0), time, depth}));
      return Status();
    });
KERNEL(StackFrames) {
  const int64 factor = Attr<int64>(c, "factor");
  REQUIRE(Rank(c, 0) == 3, "frames must be [batch, time, depth]");
  REQUIRE(factor <= 1024, "factor must be at most 1024");
  const int64 batch = Size(c, 0, 0), time = Size(c, 0, 1), depth = Size(c, 0, 2);
  REQUIRE(IsReasonable({batch, time, depth}), "frames is too large");
  const int64 groups = (time + factor - 1) / factor;
  auto x = Flat<float>(c, 0);
  SIZED_OUTPUT(float, y, 0, batch, groups, depth * factor);
  if (y.size() == 0) return;
  y.setZero();
  for (int64 b = 0; b < batch; ++b) {
    std::copy_n(&x(b * time * depth), time * depth, &y(b * groups * factor * depth));
  }
}

// output-unset: the row of a centre that has no point within the radius is never written.
REGISTER_OP("BallQuery")
    .Input("points: float")
    .Input("centres: float")
    .Attr("radius: float = 2.0")
    .Attr("max_neighbours: int >= 1 = 4")
    .Output("indices: int32")
    .SetShapeFn(SHAPE(RANKS(2, 2); int64 k; TF_RETURN_IF_ERROR(c->GetAttr("max_neighbours", &k));
                      c->set_output(0, c->Matrix(c->Dim(c->input(1), 0), k))));
KERNEL(BallQuery) {
  const double radius = Attr<float>(c, "radius");
  const int64 k = Attr<int64>(c, "max_neighbours");
  REQUIRE(radius > 0, "radius must be positive");
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 2, "points and centres must be matrices");
  const int64 n = Size(c, 0, 0), m = Size(c, 1, 0), dims = Size(c, 0, 1);
  REQUIRE(dims > 0 && Size(c, 1, 1) == dims, "points and centres need the same coordinates");
  REQUIRE(IsReasonable({n}), "too many points");
  auto points = Flat<float>(c, 0), centres = Flat<float>(c, 1);
  SIZED_OUTPUT(int32, indices, 0, m, k);
  for (int64 i = 0; i < m; ++i) {
    int64 found = 0;
    for (int64 j = 0; j < n && found < k; ++j) {
      double squared = 0;
      for (int64 d = 0; d < dims; ++d) {
        const double delta = static_cast<double>(points(j * dims + d)) - centres(i * dims + d);
        squared += delta * delta;
      }
      if (!(squared < radius * radius)) continue;
      if (found == 0) std::fill_n(&indices(i * k), k, j);  // Pad with the first neighbour.
      indices(i * k + found++) = j;
    }
  }
}

// value-wrong: the sum is kept in T, so in half precision it stalls on long sequences.
REGISTER_OP("SequenceMeanPool")
    .Input("x: T")
    .Input("lengths: int32")
    .Attr("T: {half, float}")
    .Output("mean: T")
    .SetShapeFn(SHAPE(
        RANKS(3, 1); c->set_output(0, c->Matrix(c->Dim(c->input(0), 0), c->Dim(c->input(0), 2)))));
template <typename T>
static void SequenceMeanPool(Context* c) {
  REQUIRE(Rank(c, 0) == 3 && Rank(c, 1) == 1, "x must have rank 3 and lengths rank 1");
  const int64 batch = Size(c, 0, 0), time = Size(c, 0, 1), depth = Size(c, 0, 2);
  REQUIRE(Size(c, 1, 0) == batch, "one length is needed for each sequence");
  auto x = Flat<T>(c, 0);
  auto lengths = Flat<int32>(c, 1);
  REQUIRE(IsReasonable({batch, depth}), "the output is too large");
  Tensor* out;
  OP_REQUIRES_OK(c, c->allocate_output(0, TensorShape({batch, depth}), &out));
  auto mean = out->flat<T>();
  for (int64 b = 0; b < batch; ++b) {
    REQUIRE(lengths(b) >= 0 && lengths(b) <= time, "a length is out of range");
    for (int64 d = 0; d < depth; ++d) {
      T sum(0.f);
      for (int64 t = 0; t < lengths(b); ++t) sum += x((b * time + t) * depth + d);
      mean(b * depth + d) = T(static_cast<float>(sum) / std::max(lengths(b), 1));
    }
  }
}
TYPED_KERNEL(SequenceMeanPool, float, SequenceMeanPool<float>);
TYPED_KERNEL(SequenceMeanPool, Eigen::half, SequenceMeanPool<Eigen::half>);

// call-crash: the cache of stems has no lock, so a parallel map corrupts it.
REGISTER_OP("StemTokens")
    .Input("tokens: string")
    .Output("stems: string")
    .SetShapeFn(UnchangedShape);
class StemTokensOp : public OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(Context* c) override {
    auto tokens = Flat<tstring>(c, 0);
    OUTPUT(tstring, stems, 0, Shape(c, 0));
    for (int64 i = 0; i < tokens.size(); ++i) {
      const std::string token(tokens(i).data(), tokens(i).size());
      auto entry = cache_.find(token);
      if (entry == cache_.end()) {
        if (cache_.size() >= 2048) cache_.clear();
        entry = cache_.emplace(token, Stem(token)).first;
      }
      stems(i) = entry->second;
    }
  }

 private:
  static std::string Stem(std::string word) {
    for (char& letter : word) {
      if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    }
    for (const std::string suffix : {"ing", "ed", "ly", "s"}) {
      if (word.size() < suffix.size() + 3) continue;
      const size_t keep = word.size() - suffix.size();
      if (word.compare(keep, suffix.size(), suffix) == 0) return word.substr(0, keep);
    }
    return word;
  }
  std::unordered_map<std::string, std::string> cache_;
};
CLASS_KERNEL(StemTokens);

// input-modified: a copy of a Tensor shares its buffer, so the selection reorders the input.
REGISTER_OP("RowQuantile")
    .Input("x: float")
    .Attr("q: float = 0.5")
    .Output("quantile: float")
    .SetShapeFn(SHAPE(RANKS(2); c->set_output(0, c->Vector(c->Dim(c->input(0), 0)))));
KERNEL(RowQuantile) {
  const double q = Attr<float>(c, "q");
  REQUIRE(q >= 0 && q <= 1, "q must be in [0, 1]");
  REQUIRE(Rank(c, 0) == 2 && Size(c, 0, 1) > 0, "x must be a matrix with columns");
  const int64 rows = Size(c, 0, 0), width = Size(c, 0, 1);
  const int64 rank = q * (width - 1);
  Tensor copy = c->input(0);
  SIZED_OUTPUT(float, quantile, 0, rows);
  for (int64 r = 0; r < rows; ++r) {
    float* row = copy.flat<float>().data() + r * width;
    std::nth_element(row, row + rank, row + width, NanLast);
    quantile(r) = row[rank];
  }
}

// memory-leak: the table is looked up and never unreferenced, so destroying it frees nothing.
REGISTER_OP("IdTableRemap")
    .Input("table: resource")
    .Input("ids: int64")
    .Output("rows: int64")
    .SetIsStateful()
    .SetShapeFn(SHAPE(RANKS(0); c->set_output(0, c->input(1))));
KERNEL(IdTableRemap) {
  REQUIRE(Rank(c, 0) == 0, "table must be a scalar");
  IdTable* table;
  OP_REQUIRES_OK(c, LookupResource(c, Flat<ResourceHandle>(c, 0)(0), &table));
  auto ids = Flat<int64>(c, 1);
  OUTPUT(int64, rows, 0, Shape(c, 1));
  std::lock_guard<std::mutex> lock(table->mu);
  for (int64 i = 0; i < ids.size(); ++i) {
    const int64 next = table->rows.size();
    rows(i) = table->rows.emplace(ids(i), next).first->second;
  }
}

// memory-error: a point on the last row or column reads a neighbour past the end of the image.
REGISTER_OP("BilinearSample")
    .Input("image: float")
    .Input("points: float")
    .Output("samples: float")
    .SetShapeFn(SHAPE(
        RANKS(3, 2); c->set_output(0, c->Matrix(c->Dim(c->input(1), 0), c->Dim(c->input(0), 2)))));
KERNEL(BilinearSample) {
  REQUIRE(Rank(c, 0) == 3 && c->input(0).NumElements() > 0, "image must be [h, w, c], not empty");
  REQUIRE(Rank(c, 1) == 2 && Size(c, 1, 1) == 2, "points must be [n, 2]");
  REQUIRE(AllFinite(c->input(1)), "points must be finite");
  const int64 h = Size(c, 0, 0), w = Size(c, 0, 1), depth = Size(c, 0, 2), n = Size(c, 1, 0);
  const float* image = Flat<float>(c, 0).data();
  auto points = Flat<float>(c, 1);
  SIZED_OUTPUT(float, samples, 0, n, depth);
  for (int64 i = 0; i < n; ++i) {
    const double y = std::min<double>(std::max(points(2 * i), 0.f), h - 1);
    const double x = std::min<double>(std::max(points(2 * i + 1), 0.f), w - 1);
    const int64 top = y, left = x;
    const double dy = y - top, dx = x - left;
    for (int64 d = 0; d < depth; ++d) {
      const float* upper = image + (top * w + left) * depth + d;
      const float* lower = upper + w * depth;
      samples(i * depth + d) = (1 - dy) * ((1 - dx) * upper[0] + dx * upper[depth]) +
                               dy * ((1 - dx) * lower[0] + dx * lower[depth]);
    }
  }
}

// gradient-wrong: the saved derivative is not multiplied by the incoming gradient (loss scale).
REGISTER_OP("LogCoshLoss")
    .Input("predictions: float")
    .Input("targets: float")
    .Output("loss: float")
    .Output("backprop: float")
    .SetShapeFn(SHAPE(ShapeHandle s; TF_RETURN_IF_ERROR(c->Merge(c->input(0), c->input(1), &s));
                      c->set_output(0, c->Scalar()); c->set_output(1, s)));
KERNEL(LogCoshLoss) {
  REQUIRE(Shape(c, 0) == Shape(c, 1), "predictions and targets must have the same shape");
  auto predictions = Flat<float>(c, 0), targets = Flat<float>(c, 1);
  OUTPUT(float, loss, 0, TensorShape({}));
  OUTPUT(float, backprop, 1, Shape(c, 0));
  const int64 n = predictions.size();
  double sum = 0;
  for (int64 i = 0; i < n; ++i) {
    const double error = static_cast<double>(predictions(i)) - targets(i);
    sum += std::abs(error) + std::log1p(std::exp(-2 * std::abs(error))) - std::log(2.0);
    backprop(i) = std::tanh(error) / n;
  }
  loss(0) = sum / std::max<int64>(n, 1);
}

// call-timeout: a rejected batch returns with the mutex held, so the next call blocks for ever.
REGISTER_OP("StreamingMean")
    .Input("values: float")
    .Output("mean: float")
    .SetIsStateful()
    .SetShapeFn(ScalarShape);
class StreamingMeanOp : public OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(Context* c) override {
    auto values = Flat<float>(c, 0);
    OUTPUT(float, mean, 0, TensorShape({}));
    mu_.lock();
    double total = total_;
    for (int64 i = 0; i < values.size(); ++i) total += values(i);
    REQUIRE(std::isfinite(total), "values must be finite");
    total_ = total;
    count_ += values.size();
    mean(0) = total_ / std::max<int64>(count_, 1);
    mu_.unlock();
  }

 private:
  std::mutex mu_;
  double total_ = 0;
  int64 count_ = 0;
};
CLASS_KERNEL(StreamingMean);

// result-differs: the shards of a large batch add to the same cells without synchronisation.
REGISTER_OP("PixelConfusion")
    .Input("labels: int32")
    .Input("predictions: int32")
    .Attr("num_classes: int >= 1 = 10")
    .Output("counts: int64")
    .SetShapeFn(SHAPE(int64 k; TF_RETURN_IF_ERROR(c->GetAttr("num_classes", &k));
                      c->set_output(0, c->Matrix(k, k))));
KERNEL(PixelConfusion) {
  const int64 k = Attr<int64>(c, "num_classes");
  REQUIRE(Shape(c, 0) == Shape(c, 1), "labels and predictions must have the same shape");
  auto labels = Flat<int32>(c, 0), predictions = Flat<int32>(c, 1);
  for (int64 i = 0; i < labels.size(); ++i) {
    REQUIRE(labels(i) >= 0 && labels(i) < k, "a label is out of range");
    REQUIRE(predictions(i) >= 0 && predictions(i) < k, "a prediction is out of range");
  }
  SIZED_OUTPUT(int64, counts, 0, k, k);
  counts.setZero();
  InParallel(c, labels.size(), [&](int64 begin, int64 end) {
    for (int64 i = begin; i < end; ++i) counts(labels(i) * k + predictions(i)) += 1;
  });
}

// value-wrong: the largest logit is not subtracted, so confident logits overflow to infinity.
REGISTER_OP("SmoothedCrossEntropy")
    .Input("logits: float")
    .Input("labels: int32")
    .Attr("smoothing: float = 0.1")
    .Output("loss: float")
    .SetShapeFn(SHAPE(RANKS(2, 1); c->set_output(0, c->Vector(c->Dim(c->input(0), 0)))));
KERNEL(SmoothedCrossEntropy) {
  const double smoothing = Attr<float>(c, "smoothing");
  REQUIRE(smoothing >= 0 && smoothing <= 1, "smoothing must be in [0, 1]");
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 1, "logits must be a matrix and labels a vector");
  const int64 n = Size(c, 0, 0), k = Size(c, 0, 1);
  REQUIRE(Size(c, 1, 0) == n, "one label is needed for each row");
  auto logits = Flat<float>(c, 0);
  auto labels = Flat<int32>(c, 1);
  OUTPUT(float, loss, 0, Shape(c, 1));
  for (int64 i = 0; i < n; ++i) {
    REQUIRE(labels(i) >= 0 && labels(i) < k, "a label is out of range");
    double partition = 0, sum = 0;
    for (int64 j = 0; j < k; ++j) {
      partition += std::exp(logits(i * k + j));
      sum += logits(i * k + j);
    }
    const double target = (1 - smoothing) * logits(i * k + labels(i)) + smoothing * sum / k;
    loss(i) = std::log(partition) - target;
  }
}

// memory-leak: the shortcut for equal strings skips the delete[] of the table's rows.
REGISTER_OP("TranscriptDistance")
    .Input("hypotheses: string")
    .Input("truths: string")
    .Output("distances: int32")
    .SetShapeFn(shape_inference::MergeBothInputsShapeFn);
KERNEL(TranscriptDistance) {
  REQUIRE(Shape(c, 0) == Shape(c, 1), "hypotheses and truths must have the same shape");
  auto hypotheses = Flat<tstring>(c, 0), truths = Flat<tstring>(c, 1);
  OUTPUT(int32, distances, 0, Shape(c, 0));
  for (int64 i = 0; i < truths.size(); ++i) {
    const tstring &a = hypotheses(i), &b = truths(i);
    REQUIRE(a.size() <= 4096 && b.size() <= 4096, "a transcript is too long");
    const int n = a.size(), m = b.size();
    int* rows = new int[2 * (m + 1)];
    int *previous = rows, *current = rows + m + 1;
    std::iota(previous, previous + m + 1, 0);
    if (a == b) {
      distances(i) = 0;
      continue;
    }
    for (int p = 1; p <= n; ++p) {
      current[0] = p;
      for (int q = 1; q <= m; ++q) {
        current[q] = std::min(std::min(previous[q], current[q - 1]) + 1,
                              previous[q - 1] + (a[p - 1] != b[q - 1]));
      }
      std::swap(previous, current);
    }
    distances(i) = previous[m];
    delete[] rows;
  }
}

// result-differs: it is random but not stateful, so a graph merges two calls or folds them away.
REGISTER_OP("MaskTokens")
    .Input("ids: int32")
    .Attr("rate: float = 0.15")
    .Attr("mask_id: int = 0")
    .Output("masked: int32")
    .SetShapeFn(UnchangedShape);
class MaskTokensOp : public OpKernel {
 public:
  explicit MaskTokensOp(OpKernelConstruction* c) : OpKernel(c), random_(std::random_device()()) {
    OP_REQUIRES_OK(c, c->GetAttr("rate", &rate_));
    OP_REQUIRES_OK(c, c->GetAttr("mask_id", &mask_id_));
    REQUIRE(rate_ >= 0 && rate_ <= 1, "rate must be in [0, 1]");
  }
  void Compute(Context* c) override {
    auto ids = Flat<int32>(c, 0);
    OUTPUT(int32, masked, 0, Shape(c, 0));
    std::bernoulli_distribution hide(rate_);
    std::lock_guard<std::mutex> lock(mu_);
    for (int64 i = 0; i < ids.size(); ++i) masked(i) = hide(random_) ? mask_id_ : ids(i);
  }

 private:
  float rate_;
  int32 mask_id_;
  std::mutex mu_;
  std::mt19937 random_;
};
CLASS_KERNEL(MaskTokens);

// call-crash: the flood fill recurses once for each pixel, so a large object overflows the stack.
struct FloodFill {
  const bool* mask;
  int32* labels;
  int64 h, w;
  void Visit(int64 y, int64 x, int32 label) {
    if (y < 0 || y >= h || x < 0 || x >= w || !mask[y * w + x] || labels[y * w + x]) return;
    labels[y * w + x] = label;
    Visit(y, x + 1, label);
    Visit(y, x - 1, label);
    Visit(y + 1, x, label);
    Visit(y - 1, x, label);
  }
};
REGISTER_OP("LabelComponents")
    .Input("mask: bool")
    .Output("labels: int32")
    .SetShapeFn(SHAPE(RANKS(2); c->set_output(0, c->input(0))));
KERNEL(LabelComponents) {
  REQUIRE(Rank(c, 0) == 2, "mask must be a matrix");
  const int64 h = Size(c, 0, 0), w = Size(c, 0, 1);
  auto mask = Flat<bool>(c, 0);
  SIZED_OUTPUT(int32, labels, 0, h, w);
  labels.setZero();
  FloodFill fill{mask.data(), labels.data(), h, w};
  int32 count = 0;
  for (int64 i = 0; i < mask.size(); ++i) {
    if (mask(i) && !labels(i)) fill.Visit(i / w, i % w, ++count);
  }
}

// input-modified: it writes the variable's buffer even when other tensors still share that buffer.
REGISTER_OP("UpdateAverageWeights")
    .Input("average: resource")
    .Input("weights: float")
    .Attr("decay: float = 0.9")
    .SetIsStateful()
    .SetShapeFn(SHAPE(RANKS(0)));
KERNEL(UpdateAverageWeights) {
  const float decay = Attr<float>(c, "decay");
  REQUIRE(decay >= 0 && decay <= 1, "decay must be in [0, 1]");
  REQUIRE(Rank(c, 0) == 0, "average must be a scalar handle");
  Var* variable;
  OP_REQUIRES_OK(c, LookupResource(c, Flat<ResourceHandle>(c, 0)(0), &variable));
  core::ScopedUnref unref(variable);
  mutex_lock lock(*variable->mu());
  Tensor* tensor = variable->tensor();
  REQUIRE(variable->is_initialized && tensor->dtype() == DT_FLOAT, "average must hold floats");
  REQUIRE(tensor->shape() == Shape(c, 1), "average and weights must have the same shape");
  auto average = tensor->flat<float>();
  auto weights = Flat<float>(c, 1);
  for (int64 i = 0; i < weights.size(); ++i) {
    average(i) = decay * average(i) + (1 - decay) * weights(i);
  }
}

// memory-error: char is signed, so a byte of non-ASCII text indexes before the start of its row.
REGISTER_OP("ByteFrequencies")
    .Input("texts: string")
    .Output("frequencies: float")
    .SetShapeFn(SHAPE(RANKS(1); c->set_output(0, c->Matrix(c->Dim(c->input(0), 0), 256))));
KERNEL(ByteFrequencies) {
  REQUIRE(Rank(c, 0) == 1, "texts must be a vector");
  auto texts = Flat<tstring>(c, 0);
  SIZED_OUTPUT(float, frequencies, 0, Size(c, 0, 0), 256);
  frequencies.setZero();
  for (int64 i = 0; i < texts.size(); ++i) {
    REQUIRE(texts(i).size() < (1 << 24), "a text is too long");
    float* row = &frequencies(i * 256);
    for (const int byte : texts(i)) row[byte] += 1;
    for (int j = 0; j < 256; ++j) row[j] /= std::max<size_t>(texts(i).size(), 1);
  }
}

// result-differs: the shared table is keyed by shape alone, so a layer gets another's base.
REGISTER_OP("AddPositionSignal")
    .Input("x: float")
    .Attr("base: float = 10000.0")
    .Output("y: float")
    .SetShapeFn(SHAPE(RANKS(3); c->set_output(0, c->input(0))));
KERNEL(AddPositionSignal) {
  static std::mutex mu;
  static std::vector<float> table;
  static int64 table_time = 0, table_depth = 0;
  const double base = Attr<float>(c, "base");
  REQUIRE(base >= 1 && std::isfinite(base), "base must be finite and at least 1");
  REQUIRE(Rank(c, 0) == 3, "x must be [batch, time, depth]");
  const int64 time = Size(c, 0, 1), depth = Size(c, 0, 2);
  auto x = Flat<float>(c, 0);
  OUTPUT(float, y, 0, Shape(c, 0));
  if (y.size() == 0) return;
  std::lock_guard<std::mutex> lock(mu);
  if (time != table_time || depth != table_depth) {
    table.resize(time * depth);
    for (int64 i = 0; i < time * depth; ++i) {
      const int64 t = i / depth, d = i % depth;
      const double angle = t / std::pow(base, static_cast<double>(d - d % 2) / depth);
      table[i] = d % 2 ? std::cos(angle) : std::sin(angle);
    }
    table_time = time;
    table_depth = depth;
  }
  for (int64 i = 0; i < y.size(); ++i) y(i) = x(i) + table[i % (time * depth)];
}
