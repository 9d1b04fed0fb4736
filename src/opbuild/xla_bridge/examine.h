// Finds out from an op's definition whether XLA can run it, and which inputs must be constants.
//
// XLA must know the constant inputs before it sees any call. So the shape function is run on a
// made-up call. It may crash on such a call, so opbuild does this when it verifies a library, in a
// process of its own.
#pragma once

#include <algorithm>
#include <cstring>
#include <set>
#include <string>
#include <vector>

#include "common.h"
#include "shapes.h"
#include "tensorflow/compiler/tf2xla/type_util.h"
#include "xla/primitive_util.h"

namespace opbuild {

// Returns whether XLA and TensorFlow hold tensors of this type as the same bytes.
inline bool HasPlainElements(tf::DataType type) {
  xla::PrimitiveType element;
  return tf::DataTypeCanUseMemcpy(type) && tf::DataTypeToPrimitiveType(type, &element).ok() &&
         !xla::primitive_util::IsSubByteNonPredType(element);
}

// Fails if an input or an output has a type such as string, resource or variant.
inline absl::Status RequirePlainTypes(const tf::NodeDef& node, const tf::OpDef& op) {
  tf::DataTypeVector inputs, outputs;
  TF_RETURN_IF_ERROR(tf::InOutTypesForNode(node, op, &inputs, &outputs));
  for (Direction direction : {Direction::kInput, Direction::kOutput}) {
    const tf::DataTypeVector& types = direction == Direction::kInput ? inputs : outputs;
    for (size_t i = 0; i < types.size(); ++i) {
      if (HasPlainElements(types[i])) continue;
      return Unsupported(op.name(), "its ", DescribeTensor(node, direction, i), " has the type ",
                         tf::DataTypeString(types[i]));
    }
  }
  return absl::OkStatus();
}

// Fails if the op calls a function. The kernel would need TensorFlow's function runtime.
inline absl::Status RequireNoFunctions(const tf::OpDef& op) {
  for (const tf::OpDef::AttrDef& attribute : op.attr()) {
    if (attribute.type() == "func" || attribute.type() == "list(func)") {
      return Unsupported(op.name(), "its attribute ", attribute.name(), " is a function");
    }
  }
  return absl::OkStatus();
}

inline tf::DataType TypeFor(const tf::OpDef::AttrDef& attribute) {
  const auto& allowed = attribute.allowed_values().list().type();
  for (int type : allowed) {
    if (HasPlainElements(tf::DataType(type))) return tf::DataType(type);
  }
  return allowed.empty() ? tf::DT_FLOAT : tf::DataType(allowed[0]);
}

// The choices that make up one call.
struct Guess {
  bool uses_defaults;
  int list_length;
  int rank;  // The rank to try first for an input that holds data.
};

// Returns every guess, the most likely first. Too high a rank is the safer guess, because a shape
// function may index an axis unchecked.
inline std::vector<Guess> Guesses() {
  std::vector<Guess> guesses;
  for (bool uses_defaults : {true, false}) {
    for (int rank : {4, 5, 3, 2, 1, 0}) {
      for (int length : {2, 4, 1, 3, 5, 6, 8}) guesses.push_back({uses_defaults, length, rank});
    }
  }
  return guesses;
}

// Returns a plausible value for an attribute.
inline tf::AttrValue ValueFor(const tf::OpDef::AttrDef& attribute, const Guess& guess) {
  const std::string& kind = attribute.type();
  const int minimum = attribute.has_minimum() ? attribute.minimum() : 0;
  const auto& strings = attribute.allowed_values().list().s();
  const bool has_default = attribute.has_default_value() && kind != "type";
  if (has_default && guess.uses_defaults) return attribute.default_value();

  tf::AttrValue value;
  if (kind == "type") value.set_type(TypeFor(attribute));
  if (kind == "int") value.set_i(std::max(minimum, 1));
  if (kind == "float") value.set_f(1);
  if (kind == "bool") value.set_b(!attribute.default_value().b());
  if (kind == "string")
    value.set_s(strings.empty() ? std::string() : std::string(*strings.rbegin()));
  if (kind == "shape") value.mutable_shape()->add_dim()->set_size(2);
  for (int i = 0; i < std::max(minimum, guess.list_length); ++i) {
    if (kind == "list(type)") value.mutable_list()->add_type(TypeFor(attribute));
    if (kind == "list(int)") value.mutable_list()->add_i(1);
    if (kind == "list(float)") value.mutable_list()->add_f(1);
    if (kind == "list(shape)") value.mutable_list()->add_shape()->add_dim()->set_size(2);
  }
  return value;
}

inline tf::NodeDef MadeUpNode(const tf::OpDef& op, const Guess& guess) {
  tf::NodeDef node;
  node.set_name(op.name());
  node.set_op(op.name());
  for (const tf::OpDef::AttrDef& attribute : op.attr()) {
    (*node.mutable_attr())[attribute.name()] = ValueFor(attribute, guess);
  }
  return node;
}

// Gives an input the first shape that the shape function accepts. Returns false if there is none.
inline bool ChooseShape(const tf::NodeDef& node, const std::vector<int>& ranks, int position,
                        PartialShapes& inputs) {
  for (int64_t size : {2, 4, 3, 1}) {
    for (int rank : ranks) {
      inputs[position] = tf::PartialTensorShape(std::vector<int64_t>(rank, size));
      if (RunShapeFunction(node, inputs).ok()) return true;
    }
  }
  inputs[position] = tf::PartialTensorShape();
  return false;
}

inline tf::Tensor MadeUpValue(tf::DataType type, const tf::PartialTensorShape& shape) {
  tf::Tensor value(type, tf::TensorShape(shape.dim_sizes()));
  if (value.TotalBytes() > 0) std::memset(value.data(), 0, value.TotalBytes());
  if (type == tf::DT_INT32) value.flat<int32_t>().setConstant(1);
  if (type == tf::DT_INT64) value.flat<int64_t>().setConstant(1);
  if (type == tf::DT_FLOAT) value.flat<float>().setConstant(1);
  return value;
}

// Adds the positions of the inputs that must be constants. Fails with Unimplemented if an output's
// shape stays unknown, and with another code if the shape function rejects the made-up call.
inline absl::Status FindConstants(const tf::NodeDef& node, const tf::OpDef& op, int data_rank,
                                  std::set<int>& positions) {
  tf::DataTypeVector types;
  TF_RETURN_IF_ERROR(tf::InputTypesForNode(node, op, &types));
  PartialShapes inputs(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    std::vector<int> ranks{data_rank, 4, 3, 2, 5, 1, 0};
    if (tf::DataTypeIsInteger(types[i])) ranks = {std::min(data_rank, 1), 1, 0, 2, 3, 4, 5};
    if (!ChooseShape(node, ranks, i, inputs)) {
      return absl::NotFoundError("The shape function rejects every made-up shape.");
    }
  }
  auto value_of = [&](int position) {
    positions.insert(position);
    return MadeUpValue(types[position], inputs[position]);
  };
  return OutputShapes(node, inputs, value_of).status();
}

// Returns the names of the inputs that must be constants, or why the op is unsupported. An unknown
// shape is a reason only if no made-up call gives a full one. If the shape function accepts no
// call at all, the op counts as supported, and XLA's compile decides.
inline absl::StatusOr<std::set<std::string>> ConstantInputs(const tf::OpDef& op) {
  TF_RETURN_IF_ERROR(RequireNoFunctions(op));
  absl::Status unknown_shape;
  for (const Guess& guess : Guesses()) {
    const tf::NodeDef node = MadeUpNode(op, guess);
    TF_RETURN_IF_ERROR(RequirePlainTypes(node, op));
    std::set<int> positions;
    const absl::Status status = FindConstants(node, op, guess.rank, positions);
    if (absl::IsUnimplemented(status)) unknown_shape.Update(status);
    // A shape function that asks for a value and then rejects the made-up one has still asked.
    const bool has_answer = status.ok() || (!absl::IsUnimplemented(status) && !positions.empty());
    if (!has_answer) continue;

    tf::NameRangeMap ranges;
    TF_RETURN_IF_ERROR(tf::NameRangesForNode(node, op, &ranges, nullptr));
    std::set<std::string> names;
    for (const auto& input : ranges) {
      const auto [first, end] = input.second;
      if (positions.lower_bound(first) != positions.lower_bound(end)) names.emplace(input.first);
    }
    return names;
  }
  TF_RETURN_IF_ERROR(unknown_shape);
  return std::set<std::string>();
}

}  // namespace opbuild
