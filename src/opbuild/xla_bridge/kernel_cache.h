// Passes a node from the compile to the call, and keeps the kernels that are made for it.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "common.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/kernel_def.pb.h"
#include "tensorflow/core/framework/node_properties.h"
#include "tensorflow/core/lib/strings/proto_serialization.h"
#include "tensorflow/core/public/version.h"

namespace opbuild {

// Returns a node as text for a compiled program. It holds no address, so a program from XLA's
// persistent cache works in another process.
//
// Nodes with the same text share a kernel. A stateless op has one kernel for each set of
// attributes. A stateful op has one for each node of each function, as it has without XLA, so its
// state survives a compile for another batch size.
inline std::string EncodeNode(const tf::NodeDef& node, const tf::OpDef& op, int input_count,
                              const std::string& function) {
  tf::NodeDef reduced;
  reduced.set_op(node.op());
  reduced.set_name(op.is_stateful() ? node.name() : node.op());
  for (int i = 0; i < input_count; ++i) reduced.add_input("operand");
  for (const auto& [name, value] : node.attr()) {
    if (!absl::StartsWith(name, "_")) (*reduced.mutable_attr())[name] = value;
  }
  if (op.is_stateful()) (*reduced.mutable_attr())["_function"].set_s(function);
  std::string bytes;
  tf::SerializeToStringDeterministic(reduced, &bytes);
  return absl::Base64Escape(bytes);
}

struct KernelChoice {
  const tf::KernelDef* registration = nullptr;
  bool is_for_gpu = false;
};

// Chooses a node's ordinary kernel. A program on a GPU uses the CPU kernel if there is no other.
inline absl::StatusOr<KernelChoice> ChooseKernel(const tf::NodeDef& node, bool prefers_gpu) {
  KernelChoice choice;
  choice.is_for_gpu = prefers_gpu && tf::KernelDefAvailable(tf::DeviceType(tf::DEVICE_GPU), node);
  const tf::DeviceType device(choice.is_for_gpu ? tf::DEVICE_GPU : tf::DEVICE_CPU);
  TF_RETURN_IF_ERROR(tf::FindKernelDef(device, node, &choice.registration, nullptr));
  return choice;
}

// A node with its kernels.
class CachedNode {
 public:
  static absl::StatusOr<CachedNode*> Find(absl::string_view encoded) {
    std::lock_guard lock(all_mutex_);
    if (auto found = all_.find(encoded); found != all_.end()) return found->second.get();

    std::string bytes;
    tf::NodeDef node;
    if (!absl::Base64Unescape(encoded, &bytes) || !node.ParseFromString(bytes)) {
      return absl::DataLossError("The compiled program has a damaged call of a custom op.");
    }
    std::shared_ptr<const tf::NodeProperties> properties;
    TF_RETURN_IF_ERROR(
        tf::NodeProperties::CreateFromNodeDef(node, tf::OpRegistry::Global(), &properties));
    auto& entry = all_[std::string(encoded)];
    entry = std::make_unique<CachedNode>(std::move(properties));
    return entry.get();
  }

  static void ForgetAllKernels() {
    std::lock_guard lock(all_mutex_);
    for (auto& [encoded, node] : all_) node->ForgetKernels();
  }

  explicit CachedNode(std::shared_ptr<const tf::NodeProperties> properties)
      : properties_(std::move(properties)) {}

  const tf::NodeDef& def() const { return properties_->node_def; }
  const tf::DataTypeVector& input_types() const { return properties_->input_types; }
  const tf::DataTypeVector& output_types() const { return properties_->output_types; }

  // Returns the kernel for a device. After a reload the registration differs, so a program that is
  // already compiled gets the new kernel.
  absl::StatusOr<std::shared_ptr<tf::OpKernel>> KernelFor(tf::Device* device,
                                                          const tf::KernelDef* registration) {
    std::lock_guard lock(mutex_);
    Entry& entry = kernels_[device->attributes().incarnation()];
    if (entry.registration == registration) return entry.kernel;

    tf::OpKernel* kernel = nullptr;
    TF_RETURN_IF_ERROR(tf::CreateOpKernel(
        tf::DeviceType(device->device_type()), device, device->GetAllocator({}), /*flib=*/nullptr,
        device->resource_manager(), properties_, TF_GRAPH_DEF_VERSION, &kernel));
    entry = {registration, std::shared_ptr<tf::OpKernel>(kernel)};
    return entry.kernel;
  }

  void ForgetKernels() {
    std::lock_guard lock(mutex_);
    kernels_.clear();
  }

 private:
  struct Entry {
    const tf::KernelDef* registration = nullptr;
    std::shared_ptr<tf::OpKernel> kernel;
  };

  // These are never destroyed, because a program may still be running at exit.
  static inline std::mutex& all_mutex_ = *new std::mutex;
  static inline auto& all_ = *new std::map<std::string, std::unique_ptr<CachedNode>, std::less<>>;

  const std::shared_ptr<const tf::NodeProperties> properties_;
  std::mutex mutex_;
  std::map<uint64_t, Entry> kernels_;  // By the device's unique number.
};

}  // namespace opbuild
