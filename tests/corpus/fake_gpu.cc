// Runs the XLA bridge's GPU paths without a GPU. It is built twice: with -DDRIVER as libcuda.so.1,
// and without as a library that the test calls.
//
// The fake GPU's memory cannot be read or written at its own addresses, so a host access crashes.
// Its stream runs nothing until it is synchronised, so a missing wait gives a wrong result.
#include <sys/mman.h>

#include <cstring>
#include <functional>
#include <vector>

constexpr size_t kBytes = 1 << 24;
extern "C" {
void* Allocate(size_t bytes);
void* Reach(const void* address);  // Where the GPU, or the host, really keeps this byte.
void Enqueue(std::function<void()> work);
int cuStreamSynchronize(void* stream);
extern int waits;
}

#ifdef DRIVER
static char* const memory = (char*)mmap(0, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
alignas(64) static char contents[kBytes];
static std::vector<std::function<void()>> queue;
int waits;

void* Allocate(size_t bytes) {
  static size_t used;
  return memory + (used += (bytes / 64 + 1) * 64) - (bytes / 64 + 1) * 64;
}
void* Reach(const void* address) {
  const size_t offset = (const char*)address - memory;
  return offset < kBytes ? contents + offset : const_cast<void*>(address);
}
void Enqueue(std::function<void()> work) { queue.push_back(work); }
int cuStreamSynchronize(void*) {
  ++waits;
  for (auto& work : queue) work();
  queue.clear();
  return 0;
}
extern "C" int cuMemcpyAsync(void* to, const void* from, size_t bytes, void*) {
  Enqueue([=] { std::memcpy(Reach(to), Reach(from), bytes); });
  return 0;
}
#else
#define EIGEN_USE_THREADS
#include "call.h"
#include "corpus.h"
#include "tensorflow/core/framework/device_factory.h"
#include "tensorflow/core/public/session_options.h"

struct FakeGpu : Device, Allocator {
  FakeGpu() : Device(Env::Default(), BuildDeviceAttributes("/job:a/device:GPU:0", "GPU", {}, {})) {}
  Status Sync() override { return Status(); }
  Allocator* GetAllocator(AllocatorAttributes place) override {
    return place.on_host() ? cpu_allocator() : this;
  }
  std::string Name() override { return "fake"; }
  void* AllocateRaw(size_t, size_t bytes) override { return Allocate(bytes); }
  void DeallocateRaw(void*) override {}
};

// Each op gives x * factor, and the number of elements.
#define SCALING_OP(op) \
  REGISTER_OP(#op).Input("x: float").Input("factor: float").Output("y: float").Output("n: float")

static void ScaleOnHost(Context* c) {
  OUTPUT(float, y, 0, Shape(c, 0));
  y = Flat<float>(c, 0) * Flat<float>(c, 1)(0);
  OUTPUT(float, n, 1, {});
  n(0) = y.size();
}

template <bool has_host_memory>
void ScaleOnGpu(Context* c) {
  OUTPUT(float, y, 0, Shape(c, 0));
  OUTPUT(float, n, 1, {});
  const float *x = Flat<float>(c, 0).data(), *factor = Flat<float>(c, 1).data();
  const float known = has_host_memory ? *factor : 0;
  if (has_host_memory) n(0) = y.size();
  Enqueue([=] {
    const float by = has_host_memory ? known : *(float*)Reach(factor);
    for (int i = 0; i < y.size(); ++i) ((float*)Reach(y.data()))[i] = ((float*)Reach(x))[i] * by;
    if (!has_host_memory) *(float*)Reach(n.data()) = y.size();
  });
}

SCALING_OP(OnlyCpu);
REGISTER_KERNEL_BUILDER(Name("OnlyCpu").Device(DEVICE_CPU), Kernel<ScaleOnHost>);
SCALING_OP(OnGpu);
REGISTER_KERNEL_BUILDER(Name("OnGpu").Device(DEVICE_CPU), Kernel<ScaleOnHost>);
REGISTER_KERNEL_BUILDER(Name("OnGpu").Device(DEVICE_GPU), Kernel<ScaleOnGpu<false>>);
SCALING_OP(Mixed);
REGISTER_KERNEL_BUILDER(Name("Mixed").Device(DEVICE_GPU).HostMemory("factor").HostMemory("n"),
                        Kernel<ScaleOnGpu<true>>);

// Calls an op on [1, 2, 3] and 10, as a program on the GPU would. Each buffer is `offset` bytes
// past an aligned address. Returns the outputs, and how often the bridge waited for the GPU.
extern "C" const char* RunOnFakeGpu(const char* op, int offset) {
  static FakeGpu gpu;
  static Device* cpu = DeviceFactory::NewDevice("CPU", {}, "/job:a/replica:0/task:0").release();
  auto buffer = [&](TensorShape shape) {
    return opbuild::XlaBuffer{(char*)Allocate(64 + offset) + offset, DT_FLOAT, shape};
  };
  auto floats = [](const opbuild::XlaBuffer& each) { return (float*)Reach(each.data); };
  const opbuild::XlaBuffers operands{buffer({3}), buffer({})}, results{buffer({3}), buffer({})};
  Enqueue([&] {  // The program's earlier work.
    std::iota(floats(operands[0]), floats(operands[0]) + 3, 1);
    *floats(operands[1]) = 10;
  });

  NodeDef node;
  node.set_op(op);
  const std::string encoded =
      opbuild::EncodeNode(node, OpRegistry::Global()->LookUp(op)->op_def, 2, "");
  waits = 0;
  const Status status = opbuild::RunNode(**opbuild::CachedNode::Find(encoded),
                                         opbuild::Platform(cpu, &gpu, &gpu), operands, results);
  const int bridge_waits = waits;
  cuStreamSynchronize(nullptr);
  static std::string report;
  const float* y = floats(results[0]);
  report = absl::StrCat(status.ToString(), " y=", y[0], ",", y[1], ",", y[2],
                        " n=", *floats(results[1]), " waits=", bridge_waits);
  return report.c_str();
}
#endif
