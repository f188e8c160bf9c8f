#include "thunks/meetings.h"

#include <utility>

#include "base/status.h"

namespace thunkrt {

std::string OriginOf(const ThunkSpec& spec) {
  if (spec.where.empty()) return absl::StrCat("'", spec.name, "'");
  return absl::StrCat("'", spec.name, "' (", spec.where, ")");
}

MeetingTerms TermsOf(const CollectiveSpec& spec) {
  std::string data = spec.operand_shape.ToString();
  // Equal shapes may still be split or joined along different dimensions.
  if (spec.rows != 1) absl::StrAppend(&data, " in ", spec.rows, " rows");
  return {std::move(data), spec.reducer_fingerprint};
}

MeetingTerms TermsOf(const RaggedAllToAllSpec& spec) {
  return {absl::StrCat(EntryCount(spec), " entries for rows of ", spec.row_bytes, " bytes")};
}

int64_t EntryCount(const RaggedAllToAllSpec& spec) {
  return spec.send_sizes.size / ByteWidth(spec.index_type);
}

MeetingId InternParty(MeetingKind kind, std::optional<int64_t> channel, const Party& party,
                      MeetingTable& table) {
  std::vector<ReplicaId> ordered;
  for (const ReplicaGroup& group : party.groups) {
    ordered.insert(ordered.end(), group.begin(), group.end());
  }
  return table.Intern(kind, channel, std::move(ordered));
}

absl::Status CheckTerms(const Arrival<MeetingTerms>& first, const Arrival<MeetingTerms>& other) {
  if (first.brings == other.brings) return absl::OkStatus();
  return InvalidArgument(
      "replica ", first.replica, " in ", first.origin, " meets replica ", other.replica, " in ",
      other.origin, ", but ",
      first.brings.data == other.brings.data
          ? "their reducers differ"
          : absl::StrCat("one has ", first.brings.data, " and the other ", other.brings.data));
}

absl::Status CheckMessage(const Arrival<Shape>& sender, const Arrival<Shape>& receiver) {
  if (sender.brings == receiver.brings) return absl::OkStatus();
  return InvalidArgument("replica ", sender.replica, " sent ", sender.brings.ToString(), " in ",
                         sender.origin, ", but replica ", receiver.replica, " expects ",
                         receiver.brings.ToString(), " in ", receiver.origin);
}

}  // namespace thunkrt
