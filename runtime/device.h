// The interface between the executor and the hardware: the host's threads, or GPUs.
//
//   DeviceSet      all the devices of one platform
//   Device         one of them, with its memory
//   DeviceProgram  one program's kernels, batches and folds, made ready for one device
//   Stream         the ordered work of one slice in one run
//
// Each outlives those below it. A Stream is used by one thread at a time, not always the same one.
// Everything else may be used by several at once, but for setting up a DeviceProgram.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/buffer_slice.h"
#include "base/kernel_abi.h"
#include "runtime/operations.h"

namespace thunkrt {

// See runtime/probe.h.
class Annotator;
class Probe;
class StreamTimer;

// An address in a device's memory. Only the host device may dereference one.
using DevicePointer = std::byte*;

// Some of a slice's replicas: at least one, in increasing order.
using Positions = absl::Span<const int32_t>;

// Where each allocation of each replica of a slice starts, laid out as base/kernel_abi.h says.
// Within one allocation the addresses are evenly spaced, or all equal, unless a caller's arrays
// say otherwise. The columns past the program's own allocations are the runtime's.
class AddressTable {
 public:
  AddressTable(int32_t positions, int32_t allocations)
      : allocations_(allocations), entries_(static_cast<size_t>(positions) * allocations) {}

  int32_t positions() const { return static_cast<int32_t>(entries_.size() / allocations_); }
  int32_t allocations() const { return allocations_; }
  int64_t slot(int32_t position, int32_t allocation) const {
    return int64_t{position} * allocations_ + allocation;
  }
  absl::Span<const DevicePointer> entries() const { return entries_; }

  DevicePointer Find(int32_t position, const BufferSlice& buffer) const {
    return entries_[slot(position, buffer.allocation)] + buffer.offset;
  }
  void Set(int32_t position, int32_t allocation, DevicePointer address) {
    changed_ |= std::exchange(entries_[slot(position, allocation)], address) != address;
  }

  // Whether an entry changed since the last call. A device that keeps a copy asks before each
  // launch, and updates it in stream order: work already queued must still see the old entries.
  bool TakeChanged() { return std::exchange(changed_, false); }

 private:
  int32_t allocations_;
  std::vector<DevicePointer> entries_;
  bool changed_ = true;
};

// One launch of a fold kernel. Each place holds `rows` rows of `row_length` elements, and is
// aligned to its element type only. No destination overlaps another place of the launch.
struct Fold {
  struct Place {
    int32_t position = 0;
    int32_t allocation = 0;
    int64_t offset = 0;
    int64_t row_stride = 0;  // In bytes, like `offset`.
  };
  // Only on the host: a job may stand for all those of one group, so that a plan does not grow with
  // the square of its size. Block b of a place starts b rows' lengths further on.
  enum class Pattern : uint8_t {
    kPlain,
    kScatter,    // Destination i is the fold of block i of all sources.
    kGather,     // Block j of each destination is a copy of source j.
    kTranspose,  // Block j of destination i is a copy of block i of source j.
  };
  struct Job {
    std::vector<Place> destinations;  // At least one.
    std::vector<Place> sources;       // With none, the destinations get zeros.
    Pattern pattern = Pattern::kPlain;
  };

  KernelId kernel = kNoKernel;  // Only on the host may it be kNoKernel, which copies.
  int source_width = 0;         // Bytes per element.
  int destination_width = 0;
  int64_t rows = 0;  // At least 1, like `row_length` and the number of jobs.
  int64_t row_length = 0;
  std::vector<Job> jobs;
};

struct Transfer {
  DevicePointer destination = nullptr;
  DevicePointer source = nullptr;
  int64_t bytes = 0;  // At least 1.
};

// Arrays of one size, evenly spaced in one block. The gaps between them hold nothing of value.
struct DeviceRows {
  DevicePointer first = nullptr;
  int64_t row_bytes = 0;  // At least 1.
  int64_t stride = 0;     // At least `row_bytes`.
};

// All count from 0 within a DeviceProgram, in the order of adding.
using BatchId = int32_t;
using FoldId = int32_t;
using RoutineId = int32_t;

// Work for all the replicas of one slice that needs no decision by the host, so that a GPU can take
// it in one go.
struct Routine {
  // Each `part` is a number for the Probe. A batch's operations count on from it.
  struct Batch {
    BatchId id = 0;
    bool once = false;  // For the first position alone.
    int32_t part = 0;
  };
  struct Collective {
    FoldId id = 0;
    OperationUses uses;
    int32_t part = 0;
  };
  struct Merged {
    KernelId kernel = kNoKernel;
    std::vector<BufferSlice> buffers;
    std::vector<std::vector<Fold::Job>> folds;
    OperationUses uses;
    int32_t part = 0;
  };
  // These are as WhileSpec and ConditionalSpec say. All replicas go the way of the first.
  struct Loop;
  struct Choice;
  using Step = std::variant<Batch, Collective, Merged, Loop, Choice>;
  using Steps = std::vector<Step>;
  struct Loop {
    Steps condition;
    BufferSlice predicate;
    Steps body;
  };
  struct Choice {
    BufferSlice selector;
    ElementType selector_type = ElementType::kPred;
    std::vector<Steps> branches;
  };

  Steps steps;
};

enum class RoutineSupport : uint8_t { kNone, kStraight, kWithControlFlow };

// Work takes effect in the order of the calls. It may be done when a call returns, as on the host,
// or only be queued; either way the call keeps no reference to its arguments.
class Stream {
 public:
  explicit Stream(AddressTable addresses) : addresses_(std::move(addresses)) {}
  virtual ~Stream() = default;

