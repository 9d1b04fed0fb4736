// XLA allocates an op's outputs before the kernel runs. Their shapes come from the shape function.
#pragma once

#include <functional>
#include <vector>

#include "common.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/public/version.h"

namespace opbuild {

using PartialShapes = std::vector<tf::PartialTensorShape>;

struct Inference {
  PartialShapes outputs;
  // The inputs whose values the shape function asked for.
  std::vector<int> requested;

  // Returns the position of the first output with an unknown size, or -1.
  int FirstUnknown() const {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i].IsFullyDefined()) return i;
    }
    return -1;
  }
};

// Runs the shape function once. `values` has a null for each input whose value is not known.
inline absl::StatusOr<Inference> RunShapeFunction(
    const tf::NodeDef& node, const PartialShapes& inputs,
    const std::vector<const tf::Tensor*>& values = {}) {
  const tf::OpRegistrationData* op = nullptr;
  TF_RETURN_IF_ERROR(tf::OpRegistry::Global()->LookUp(node.op(), &op));
  tf::shape_inference::InferenceContext context(TF_GRAPH_DEF_VERSION, node, op->op_def, inputs,
                                                values, {}, {});
  TF_RETURN_IF_ERROR(context.construction_status());
  if (op->shape_inference_fn) TF_RETURN_IF_ERROR(context.Run(op->shape_inference_fn));

  Inference inference;
  for (int i = 0; i < context.num_outputs(); ++i) {
    tf::TensorShapeProto shape;
    context.ShapeHandleToProto(context.output(i), &shape);
    TF_RETURN_IF_ERROR(
        tf::PartialTensorShape::BuildPartialTensorShape(shape, &inference.outputs.emplace_back()));
  }
  for (int i = 0; i < context.num_inputs(); ++i) {
    if (context.requested_input_tensor(i)) inference.requested.push_back(i);
  }
  return inference;
}

using ValueOfInput = std::function<absl::StatusOr<tf::Tensor>(int position)>;

// Returns the full shape of each output. Calls `value_of` only if the inputs' shapes are not
// enough.
inline absl::StatusOr<PartialShapes> OutputShapes(const tf::NodeDef& node,
                                                  const PartialShapes& inputs,
                                                  const ValueOfInput& value_of) {
  std::vector<tf::Tensor> values(inputs.size());
  std::vector<const tf::Tensor*> known(inputs.size(), nullptr);
  // With one value known, a shape function may go on to ask for another.
  while (true) {
    TF_ASSIGN_OR_RETURN(Inference inference, RunShapeFunction(node, inputs, known));
    const int unknown = inference.FirstUnknown();
    if (unknown < 0) return inference.outputs;

    bool has_new_value = false;
    for (int position : inference.requested) {
      if (known[position]) continue;
      TF_ASSIGN_OR_RETURN(values[position], value_of(position));
      known[position] = &values[position];
      has_new_value = true;
    }
    if (!has_new_value) {
      return Unsupported(node.op(), "its shape function does not give the full shape of ",
                         DescribeTensor(node, Direction::kOutput, unknown));
    }
  }
}

}  // namespace opbuild
