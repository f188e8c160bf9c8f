#include "runtime/host/host_batch.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>
#include <variant>

#include "base/status.h"
#include "runtime/dependency_levels.h"
#include "runtime/host/algorithms/algorithm.h"
#include "runtime/host/parallel.h"
#include "runtime/probe.h"

namespace thunkrt {
namespace {

// Between the levels of a batch the workers are awake, so less work pays for sharing it.
constexpr int64_t kMinSharedLevelNanoseconds = 8'000;
// So they are in a loop, where each also finds its replicas' data in its cache from the round
// before.
constexpr int64_t kMinLoopShareNanoseconds = 1'500;
constexpr int64_t kLevelBarrierNanoseconds = 1'000;

// Estimates are clamped, so that their sums over operations and replicas cannot overflow.
constexpr int64_t kMinCallNanoseconds = 5;
constexpr int64_t kMaxNanoseconds = int64_t{1} << 40;

// With this many replicas for each worker, the idle ones in the last round hardly matter.
constexpr int64_t kManyRounds = 16;

}  // namespace

absl::StatusOr<HostBatch::Call> HostBatch::PrepareCall(const Operation& operation,
                                                       ThreadPool& pool) {
  const int workers = pool.size();
  Call call;
  const auto [reads, writes] = UsesOf(operation);
  call.buffers = reads;
  call.buffers.insert(call.buffers.end(), writes.begin(), writes.end());
  call.operand_count = reads.size();
  if (const auto* kernel = std::get_if<KernelOp>(&operation)) {
    call.kernel = kernel->kernel;
    call.tiles = kernel->tiles;
    call.nanoseconds = kernel->nanoseconds;
    return call;
  }
  if (const auto* copy = std::get_if<CopyOp>(&operation)) {
    call.tiles = copy->source == copy->destination ? 0 : copy->source.size;
    call.nanoseconds = MemoryNanoseconds(2 * call.tiles);
    return call;
  }
  if (const auto* gemm = std::get_if<GemmOp>(&operation)) {
    ASSIGN_OR_RETURN(call.library, PrepareGemm(*gemm, workers));
  } else if (const auto* convolution = std::get_if<ConvolutionOp>(&operation)) {
    ASSIGN_OR_RETURN(call.library, PrepareConvolution(*convolution, workers));
  } else if (const auto* chain = std::get_if<ChainOp>(&operation)) {
    ASSIGN_OR_RETURN(call.library, PrepareChain(*chain));
  } else {
    call.library = PrepareAlgorithm(operation, pool);
    call.shares_itself = true;
  }
  call.tiles = call.library->tiles();
  call.nanoseconds = call.library->nanoseconds();
  return call;
}

absl::StatusOr<HostBatch> HostBatch::Prepare(absl::Span<const Operation> operations,
                                             ThreadPool& pool) {
  HostBatch batch;
  for (const Operation& operation : operations) {
    ASSIGN_OR_RETURN(Call call, PrepareCall(operation, pool));
    if (call.tiles == 0) continue;
    call.operation = static_cast<int32_t>(&operation - operations.data());
    call.nanoseconds = std::clamp(call.nanoseconds, kMinCallNanoseconds, kMaxNanoseconds);
    batch.nanoseconds_ = std::min(batch.nanoseconds_ + call.nanoseconds, kMaxNanoseconds);
    batch.most_arguments_ = std::max(batch.most_arguments_, call.buffers.size() + 1);
    batch.has_loop_ |= IsWholeLoop(operation);
    batch.calls_.push_back(std::move(call));
  }
  if (pool.size() > 1) batch.BuildLevels(pool.size());
  return batch;
}

std::vector<int> HostBatch::LevelOfEachCall() const {
  std::vector<BufferUses> uses;
  for (const Call& call : calls_) {
    const absl::Span<const BufferSlice> buffers = call.buffers;
    uses.push_back({buffers.first(call.operand_count), buffers.subspan(call.operand_count)});
  }
  return DependencyLevels(uses);
}

void HostBatch::BuildLevels(int workers) {
  const std::vector<int> level_of = LevelOfEachCall();
  for (size_t index = 0; index < calls_.size(); ++index) {
    const Call& call = calls_[index];
    if (level_of[index] == std::ssize(levels_)) levels_.emplace_back();
    Level& level = levels_[level_of[index]];
    level.nanoseconds = std::min(level.nanoseconds + call.nanoseconds, kMaxNanoseconds);
    const int64_t tasks = TaskCount(call.tiles, call.nanoseconds, workers);
    for (int64_t task = 0; task < tasks; ++task) {
      level.tasks.push_back({index, call.tiles * task / tasks, call.tiles * (task + 1) / tasks});
    }
  }
  SetApartWhatSharesItself(workers);
}

// Such a call gets a level of its own, unless there are enough others to run beside it.
void HostBatch::SetApartWhatSharesItself(int workers) {
  for (Level& level : std::exchange(levels_, {})) {
    const int64_t total = level.nanoseconds;
    std::erase_if(level.tasks, [&](const Task& task) {
      const Call& call = calls_[task.call];
      if (!call.shares_itself ||
          call.nanoseconds < std::max(kMinSharedNanoseconds, total / workers + 1)) {
        return false;
      }
      levels_.push_back({{task}, call.nanoseconds});
      level.nanoseconds -= call.nanoseconds;
      return true;
    });
    if (!level.tasks.empty()) levels_.push_back(std::move(level));
  }
}

void HostBatch::Bind(const KernelLibrary& library) {
  for (Call& call : calls_) {
    if (call.library != nullptr) call.library->Bind(library);
    if (call.kernel == kNoKernel) continue;
    call.function = reinterpret_cast<HostArrayKernel>(library.kernels[call.kernel].host_function);
    CHECK(call.function != nullptr);
  }
}

inline HostBatch::Frame HostBatch::FrameOf(Stream& stream, int32_t position, int64_t scratch) {
  static const std::atomic<bool> kNever = false;
  const AddressTable& addresses = stream.addresses();
  return {addresses.entries().data() + addresses.slot(position, 0),
          addresses.Find(static_cast<int32_t>(scratch), {kScratchAllocation}),
          stream.cancelled() != nullptr ? stream.cancelled() : &kNever};
}

inline void HostBatch::Invoke(const Call& call, Frame frame, int64_t begin, int64_t end,
                              void** arguments) {
  void** next = arguments;
  for (const BufferSlice& buffer : call.buffers) {
    DevicePointer own = frame.allocations[buffer.allocation];
    *next++ = (buffer.allocation == kScratchAllocation ? frame.scratch : own) + buffer.offset;
  }
  if (call.function != nullptr) {
    *next = const_cast<std::atomic<bool>*>(frame.cancelled);  // Only a whole loop reads it.
    call.function(arguments, begin, end);
  } else if (call.library != nullptr) {
    call.library->Run(arguments, begin, end);
  } else {
    CopyBytes(static_cast<std::byte*>(arguments[1]) + begin,
              static_cast<std::byte*>(arguments[0]) + begin, end - begin);
  }
}

class HostBatch::Plain {
 public:
  static void ForEachCall(const std::vector<Call>& calls, const auto& visit) {
    for (const Call& call : calls) visit(call);
  }
  static auto OrderOfTasks(int64_t /*count*/) { return std::identity(); }
  static void Make(const Call& /*call*/, int32_t /*position*/, int /*worker*/, const auto& invoke) {
    invoke();
  }
};

class HostBatch::Probed {
 public:
  Probed(const HostBatch& batch, Probe& probe) : probe_(probe), times_(probe.wants_parts()) {
    std::mt19937_64* const random = probe.shuffler();
    if (random == nullptr) return;
    const std::vector<int> level_of = batch.LevelOfEachCall();
    const std::vector<int64_t> ties = Permutation(std::ssize(level_of), *random);
    order_of_calls_ = ties;
    std::ranges::sort(order_of_calls_, {},
                      [&](int64_t call) { return std::pair(level_of[call], ties[call]); });
  }

