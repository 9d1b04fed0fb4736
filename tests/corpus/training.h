// What training_faulty.cc and training_healthy.cc share. Nothing here has a fault.
#include <deque>
#include <map>
#include <string>

#include "corpus.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_op_kernel.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tensorflow/core/framework/tensor_util.h"
#include "tensorflow/core/framework/variant_encode_decode.h"
#include "tensorflow/core/framework/variant_op_registry.h"

#define CPU_KERNEL(op, ...) REGISTER_KERNEL_BUILDER(Name(#op).Device(DEVICE_CPU), __VA_ARGS__)

// Declares `name`, the resource behind the first input, with no lock held.
#define RESOURCE(T, name)                                   \
  REQUIRE(Rank(c, 0) == 0, "the handle must be a scalar"); \
  core::RefCountPtr<T> name;                                \
  OP_REQUIRES_OK(c, LookupResource(c, HandleFromInput(c, 0), &name))

// Declares `name`, the list in the first input.
#define LIST(name)                                             \
  REQUIRE(Rank(c, 0) == 0, "the list must be a scalar");      \
  const auto* name = Flat<Variant>(c, 0)(0).get<FloatList>(); \
  REQUIRE(name != nullptr, "the variant is not a list of floats")

// Each library has its own copy of these, so that one process can load both libraries.
namespace {

using Eigen::half;
using Lock = std::lock_guard<std::mutex>;
using shape_inference::NoOutputs;

inline Status AnyVector(InferenceContext* c) {
  c->set_output(0, c->Vector(c->UnknownDim()));
  return Status();
}

inline Status LikeSecondInput(InferenceContext* c) {
  c->set_output(0, c->input(1));
  return Status();
}

inline std::vector<float> Values(Context* c, int index) {
  const auto x = Flat<float>(c, index);
  return std::vector<float>(x.data(), x.data() + x.size());
}

// Scratch space and caches.

constexpr long kBlock = 4096;

// Computes scale * tanh(x), a block at a time, in `scratch`, which holds kBlock floats.
inline void ScaledTanh(Context* c, float scale, float* scratch) {
  OUTPUT(float, y, 0, Shape(c, 0));
  const float* x = Flat<float>(c, 0).data();
  for (long start = 0; start < y.size(); start += kBlock) {
    const long count = std::min<long>(kBlock, y.size() - start);
    for (long i = 0; i < count; ++i) scratch[i] = std::tanh(x[start + i]);
    for (long i = 0; i < count; ++i) y(start + i) = scale * scratch[i];
  }
}

struct ScaleKernel : OpKernel {
  explicit ScaleKernel(OpKernelConstruction* c) : OpKernel(c) {
    OP_REQUIRES_OK(c, c->GetAttr("scale", &scale));
  }
  float scale;
};

inline void Scale(Context* c, float scale) {
  OUTPUT(float, y, 0, Shape(c, 0));
  y = Flat<float>(c, 0) * scale;
}

using Cache = std::map<std::string, std::vector<float>>;

// Computes tanh(x), or takes it from the cache.
inline void CachedTanh(Context* c, Cache& cache) {
  OUTPUT(float, y, 0, Shape(c, 0));
  auto& result = cache[std::string(c->input(0).tensor_data())];
  if (result.empty()) {
    result = Values(c, 0);
    for (float& value : result) value = std::tanh(value);
  }
  std::copy(result.begin(), result.end(), y.data());
}

// Kernels for several types. `Held` is the type of the intermediate values.

template <typename T, int factor>
void Times(Context* c) {
  OUTPUT(T, y, 0, Shape(c, 0));
  const auto x = Flat<T>(c, 0);
  for (long i = 0; i < y.size(); ++i) y(i) = T(factor * float(x(i)));
}

template <typename T, typename Held>
void Total(Context* c) {
  OUTPUT(T, y, 0, {});
  const auto x = Flat<T>(c, 0);
  Held total(0.f);
  for (long i = 0; i < x.size(); ++i) total += Held(float(x(i)));
  y(0) = T(float(total));
}

// Computes sqrt(x * x + 1).
template <typename T, typename Held>
void SmoothAbs(Context* c) {
  OUTPUT(T, y, 0, Shape(c, 0));
  const auto x = Flat<T>(c, 0);
  for (long i = 0; i < y.size(); ++i) {
    const Held value = Held(float(x(i)));
    const Held square = value * value;
    y(i) = T(float(std::sqrt(double(square) + 1)));
  }
}

// Layers.

inline Status RowSumsShape(InferenceContext* c) {
  RANKS(2);
  c->set_output(0, c->Vector(c->Dim(c->input(0), 0)));
  return Status();
}

inline void SumRows(Context* c, bool keep_dims) {
  REQUIRE(Rank(c, 0) == 2, "x must be a matrix");
  const long rows = Size(c, 0, 0), columns = Size(c, 0, 1);
  OUTPUT(float, y, 0, keep_dims ? TensorShape({rows, 1}) : TensorShape({rows}));
  const float* x = Flat<float>(c, 0).data();
  for (long i = 0; i < rows; ++i) {
    y(i) = std::accumulate(x + i * columns, x + (i + 1) * columns, 0.0);
  }
}

inline Status AddBiasShape(InferenceContext* c) {
  RANKS(2, 1);
  return UnchangedShape(c);
}

inline void AddBias(Context* c) {
  REQUIRE(Rank(c, 0) == 2 && Rank(c, 1) == 1, "x must be a matrix, and bias a vector");
  REQUIRE(Size(c, 0, 1) == Size(c, 1, 0), "bias must have one element for each column of x");
  OUTPUT(float, y, 0, Shape(c, 0));
  const auto x = Flat<float>(c, 0), bias = Flat<float>(c, 1);
  for (long i = 0; i < y.size(); ++i) y(i) = x(i) + bias(i % bias.size());
}

// Adds half of the previous position in space. At rank 2 there is one position, so y is x.
inline void Smear(Context* c) {
  REQUIRE(Rank(c, 0) >= 2, "x must have the shape [batch, space..., channels]");
  OUTPUT(float, y, 0, Shape(c, 0));
  if (y.size() == 0) return;
  const auto x = Flat<float>(c, 0);
  const long channels = Size(c, 0, Rank(c, 0) - 1), example = x.size() / Size(c, 0, 0);
  for (long i = 0; i < y.size(); ++i) {
    y(i) = x(i) + (i % example < channels ? 0 : x(i - channels) / 2);
  }
}

constexpr int kFeatures = 1656;

inline Status FeaturesShape(InferenceContext* c) {
  RANKS(1);
  shape_inference::DimensionHandle size;
  TF_RETURN_IF_ERROR(c->Multiply(c->Dim(c->input(0), 0), kFeatures, &size));
  c->set_output(0, c->Vector(size));
  return Status();
}

// Repeats each atom's value kFeatures times. `size` is the number of elements in the output.
inline void RepeatAtoms(Context* c, int64 size) {
  OUTPUT(float, y, 0, TensorShape({size}));
  const auto x = Flat<float>(c, 0);
  for (long i = 0; i < x.size(); ++i) std::fill_n(y.data() + i * kFeatures, kFeatures, x(i));
}

inline void GatherUpTo(Context* c, long last) {
  OUTPUT(float, y, 0, Shape(c, 1));
  const auto indices = Flat<int>(c, 1);
  for (long i = 0; i < y.size(); ++i) {
    REQUIRE(indices(i) >= 0 && indices(i) <= last, "index ", indices(i), " is out of range");
    y(i) = Flat<float>(c, 0).data()[indices(i)];
  }
}

// Puts 120 dashes before each text, and `suffix` after it.
inline void Banner(Context* c, const std::string& suffix) {
  OUTPUT(tstring, y, 0, Shape(c, 0));
  const auto text = Flat<tstring>(c, 0);
  for (long i = 0; i < y.size(); ++i) y(i) = std::string(120, '-') + std::string(text(i)) + suffix;
}

// Resources.

struct Locked : ResourceBase {
  std::string DebugString() const override { return "a resource of the corpus"; }
  std::mutex lock;
};

inline std::string UniqueName(const OpKernel& kernel) {
  static std::atomic<long> count;
  return kernel.type_string() + std::to_string(++count);
}

// Outputs the handle of a resource, and creates the resource if no other has this name.
template <typename T, typename Fill>
void Open(Context* c, const std::string& name, Fill fill) {
  OUTPUT(ResourceHandle, handle, 0, {});
  handle(0) = MakeResourceHandle<T>(c, "corpus", name);
  core::RefCountPtr<T> resource;
  OP_REQUIRES_OK(c, LookupOrCreateResource<T>(c, handle(0), &resource, [](T** made) {
    *made = new T;
    return Status();
  }));
  Lock held(resource->lock);
  fill(*resource);
}

template <typename T>
void Close(Context* c) {
  RESOURCE(T, resource);
  OP_REQUIRES_OK(c, DeleteResource<T>(c, HandleFromInput(c, 0)));
}

struct Table : Locked {
  std::map<int64, float> entries;
};

// As with TensorFlow's own tables, every call of one kernel gives the same table.
struct TableKernel : ResourceOpKernel<Table> {
  using ResourceOpKernel::ResourceOpKernel;
  Status CreateResource(Table** table) override {
    *table = new Table;
    return Status();
  }
};

// The caller must have compared the lengths of the keys and the values.
inline void InsertPairs(Context* c) {
  RESOURCE(Table, table);
  REQUIRE(Rank(c, 1) == 1 && Rank(c, 2) == 1, "keys and values must be vectors");
  const auto keys = Flat<int64>(c, 1);
  const float* values = Flat<float>(c, 2).data();
  Lock held(table->lock);
  for (long i = 0; i < keys.size(); ++i) table->entries[keys(i)] = values[i];
}

inline void Insert(Context* c) {
  REQUIRE(Shape(c, 1) == Shape(c, 2), "keys and values must have the same shape");
  InsertPairs(c);
}

// A key that is not in the table gives -1.
inline void Find(Context* c) {
  RESOURCE(Table, table);
  OUTPUT(float, values, 0, Shape(c, 1));
  const auto keys = Flat<int64>(c, 1);
  Lock held(table->lock);
  for (long i = 0; i < keys.size(); ++i) {
    const auto entry = table->entries.find(keys(i));
    values(i) = entry == table->entries.end() ? -1 : entry->second;
  }
}

struct Reader : Locked {
  std::vector<float> records;
  size_t position = 0;
};

inline void OpenReader(Context* c, const std::string& name) {
  REQUIRE(Rank(c, 0) == 1, "records must be a vector");
  Open<Reader>(c, name, [&](Reader& reader) {
    reader.records = Values(c, 0);
    reader.position = 0;
  });
}

inline void ReadNext(Context* c) {
  RESOURCE(Reader, reader);
  Lock held(reader->lock);
  OP_REQUIRES(c, reader->position < reader->records.size(), errors::OutOfRange("no more records"));
  OUTPUT(float, record, 0, {});
  record(0) = reader->records[reader->position++];
}

struct Queue : Locked {
  std::deque<float> items;
  size_t capacity = 0;
};

inline void OpenQueue(Context* c) {
  Open<Queue>(c, UniqueName(c->op_kernel()),
              [&](Queue& queue) { queue.capacity = Attr<int64>(c, "capacity"); });
}

// Moves up to 4 items to the start of the output. `pad` is given the rest of the output.
template <typename Pad>
void TakeBatch(Context* c, Pad pad) {
  RESOURCE(Queue, queue);
  OUTPUT(float, batch, 0, TensorShape({4}));
  Lock held(queue->lock);
  const long count = std::min<long>(batch.size(), queue->items.size());
  std::copy_n(queue->items.begin(), count, batch.data());
  queue->items.erase(queue->items.begin(), queue->items.begin() + count);
  pad(batch.data() + count, batch.data() + batch.size());
}

// Gives a tf.Variable a new buffer, since an earlier read may share the old one.
// `update` is given an old element, an element of x, and the new element to write.
template <typename Update>
void UpdateVariable(Context* c, Update update) {
  RESOURCE(Var, variable);
  mutex_lock held(*variable->mu());
  Tensor* stored = variable->tensor();
  OP_REQUIRES(c, variable->is_initialized, errors::FailedPrecondition("the variable has no value"));
  REQUIRE(stored->dtype() == DT_FLOAT, "the variable must hold floats");
  REQUIRE(stored->shape() == Shape(c, 1), "x must have the variable's shape");
  OUTPUT(float, y, 0, Shape(c, 1));
  const auto old = stored->flat<float>();
  const auto x = Flat<float>(c, 1);
  for (long i = 0; i < y.size(); ++i) update(old(i), x(i), y(i));
  *stored = tensor::DeepCopy(*y_tensor);
}

// Variants.

struct FloatList {
  std::string TypeName() const { return "FloatList of " __BASE_FILE__; }
  void Encode(VariantTensorData* data) const { *data->add_tensors() = items; }
  bool Decode(const VariantTensorData& data) {
    if (data.tensors_size() != 1) return false;
    items = data.tensors(0);
    return items.dtype() == DT_FLOAT && items.dims() == 1;
  }
  Tensor items;
};
REGISTER_UNARY_VARIANT_DECODE_FUNCTION(FloatList, FloatList().TypeName());

inline void MakeList(Context* c) {
  REQUIRE(Rank(c, 0) == 1, "items must be a vector");
  OUTPUT(Variant, list, 0, {});
  list(0) = FloatList{c->input(0)};
}

}  // namespace
