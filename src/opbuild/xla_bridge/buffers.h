// Lends XLA's buffers to a kernel as tensors, without a copy.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "common.h"
#include "tensorflow/core/framework/allocation_description.pb.h"
#include "tensorflow/core/framework/allocator.h"
#include "tensorflow/core/platform/refcount.h"

namespace opbuild {

// An operand or a result of a custom call. XLA may reuse its memory as soon as the call returns.
struct XlaBuffer {
  void* data;
  tf::DataType type;
  tf::TensorShape shape;

  size_t bytes() const { return shape.num_elements() * tf::DataTypeSize(type); }

  // Eigen needs more alignment than XLA promises.
  bool CanBeLent() const {
    return bytes() > 0 &&
           reinterpret_cast<uintptr_t>(data) % tf::Allocator::kAllocatorAlignment == 0;
  }

  bool Contains(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(data) < bytes();
  }
};

// The memory of an input tensor.
class LentOperand : public tf::TensorBuffer {
 public:
  explicit LentOperand(const XlaBuffer& buffer)
      : TensorBuffer(buffer.data), bytes_(buffer.bytes()) {}

  size_t size() const override { return bytes_; }
  TensorBuffer* root_buffer() override { return this; }
  void FillAllocationDescription(tf::AllocationDescription*) const override {}

  // This stops forward_input() from reusing the input as an output. XLA may still need the input.
  bool OwnsMemory() const override { return false; }

 private:
  const size_t bytes_;
};

// The allocator of one output tensor. It hands out XLA's buffer if that fits the request exactly.
// Each allocation holds a reference, because a tensor may outlive the call.
class ResultAllocator : public tf::Allocator, public tf::core::RefCounted {
 public:
  ResultAllocator(const XlaBuffer& buffer, bool is_reachable, tf::Allocator* ordinary)
      : data_(is_reachable && buffer.CanBeLent() ? buffer.data : nullptr),
        bytes_(buffer.bytes()),
        ordinary_(ordinary) {}

  std::string Name() override { return ordinary_->Name(); }

  void* AllocateRaw(size_t alignment, size_t bytes) override {
    const bool lends = data_ && bytes == bytes_ && !is_lent_.exchange(true);
    void* memory = lends ? data_ : ordinary_->AllocateRaw(alignment, bytes);
    if (memory) Ref();
    return memory;
  }

  void DeallocateRaw(void* memory) override {
    if (memory == data_) {
      is_lent_ = false;
    } else {
      ordinary_->DeallocateRaw(memory);
    }
    Unref();
  }

  bool is_lent() const { return is_lent_; }

 private:
  void* const data_;
  const size_t bytes_;
  tf::Allocator* const ordinary_;
  std::atomic<bool> is_lent_ = false;
};

}  // namespace opbuild
