#include "thunks/collective_thunk.h"

#include <utility>
#include <vector>

#include "base/status.h"
#include "thunks/loaded_collective.h"
#include "thunks/meeting_thunk.h"

namespace thunkrt {
namespace {

// Each exchange is awaited before the next starts.
constexpr int kLane = 0;

// The plans name their operand and result through two allocations of their own, which each member
// points at its buffers as it arrives. So they are prepared once, whatever instructions meet.
class CollectiveThunk final : public MeetingThunk {
 public:
  CollectiveThunk(const CollectiveSpec& spec, std::string origin, const std::vector<Party>& parties,
                  std::vector<std::vector<LoadedRound>> plans, SequenceBuilder& builder)
      : MeetingThunk(std::move(origin), TermsOf(spec), spec.kind, spec.channel, parties, builder),
        operand_(spec.operand),
        result_(spec.result),
        first_allocation_(builder.MeetingAllocations()),
        plans_(std::move(plans)) {}

 private:
  absl::Status Bring(Executor& executor) const override {
    AddressTable& addresses = executor.stream().addresses();
    for (int32_t position : executor.positions()) {
      DevicePointer result = addresses.Find(position, result_);
      if (party_of(executor.replica(position)) != kNoParty) {
        addresses.Set(position, first_allocation_, addresses.Find(position, operand_));
        addresses.Set(position, first_allocation_ + 1, result);
      } else if (result_.size > 0) {
        RETURN_IF_ERROR(executor.stream().Zero(result, result_.size));
      }
    }
    return absl::OkStatus();
  }

  absl::Status CarryOut(Run& run, int party) const override {
    for (const LoadedRound& round : plans_[party]) {
      for (const LoadedRound::Launch& launch : round.stage) {
        RETURN_IF_ERROR(run.stream(launch.slice).RunFold(launch.fold));
      }
      if (round.exchange.empty()) continue;
      RETURN_IF_ERROR(run.communicator().Start(round.exchange, kLane));
      for (int slice : round.exchange.slices) {
        if (run.placement().is_local(slice)) {
          RETURN_IF_ERROR(run.communicator().Await(slice, kLane));
        }
      }
    }
    return absl::OkStatus();
  }

  BufferSlice operand_;
  BufferSlice result_;
  int32_t first_allocation_;
  std::vector<std::vector<LoadedRound>> plans_;  // By party.
};

}  // namespace

absl::Status AppendCollective(const CollectiveSpec& spec, const std::string& origin,
                              SequenceBuilder& builder) {
  const int32_t first = builder.MeetingAllocations();
  const std::vector<Party> parties = SmallestParties(spec, builder.topology());
  std::vector<std::vector<LoadedRound>> plans;
  for (const Party& party : parties) {
    ASSIGN_OR_RETURN(CollectivePlan plan,
                     PlanOnDevices(spec, origin, party, {first}, {first + 1}, builder.placement()));
    ASSIGN_OR_RETURN(plans.emplace_back(), LoadPlan(std::move(plan), builder));
  }
  builder.Append<CollectiveThunk>(spec, origin, parties, std::move(plans), builder);
  return absl::OkStatus();
}

}  // namespace thunkrt
