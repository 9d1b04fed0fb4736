// What XLA calls when a compiled program reaches a served op.
//
// This uses the C interface of XLA's FFI, because older wheels lack the header of the C++ one.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "call.h"
#include "common.h"
#include "kernel_cache.h"
#include "platform.h"
#include "tensorflow/core/common_runtime/eager/context.h"
#include "xla/ffi/api/c_api.h"
#include "xla/stream_executor/stream.h"

namespace xla::ffi {
const XLA_FFI_Api* GetXlaFfiApi();  // Its header includes files that some wheels lack.
}

namespace opbuild {

// Returns the eager context's devices, so that a kernel has the memory and the resources of an
// eager call.
inline std::vector<tf::Device*> Devices() {
  if (tf::EagerContext* context = tf::GetCEagerContext()) return context->ListLocalTfDevices();
  // A program that uses only sessions has no eager context.
  static tf::Device* const cpu =
      tf::DeviceFactory::NewDevice(tf::DEVICE_CPU, {}, "/job:localhost/replica:0/task:0").release();
  return {cpu};
}

// TensorFlow drops its kernels in tf.random.set_seed(), so that seeded ops start again. It empties
// its cache of devices at the same time. So if the bridge's marker is gone from that cache, the
// bridge drops its kernels too.
inline void ForgetKernelsIfTensorFlowHas(tf::Device* any_device) {
  static auto& mutex = *new std::mutex;
  const tsl::Fprint128 marker{reinterpret_cast<uintptr_t>(&mutex), 0};  // Unique to this copy.
  tf::EagerContext* context = tf::GetCEagerContext();
  std::lock_guard lock(mutex);
  if (!context || context->GetCachedDevice(marker)) return;
  CachedNode::ForgetAllKernels();
  context->AddDeviceToCache(marker, any_device);
}

// `stream` is the program's CUDA stream, or null for a program on the host.
inline absl::StatusOr<Platform> PlatformOf(void* stream) {
  tf::Device *cpu = nullptr, *gpu = nullptr;
  for (tf::Device* device : Devices()) {
    if (!cpu && device->device_type() == tf::DEVICE_CPU) cpu = device;
    const auto* accelerator = device->tensorflow_accelerator_device_info();
    if (!stream || !accelerator || !accelerator->stream) continue;
    if (accelerator->stream->platform_specific_handle().stream == stream) gpu = device;
  }
  if (stream && !gpu) {
    return absl::FailedPreconditionError(
        "A custom op under XLA needs TensorFlow's eager runtime to own the GPU that XLA runs on.");
  }
  return Platform(cpu, gpu, stream);
}

// Reads one buffer for each type. Any further buffer only orders calls: see `lowering.h`.
inline XlaBuffers BuffersOf(void** buffers, const tf::DataTypeVector& types) {
  XlaBuffers read;
  for (size_t i = 0; i < types.size(); ++i) {
    const auto* buffer = static_cast<const XLA_FFI_Buffer*>(buffers[i]);
    const absl::Span<const int64_t> sizes(buffer->dims, buffer->rank);
    read.push_back({buffer->data, types[i], tf::TensorShape(sizes)});
  }
  return read;
}

inline absl::Status RunFrame(const XLA_FFI_CallFrame& frame, void* stream) {
  const auto* encoded = static_cast<const XLA_FFI_ByteSpan*>(frame.attrs.attrs[0]);
  TF_ASSIGN_OR_RETURN(CachedNode * node, CachedNode::Find({encoded->ptr, encoded->len}));
  TF_ASSIGN_OR_RETURN(Platform platform, PlatformOf(stream));
  ForgetKernelsIfTensorFlowHas(platform.cpu());
  return RunNode(*node, platform, BuffersOf(frame.args.args, node->input_types()),
                 BuffersOf(frame.rets.rets, node->output_types()));
}

inline XLA_FFI_Error* ToFfiError(const XLA_FFI_Api* api, const absl::Status& status) {
  if (status.ok()) return nullptr;
  const std::string message(status.message());
  XLA_FFI_Error_Create_Args error{XLA_FFI_Error_Create_Args_STRUCT_SIZE};
  error.message = message.c_str();
  error.errc = static_cast<XLA_FFI_Error_Code>(status.code());
  return api->XLA_FFI_Error_Create(&error);
}

// XLA also calls a handler to ask for its version. Returns true if it asked.
inline bool AnswerVersionQuery(XLA_FFI_CallFrame* frame) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    auto* query = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start);
    *query->metadata = {
        query->metadata->struct_size,
        {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR}};
    return true;
  }
  return false;
}

inline XLA_FFI_Error* HandleOnHost(XLA_FFI_CallFrame* frame) {
  if (AnswerVersionQuery(frame)) return nullptr;
  return ToFfiError(frame->api, RunFrame(*frame, nullptr));
}

inline XLA_FFI_Error* HandleOnGpu(XLA_FFI_CallFrame* frame) {
  if (AnswerVersionQuery(frame)) return nullptr;
  XLA_FFI_Stream_Get_Args query{XLA_FFI_Stream_Get_Args_STRUCT_SIZE};
  query.ctx = frame->ctx;
  if (XLA_FFI_Error* error = frame->api->XLA_FFI_Stream_Get(&query)) return error;
  if (!query.stream) return ToFfiError(frame->api, absl::InternalError("XLA gave no GPU stream."));
  return ToFfiError(frame->api, RunFrame(*frame, query.stream));
}

inline bool RegisterHandler(absl::string_view name, absl::string_view platform,
                            XLA_FFI_Handler* handler) {
  XLA_FFI_Handler_Register_Args registration{XLA_FFI_Handler_Register_Args_STRUCT_SIZE};
  registration.name = {name.data(), name.size()};
  registration.platform = {platform.data(), platform.size()};
  registration.bundle.execute = handler;
  return xla::ffi::GetXlaFfiApi()->XLA_FFI_Handler_Register(&registration) == nullptr;
}

}  // namespace opbuild
