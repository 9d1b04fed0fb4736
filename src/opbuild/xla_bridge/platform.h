// Where a compiled program runs and keeps its buffers: on the host, or on a GPU.
#pragma once

#include <dlfcn.h>

#include <cstring>

#include "common.h"
#include "tensorflow/core/framework/device.h"

namespace opbuild {

class Platform {
 public:
  // `gpu` is null for a program on the host. Otherwise `stream` is the GPU's compute stream.
  explicit Platform(tf::Device* cpu, tf::Device* gpu = nullptr, void* stream = nullptr)
      : cpu_(cpu), gpu_(gpu), stream_(stream) {}

  tf::Device* cpu() const { return cpu_; }
  tf::Device* gpu() const { return gpu_; }

  // Starts a copy to or from one of the program's buffers. The other side may be on the host.
  absl::Status Copy(void* to, const void* from, size_t bytes) const {
    if (bytes == 0) return absl::OkStatus();
    if (gpu_) return CallDriver("cuMemcpyAsync", to, from, bytes, stream_);
    std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }

  // Waits until the copies, and all earlier work of the program, have finished.
  absl::Status Wait() const {
    return gpu_ ? CallDriver("cuStreamSynchronize", stream_) : absl::OkStatus();
  }

 private:
  // CUDA's driver is found at run time. So the bridge builds without a CUDA toolkit, and one build
  // works with and without a GPU.
  template <typename... Arguments>
  static absl::Status CallDriver(const char* name, Arguments... arguments) {
    static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
    void* function = driver ? dlsym(driver, name) : nullptr;
    if (!function) return absl::InternalError(absl::StrCat("libcuda.so.1 has no ", name, "."));
    const int error = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
    if (error == 0) return absl::OkStatus();
    return absl::InternalError(absl::StrCat(name, " failed with CUDA error ", error, "."));
  }

  tf::Device* const cpu_;
  tf::Device* const gpu_;
  void* const stream_;
};

}  // namespace opbuild