  void ForEachCall(const std::vector<Call>& calls, const auto& visit) const {
    if (order_of_calls_.empty()) return Plain::ForEachCall(calls, visit);
    for (const int64_t call : order_of_calls_) visit(calls[call]);
  }
  auto OrderOfTasks(int64_t count) const {
    std::mt19937_64* const random = probe_.shuffler();
    return [order = random == nullptr ? std::vector<int64_t>() : Permutation(count, *random)](
               int64_t task) { return order.empty() ? task : order[task]; };
  }
  void Make(const Call& call, int32_t position, int worker, const auto& invoke) const {
    if (!times_) return invoke();
    const int64_t begin = NowNanoseconds();
    invoke();
    probe_.Ran(worker, call.operation, position, begin, NowNanoseconds());
  }

 private:
  static std::vector<int64_t> Permutation(int64_t count, std::mt19937_64& random) {
    std::vector<int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);  // NOLINT(modernize-use-ranges)
    std::ranges::shuffle(order, random);
    return order;
  }

  Probe& probe_;
  const bool times_;
  std::vector<int64_t> order_of_calls_;  // Empty for the compiled order.
};

absl::Status HostBatch::Run(Stream& stream, Positions positions, ThreadPool& pool,
                            bool in_loop) const {
  if (Probe* const probe = stream.probe()) {
    std::vector<int32_t> shuffled(positions.begin(), positions.end());
    if (std::mt19937_64* const random = probe->shuffler()) std::ranges::shuffle(shuffled, *random);
    Distribute(stream, shuffled, pool, in_loop, Probed(*this, *probe));
  } else {
    Distribute(stream, positions, pool, in_loop, Plain());
  }
  if (has_loop_ && stream.cancelled() != nullptr && *stream.cancelled()) {
    return absl::CancelledError("the run was cancelled");
  }
  return absl::OkStatus();
}

