#include "api/arrivals.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "runtime/deadlock.h"

namespace thunkrt {

Arrivals::Arrivals(std::string program, std::vector<ReplicaId> replicas, Patience patience)
    : program_(std::move(program)),
      replicas_(std::move(replicas)),
      patience_(std::move(patience)) {}

Arrivals::Outcome Arrivals::Arrive(int64_t run_id, ReplicaId replica,
                                   std::vector<DeviceBuffer> arguments,
                                   absl::FunctionRef<Outcome(Arguments)> run) {
  const auto found = std::ranges::lower_bound(replicas_, replica);
  if (found == replicas_.end() || *found != replica) {
    return InvalidArgument("'", program_, "' has no replica ", replica, " in this process");
  }
  const size_t index = found - replicas_.begin();

  std::unique_lock lock(mutex_);
  std::shared_ptr<Gathering>& entry = open_[run_id];
  if (entry == nullptr) {
    entry = std::make_shared<Gathering>();
    entry->arguments.resize(replicas_.size());
    entry->present.resize(replicas_.size());
    entry->missing = replicas_.size();
  }
  const std::shared_ptr<Gathering> gathering = entry;
  if (gathering->present[index]) {
    return InvalidArgument("replica ", replica, " has already come to run ", run_id, " of '",
                           program_, "'", gathering->outcome ? ", which timed out" : "");
  }
  gathering->present[index] = true;
  gathering->latest = absl::Now();
  if (--gathering->missing == 0) open_.erase(run_id);
  if (gathering->outcome) return *gathering->outcome;

  gathering->arguments[index] = std::move(arguments);
  if (gathering->missing > 0) {
    Await(run_id, *gathering, lock);
  } else {
    lock.unlock();
    Outcome outcome = run(std::move(gathering->arguments));
    lock.lock();
    gathering->outcome = std::move(outcome);
    gathering->ended.notify_all();
  }
  return *gathering->outcome;
}

void Arrivals::Await(int64_t run_id, Gathering& gathering, std::unique_lock<std::mutex>& lock) {
  while (!gathering.outcome && gathering.missing > 0) {
    const absl::Duration waited = absl::Now() - gathering.latest;
    if (!gathering.warned && waited >= patience_.warn_after) {
      gathering.warned = true;
      const std::string warning = SpellMissing(run_id, gathering, patience_.warn_after);
      lock.unlock();
      patience_.warn(warning);
      lock.lock();
    } else if (waited >= patience_.timeout) {
      gathering.outcome =
          absl::DeadlineExceededError(SpellMissing(run_id, gathering, patience_.timeout));
      gathering.arguments.clear();
      gathering.ended.notify_all();
    } else {
      // An hour stands in for a limit that is infinite.
      const absl::Duration next = gathering.warned ? patience_.timeout : patience_.warn_after;
      gathering.ended.wait_for(
          lock, absl::ToChronoNanoseconds(
                    std::min(std::min(next, patience_.timeout) - waited, absl::Hours(1))));
    }
  }
  gathering.ended.wait(lock, [&] { return gathering.outcome.has_value(); });
}

std::string Arrivals::SpellMissing(int64_t run_id, const Gathering& gathering,
                                   absl::Duration time) const {
  std::set<ReplicaId> missing;
  for (size_t i = 0; i < replicas_.size(); ++i) {
    if (!gathering.present[i]) missing.insert(replicas_[i]);
  }
  return absl::StrCat("run ", run_id, " of '", program_, "' has waited ",
                      absl::FormatDuration(time), " for ", SpellReplicas(missing));
}

}  // namespace thunkrt
