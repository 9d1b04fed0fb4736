// One call of an ordinary kernel on XLA's buffers.
#pragma once

#include <algorithm>
#include <chrono>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "buffers.h"
#include "call_device.h"
#include "common.h"
#include "kernel_cache.h"
#include "platform.h"
#include "tensorflow/core/framework/cancellation.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/platform/random.h"

namespace opbuild {

using XlaBuffers = std::vector<XlaBuffer>;

class Call {
 public:
  Call(const Platform& platform, tf::Device* device, tf::OpKernel* kernel)
      : platform_(platform), device_(device), kernel_(kernel) {}

  absl::Status Run(const XlaBuffers& operands, const XlaBuffers& results) {
    std::vector<tf::Tensor> inputs;
    absl::Status status = MakeInputs(operands, inputs);
    if (status.ok() && uses_host_copies_) status = platform_.Wait();
    std::vector<tf::Tensor> outputs;
    if (status.ok()) status = Compute(inputs, results, outputs);
    if (status.ok()) status = DeliverOutputs(outputs, results);
    // Host memory must outlive its copy. A GPU's allocator reuses memory in the stream's order.
    if (uses_host_copies_) status.Update(platform_.Wait());
    return status;
  }

  // Describes a tensor in XLA's memory that the kernel has kept after the call, or returns "".
  std::string KeptTensor() const {
    // An asynchronous kernel may release its tensors a moment after it has finished.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    while (!LentTensor().empty() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    return LentTensor();
  }

