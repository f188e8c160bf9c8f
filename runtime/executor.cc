#include "runtime/executor.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "base/status.h"
#include "runtime/monitor.h"
#include "runtime/run.h"

namespace thunkrt {

Executor::Executor(Run& run, int slice, std::unique_ptr<Stream> stream)
    : run_(&run),
      slice_(slice),
      members_(&run.topology().members(slice)),
      stream_(std::move(stream)) {}

void Executor::Start() {
  stream_->set_cancelled(run_->control().cancelled);
  Resume(0, 0);  // Makes the only cohort.
  std::vector<int32_t>& positions = ready_.back().positions;
  positions.resize(members_->size());
  std::iota(positions.begin(), positions.end(), 0);  // NOLINT(modernize-use-ranges)
}

void Executor::Resume(int32_t position, Step step) {
  auto cohort = std::ranges::lower_bound(ready_, step, std::greater(), &Cohort::step);
  if (cohort == ready_.end() || cohort->step != step) {
    cohort = ready_.insert(cohort, {step});
    if (!spare_.empty()) {
      cohort->positions = std::move(spare_.back());
      spare_.pop_back();
    }
  }
  cohort->positions.push_back(position);
}

void Executor::Move(int32_t position, Step target) {
  dissolved_ = true;
  Resume(position, target);
}

void Executor::Park(int32_t position, MeetingId meeting) {
  dissolved_ = true;
  run_->rendezvous().BeginWait(replica(position), {meeting, current_.step});
}

absl::Status Executor::RunReadyCohorts() {
  while (!ready_.empty()) RETURN_IF_ERROR(RunLastCohort(/*one_thunk=*/false));
  return absl::OkStatus();
}

// In lockstep a slice must be whole again where its branches join, so the earliest cohort is next.
// Otherwise any will do, and so will any part of it.
absl::Status Executor::RunAnyOneThunk(std::mt19937_64& random) {
  if (!run_->lockstep()) {
    const auto chosen = ready_.begin() + static_cast<ptrdiff_t>(random() % ready_.size());
    std::vector<int32_t>& positions = chosen->positions;
    std::ranges::shuffle(positions, random);
    const auto staying = static_cast<ptrdiff_t>(random() % positions.size());
    Cohort part = {chosen->step, {positions.begin() + staying, positions.end()}};
    positions.resize(staying);
    if (positions.empty()) ready_.erase(chosen);
    ready_.push_back(std::move(part));
    spare_.clear();  // Or else each part would leave one more.
  }
  return RunLastCohort(/*one_thunk=*/true);
}

absl::Status Executor::RunLastCohort(bool one_thunk) {
  current_ = std::move(ready_.back());
  ready_.pop_back();
  if (!std::ranges::is_sorted(current_.positions)) std::ranges::sort(current_.positions);

  const ThunkSequence& thunks = run_->thunks();
  const std::atomic<bool>* const cancelled = run_->control().cancelled;
  // There is a copy of this loop for plain runs, in which a monitor costs nothing.
  const auto advance = [&](const auto& execute, bool only_once) -> absl::Status {
    dissolved_ = false;
    while (current_.step < std::ssize(thunks)) {
      if (cancelled != nullptr && cancelled->load(std::memory_order_relaxed)) {
        return absl::CancelledError("the run was cancelled");
      }
      next_ = current_.step + 1;
      RETURN_IF_ERROR(execute());
      if (dissolved_) break;
      if (only_once || (!ready_.empty() && ready_.back().step <= next_)) {
        for (int32_t position : current_.positions) Resume(position, next_);
        break;
      }
      current_.step = next_;
    }
    return absl::OkStatus();
  };
  Monitor* const monitor = run_->monitor();
  RETURN_IF_ERROR(monitor == nullptr
                      ? advance([&] { return thunks[current_.step]->Execute(*this); }, false)
                      : advance([&] { return monitor->Execute(*this); }, one_thunk));
  current_.positions.clear();
  spare_.push_back(std::move(current_.positions));
  return absl::OkStatus();
}

}  // namespace thunkrt
