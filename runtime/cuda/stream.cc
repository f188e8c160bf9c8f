#include "runtime/cuda/stream.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/warning.h"
#include "runtime/branch_choice.h"
#include "runtime/cuda/even_run.h"
#include "runtime/cuda/event_timer.h"
#include "runtime/cuda/graph.h"
#include "runtime/cuda/launcher.h"

namespace thunkrt::cuda {
namespace {

constexpr int64_t kMinPinnedBytes = int64_t{64} * 1024;
// The pinned buffer holds at least this many pieces of the size that made it grow.
constexpr int64_t kPinnedPieces = 8;

// Once for the process, since the results are right all the same.
void WarnOfRefusedGraph(const absl::Status& refusal) {
  static std::once_flag warned;
  std::call_once(warned, [&] {
    PrintWarning(
        absl::StrCat("no CUDA graph, so kernels are launched one by one: ", refusal.message()));
  });
}

// Private methods expect the device's context to be current.
class StreamImpl final : public CudaStream {
 public:
  StreamImpl(const CudaProgram& program, AddressTable addresses)
      : CudaStream(std::move(addresses)), program_(program), context_(program.device().context()) {}

  // Queued work may still use the members' memory.
  ~StreamImpl() override {
    if (stream_.get() != nullptr) StreamImpl::Synchronize().IgnoreError();
  }

  absl::Status SetUp() {
    RETURN_IF_ERROR(CUDA_CALL(StreamCreate, stream_.out(), CU_STREAM_NON_BLOCKING));
    RETURN_IF_ERROR(CUDA_CALL(EventCreate, progress_.out(), CU_EVENT_DISABLE_TIMING));
    return launcher_.SetUp(stream_.get());
  }

  CudaDevice& device() const override { return program_.device(); }
  CUstream handle() const override { return stream_.get(); }
  StreamTimer* timer() override { return &timer_; }
  void SetWatch(std::function<absl::Status()> watch) override { watch_ = std::move(watch); }

  absl::Status RunBatch(BatchId batch, Positions positions) override {
    const ContextScope scope(context_);
    ASSIGN_OR_RETURN(const CUdeviceptr on_device, PlaceOnDevice(positions));
    RETURN_IF_ERROR(UpdateTable());
    for (const Step& step : program_.batch(batch)) RETURN_IF_ERROR(Run(step, positions, on_device));
    return absl::OkStatus();
  }

  absl::Status RunFold(FoldId fold) override {
    const ContextScope scope(context_);
    RETURN_IF_ERROR(UpdateTable());
    return Probed(Probe::kNoPart, [&] { return launcher_.Launch(program_.fold(fold), {}); });
  }

  absl::Status RunRoutine(RoutineId routine) override {
    const ContextScope scope(context_);
    RETURN_IF_ERROR(UpdateTable());
    const Steps& steps = program_.routine(routine);
    const bool one_by_one = probe() != nullptr && probe()->wants_parts();
    if (program_.uses_graphs() && !one_by_one && !steps.empty() && !refused_.contains(routine)) {
      Graph& graph = graphs_.try_emplace(routine, launcher_, steps).first->second;
      absl::Status status = graph.Prepare(table_version_);
      if (status.ok()) return graph.Launch();
      if (absl::IsResourceExhausted(status)) return status;
      // A driver may refuse in a graph what it takes on a stream: under MPS, a cooperative kernel
      // in a conditional node. Any other failure will show again.
      WarnOfRefusedGraph(status);
      graphs_.erase(routine);
      refused_.insert(routine);
    }
    return RunAll(steps);
  }

  // With unified addressing, the driver knows each end's device from its address.
  absl::Status Copy(absl::Span<const Transfer> transfers) override {
    const ContextScope scope(context_);
    return Probed(Probe::kNoPart, [&] {
      for (const Transfer& transfer : transfers) {
        RETURN_IF_ERROR(CUDA_CALL(MemcpyAsync, ToAddress(transfer.destination),
                                  ToAddress(transfer.source), transfer.bytes, stream_.get()));
      }
      return absl::OkStatus();
    });
  }

