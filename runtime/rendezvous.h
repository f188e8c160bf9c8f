// The global rendezvous map, through which replicas wait for each other.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "base/topology.h"
#include "runtime/collective_kind.h"
#include "runtime/thunk.h"

namespace thunkrt {

using MeetingId = int32_t;
inline constexpr MeetingId kNoMeeting = -1;

enum class OtherMeeting : uint8_t {
  kRaggedAllToAll,
  kMessage,   // Of a source and a target. Either may wait there for the other, but never both.
  kExchange,  // Of the slices' leaders.
};
using MeetingKind = std::variant<CollectiveKind, OtherMeeting>;

// The map's keys, numbered while a program loads. A key leaves the instruction out, since two
// branches may reach one collective through different ones. It needs no count of occurrences
// either, since nobody leaves a meeting before it is over.
class MeetingTable {
 public:
  // `ordered` may name a replica twice, as a list of pairs does.
  MeetingId Intern(MeetingKind kind, std::optional<int64_t> channel,
                   std::vector<ReplicaId> ordered);

  int32_t size() const { return static_cast<int32_t>(members_.size()); }
  // In increasing order.
  const std::vector<ReplicaId>& members(MeetingId meeting) const { return members_[meeting]; }

 private:
  using Key = std::tuple<MeetingKind, std::optional<int64_t>, std::vector<ReplicaId>>;
  std::map<Key, MeetingId> ids_;
  std::vector<std::vector<ReplicaId>> members_;
};

// Who waits where in one run. It is back in its first state whenever nobody waits.
class Rendezvous {
 public:
  struct Wait {
    MeetingId meeting = kNoMeeting;
    Step step = 0;
  };

  Rendezvous(const MeetingTable& table, int replicas)
      : table_(table), arrivals_(table.size()), waits_(replicas) {}

  const MeetingTable& table() const { return table_; }

  // Counts one member. True for the last, who must carry the meeting out and wake the others.
  bool Arrive(MeetingId meeting) {
    if (++arrivals_[meeting] < table_.members(meeting).size()) return false;
    arrivals_[meeting] = 0;
    return true;
  }

  const Wait& wait(ReplicaId replica) const { return waits_[replica]; }
  void BeginWait(ReplicaId replica, Wait wait) {
    waits_[replica] = wait;
    ++waiting_;
  }
  // Returns the step where it waited.
  Step EndWait(ReplicaId replica) {
    --waiting_;
    return std::exchange(waits_[replica], {}).step;
  }
  bool anyone_waits() const { return waiting_ > 0; }

 private:
  const MeetingTable& table_;
  std::vector<uint32_t> arrivals_;  // By meeting.
  std::vector<Wait> waits_;         // By replica.
  int waiting_ = 0;
};

}  // namespace thunkrt
