#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "base/thread_pool.h"
#include "runtime/cuda/allocator.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/device_block.h"
#include "runtime/cuda/host_link.h"
#include "runtime/cuda/libraries/library_call.h"
#include "runtime/device.h"

namespace thunkrt::cuda {

class CudaDevice final : public Device {
 public:
  static absl::StatusOr<std::unique_ptr<CudaDevice>> Create(CUdevice device,
                                                            std::shared_ptr<ThreadPool> threads);
  ~CudaDevice() override;

  int64_t capacity() const override { return capacity_; }
  absl::StatusOr<DevicePointer> Allocate(int64_t bytes) override;
  void Free(DevicePointer block, int64_t bytes) override;
  absl::Status UploadRows(const DeviceRows& destination,
                          absl::Span<const std::byte* const> sources) override;
  absl::Status DownloadRows(absl::Span<std::byte* const> destinations,
                            const DeviceRows& source) override;
  absl::StatusOr<std::unique_ptr<DeviceProgram>> NewProgram() override;

  ThreadPool& threads() const { return *threads_; }
  CUcontext context() const { return context_->get(); }
  int multiprocessors() const { return multiprocessors_; }

  // Lets copies to and from `peer` take the direct way, if there is one.
  void ConnectTo(const CudaDevice& peer) const;

  Libraries& libraries() { return *libraries_; }

 private:
  CudaDevice(std::unique_ptr<PrimaryContext> context, std::shared_ptr<ThreadPool> threads);

  const std::unique_ptr<PrimaryContext> context_;
  const std::shared_ptr<ThreadPool> threads_;
  Allocator allocator_;
  HostLink host_link_;
  int64_t capacity_ = 0;
  int multiprocessors_ = 0;
  // Released with the context current.
  std::optional<Libraries> libraries_{std::in_place, *this, context()};
};

}  // namespace thunkrt::cuda
