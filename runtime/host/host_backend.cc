#include "runtime/host/host_backend.h"

#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "base/status.h"
#include "runtime/host/host_batch.h"
#include "runtime/host/host_fold.h"
#include "runtime/host/host_memory.h"
#include "runtime/host/parallel.h"

namespace thunkrt {
namespace {

struct HostWork {
  std::vector<HostBatch> batches;
  std::vector<HostFold> folds;
};

// Library calls take their tables and their working memory from the heap, deep inside their code.
template <typename Action>
auto CatchLackOfMemory(const Action& action) -> decltype(action()) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(
        "out of memory: the host has no room for the working memory of an operation");
  }
}

class HostStream final : public Stream {
 public:
  HostStream(AddressTable addresses, const HostWork& work, ThreadPool& pool)
      : Stream(std::move(addresses)), work_(work), pool_(pool) {}

  absl::Status RunBatch(BatchId batch, Positions positions) override {
    // Batches are numbered in the program's order, so only a loop comes back to one.
    in_loop_ |= batch <= std::exchange(last_batch_, batch);
    return CatchLackOfMemory(
        [&] { return work_.batches[batch].Run(*this, positions, pool_, in_loop_); });
  }

  absl::Status RunFold(FoldId fold) override {
    work_.folds[fold].Run(addresses(), pool_, backward_);
    return absl::OkStatus();
  }

  absl::Status Copy(absl::Span<const Transfer> transfers) override {
    for (const Transfer& transfer : transfers) {
      ForByteRanges(pool_, transfer.bytes, [&](int64_t begin, int64_t end) {
        CopyBytes(transfer.destination + begin, transfer.source + begin, end - begin);
      });
    }
    return absl::OkStatus();
  }

  absl::Status Zero(DevicePointer destination, int64_t bytes) override {
    ForByteRanges(pool_, bytes, [&](int64_t begin, int64_t end) {
      std::memset(destination + begin, 0, end - begin);
    });
    return absl::OkStatus();
  }

  absl::Status Read(const BufferSlice& buffer, Positions positions, void* out) override {
    auto* next = static_cast<std::byte*>(out);
    for (int32_t position : positions) {
      std::memcpy(next, addresses().Find(position, buffer), buffer.size);
      next += buffer.size;
    }
    return absl::OkStatus();
  }

  // No work is ever left to wait for.
  absl::Status WaitFor(Stream& /*other*/) override { return absl::OkStatus(); }
  absl::Status Synchronize() override {
    last_batch_ = -1;
    in_loop_ = false;
    return absl::OkStatus();
  }

 private:
  const HostWork& work_;
  ThreadPool& pool_;
  bool backward_ = false;
  // Of the current run.
  BatchId last_batch_ = -1;
  bool in_loop_ = false;
};

class HostProgram final : public DeviceProgram {
 public:
  explicit HostProgram(ThreadPool& pool) : pool_(pool) {}

  absl::StatusOr<BatchId> AddBatch(std::vector<Operation> operations) override {
    ASSIGN_OR_RETURN(HostBatch batch,
                     CatchLackOfMemory([&] { return HostBatch::Prepare(operations, pool_); }));
    work_.batches.push_back(std::move(batch));
    return static_cast<BatchId>(work_.batches.size() - 1);
  }

  absl::StatusOr<FoldId> AddFold(Fold fold) override {
    work_.folds.emplace_back(fold);
    return static_cast<FoldId>(work_.folds.size() - 1);
  }

  absl::Status LoadKernels(const KernelLibrary& library) override {
    code_ = library.host_code;
    for (HostBatch& batch : work_.batches) batch.Bind(library);
    for (HostFold& fold : work_.folds) fold.Bind(library);
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Stream>> NewStream(AddressTable addresses) const override {
    return std::make_unique<HostStream>(std::move(addresses), work_, pool_);
  }

 private:
  ThreadPool& pool_;
  HostWork work_;
  std::shared_ptr<void> code_;
};

class HostDevice final : public Device {
 public:
  explicit HostDevice(ThreadPool& pool) : pool_(pool) {}

  int64_t capacity() const override { return capacity_; }

  absl::StatusOr<DevicePointer> Allocate(int64_t bytes) override {
    if (std::byte* block = AllocateHostMemory(bytes)) return block;
    return absl::ResourceExhaustedError("the host is out of memory");
  }
  void Free(DevicePointer block, int64_t bytes) override { FreeHostMemory(block, bytes); }

  absl::Status UploadRows(const DeviceRows& destination,
                          absl::Span<const std::byte* const> sources) override {
    for (int64_t row = 0; row < std::ssize(sources); ++row) {
      std::memcpy(destination.first + row * destination.stride, sources[row],
                  destination.row_bytes);
    }
    return absl::OkStatus();
  }
  absl::Status DownloadRows(absl::Span<std::byte* const> destinations,
                            const DeviceRows& source) override {
    for (int64_t row = 0; row < std::ssize(destinations); ++row) {
      std::memcpy(destinations[row], source.first + row * source.stride, source.row_bytes);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<DeviceProgram>> NewProgram() override {
    return std::make_unique<HostProgram>(pool_);
  }

 private:
  ThreadPool& pool_;
  const int64_t capacity_ = HostMemoryCapacity();
};

class HostDevices final : public DeviceSet {
 public:
  explicit HostDevices(std::shared_ptr<ThreadPool> pool)
      : pool_(std::move(pool)), device_(*pool_) {}

  Platform platform() const override { return Platform::kHost; }
  std::string name() const override {
    return absl::StrCat(pool_->size(), pool_->size() == 1 ? " thread" : " threads");
  }
  int compute_capability() const override { return 0; }
  std::optional<int> scratch_limit() const override { return pool_->size(); }
  int device_count() const override { return 1; }
  absl::StatusOr<Device*> device(int /*index*/) override { return &device_; }

 private:
  std::shared_ptr<ThreadPool> pool_;
  HostDevice device_;
};

}  // namespace

std::unique_ptr<DeviceSet> NewHostDevices(std::shared_ptr<ThreadPool> pool) {
  return std::make_unique<HostDevices>(std::move(pool));
}

}  // namespace thunkrt
