// The XLA bridge: it lets an op's ordinary kernels run inside a program that XLA has compiled.
//
// Nothing here depends on a particular op, so one build serves every library. The parts are headers
// of this one file, because parsing TensorFlow's headers takes most of the compile time.
#define EIGEN_USE_THREADS

#include <algorithm>
#include <string>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common.h"
#include "examine.h"
#include "handler.h"
#include "lowering.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"

namespace opbuild {
namespace {

// Any XLA kernel of the op's own has a higher priority, and so is used instead.
// `runtime/kernel_registry.py` knows the bridge's kernels by this priority.
constexpr int kPriority = -1;

bool IsInXlaRegistry(const std::string& op) {
  const std::vector<std::string> ops = tf::XlaOpRegistry::GetAllRegisteredOps();
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

bool IsServed(const std::string& op) {
  const tf::KernelList kernels = tf::GetRegisteredKernelsForOp(op);
  return std::any_of(kernels.kernel().begin(), kernels.kernel().end(), [](const auto& kernel) {
    return kernel.device_type() == tf::DEVICE_CPU_XLA_JIT && kernel.priority() == kPriority;
  });
}

tf::OpKernel* NewLowering(tf::OpKernelConstruction* construction) {
  return new Lowering(construction);
}

// XLA's registry makes kernels only once, at the first compile, and a library may be imported
// later. So the kernels go straight into TensorFlow's registry.
void RegisterKernel(const std::string& op, const char* device) {
  const tf::KernelDef* definition =
      tf::KernelDefBuilder(op.c_str()).Device(device).Priority(kPriority).Build();
  tf::kernel_factory::OpKernelRegistrar(definition, "opbuild::Lowering", NewLowering);
}

// Only XLA's registry can say which inputs are constants. No device has this entry's name, so the
// entry makes no kernel.
void RegisterConstants(const std::string& op, absl::string_view names) {
  auto entry = tf::XlaOpRegistrationBuilder::Name(op);
  entry.Device("none");
  for (absl::string_view name : absl::StrSplit(names, ' ')) entry.CompileTimeConstantInput(name);
  tf::XlaOpRegistrar{entry.Build(NewLowering)};
}

// Keeps served ops out of auto-clustering. TensorFlow runs such a cluster sometimes with XLA and
// sometimes without, which would give a stateful op two kernels.
class KeepOutOfClusters : public tf::GraphOptimizationPass {
 public:
  absl::Status Run(const tf::GraphOptimizationPassOptions& options) override {
    if (!options.graph) return absl::OkStatus();
    for (tf::Node* node : (*options.graph)->op_nodes()) {
      const tf::KernelDef* kernel = nullptr;
      const tf::DeviceType device(tf::DEVICE_CPU_XLA_JIT);
      if (!tf::FindKernelDef(device, node->def(), &kernel, nullptr).ok()) continue;
      if (kernel->priority() == kPriority) node->AddAttr("_XlaCompile", false);
    }
    return absl::OkStatus();
  }
};
// The pass that makes clusters has the phase 10.
REGISTER_OPTIMIZATION(tf::OptimizationPassRegistry::POST_REWRITE_FOR_EXEC, 8, KeepOutOfClusters);

std::string Verdict(const std::string& name) {
  const tf::OpDef* op = nullptr;
  if (!tf::OpRegistry::Global()->LookUpOpDef(name, &op).ok() || IsInXlaRegistry(name)) return "";
  const auto constants = ConstantInputs(*op);
  if (constants.ok()) return absl::StrJoin(*constants, " ");
  return absl::IsUnimplemented(constants.status()) ? std::string(constants.status().message()) : "";
}

}  // namespace
}  // namespace opbuild

#define OPBUILD_EXPORT extern "C" __attribute__((visibility("default")))

// Returns the names of the inputs that must be constants, separated by spaces. For an op that
// cannot be served, it returns the message of Unsupported() instead. The text lasts until the next
// call.
OPBUILD_EXPORT const char* OpbuildExamineForXla(const char* op) {
  static auto& verdict = *new std::string;
  verdict = opbuild::Verdict(op);
  return verdict.c_str();
}

// Lets XLA run a loaded op. `constants` comes from OpbuildExamineForXla. Returns false on failure.
// It does nothing for an op that this or another copy of the bridge already serves.
OPBUILD_EXPORT bool OpbuildServeUnderXla(const char* op, const char* constants) {
  using namespace opbuild;
  if (*constants && !IsInXlaRegistry(op)) RegisterConstants(op, constants);
  if (IsServed(op)) return true;
  if (!RegisterHandler(HandlerName(op), "Host", HandleOnHost)) return false;
  if (!RegisterHandler(HandlerName(op), "CUDA", HandleOnGpu)) return false;
  RegisterKernel(op, tf::DEVICE_CPU_XLA_JIT);
  RegisterKernel(op, tf::DEVICE_GPU_XLA_JIT);
  return true;
}
