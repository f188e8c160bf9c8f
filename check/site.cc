#include "check/site.h"

#include "passes/patterns.h"

namespace thunkrt::check {

Site::Site(const Instruction& instruction, const ThunkSpec& thunk, const Topology& topology,
           MeetingTable& table)
    : thunk(&thunk), origin(OriginOf(thunk)), party_of(topology.size(), kNoParty) {
  if (const CollectiveSpec* spec = collective()) {
    kind = spec->kind;
    channel = spec->channel;
    terms = TermsOf(*spec);
    if (!instruction.callees.empty()) reducer = SimpleReducer(*instruction.callees[0]);
    parties = SmallestParties(*spec, topology);
  } else if (const MessageSpec* spec = message()) {
    channel = spec->channel;
    terms = {spec->shape.ToString()};
    for (const ReplicaGroup& pair : spec->pairs.groups) {
      parties.push_back({{pair[spec->is_send ? 0 : 1]}, {pair}});
    }
  } else {
    const auto& ragged = std::get<RaggedAllToAllSpec>(thunk.what);
    kind = OtherMeeting::kRaggedAllToAll;
    channel = ragged.channel;
    terms = TermsOf(ragged);
    for (const ReplicaGroup& group : ragged.groups.groups) parties.push_back({group, {group}});
  }
  for (const Party& party : parties) {
    for (ReplicaId member : party.members) party_of[member] = static_cast<int>(meetings.size());
    meetings.push_back(InternParty(kind, channel, party, table));
  }
}

bool Site::IsLike(const Site& other) const {
  const auto sends = [](const Site& site) { return site.message() && site.message()->is_send; };
  return meetings == other.meetings && terms == other.terms && sends(*this) == sends(other);
}

}  // namespace thunkrt::check
