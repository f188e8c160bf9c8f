#include "thunks/collective_jobs.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "base/status.h"

namespace thunkrt {
namespace {

using Block = CollectivePlanner::Block;
using Blocks = std::vector<Block>;

// On a GPU or across slices, a plan takes memory for each block that it moves, and a group of n has
// n^2 when it splits or joins arrays. This allows one such group of 4096.
constexpr int64_t kMaxBlocks = int64_t{1} << 24;

bool SplitsOperand(CollectiveKind kind) {
  return kind == CollectiveKind::kReduceScatter || kind == CollectiveKind::kAllToAll;
}

// Where the tiles of an array have copies, its all-gather has room for the first members only.
int64_t ResultBlocks(const CollectiveSpec& spec, int64_t group_size) {
  if (spec.kind == CollectiveKind::kAllToAll) return group_size;
  if (spec.kind != CollectiveKind::kAllGather) return 1;
  return spec.operand.size > 0 ? std::min(group_size, spec.result.size / spec.operand.size)
                               : group_size;
}

Blocks BlockOfEach(absl::Span<const ReplicaId> replicas, int64_t index) {
  Blocks blocks;
  for (ReplicaId replica : replicas) blocks.push_back({replica, index});
  return blocks;
}

// Those of the replicas whose result is to be written.
std::vector<ReplicaId> Writers(const CollectiveSpec& spec, const Topology& topology,
                               std::vector<ReplicaId> replicas) {
  if (spec.shared_result) {
    std::erase_if(replicas, [&](ReplicaId replica) { return topology.position_of(replica) != 0; });
  }
  return replicas;
}

void AddGroupJobs(CollectiveKind kind, const ReplicaGroup& group, const ReplicaGroup& writers,
                  int64_t result_blocks, CollectivePlanner& planner) {
  using enum Fold::Pattern;
  const int64_t size = std::ssize(group);
  switch (kind) {
    case CollectiveKind::kAllReduce:
      return planner.AddJob(BlockOfEach(writers, 0), BlockOfEach(group, 0));
    case CollectiveKind::kBroadcast:
      return planner.AddJob(BlockOfEach(writers, 0), {{group[0]}});
    case CollectiveKind::kPermute:
      return planner.AddJob({{group[1]}}, {{group[0]}});
    case CollectiveKind::kAllGather:
      if (planner.AddPattern(kGather, writers, absl::MakeSpan(group).first(result_blocks))) return;
      for (int64_t rank = 0; rank < result_blocks; ++rank) {
        planner.AddJob(BlockOfEach(writers, rank), {{group[rank]}});
      }
      return;
    case CollectiveKind::kReduceScatter:
      if (planner.AddPattern(kScatter, group, group)) return;
      for (int64_t rank = 0; rank < size; ++rank) {
        planner.AddJob({{group[rank]}}, BlockOfEach(group, rank));
      }
      return;
    case CollectiveKind::kAllToAll:
      if (planner.AddPattern(kTranspose, group, group)) return;
      // Target by target, so that a worker fills the results that it goes on to use.
      for (int64_t target = 0; target < size; ++target) {
        for (int64_t source = 0; source < size; ++source) {
          planner.AddJob({{group[target], source}}, {{group[source], target}});
        }
      }
      return;
  }
}

// The members to whom no group gives a result.
std::vector<ReplicaId> LeftOut(CollectiveKind kind, const Party& party) {
  std::vector<ReplicaId> served;
  for (const ReplicaGroup& group : party.groups) {
    const int first = kind == CollectiveKind::kPermute ? 1 : 0;
    served.insert(served.end(), group.begin() + first, group.end());
  }
  std::ranges::sort(served);
  std::vector<ReplicaId> left_out;
  std::ranges::copy_if(party.members, std::back_inserter(left_out), [&](ReplicaId member) {
    return !std::ranges::binary_search(served, member);
  });
  return left_out;
}

// Sources are distinct, and so are targets, so the pairs form chains and rings. Each is followed
// from its head, or from its lowest replica.
std::vector<Party> ConnectedPairs(const std::vector<ReplicaGroup>& pairs, int replicas) {
  constexpr ReplicaId kNobody = -1;
  std::vector<ReplicaId> target_of(replicas, kNobody);
  std::vector<bool> is_target(replicas);
  for (const ReplicaGroup& pair : pairs) {
    target_of[pair[0]] = pair[1];
    is_target[pair[1]] = true;
  }
  std::vector<Party> parties;
  for (const bool rings : {false, true}) {
    for (ReplicaId head = 0; head < replicas; ++head) {
      if (target_of[head] == kNobody || is_target[head] != rings) continue;
      Party& party = parties.emplace_back(Party{{head}});
      for (ReplicaId source = head; target_of[source] != kNobody;) {
        const ReplicaId target = std::exchange(target_of[source], kNobody);
        party.groups.push_back({source, target});
        if (target != head) party.members.push_back(target);
        source = target;
      }
    }
  }
  return parties;
}

}  // namespace

Party WholeParty(const GroupAssignment& groups, const Topology& topology) {
  Party party{std::vector<ReplicaId>(topology.size()), groups.groups};
  std::iota(party.members.begin(), party.members.end(), 0);  // NOLINT(modernize-use-ranges): C++23.
  return party;
}

std::vector<Party> SmallestParties(const CollectiveSpec& spec, const Topology& topology) {
  if (spec.kind == CollectiveKind::kPermute) {
    return ConnectedPairs(spec.groups.groups, topology.size());
  }
  std::vector<Party> parties;
  parties.reserve(spec.groups.groups.size());
  for (const ReplicaGroup& group : spec.groups.groups) parties.push_back({group, {group}});
  return parties;
}

absl::Status AddJobs(const CollectiveSpec& spec, const Party& party, const Topology& topology,
                     const BufferSlice& operand, const BufferSlice& result, bool direct,
                     CollectivePlanner& planner) {
  if (spec.rows == 0 || spec.row_length == 0) return absl::OkStatus();
  const int64_t group_size = party.groups.empty() ? 1 : std::ssize(party.groups[0]);
  const int64_t operand_blocks = SplitsOperand(spec.kind) ? group_size : 1;
  const int64_t result_blocks = ResultBlocks(spec, group_size);
  const int64_t writers = spec.shared_result ? topology.slice_count() : topology.size();
  const bool has_patterns = spec.folds.copy == kNoKernel && spec.groups.stays_inside_slices;
  if (!has_patterns && writers * std::max(operand_blocks, result_blocks) > kMaxBlocks) {
    return absl::ResourceExhaustedError(
        absl::StrCat(Name(spec.kind), " among ", topology.size(), " replicas in groups of ",
                     group_size, " would move more than ", kMaxBlocks, " separate blocks"));
  }

  planner.BeginArray({.operand = {operand, operand_blocks},
                      .result = {result, result_blocks},
                      .rows = spec.rows,
                      .row_length = spec.row_length,
                      .element_width = ByteWidth(spec.type),
                      .partial_type = spec.folds.partial_type,
                      .copy = spec.folds.copy,
                      .reduce = spec.folds.reduce,
                      .to_partial = spec.folds.to_partial,
                      .from_partial = spec.folds.from_partial,
                      .direct = direct,
                      .reduction = spec.reduction,
                      .scales = spec.folds.scales});
  for (const ReplicaGroup& group : party.groups) {
    const ReplicaGroup writers =
        party.root ? ReplicaGroup{*party.root} : Writers(spec, topology, group);
    AddGroupJobs(spec.kind, group, writers, result_blocks, planner);
  }
  for (ReplicaId replica : LeftOut(spec.kind, party)) planner.AddJob({{replica}}, {});
  return absl::OkStatus();
}

absl::StatusOr<CollectivePlan> PlanCollective(const CollectiveSpec& spec, const Party& party,
                                              const Topology& topology, const BufferSlice& operand,
                                              const BufferSlice& result, bool direct) {
  CollectivePlanner planner(topology);
  RETURN_IF_ERROR(AddJobs(spec, party, topology, operand, result, direct, planner));
  for (const ThunkSpec& thunk : spec.fused) {
    const auto& other = std::get<CollectiveSpec>(thunk.what);
    RETURN_IF_ERROR(AddJobs(other, WholeParty(other.groups, topology), topology, other.operand,
                            other.result, direct, planner));
  }
  return std::move(planner).Finish();
}

const char* Name(CollectiveKind kind) {
  switch (kind) {
    case CollectiveKind::kAllReduce:
      return "all-reduce";
    case CollectiveKind::kReduceScatter:
      return "reduce-scatter";
    case CollectiveKind::kAllGather:
      return "all-gather";
    case CollectiveKind::kAllToAll:
      return "all-to-all";
    case CollectiveKind::kPermute:
      return "collective-permute";
    case CollectiveKind::kBroadcast:
      return "collective-broadcast";
  }
  return "";
}

}  // namespace thunkrt