void HostBatch::Distribute(Stream& stream, Positions positions, ThreadPool& pool, bool in_loop,
                           const auto& manner) const {
  const int64_t replicas = std::ssize(positions);
  const int workers = pool.size();
  if (workers == 1 || replicas * nanoseconds_ < kMinSharedNanoseconds) {
    const int64_t worth = in_loop ? replicas * nanoseconds_ / kMinLoopShareNanoseconds : 1;
    const auto shares = std::min<int64_t>({replicas, workers, worth});
    if (shares <= 1) return RunWhole(stream, positions, 0, 0, manner);
    return pool.ParallelFor(shares, [&](int64_t share, int worker) {
      const int64_t begin = replicas * share / shares;
      RunWhole(stream, positions.subspan(begin, replicas * (share + 1) / shares - begin), share,
               worker, manner);
    });
  }
  int64_t rest = replicas % workers;
  if (replicas >= kManyRounds * workers || !LevelsAreFaster(rest, workers)) rest = 0;

  const int64_t whole = replicas - rest;
  if (whole > 0) {
    ForRanges(pool, whole, replicas * nanoseconds_, [&](int64_t begin, int64_t end, int worker) {
      // A slice with fewer replicas than workers has fewer copies of the scratch too.
      RunWhole(stream, positions.subspan(begin, end - begin), whole < workers ? begin : worker,
               worker, manner);
    });
  }
  if (rest > 0) RunByLevels(stream, positions.subspan(whole), pool, manner);
}

// Than giving each of these replicas a worker, and leaving the other workers idle.
bool HostBatch::LevelsAreFaster(int64_t replicas, int workers) const {
  if (replicas <= 1) return replicas == 1;
  int64_t elapsed = 0;
  for (const Level& level : levels_) {
    const int64_t work = replicas * level.nanoseconds;
    const int64_t busy = std::min<int64_t>(workers, replicas * std::ssize(level.tasks));
    elapsed += work < kMinSharedLevelNanoseconds ? work : work / busy + kLevelBarrierNanoseconds;
    if (elapsed >= nanoseconds_) return false;
  }
  return true;
}

void HostBatch::RunWhole(Stream& stream, Positions positions, int64_t scratch, int worker,
                         const auto& manner) const {
  void** arguments = ArgumentSpace(most_arguments_);
  for (int32_t position : positions) {
    const Frame frame = FrameOf(stream, position, scratch);
    manner.ForEachCall(calls_, [&](const Call& call) {
      manner.Make(call, position, worker, [&] { Invoke(call, frame, 0, call.tiles, arguments); });
    });
  }
}

void HostBatch::RunByLevels(Stream& stream, Positions positions, ThreadPool& pool,
                            const auto& manner) const {
  const int64_t replicas = std::ssize(positions);
  for (const Level& level : levels_) {
    const int64_t tasks = std::ssize(level.tasks);
    const auto order = manner.OrderOfTasks(replicas * tasks);
    const auto run_task = [&](int64_t turn, int worker) {
      const int64_t index = order(turn);
      const int64_t replica = index / tasks;
      const Task& task = level.tasks[index % tasks];
      const Call& call = calls_[task.call];
      manner.Make(call, positions[replica], worker, [&] {
        Invoke(call, FrameOf(stream, positions[replica], replica), task.begin, task.end,
               ArgumentSpace(most_arguments_));
      });
    };
    if (replicas * level.nanoseconds >= kMinSharedLevelNanoseconds) {
      pool.ParallelFor(replicas * tasks, run_task);
    } else {
      for (int64_t index = 0; index < replicas * tasks; ++index) run_task(index, 0);
    }
  }
}

}  // namespace thunkrt
