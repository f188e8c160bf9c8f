// A communicating thunk, as the runtime's rendezvous sees it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hlo/module.h"
#include "runtime/rendezvous.h"
#include "thunks/meetings.h"

namespace thunkrt::check {

struct Site {
  static constexpr int kNoParty = -1;

  // `instruction` is the one that became `thunk`.
  Site(const Instruction& instruction, const ThunkSpec& thunk, const Topology& topology,
       MeetingTable& table);

  // Null for other thunks.
  const CollectiveSpec* collective() const { return std::get_if<CollectiveSpec>(&thunk->what); }
  const MessageSpec* message() const { return std::get_if<MessageSpec>(&thunk->what); }

  // Whether it makes no difference to the others at which of the two a replica is.
  bool IsLike(const Site& other) const;

  const ThunkSpec* thunk;
  std::string origin;
  MeetingKind kind = OtherMeeting::kMessage;
  std::optional<int64_t> channel;
  MeetingTerms terms;
  std::optional<Opcode> reducer;  // If it is one plain operation.
  // A message has one for each pair, in which only the replica at this end counts as being.
  std::vector<Party> parties;
  std::vector<MeetingId> meetings;  // By party.
  std::vector<int> party_of;        // By replica.
};

}  // namespace thunkrt::check
