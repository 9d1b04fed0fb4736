// The XLA kernel of every served op. It compiles the op to a custom call, which `handler.h` runs.
#pragma once

#include <string>
#include <vector>

#include "common.h"
#include "examine.h"
#include "kernel_cache.h"
#include "shapes.h"
#include "tensorflow/compiler/tf2xla/shape_util.h"
#include "tensorflow/compiler/tf2xla/xla_compiler.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"

namespace opbuild {

// Each op has a handler of its own, so that two copies of the bridge can be in one process.
inline std::string HandlerName(absl::string_view op) { return absl::StrCat("opbuild.", op); }

class Lowering : public tf::XlaOpKernel {
 public:
  explicit Lowering(tf::OpKernelConstruction* construction)
      : XlaOpKernel(construction),
        is_for_gpu_(construction->device_type().type_string() == tf::DEVICE_GPU_XLA_JIT) {}

  void Compile(tf::XlaOpKernelContext* context) override { OP_REQUIRES_OK(context, Emit(context)); }

 private:
  absl::Status Emit(tf::XlaOpKernelContext* context) const {
    const tf::OpDef* op = nullptr;
    TF_RETURN_IF_ERROR(tf::OpRegistry::Global()->LookUpOpDef(type_string(), &op));
    TF_RETURN_IF_ERROR(RequireNoFunctions(*op));
    TF_RETURN_IF_ERROR(RequirePlainTypes(def(), *op));
    TF_RETURN_IF_ERROR(ChooseKernel(def(), is_for_gpu_).status());

    // Each XLA shape has a row-major layout. XLA copies any operand that is in another order.
    std::vector<xla::XlaOp> operands;
    std::vector<xla::Shape> operand_shapes, result_shapes;
    TF_ASSIGN_OR_RETURN(PartialShapes inputs, InputShapes(context));
    for (int i = 0; i < num_inputs(); ++i) {
      operands.push_back(context->Input(i));
      operand_shapes.push_back(RowMajor(input_type(i), inputs[i]));
    }
    auto value_of = [&](int position) { return ConstantInput(context, position); };
    TF_ASSIGN_OR_RETURN(PartialShapes outputs, OutputShapes(def(), inputs, value_of));
    for (int i = 0; i < num_outputs(); ++i) {
      result_shapes.push_back(RowMajor(output_type(i), outputs[i]));
    }

    // XLA orders instructions only by their data. So each call with a side effect gets one more
    // result, which the next such call takes as one more operand. The kernels see neither.
    const bool has_side_effect = op->is_stateful() || num_outputs() == 0;
    int earlier_calls = 0;
    if (op->is_stateful()) TF_RETURN_IF_ERROR(RequireOneGraphWithState(context));
    if (has_side_effect) {
      while (context->compiler()->GetNodeToken(LinkName(earlier_calls)).ok()) ++earlier_calls;
      result_shapes.push_back(RowMajor(tf::DT_INT32, tf::PartialTensorShape({1})));
    }
    if (earlier_calls > 0) {
      operands.push_back(*context->compiler()->GetNodeToken(LinkName(earlier_calls - 1)));
      operand_shapes.push_back(result_shapes.back());
    }

    xla::XlaBuilder* builder = context->builder();
    const std::string node = EncodeNode(def(), *op, num_inputs(), builder->name());
    const xla::XlaOp call = xla::CustomCallWithLayout(
        builder, HandlerName(type_string()), operands,
        xla::ShapeUtil::MakeTupleShape(result_shapes), operand_shapes,
        absl::StrCat("{node = \"", node, "\"}"), has_side_effect, /*output_operand_aliasing=*/{},
        /*literal=*/nullptr, xla::CustomCallSchedule::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
    for (int i = 0; i < num_outputs(); ++i) context->SetOutput(i, xla::GetTupleElement(call, i));
    if (!has_side_effect) return absl::OkStatus();
    const xla::XlaOp link = xla::GetTupleElement(call, num_outputs());
    return context->compiler()->SetNodeToken(LinkName(earlier_calls), link);
  }

  // The body of a loop and the branch of a cond are graphs of their own. The extra operand cannot
  // reach into them, so XLA would reorder stateful calls in different graphs.
  absl::Status RequireOneGraphWithState(tf::XlaOpKernelContext* context) const {
    // This table of the compiler's serves as a set of names that lasts for the whole compile.
    auto add_name = [&](const std::string& name) {
      return context->compiler()->SetHostComputeControlDependency(name, xla::XlaOp()).ok();
    };
    const bool is_first_in_program = add_name("opbuild state");
    const bool is_first_in_graph = add_name("opbuild state in " + context->builder()->name());
    if (is_first_in_program || !is_first_in_graph) return absl::OkStatus();
    return Unsupported(type_string(), "a loop or a cond separates it from another stateful call, ",
                       "and XLA would not keep the calls in order");
  }

  absl::StatusOr<PartialShapes> InputShapes(tf::XlaOpKernelContext* context) const {
    PartialShapes shapes;
    for (int i = 0; i < num_inputs(); ++i) {
      TF_ASSIGN_OR_RETURN(xla::Shape shape, context->InputXlaShape(i));
      if (!shape.is_static()) {  // XLA pads such a tensor, and the kernel would read the padding.
        return Unsupported(type_string(), "the size of its ",
                           DescribeTensor(def(), Direction::kInput, i), " depends on the data");
      }
      shapes.emplace_back(shape.dimensions());
    }
    return shapes;
  }

  absl::StatusOr<tf::Tensor> ConstantInput(tf::XlaOpKernelContext* context, int position) const {
    absl::StatusOr<tf::Tensor> value = context->ConstantInputTensor(position);
    if (value.ok()) return value;
    return Unsupported(type_string(), "the size of an output depends on its ",
                       DescribeTensor(def(), Direction::kInput, position),
                       ", which is not a constant");
  }

  // The type has passed RequirePlainTypes, and the shape is fully defined.
  static xla::Shape RowMajor(tf::DataType type, const tf::PartialTensorShape& shape) {
    xla::Shape converted;
    TF_CHECK_OK(tf::TensorShapeToXLAShape(type, tf::TensorShape(shape.dim_sizes()), &converted));
    return converted;
  }

  // The compiler keeps these for the graph that it is compiling. No node has a space in its name.
  static std::string LinkName(int call) { return absl::StrCat("opbuild call ", call); }

  const bool is_for_gpu_;
};

}  // namespace opbuild
