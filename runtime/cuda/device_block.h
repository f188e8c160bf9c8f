#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/status.h"
#include "runtime/cuda/context.h"
#include "runtime/device.h"

namespace thunkrt::cuda {

// Memory for the runtime's own tables. No queued work may still use it when it goes.
class DeviceBlock {
 public:
  explicit DeviceBlock(Device& device) : device_(device) {}
  DeviceBlock(const DeviceBlock&) = delete;
  DeviceBlock& operator=(const DeviceBlock&) = delete;
  ~DeviceBlock() {
    if (block_ != nullptr) device_.Free(block_, bytes_);
  }

  // Does nothing for no bytes, or if it has its memory already.
  absl::Status Allocate(size_t bytes) {
    if (bytes == 0 || block_ != nullptr) return absl::OkStatus();
    bytes_ = static_cast<int64_t>(bytes);
    ASSIGN_OR_RETURN(block_, device_.Allocate(bytes_));
    return absl::OkStatus();
  }
  // Allocates, and waits until the values are there.
  template <typename T>
  absl::Status Upload(const std::vector<T>& values) {
    const size_t bytes = values.size() * sizeof(T);
    RETURN_IF_ERROR(Allocate(bytes));
    return device_.Upload(block_, {reinterpret_cast<const std::byte*>(values.data()), bytes});
  }
  CUdeviceptr get() const { return ToAddress(block_); }

 private:
  Device& device_;
  DevicePointer block_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace thunkrt::cuda
