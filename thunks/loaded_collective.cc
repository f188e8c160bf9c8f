#include "thunks/loaded_collective.h"

#include <utility>

#include "base/status.h"
#include "base/wording.h"

namespace thunkrt {

absl::StatusOr<CollectivePlan> PlanOnDevices(const CollectiveSpec& spec, const std::string& origin,
                                             const Party& party, const BufferSlice& operand,
                                             const BufferSlice& result,
                                             const Placement& placement) {
  absl::StatusOr<CollectivePlan> plan = PlanCollective(spec, party, placement.topology, operand,
                                                       result, placement.TakesDirectCollectives());
  RETURN_IF_ERROR(WithPlace(origin, plan.status()));
  for (CollectivePlan::Round& round : plan->rounds) {
    std::erase_if(round.stage, [&](const CollectivePlan::Launch& launch) {
      return !placement.is_local(launch.slice);
    });
    round.exchange.what = absl::StrCat(Name(spec.kind), " ", origin);
  }
  return plan;
}

absl::StatusOr<std::vector<LoadedRound>> LoadPlan(CollectivePlan plan, SequenceBuilder& builder) {
  for (const auto& [slice, bytes] : plan.staging_bytes) builder.NeedStaging(slice, bytes);
  std::vector<LoadedRound> rounds;
  for (CollectivePlan::Round& round : plan.rounds) {
    rounds.push_back({.exchange = std::move(round.exchange)});
    for (CollectivePlan::Launch& launch : round.stage) {
      ASSIGN_OR_RETURN(const FoldId fold, builder.AddFold(launch.slice, std::move(launch.fold)));
      rounds.back().stage.push_back({launch.slice, fold});
    }
  }
  return rounds;
}

}  // namespace thunkrt
