#include "runtime/run.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/status.h"
#include "runtime/deadlock.h"
#include "runtime/monitor.h"

namespace thunkrt {

Run::Run(const ThunkSequence& thunks, std::shared_ptr<const Outline> outline,
         const MeetingTable& meetings, const Placement& placement, bool lockstep,
         std::vector<std::unique_ptr<Stream>> streams)
    : thunks_(thunks),
      outline_(std::move(outline)),
      placement_(placement),
      lockstep_(lockstep),
      is_annotated_(placement.devices->annotator() != nullptr),
      rendezvous_(meetings, placement.topology.size()),
      queues_(meetings.size()),
      notes_(placement.topology.size()),
      spans_processes_(meetings.size()),
      has_turn_(streams.size()) {
  std::vector<Stream*> peers;
  for (int slice = 0; slice < std::ssize(streams); ++slice) {
    peers.push_back(streams[slice].get());
    executors_.emplace_back(*this, slice, std::move(streams[slice]));
  }
  communicator_ = placement.NewCommunicator(std::move(peers));
  for (MeetingId meeting = 0; meeting < meetings.size(); ++meeting) {
    const std::vector<ReplicaId>& members = meetings.members(meeting);
    spans_processes_[meeting] = std::ranges::any_of(members, [&](ReplicaId member) {
      return placement.rank_of(member) != placement.rank_of(members.front());
    });
  }
}

absl::Status Run::Execute(const RunControl& control) {
  control_ = control;
  return is_annotated_ || control.needs_monitor() ? ExecuteMonitored() : DriveAndFinish();
}

absl::Status Run::ExecuteMonitored() {
  Monitor monitor(*this);
  monitor_ = &monitor;
  absl::Status status = DriveAndFinish();
  monitor_ = nullptr;
  status.Update(monitor.Finish(status));
  return status;
}

absl::Status Run::DriveAndFinish() {
  Cluster* const cluster = placement_.cluster();
  absl::Status status = Drive();
  // The peers may never match what is still under way, so this comes before any wait.
  if (cluster != nullptr && !status.ok()) cluster->Abort(status);
  status.Update(communicator_->Finish());
  if (cluster != nullptr && !status.ok()) cluster->Abort(status);
  RETURN_IF_ERROR(std::move(status));
  for (MessageQueue& queue : queues_) queue.Shrink();
  return absl::OkStatus();
}

void Run::Resume(ReplicaId replica, Step advance) {
  if (monitor_ != nullptr) monitor_->BeforeWake(replica, /*retries=*/advance == 0);
  const Step step = rendezvous_.EndWait(replica) + advance;
  ++wakes_;
  const int slice = topology().slice_of(replica);
  if (!placement_.is_local(slice)) return;
  executors_[slice].Resume(topology().position_of(replica), step);
  GiveTurn(slice);
}

void Run::GiveTurn(int slice) {
  if (!std::exchange(has_turn_[slice], true)) next_round_.push_back(slice);
}

absl::Status Run::Drive() {
  if (placement_.local_slices.empty()) return absl::OkStatus();
  for (int slice : placement_.local_slices) {
    executors_[slice].Start();
    GiveTurn(slice);
  }
  std::mt19937_64* const random = monitor_ == nullptr ? nullptr : monitor_->shuffler();
  while (true) {
    RETURN_IF_ERROR(random == nullptr ? RunReadySlices() : RunShuffled(*random));
    // In lockstep all processes wait in the same place or none does, and there are no messages.
    if (lockstep_ && !rendezvous_.anyone_waits()) return absl::OkStatus();
    QueueState queues = SurveyQueues();
    if (placement_.spans_processes()) {
      ASSIGN_OR_RETURN(queues, CallRoll(queues));
      ASSIGN_OR_RETURN(const bool moved, SettleAcrossProcesses());
      if (moved) continue;
    }
    if (!queues.holds_sender) return Conclude(queues);
    ReleaseHeldSenders();
  }
}

absl::Status Run::RunReadySlices() {
  while (!next_round_.empty()) {
    round_.swap(next_round_);
    next_round_.clear();
    for (int slice : round_) {
      RETURN_IF_ERROR(executors_[slice].RunReadyCohorts());
      has_turn_[slice] = false;
    }
  }
  return absl::OkStatus();
}

// A slice's turn lasts for one thunk, and any that can move may have the next.
absl::Status Run::RunShuffled(std::mt19937_64& random) {
  while (!next_round_.empty()) {
    std::swap(next_round_[random() % next_round_.size()], next_round_.back());
    const int slice = next_round_.back();
    next_round_.pop_back();
    RETURN_IF_ERROR(executors_[slice].RunAnyOneThunk(random));
    has_turn_[slice] = false;
    if (executors_[slice].can_move()) GiveTurn(slice);
  }
  return absl::OkStatus();
}

absl::StatusOr<QueueState> Run::CallRoll(const QueueState& own) {
  const int64_t begin = monitor_ == nullptr ? 0 : NowNanoseconds();
  absl::StatusOr<QueueState> all = TakeRollCall(placement_, own, rendezvous_, SpellWait());
  if (monitor_ != nullptr) monitor_->AfterRollCall(begin);
  return all;
}

// Says whether any replica, of any process, went on. A send may free a receiver that came before.
absl::StatusOr<bool> Run::SettleAcrossProcesses() {
  const int64_t at_start = wakes_;
  for (int64_t before = -1; std::exchange(before, wakes_) != wakes_;) {
    for (ReplicaId replica = 0; replica < topology().size(); ++replica) {
      const MeetingId meeting = rendezvous_.wait(replica).meeting;
      if (meeting == kNoMeeting || !spans_processes(meeting)) continue;
      RETURN_IF_ERROR(monitor_ == nullptr ? parked_in(replica).Settle(*this, replica)
                                          : monitor_->Settle(replica));
    }
  }
  return wakes_ != at_start;
}

// Where this process waits for the others: best of all in a meeting with them.
std::string Run::SpellWait() const {
  const auto spell = [this](ReplicaId replica) {
    const Label& label = outline_->labels[outline_->steps[rendezvous_.wait(replica).step].label];
    return absl::StrCat(label.kind, " ", parked_in(replica).origin());
  };
  std::optional<ReplicaId> waiter;
  for (int slice : placement_.local_slices) {
    for (ReplicaId replica : topology().members(slice)) {
      const MeetingId meeting = rendezvous_.wait(replica).meeting;
      if (meeting == kNoMeeting) continue;
      if (spans_processes(meeting)) return spell(replica);
      waiter = replica;
    }
  }
  return waiter ? spell(*waiter) : "the end of the program";
}

bool Run::IsHeldSender(ReplicaId replica) const {
  const MeetingId meeting = rendezvous_.wait(replica).meeting;
  return meeting != kNoMeeting && queues_[meeting].is_full();
}

// A send does not wait for its receiver, so the cap on a queue must never cause a deadlock.
void Run::ReleaseHeldSenders() {
  for (ReplicaId replica = 0; replica < topology().size(); ++replica) {
    if (!IsHeldSender(replica)) continue;
    queues_[rendezvous_.wait(replica).meeting].RaiseCap();
    WakeToRetry(replica);
  }
}

QueueState Run::SurveyQueues() const {
  QueueState state;
  for (ReplicaId replica = 0; rendezvous_.anyone_waits() && replica < topology().size();
       ++replica) {
    state.holds_sender |= IsHeldSender(replica) && placement_.is_local_replica(replica);
  }
  for (MeetingId meeting = 0; meeting < std::ssize(queues_) && !state.backlog; ++meeting) {
    const MessageQueue& queue = queues_[meeting];
    if (queue.size() == 0) continue;
    const MessageQueue::Message& first = queue.front();
    state.backlog = {meeting, queue.size(), first.source, first.target, first.sent_at};
  }
  return state;
}

// For when no replica can go on.
absl::Status Run::Conclude(const QueueState& queues) const {
  if (rendezvous_.anyone_waits()) {
    const auto origin = [this](Step step) { return thunks_[step]->origin(); };
    return absl::FailedPreconditionError(DescribeDeadlock(origin, rendezvous_, topology().size()));
  }
  if (!queues.backlog) return absl::OkStatus();
  const Backlog& left = *queues.backlog;
  return absl::FailedPreconditionError(
      DescribeUnreceived(left.source, left.target, left.count, thunks_[left.sent_at]->origin()));
}

}  // namespace thunkrt