 private:
  absl::Status MakeInputs(const XlaBuffers& operands, std::vector<tf::Tensor>& inputs) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const XlaBuffer& operand = operands[i];
      const tf::AllocatorAttributes place = PlaceOf(kernel_->input_memory_types()[i]);
      input_places_.push_back(place);
      if (IsReachable(place) && operand.CanBeLent()) {
        lent_operands_[i].reset(new LentOperand(operand));
        inputs.emplace_back(operand.type, operand.shape, lent_operands_[i].get());
        continue;
      }
      uses_host_copies_ |= !IsReachable(place);
      TF_ASSIGN_OR_RETURN(inputs.emplace_back(), CopyOf(operand, place));
    }
    return absl::OkStatus();
  }

  absl::Status Compute(std::vector<tf::Tensor>& inputs, const XlaBuffers& results,
                       std::vector<tf::Tensor>& outputs) {
    std::vector<tf::AllocatorAttributes> output_places;
    for (size_t i = 0; i < results.size(); ++i) {
      tf::AllocatorAttributes place = PlaceOf(kernel_->output_memory_types()[i]);
      uses_host_copies_ |= !IsReachable(place);
      result_allocators_.emplace_back(
          new ResultAllocator(results[i], IsReachable(place), device_->GetAllocator(place)));
      place.scope_id = CallDevice::ScopeOfOutput(i);
      output_places.push_back(place);
    }
    std::vector<tf::TensorValue> input_values;
    for (tf::Tensor& input : inputs) input_values.emplace_back(&input);

    CallDevice device(device_, result_allocators_);
    tf::CancellationManager cancellation;
    std::function<void(std::function<void()>)> run_now = [](const auto& work) { work(); };
    const int64_t step_id = tsl::random::ThreadLocalNew64() >> 1;
    tf::ResourceMgr* resources = device_->resource_manager();
    tf::ScopedStepContainer step(
        step_id, [resources](const std::string& name) { resources->Cleanup(name).IgnoreError(); });

    tf::OpKernelContext::Params params;
    params.op_kernel = kernel_;
    params.device = &device;
    params.inputs = input_values;
    params.input_alloc_attrs = input_places_;
    params.output_attr_array = output_places.data();
    params.step_id = step_id;
    params.step_container = &step;
    params.resource_manager = resources;
    params.cancellation_manager = &cancellation;
    params.runner = &run_now;
    if (const auto* gpu = device_->tensorflow_accelerator_device_info()) {
      params.op_device_context = gpu->default_context;
    }
    tf::OpKernelContext context(&params);
    try {
      const tf::port::ScopedFlushDenormal as_in_tensorflow;
      device_->Compute(kernel_, &context);  // This waits for an asynchronous kernel.
    } catch (const std::exception& error) {
      return absl::InternalError(absl::StrCat("The kernel threw an exception: ", error.what()));
    }
    TF_RETURN_IF_ERROR(context.status());

    for (size_t i = 0; i < results.size(); ++i) {
      TF_RETURN_IF_ERROR(RequireAsPromised(context.mutable_output(i), results[i], i));
      outputs.push_back(*context.mutable_output(i));
    }
    return absl::OkStatus();
  }

  absl::Status RequireAsPromised(const tf::Tensor* output, const XlaBuffer& result,
                                 int position) const {
    if (output && output->dtype() == result.type && output->shape() == result.shape &&
        output->IsInitialized()) {
      return absl::OkStatus();
    }
    const std::string name = DescribeTensor(kernel_->def(), Direction::kOutput, position);
    if (!output || !output->IsInitialized()) {
      return absl::InternalError(absl::StrCat("The kernel did not set its ", name, "."));
    }
    return absl::InternalError(absl::StrCat(
        "The kernel's ", name, " is ", tf::DataTypeString(output->dtype()),
        output->shape().DebugString(), ", but the op's definition and shape function give ",
        tf::DataTypeString(result.type), result.shape.DebugString(), "."));
  }

  // Copies each output that the kernel did not write in place.
  absl::Status DeliverOutputs(std::vector<tf::Tensor>& outputs, const XlaBuffers& results) {
    // A kernel may swap two outputs. Move such an output aside before its buffer is overwritten.
    for (size_t i = 0; i < results.size(); ++i) {
      void* const data = outputs[i].data();
      auto holds_it = [data](const XlaBuffer& result) { return result.Contains(data); };
      if (data != results[i].data && std::any_of(results.begin(), results.end(), holds_it)) {
        TF_ASSIGN_OR_RETURN(outputs[i], CopyOf({data, results[i].type, results[i].shape}, {}));
      }
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (outputs[i].data() == results[i].data) continue;
      TF_RETURN_IF_ERROR(platform_.Copy(results[i].data, outputs[i].data(), results[i].bytes()));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<tf::Tensor> CopyOf(const XlaBuffer& buffer, tf::AllocatorAttributes place) const {
    tf::Tensor copy(device_->GetAllocator(place), buffer.type, buffer.shape);
    if (!copy.IsInitialized()) {
      return absl::ResourceExhaustedError(
          absl::StrCat("No memory for ", buffer.bytes(), " bytes."));
    }
    TF_RETURN_IF_ERROR(platform_.Copy(copy.data(), buffer.data, buffer.bytes()));
    return copy;
  }

  // Returns where the kernel expects a tensor. A GPU kernel may ask for one in HostMemory.
  tf::AllocatorAttributes PlaceOf(tf::MemoryType memory) const {
    tf::AllocatorAttributes place;
    place.set_on_host(device_ == platform_.cpu() || memory == tf::HOST_MEMORY);
    return place;
  }

  // Returns whether XLA's buffers are in the kind of memory that the kernel expects.
  bool IsReachable(tf::AllocatorAttributes place) const {
    return !platform_.gpu() || !place.on_host();
  }

  std::string LentTensor() const {
    for (const auto& [position, operand] : lent_operands_) {
      if (operand->RefCountIsOne()) continue;
      return DescribeTensor(kernel_->def(), Direction::kInput, position);
    }
    for (size_t i = 0; i < result_allocators_.size(); ++i) {
      if (!result_allocators_[i]->is_lent()) continue;
      return DescribeTensor(kernel_->def(), Direction::kOutput, i);
    }
    return "";
  }

  const Platform& platform_;
  tf::Device* const device_;
  tf::OpKernel* const kernel_;
  std::vector<tf::AllocatorAttributes> input_places_;
  std::map<int, tf::core::RefCountPtr<LentOperand>> lent_operands_;
  ResultAllocators result_allocators_;
  bool uses_host_copies_ = false;
};

inline absl::Status RunNode(CachedNode& node, const Platform& platform, const XlaBuffers& operands,
                            const XlaBuffers& results) {
  const std::string& op = node.def().op();
  TF_ASSIGN_OR_RETURN(KernelChoice choice, ChooseKernel(node.def(), platform.gpu() != nullptr));
  tf::Device* device = choice.is_for_gpu ? platform.gpu() : platform.cpu();
  TF_ASSIGN_OR_RETURN(auto kernel, node.KernelFor(device, choice.registration));

  Call call(platform, device, kernel.get());
  const absl::Status status = call.Run(operands, results);
  if (const std::string kept = call.KeptTensor(); !kept.empty()) {
    node.ForgetKernels();
    return Unsupported(op, "its kernel keeps its ", kept, " after the call, and XLA reuses that ",
                       "memory. Keep a tensor::DeepCopy() instead");
  }
  if (status.ok()) return status;
  return absl::Status(status.code(), absl::StrCat(op, ": ", status.message()));
}

}  // namespace opbuild
