#include "collectives/session.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>
#include <vector>

#include "base/status.h"
#include "base/wording.h"
#include "collectives/terms.h"

namespace thunkrt::collectives {
namespace {

constexpr std::chrono::milliseconds kLongWait(250);

}  // namespace

Session::Session(std::shared_ptr<const Placement> placement, std::shared_ptr<ThreadPool> pool,
                 size_t cached_plans, const Patience& patience)
    : placement_(std::move(placement)),
      cluster_(placement_->cluster()),
      pool_(std::move(pool)),
      local_ranks_(placement_->topology.size() / (cluster_ ? cluster_->size() : 1)),
      first_rank_(cluster_ ? cluster_->rank() * local_ranks_ : 0),
      gathering_(local_ranks_),
      prepared_(cached_plans) {
  if (cluster_) {
    sequencer_.emplace(*cluster_, patience,
                       [this](absl::StatusOr<Turn> turn) { OnTurn(std::move(turn)); });
  }
  const auto oldest = [this] {
    const std::scoped_lock joining(join_mutex_);
    return gathering_.Oldest();
  };
  const auto fail = [this](const absl::Status& error) { Abort(error); };
  watch_ = StallWatch{"rank", "ranks", first_rank_, patience, oldest, fail}.Start();
  worker_ = std::thread(&Session::Work, this);
  worker_id_ = worker_.get_id();
}

void Session::Join(Participant participant) {
  const std::string key = participant.key;
  const int member = participant.rank - first_rank_;
  std::unique_lock joining(join_mutex_);
  std::unique_lock lock(mutex_);
  absl::Status refusal = failure_;
  lock.unlock();
  if (participant.rank < first_rank_ || member >= local_ranks_) {
    refusal.Update(InvalidArgument(Spell(key), ": rank ", participant.rank,
                                   " is not in this process, which has the ranks ", first_rank_,
                                   " to ", first_rank_ + local_ranks_ - 1));
  }
  if (!refusal.ok()) {
    joining.unlock();
    return participant.done(refusal);
  }

  std::optional<Participants> all = gathering_.Add(key, member, std::move(participant));
  if (!all) return;
  std::string terms = Inspect(*all, placement_->topology.size(), placement_->devices->platform());
  lock.lock();
  announced_[key].push_back(*std::move(all));
  lock.unlock();
  sequencer_ ? sequencer_->Announce(key, terms) : OnTurn(Turn{key, std::move(terms)});
}

void Session::Abort(const absl::Status& error) {
  // The peers come first, or else a Close that the failure prompts here might overtake it.
  if (cluster_) cluster_->Abort(error);
  OnTurn(error);
}

void Session::Close() {
  if (!worker_.joinable()) return;
  sequencer_ ? sequencer_->Close() : OnTurn(Turn());
  worker_.join();
}

void Session::OnTurn(absl::StatusOr<Turn> turn) {
  {
    const std::scoped_lock lock(mutex_);
    turn.ok() ? turns_.push_back(*std::move(turn)) : failure_.Update(turn.status());
  }
  changed_.notify_one();
}

// The cluster warns of a silent process only while something waits in it. That wait polls, so it is
// kept for collectives that are late.
void Session::AwaitTurnOrFailure(std::unique_lock<std::mutex>& lock) {
  const auto ready = [&] { return !failure_.ok() || !turns_.empty(); };
  const auto lock_and_check = [&] {
    const std::scoped_lock checking(mutex_);
    return ready();
  };
  while (!changed_.wait_for(lock, kLongWait, ready)) {
    if (cluster_ == nullptr || announced_.empty()) continue;
    const std::string what = Spell(announced_.begin()->first);
    lock.unlock();
    cluster_->WaitUntil(lock_and_check, what).IgnoreError();  // The sequencer passes it on.
    lock.lock();
  }
}

std::optional<Session::Turn> Session::TakeTurn(Participants& participants) {
  std::unique_lock lock(mutex_);
  AwaitTurnOrFailure(lock);
  if (!failure_.ok()) return std::nullopt;
  Turn turn = std::move(turns_.front());
  turns_.pop_front();
  if (const auto entry = announced_.find(turn.key);
      entry != announced_.end() && !turn.terms.empty()) {
    participants = std::move(entry->second.front());
    entry->second.erase(entry->second.begin());
    if (entry->second.empty()) announced_.erase(entry);
  }
  return turn;
}

void Session::Work() {
  for (Participants participants; std::optional<Turn> turn = TakeTurn(participants);) {
    if (turn->terms.empty()) {
      Leave(turn->closed_process);
    } else if (participants.empty()) {
      Abort(absl::DataLossError("a collective that this process has not joined got its turn"));
    } else {
      const absl::Status status = Run(*turn, participants);
      for (Participant& participant : std::exchange(participants, {})) participant.done(status);
    }
  }
  FailTheRest();
}

absl::Status Session::Run(const Turn& turn, const Participants& participants) {
  const std::string what = Spell(turn.key);
  // The other processes cannot know of a failure here, and would wait for this one.
  const auto fail_all = [&](const absl::Status& error) {
    Abort(error);
    return error;
  };
  std::unique_ptr<PreparedCollective>* prepared = prepared_.Find(turn.terms);
  if (prepared == nullptr) {
    absl::StatusOr<std::vector<Collective>> terms = Agree(turn.terms, placement_->topology.size());
    RETURN_IF_ERROR(WithPlace(what, terms.status()));
    auto made = PreparedCollective::Prepare(*std::move(terms), *placement_, *pool_);
    if (!made.ok()) return fail_all(made.status());
    prepared = prepared_.Add(turn.terms, *std::move(made));
    ++plans_made_;
  }
  const absl::Status status = (*prepared)->Run(participants, what);
  return status.ok() ? status : fail_all(status);
}

// Every process gets here after the same turns, so none waits long for the others.
void Session::Leave(int closed_process) {
  OnTurn(absl::CancelledError(
      cluster_ ? absl::StrCat("process ", closed_process, " has closed its collective manager")
               : "the collective manager was closed"));
  if (cluster_) cluster_->Leave().IgnoreError();
}

void Session::FailTheRest() {
  Participants rest;
  absl::Status failure;
  {
    const std::scoped_lock lock(join_mutex_, mutex_);
    failure = failure_;
    rest = gathering_.TakeAll();
    for (auto& [key, uses] : std::exchange(announced_, {})) {
      for (Participants& all : uses) std::ranges::move(all, std::back_inserter(rest));
    }
  }
  // The cluster can say in which collective a lost peer was awaited.
  const bool from_cluster = cluster_ != nullptr && cluster_->status("") == failure;
  for (Participant& participant : rest) {
    participant.done(from_cluster ? cluster_->status(Spell(participant.key)) : failure);
  }
}

}  // namespace thunkrt::collectives
