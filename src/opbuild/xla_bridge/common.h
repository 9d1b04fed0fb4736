// What every part of the bridge uses.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/public/version.h"

// This header of 2.19 needs LLVM's headers, which the wheel lacks. The bridge never uses its class.
#if TF_MAJOR_VERSION == 2 && TF_MINOR_VERSION == 19
#define XLA_STREAM_EXECUTOR_GPU_TMA_METADATA_H_
namespace stream_executor::gpu {
class TmaDescriptor {};
}  // namespace stream_executor::gpu
#endif

namespace opbuild {

namespace tf = ::tensorflow;

// Returns the error for an op that the bridge cannot serve. `opbuild check` looks for these words.
template <typename... Parts>
absl::Status Unsupported(absl::string_view op, const Parts&... reason) {
  return absl::UnimplementedError(absl::StrCat(op, " cannot run under XLA, because ", reason...));
}

enum class Direction { kInput, kOutput };

// Describes one tensor of a node in the user's terms, such as "input x" or "output parts[2]".
inline std::string DescribeTensor(const tf::NodeDef& node, Direction direction, int position) {
  const char* kind = direction == Direction::kInput ? "input" : "output";
  const tf::OpDef* op = nullptr;
  tf::NameRangeMap inputs, outputs;
  if (tf::OpRegistry::Global()->LookUpOpDef(node.op(), &op).ok()) {
    tf::NameRangesForNode(node, *op, &inputs, &outputs).IgnoreError();
  }
  for (const auto& argument : direction == Direction::kInput ? inputs : outputs) {
    const auto [first, end] = argument.second;
    if (position < first || position >= end) continue;
    if (end - first == 1) return absl::StrCat(kind, " ", argument.first);
    return absl::StrCat(kind, " ", argument.first, "[", position - first, "]");
  }
  return absl::StrCat(kind, " ", position);
}

}  // namespace opbuild
