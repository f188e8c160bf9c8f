#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/thread_pool.h"
#include "runtime/device.h"
#include "runtime/host/library_call.h"

namespace thunkrt {

// A list of operations, ready to run on the host for any of a slice's replicas.
//
// Where there are enough replicas, a worker takes one through all the operations, while its data is
// in that worker's cache. The rest go level by level, with the operations of a level and ranges of
// their tiles as parallel tasks. Tiles are independent, so both ways give the same bits.
class HostBatch {
 public:
  static absl::StatusOr<HostBatch> Prepare(absl::Span<const Operation> operations,
                                           ThreadPool& pool);
  void Bind(const KernelLibrary& library);

  // It reports the calls and shuffles them, as far as the stream's probe asks. `in_loop` says
  // that more batches will follow at once.
  absl::Status Run(Stream& stream, Positions positions, ThreadPool& pool, bool in_loop) const;

 private:
  struct Call {
    // With neither of these it is a copy, whose tiles are bytes.
    HostArrayKernel function = nullptr;
    std::unique_ptr<LibraryCall> library;
    bool shares_itself = false;  // Among the workers, if it has the pool to itself.

    std::vector<BufferSlice> buffers;  // The operands, then the results.
    size_t operand_count = 0;
    int64_t tiles = 0;
    int64_t nanoseconds = 0;
    KernelId kernel = kNoKernel;
    int32_t operation = 0;  // Its index. Those with nothing to do have no call.
  };
  struct Task {
    size_t call = 0;
    int64_t begin = 0;
    int64_t end = 0;
  };
  struct Level {
    std::vector<Task> tasks;
    int64_t nanoseconds = 0;
  };
  // Where one replica's allocations are, with the scratch that it has been lent.
  struct Frame {
    const DevicePointer* allocations = nullptr;
    DevicePointer scratch = nullptr;
    const std::atomic<bool>* cancelled = nullptr;
  };
  // The two manners of running, which give the order of the work and make each call.
  class Plain;
  class Probed;

  static absl::StatusOr<Call> PrepareCall(const Operation& operation, ThreadPool& pool);
  static Frame FrameOf(Stream& stream, int32_t position, int64_t scratch);
  static void Invoke(const Call& call, Frame frame, int64_t begin, int64_t end, void** arguments);

  std::vector<int> LevelOfEachCall() const;
  void BuildLevels(int workers);
  void SetApartWhatSharesItself(int workers);
  bool LevelsAreFaster(int64_t replicas, int workers) const;
  void Distribute(Stream& stream, Positions positions, ThreadPool& pool, bool in_loop,
                  const auto& manner) const;
  void RunWhole(Stream& stream, Positions positions, int64_t scratch, int worker,
                const auto& manner) const;
  void RunByLevels(Stream& stream, Positions positions, ThreadPool& pool, const auto& manner) const;

  std::vector<Call> calls_;
  std::vector<Level> levels_;  // Only with several workers.
  size_t most_arguments_ = 0;
  bool has_loop_ = false;
  int64_t nanoseconds_ = 0;  // For one replica.
};

}  // namespace thunkrt
