// The device that a kernel sees during one call. It forwards to TensorFlow's own device, except
// for the outputs' memory and the threads.
#pragma once

#include <utility>
#include <vector>

#include "buffers.h"
#include "common.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/platform/threadpool.h"
#include "unsupported/Eigen/CXX11/Tensor"

namespace opbuild {

// XLA runs custom calls on TensorFlow's intra-op threads. If kernels gave their shards to the same
// threads, then every thread could be waiting for a shard that no thread is free to run.
struct KernelThreads {
  static KernelThreads& Get(const tf::Device& device) {
    static auto& threads = *new KernelThreads(device.tensorflow_cpu_worker_threads()->num_threads);
    return threads;
  }

  explicit KernelThreads(int count)
      : pool(tf::Env::Default(), "opbuild_xla", count),
        workers{count, &pool},
        eigen(pool.AsEigenThreadPool(), count) {}

  tf::thread::ThreadPool pool;
  tf::DeviceBase::CpuWorkerThreads workers;
  Eigen::ThreadPoolDevice eigen;
};

using ResultAllocators = std::vector<tf::core::RefCountPtr<ResultAllocator>>;

class CallDevice : public tf::Device {
 public:
  CallDevice(tf::Device* real, const ResultAllocators& results)
      : Device(real->env(), real->attributes()), real_(real), results_(results) {}

  // A kernel does not tell an allocator which output it allocates, except through a scope id.
  static int ScopeOfOutput(int position) { return position + 1; }
  tf::Allocator* GetScopedAllocator(tf::AllocatorAttributes attributes, int64_t) override {
    return results_[attributes.scope_id - ScopeOfOutput(0)].get();
  }

  const CpuWorkerThreads* tensorflow_cpu_worker_threads() const override {
    return &KernelThreads::Get(*real_).workers;
  }
  bool has_eigen_cpu_device() const override { return true; }
  const Eigen::ThreadPoolDevice* eigen_cpu_device() override {
    return &KernelThreads::Get(*real_).eigen;
  }

  DeviceBase* UnderlyingDevice() override { return real_->UnderlyingDevice(); }
  const DeviceBase* UnderlyingDevice() const override { return real_->UnderlyingDevice(); }
  tf::ResourceMgr* resource_manager() override { return real_->resource_manager(); }
  absl::Status Sync() override { return real_->Sync(); }
  tf::Allocator* GetAllocator(tf::AllocatorAttributes attributes) override {
    return real_->GetAllocator(attributes);
  }
  absl::Status MakeTensorFromProto(const tf::TensorProto& proto,
                                   const tf::AllocatorAttributes attributes,
                                   tf::Tensor* tensor) override {
    return real_->MakeTensorFromProto(proto, attributes, tensor);
  }
  void CopyTensorInSameDevice(const tf::Tensor* from, tf::Tensor* to,
                              const tf::DeviceContext* context, tf::StatusCallback done) override {
    real_->CopyTensorInSameDevice(from, to, context, std::move(done));
  }

  const AcceleratorDeviceInfo* tensorflow_accelerator_device_info() const override {
    return real_->tensorflow_accelerator_device_info();
  }
  tf::PerOpGpuDevice* MakeGpuDevice() override { return real_->MakeGpuDevice(); }
  absl::Status ReinitializeGpuDevice(tf::OpKernelContext* context, tf::PerOpGpuDevice* device,
                                     tf::DeviceContext* device_context,
                                     tf::Allocator* allocator) override {
    return real_->ReinitializeGpuDevice(context, device, device_context, allocator);
  }

 private:
  tf::Device* const real_;
  const ResultAllocators& results_;
};

}  // namespace opbuild
