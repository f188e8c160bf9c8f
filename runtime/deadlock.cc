#include "runtime/deadlock.h"

#include <limits>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/wording.h"

namespace thunkrt {
namespace {

// Stands for the step of a replica that has finished, and comes after all others.
constexpr Step kFinished = std::numeric_limits<Step>::max();

// The members that the meetings lack, by the step where they are instead.
std::map<Step, std::set<ReplicaId>> FindMissing(const std::set<MeetingId>& meetings,
                                                const Rendezvous& rendezvous) {
  std::map<Step, std::set<ReplicaId>> missing;
  for (MeetingId meeting : meetings) {
    const std::vector<ReplicaId>& members = rendezvous.table().members(meeting);
    for (ReplicaId member : members) {
      const Rendezvous::Wait& wait = rendezvous.wait(member);
      // One who is alone there waits for a message from itself.
      if (wait.meeting == meeting && members.size() > 1) continue;
      missing[wait.meeting == kNoMeeting ? kFinished : wait.step].insert(member);
    }
  }
  return missing;
}

}  // namespace

std::string SpellReplicas(const std::set<ReplicaId>& set) {
  constexpr size_t kMaxParts = 24;
  const std::vector<ReplicaId> ids(set.begin(), set.end());
  std::vector<std::string> parts;
  size_t first = 0;
  while (first < ids.size() && parts.size() < kMaxParts) {
    const int gap = first + 1 < ids.size() ? ids[first + 1] - ids[first] : 0;
    size_t last = first;
    while (last + 1 < ids.size() && ids[last + 1] - ids[last] == gap) ++last;
    if (last - first < (gap == 1 ? 2 : 3)) last = first;
    parts.push_back(absl::StrCat(ids[first]));
    if (last > first) absl::StrAppend(&parts.back(), "-", ids[last]);
    if (last > first && gap > 1) absl::StrAppend(&parts.back(), " by ", gap);
    first = last + 1;
  }
  if (first < ids.size()) parts.push_back(absl::StrCat("and ", ids.size() - first, " more"));
  return absl::StrCat(ids.size() == 1 ? "replica " : "replicas ", absl::StrJoin(parts, ", "));
}

std::string DescribeDeadlock(absl::FunctionRef<std::string(Step)> origin,
                             const Rendezvous& rendezvous, int replicas) {
  struct Waiters {
    std::set<ReplicaId> replicas;
    std::set<MeetingId> meetings;
  };
  std::map<Step, Waiters> by_step;
  for (ReplicaId replica = 0; replica < replicas; ++replica) {
    const Rendezvous::Wait& wait = rendezvous.wait(replica);
    if (wait.meeting == kNoMeeting) continue;
    by_step[wait.step].replicas.insert(replica);
    by_step[wait.step].meetings.insert(wait.meeting);
  }

  std::string text = "deadlock: no replica can go on";
  for (const auto& [step, waiters] : by_step) {
    absl::StrAppend(&text, "\n  in ", origin(step), ", ", SpellReplicas(waiters.replicas),
                    waiters.replicas.size() == 1 ? " waits for" : " wait for");
    for (const auto& [other, missing] : FindMissing(waiters.meetings, rendezvous)) {
      absl::StrAppend(&text, "\n    ", SpellReplicas(missing), ", ",
                      other == kFinished ? "already finished" : "waiting in " + origin(other));
    }
  }
  return text;
}

std::string DescribeUnreceived(ReplicaId source, ReplicaId target, int64_t count,
                               const std::string& origin) {
  return absl::StrCat("replica ", target, " finished without receiving ", Counted(count, "message"),
                      " that replica ", source, " sent in ", origin);
}

}  // namespace thunkrt