  absl::Status Zero(DevicePointer destination, int64_t bytes) override {
    const ContextScope scope(context_);
    return Probed(Probe::kNoPart, [&] {
      return CUDA_CALL(MemsetD8Async, ToAddress(destination), 0, bytes, stream_.get());
    });
  }

  // A wait takes the event as last recorded, so one event per stream is enough.
  absl::Status WaitFor(Stream& other) override {
    const auto& earlier = static_cast<const StreamImpl&>(other);
    {
      const ContextScope scope(earlier.context_);
      RETURN_IF_ERROR(CUDA_CALL(EventRecord, earlier.progress_.get(), earlier.stream_.get()));
    }
    const ContextScope scope(context_);
    return CUDA_CALL(StreamWaitEvent, stream_.get(), earlier.progress_.get(), 0);
  }

  absl::Status Read(const BufferSlice& buffer, Positions positions, void* out) override {
    const ContextScope scope(context_);
    const int64_t bytes = buffer.size * std::ssize(positions);
    ASSIGN_OR_RETURN(std::byte* const values, TakePinned(bytes));
    for (int64_t done = 0; done < std::ssize(positions);) {
      ASSIGN_OR_RETURN(const int64_t count,
                       ReadSome(buffer, positions.subspan(done), values + done * buffer.size));
      done += count;
    }
    RETURN_IF_ERROR(Drain());
    std::memcpy(out, values, bytes);
    return absl::OkStatus();
  }

  absl::Status Synchronize() override {
    const ContextScope scope(context_);
    return Drain();
  }

 private:
  absl::Status Drain() {
    absl::Status status;
    // The watch has the last word, since work also ends when another thread aborts it.
    for (bool polling = watch_ != nullptr; polling && status.ok();) {
      polling = driver().StreamQuery(stream_.get()) == CUDA_ERROR_NOT_READY;
      status = watch_();
    }
    status.Update(CUDA_CALL(StreamSynchronize, stream_.get()));
    pinned_used_ = 0;
    return status;
  }

  // A copy from pageable memory may wait for the stream. One from pinned memory does not, but reads
  // its source only when its turn comes; so a piece is not reused until the stream has drained.
  absl::StatusOr<std::byte*> TakePinned(int64_t bytes) {
    bytes = RoundUp(bytes, kBufferAlignment);
    if (pinned_used_ + bytes > pinned_bytes_) RETURN_IF_ERROR(Drain());
    if (pinned_used_ == 0 && kPinnedPieces * bytes > pinned_bytes_) {
      const int64_t capacity = std::max(kMinPinnedBytes, kPinnedPieces * bytes);
      pinned_bytes_ = 0;
      RETURN_IF_ERROR(CUDA_CALL(MemAllocHost, pinned_.out(), capacity));
      pinned_bytes_ = capacity;
    }
    pinned_used_ += bytes;
    return static_cast<std::byte*>(pinned_.get()) + pinned_used_ - bytes;
  }

  // In stream order: work already queued still sees the old contents.
  template <typename T>
  absl::Status Write(CUdeviceptr destination, absl::Span<const T> values) {
    const auto bytes = static_cast<int64_t>(values.size() * sizeof(T));
    ASSIGN_OR_RETURN(std::byte* const staged, TakePinned(bytes));
    std::memcpy(staged, static_cast<const void*>(values.data()), bytes);
    return CUDA_CALL(MemcpyHtoDAsync, destination, staged, bytes, stream_.get());
  }

