// One GPU's primary context, and ownership of what is made in it.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/cuda/driver.h"
#include "runtime/device.h"

namespace thunkrt::cuda {

inline CUdeviceptr ToAddress(DevicePointer pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}
inline DevicePointer ToPointer(CUdeviceptr address) {
  return reinterpret_cast<DevicePointer>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Makes a context current on this thread, then restores the one that the embedding program had.
// If that fails the driver is gone or broken, and the calls inside the scope report it.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context)
      : pushed_(driver().CtxPushCurrent(context) == CUDA_SUCCESS) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    CUcontext popped = nullptr;
    if (pushed_) driver().CtxPopCurrent(&popped);
  }

 private:
  const bool pushed_;
};

// A handle of the driver's, which is released in its context. It starts empty, and the call that
// creates the object fills it through out().
template <typename Handle, auto Driver::* kRelease>
class Owned {
 public:
  explicit Owned(CUcontext context) : context_(context) {}
  Owned(Owned&& other) noexcept
      : context_(other.context_), handle_(std::exchange(other.handle_, {})) {}
  Owned& operator=(Owned&& other) noexcept {
    std::swap(context_, other.context_);
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Owned() { Release(); }

  Handle get() const { return handle_; }
  Handle* out() {
    Release();
    return &handle_;
  }

 private:
  void Release() {
    if (handle_ == Handle{}) return;
    const ContextScope scope(context_);
    (driver().*kRelease)(std::exchange(handle_, {}));
  }

  CUcontext context_;
  Handle handle_ = {};
};

using OwnedEvent = Owned<CUevent, &Driver::EventDestroy>;
using OwnedGraph = Owned<CUgraph, &Driver::GraphDestroy>;
using OwnedGraphExec = Owned<CUgraphExec, &Driver::GraphExecDestroy>;
using OwnedModule = Owned<CUmodule, &Driver::ModuleUnload>;
using OwnedPinnedMemory = Owned<void*, &Driver::MemFreeHost>;
using OwnedStream = Owned<CUstream, &Driver::StreamDestroy>;

// The embedding program may share the primary context, so it is released and never reset.
class PrimaryContext {
 public:
  static absl::StatusOr<std::unique_ptr<PrimaryContext>> Retain(CUdevice device) {
    CUcontext context = nullptr;
    RETURN_IF_ERROR(CUDA_CALL(DevicePrimaryCtxRetain, &context, device));
    return std::unique_ptr<PrimaryContext>(new PrimaryContext(device, context));
  }
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext() { driver().DevicePrimaryCtxRelease(device_); }

  CUdevice device() const { return device_; }
  CUcontext get() const { return context_; }

 private:
  PrimaryContext(CUdevice device, CUcontext context) : device_(device), context_(context) {}

  const CUdevice device_;
  CUcontext context_;
};

}  // namespace thunkrt::cuda
