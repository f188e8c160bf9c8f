// What makes communicating thunks meet, and what they must then agree on.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "runtime/rendezvous.h"
#include "thunks/collective_jobs.h"
#include "thunks/program.h"

namespace thunkrt {

// "'name' (file:line:column)".
std::string OriginOf(const ThunkSpec& spec);

// What the instructions through which members meet must agree on.
struct MeetingTerms {
  std::string data;  // Readable: "f32[4,8]".
  std::string reducer;

  bool operator==(const MeetingTerms&) const = default;
};

MeetingTerms TermsOf(const CollectiveSpec& spec);
MeetingTerms TermsOf(const RaggedAllToAllSpec& spec);
// Of each of its four arrays of offsets and sizes.
int64_t EntryCount(const RaggedAllToAllSpec& spec);

MeetingId InternParty(MeetingKind kind, std::optional<int64_t> channel, const Party& party,
                      MeetingTable& table);

// A replica at an instruction, and what it has there.
template <typename Brought>
struct Arrival {
  ReplicaId replica = 0;
  const std::string& origin;
  const Brought& brings;
};

absl::Status CheckTerms(const Arrival<MeetingTerms>& first, const Arrival<MeetingTerms>& other);
absl::Status CheckMessage(const Arrival<Shape>& sender, const Arrival<Shape>& receiver);

}  // namespace thunkrt