  AddressTable& addresses() { return addresses_; }

  // Null unless a run is looked into.
  Probe* probe() const { return probe_; }
  void set_probe(Probe* probe) { probe_ = probe; }
  // As in RunControl. The host ends a whole loop early when it is set, and then fails the batch.
  const std::atomic<bool>* cancelled() const { return cancelled_; }
  void set_cancelled(const std::atomic<bool>* cancelled) { cancelled_ = cancelled; }
  // Null where work is done when a call returns.
  virtual StreamTimer* timer() { return nullptr; }

  // Runs the batch's operations, as if in order, for each of the positions.
  virtual absl::Status RunBatch(BatchId batch, Positions positions) = 0;
  virtual absl::Status RunFold(FoldId fold) = 0;
  virtual absl::Status RunRoutine(RoutineId /*routine*/) {
    return absl::UnimplementedError("this device has no routines");
  }

  // One end of each transfer is on this stream's device, and the other on any device of the set.
  // Where destinations overlap, the later transfer wins.
  virtual absl::Status Copy(absl::Span<const Transfer> transfers) = 0;
  virtual absl::Status Zero(DevicePointer destination, int64_t bytes) = 0;  // At least 1 byte.

  // Holds back this stream's later work, but not the caller, until all that `other` has been
  // given so far is done. `other` is another stream, on any device of the set.
  virtual absl::Status WaitFor(Stream& other) = 0;

  // Waits for earlier work, then fills `out` with the contents of a non-empty `buffer` for each
  // position in turn. It is meant for predicates and indices.
  virtual absl::Status Read(const BufferSlice& buffer, Positions positions, void* out) = 0;

  // Waits for all earlier work. The runtime calls it before it frees or reuses memory, after a
  // failure too.
  virtual absl::Status Synchronize() = 0;

 private:
  AddressTable addresses_;
  Probe* probe_ = nullptr;
  const std::atomic<bool>* cancelled_ = nullptr;
};

// Set up by one thread: first the batches and folds, while the kernels that they name are still
// being compiled, then LoadKernels, once. From then on it is fixed, and all its streams share it.
class DeviceProgram {
 public:
  virtual ~DeviceProgram() = default;

  // The place for slow preparation, such as that of library calls.
  virtual absl::StatusOr<BatchId> AddBatch(std::vector<Operation> operations) = 0;
  virtual absl::StatusOr<FoldId> AddFold(Fold fold) = 0;
  virtual RoutineSupport routine_support() const { return RoutineSupport::kNone; }
  virtual absl::StatusOr<RoutineId> AddRoutine(const Routine& /*routine*/) {
    return absl::UnimplementedError("this device has no routines");
  }
  virtual absl::Status LoadKernels(const KernelLibrary& library) = 0;

  // Streams are reused from run to run. The table has as many allocations as any other of this
  // program, and is filled in later.
  virtual absl::StatusOr<std::unique_ptr<Stream>> NewStream(AddressTable addresses) const = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual int64_t capacity() const = 0;  // All of its memory, in bytes.

  // Raw blocks of at least 1 byte, aligned to kBufferAlignment. These calls may be slow, since
  // MemoryPool stands in front of them. A lack of memory is kResourceExhausted.
  virtual absl::StatusOr<DevicePointer> Allocate(int64_t bytes) = 0;
  virtual void Free(DevicePointer block, int64_t bytes) = 0;

  // These move at least 1 byte and belong to no stream. The data has arrived when they return.
  // There is a row for each pointer to the host's memory.
  virtual absl::Status UploadRows(const DeviceRows& destination,
                                  absl::Span<const std::byte* const> sources) = 0;
  virtual absl::Status DownloadRows(absl::Span<std::byte* const> destinations,
                                    const DeviceRows& source) = 0;
  absl::Status Upload(DevicePointer destination, absl::Span<const std::byte> data) {
    return UploadRows({destination, std::ssize(data), std::ssize(data)}, {data.data()});
  }
  absl::Status Download(absl::Span<std::byte> out, DevicePointer source) {
    return DownloadRows({out.data()}, {source, std::ssize(out), std::ssize(out)});
  }

  virtual absl::StatusOr<std::unique_ptr<DeviceProgram>> NewProgram() = 0;
};

class Interconnect;

// What a back end provides: see runtime/host/host_backend.h and runtime/cuda/cuda_backend.h.
class DeviceSet {
 public:
  virtual ~DeviceSet() = default;

  virtual Platform platform() const = 0;
  virtual std::string name() const = 0;              // "2 threads" or "NVIDIA H100".
  virtual int compute_capability() const = 0;        // 90 is sm_90; 0 on the host.
  virtual int multiprocessors() const { return 0; }  // Of the smallest GPU.

  // The most replicas that a run can have at work at once, and so the most copies of
  // kScratchAllocation that it needs; they are found at a table's first positions. Without a
  // limit, each replica gets its own.
  virtual std::optional<int> scratch_limit() const = 0;

  // Slice s runs on device s if there are enough for all slices. Otherwise they share device 0.
  virtual int device_count() const = 0;
  // May set the device up on first use.
  virtual absl::StatusOr<Device*> device(int index) = 0;

  // What carries the exchanges of several slices on this many devices, or null for plain copies.
  virtual absl::StatusOr<Interconnect*> interconnect(int /*devices*/) { return nullptr; }

  // Null unless a profiler is attached.
  virtual const Annotator* annotator() const { return nullptr; }
};

}  // namespace thunkrt