  // Queues one copy, and returns how many of the first positions it covers. A strided copy must
  // stay inside one block of memory, which is certain only of temporaries.
  absl::StatusOr<int64_t> ReadSome(const BufferSlice& buffer, Positions positions, std::byte* out) {
    const CUdeviceptr source = ToAddress(addresses().Find(positions.front(), buffer));
    const EvenRun run = buffer.allocation == kTempAllocation
                            ? FindEvenRun(addresses(), buffer, positions)
                            : EvenRun();
    if (run.stride < buffer.size || run.stride > std::numeric_limits<int32_t>::max()) {
      RETURN_IF_ERROR(CUDA_CALL(MemcpyDtoHAsync, out, source, buffer.size, stream_.get()));
      return 1;
    }
    const CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                .srcDevice = source,
                                .srcPitch = static_cast<size_t>(run.stride),
                                .dstMemoryType = CU_MEMORYTYPE_HOST,
                                .dstHost = out,
                                .dstPitch = static_cast<size_t>(buffer.size),
                                .WidthInBytes = static_cast<size_t>(buffer.size),
                                .Height = static_cast<size_t>(run.count)};
    RETURN_IF_ERROR(CUDA_CALL(Memcpy2DAsync, &copy, stream_.get()));
    return run.count;
  }

  absl::StatusOr<CUdeviceptr> PlaceOnDevice(Positions positions) {
    if (positions.back() + 1 == std::ssize(positions)) return 0;
    const size_t most = addresses().entries().size() / addresses().allocations();
    RETURN_IF_ERROR(cohort_.Allocate(most * sizeof(int32_t)));
    if (!std::ranges::equal(positions, cohort_contents_)) {
      RETURN_IF_ERROR(Write(cohort_.get(), positions));
      cohort_contents_.assign(positions.begin(), positions.end());
    }
    return cohort_.get();
  }

  absl::Status UpdateTable() {
    if (!addresses().TakeChanged()) return absl::OkStatus();
    ++table_version_;
    return Write(launcher_.table(), addresses().entries());
  }

  // For the whole slice, with the host taking the decisions.
  absl::Status RunAll(const Steps& steps) {
    for (const Step& step : steps) {
      const Positions positions = launcher_.PositionsOf(step);
      if (const auto* loop = std::get_if<LoopStep>(&step.what)) {
        RETURN_IF_ERROR(Run(*loop, positions.first(1)));
      } else if (const auto* choice = std::get_if<ChoiceStep>(&step.what)) {
        RETURN_IF_ERROR(Run(*choice, positions.first(1)));
      } else {
        RETURN_IF_ERROR(Run(step, positions, 0));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Run(const LoopStep& loop, Positions decider) {
    while (true) {
      RETURN_IF_ERROR(RunAll(loop.condition));
      uint8_t goes_on = 0;
      RETURN_IF_ERROR(Read(loop.predicate, decider, &goes_on));
      if (goes_on == 0) return absl::OkStatus();
      RETURN_IF_ERROR(RunAll(loop.body));
    }
  }

  absl::Status Run(const ChoiceStep& choice, Positions decider) {
    uint32_t selector = 0;
    RETURN_IF_ERROR(Read(choice.selector, decider, &selector));
    return RunAll(choice.branches[ChosenBranch(selector, choice.is_pred, choice.branches.size())]);
  }

  // For a step without control flow.
  absl::Status Run(const Step& step, Positions positions, CUdeviceptr on_device) const {
    return Probed(step.part, [&] {
      if (const auto* call = std::get_if<CallStep>(&step.what)) {
        return launcher_.Call(*call, positions);
      }
      return launcher_.Launch(std::get<KernelStep>(step.what), {on_device, std::ssize(positions)});
    });
  }

  const CudaProgram& program_;
  CUcontext context_;
  OwnedStream stream_{context_};
  OwnedEvent progress_{context_};
  std::function<absl::Status()> watch_;
  EventTimer timer_{*this, context_};

  OwnedPinnedMemory pinned_{context_};
  int64_t pinned_bytes_ = 0;
  int64_t pinned_used_ = 0;

  Launcher launcher_{program_, addresses()};
  int64_t table_version_ = 0;
  DeviceBlock cohort_{program_.device()};  // The latest that is not 0, 1, 2, ...
  std::vector<int32_t> cohort_contents_;
  std::map<RoutineId, Graph> graphs_;
  std::set<RoutineId> refused_;  // As graphs.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> NewCudaStream(const CudaProgram& program,
                                                      AddressTable addresses) {
  auto stream = std::make_unique<StreamImpl>(program, std::move(addresses));
  RETURN_IF_ERROR(stream->SetUp());
  return stream;
}

}  // namespace thunkrt::cuda
