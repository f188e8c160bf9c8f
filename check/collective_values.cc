#include "check/collective_values.h"

#include <algorithm>

namespace thunkrt::check {
namespace {

// What the member gets that takes block `block` of `blocks` from each of the `operands`.
std::optional<std::vector<int64_t>> Combine(const Site& site, absl::Span<const Elements> operands,
                                            int64_t block, int64_t blocks) {
  const CollectiveSpec& spec = *site.collective();
  const bool joins =
      spec.kind == CollectiveKind::kAllGather || spec.kind == CollectiveKind::kAllToAll;
  if (!joins && !site.reducer) return std::nullopt;
  std::vector<int64_t> result;
  std::vector<int64_t> terms;
  for (int64_t row = 0; row < spec.rows; ++row) {
    const int64_t start = (row * blocks + block) * spec.row_length;
    const int64_t end = start + spec.row_length;
    if (joins) {
      for (const Elements operand : operands) {
        for (int64_t i = start; i < end; ++i) result.push_back(ElementAt(operand, i));
      }
      continue;
    }
    for (int64_t i = start; i < end; ++i) {
      terms.clear();
      for (const Elements operand : operands) terms.push_back(ElementAt(operand, i));
      const std::optional<int64_t> total = FoldInAnyOrder(*site.reducer, spec.type, terms);
      if (!total) return std::nullopt;
      result.push_back(*total);
    }
  }
  return result;
}

// For the collectives whose results draw on all members.
void Mix(const Site& site, const ReplicaGroup& group, absl::FunctionRef<Value(ReplicaId)> brings,
         absl::FunctionRef<void(ReplicaId, Value)> give, Values& values, Budget& budget) {
  const CollectiveSpec& spec = *site.collective();
  const int64_t size = std::ssize(group);
  std::vector<int64_t> room(size);
  std::vector<Elements> operands;
  bool from_data = false;
  for (int64_t rank = 0; rank < size && !from_data; ++rank) {
    const Value operand = brings(group[rank]);
    from_data = values.IsFromData(operand);
    if (Values::IsKnown(operand)) operands.push_back(values.ElementsOf(operand, room[rank]));
  }
  const int64_t count = spec.operand_shape.element_count();
  const bool is_followed = std::ssize(operands) == size && count <= 8 * Values::kMaxElements / size;
  if (is_followed) budget.Spend(count * size);

  const bool splits =
      spec.kind == CollectiveKind::kReduceScatter || spec.kind == CollectiveKind::kAllToAll;
  Value result{};
  for (int64_t rank = 0; rank < size; ++rank) {
    if (splits || rank == 0) {
      const auto elements =
          is_followed ? Combine(site, operands, rank, splits ? size : 1) : std::nullopt;
      result = elements ? values.Known(*elements) : values.Unknown(from_data);
    }
    give(group[rank], result);
  }
}

}  // namespace

void PassThroughCollective(const Site& site, const Party& party,
                           absl::FunctionRef<Value(ReplicaId)> brings,
                           absl::FunctionRef<void(ReplicaId, Value)> give, Values& values,
                           Budget& budget) {
  if (site.collective() == nullptr) {  // A ragged all-to-all.
    for (ReplicaId member : party.members) give(member, values.Unknown(true));
    return;
  }
  switch (site.collective()->kind) {
    case CollectiveKind::kPermute:
      give(party.members[0], Value::kZeros);  // The head of a chain is nobody's target.
      for (const ReplicaGroup& pair : party.groups) give(pair[1], brings(pair[0]));
      return;
    case CollectiveKind::kBroadcast: {
      const Value sent = brings(party.groups[0][0]);
      for (ReplicaId member : party.members) give(member, sent);
      return;
    }
    default:
      Mix(site, party.groups[0], brings, give, values, budget);
  }
}

}  // namespace thunkrt::check
