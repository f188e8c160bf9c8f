// Two small kernels that put data where a library wants it.
#pragma once

#include <array>
#include <cstdint>

#include "absl/status/statusor.h"
#include "runtime/cuda/context.h"
#include "runtime/device.h"

namespace thunkrt::cuda {

// Places that are `stride` bytes apart.
struct Spaced {
  DevicePointer first = nullptr;
  int64_t stride = 0;

  DevicePointer at(int64_t index) const { return first + index * stride; }
  bool operator==(const Spaced&) const = default;
};

// For one device, whose context must be current.
class DataMover {
 public:
  static constexpr int kLists = 4;

  DataMover(Device& device, CUcontext context) : device_(device), context_(context) {}

  Device& device() const { return device_; }
  CUcontext context() const { return context_; }

  // Once it has succeeded, it does nothing and the others are thread-safe.
  absl::Status Load();

  // `bytes` and the places are multiples of 4.
  absl::Status CopyRows(Spaced to, Spaced from, int64_t rows, int64_t bytes, CUstream stream) const;

  // Entry r * `count` + i of list j becomes bases[j].at(r) + offsets[j * count + i], for each of
  // `rows` values of r.
  absl::Status ListAddresses(Spaced lists, const std::array<Spaced, kLists>& bases, int64_t rows,
                             CUdeviceptr offsets, int64_t count, CUstream stream) const;

 private:
  Device& device_;
  CUcontext context_;
  OwnedModule module_{context_};
  CUfunction copy_rows_ = nullptr;
  CUfunction list_addresses_ = nullptr;
};

}  // namespace thunkrt::cuda
