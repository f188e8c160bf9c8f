#include "thunks/staged_thunks.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/status.h"
#include "runtime/executor.h"
#include "runtime/run.h"
#include "thunks/labels.h"

namespace thunkrt {
namespace {

class StageThunk final : public Thunk {
 public:
  explicit StageThunk(std::vector<LoadedRound::Launch> launches) : launches_(std::move(launches)) {}

  absl::Status Execute(Executor& executor) const override {
    const int slice = executor.slice();
    auto launch = std::ranges::lower_bound(launches_, slice, {}, &LoadedRound::Launch::slice);
    for (; launch != launches_.end() && launch->slice == slice; ++launch) {
      RETURN_IF_ERROR(executor.stream().RunFold(launch->fold));
    }
    return absl::OkStatus();
  }

 private:
  std::vector<LoadedRound::Launch> launches_;
};

class ExchangeThunk final : public Thunk {
 public:
  ExchangeThunk(std::string origin, std::optional<int64_t> channel, Exchange exchange, int lane,
                SequenceBuilder& builder)
      : Thunk(std::move(origin)), exchange_(std::move(exchange)), lane_(lane) {
    // Where waiting for an exchange blocks the process, all its slices meet at each that involves
    // any, or one could block before another had started an exchange that a peer needs first.
    const Placement& placement = builder.placement();
    const auto is_local = [&](int slice) { return placement.is_local(slice); };
    if (std::ranges::any_of(exchange_.slices, is_local)) {
      slices_ = placement.spans_processes() ? placement.local_slices : exchange_.slices;
    }
    std::vector<ReplicaId> leaders;
    leaders.reserve(slices_.size());
    for (int slice : slices_) leaders.push_back(builder.topology().members(slice).front());
    meeting_ = builder.meetings().Intern(OtherMeeting::kExchange, channel, std::move(leaders));
  }

  absl::Status Execute(Executor& executor) const override {
    if (!std::ranges::binary_search(slices_, executor.slice())) return absl::OkStatus();
    Run& run = executor.run();
    if (!run.rendezvous().Arrive(meeting_)) {
      for (int32_t position : executor.positions()) executor.Park(position, meeting_);
      return absl::OkStatus();
    }
    for (int slice : slices_) {
      if (slice == executor.slice()) continue;
      for (ReplicaId replica : run.topology().members(slice)) run.Wake(replica);
    }
    return run.communicator().Start(exchange_, lane_);
  }

 private:
  Exchange exchange_;
  std::vector<int> slices_;  // Those of this process that meet here.
  int lane_;
  MeetingId meeting_ = kNoMeeting;
};

class AwaitThunk final : public Thunk {
 public:
  explicit AwaitThunk(int lane) : lane_(lane) {}

  absl::Status Execute(Executor& executor) const override {
    return executor.run().communicator().Await(executor.slice(), lane_);
  }

 private:
  int lane_;
};

}  // namespace

absl::StatusOr<CollectivePlan> PlanInLockstep(const ThunkSpec& spec,
                                              const SequenceBuilder& builder) {
  const auto& collective = std::get<CollectiveSpec>(spec.what);
  return PlanOnDevices(collective, OriginOf(spec),
                       WholeParty(collective.groups, builder.topology()), collective.operand,
                       collective.result, builder.placement());
}

absl::StatusOr<StagedCollective> StagedCollective::Begin(CollectivePlan plan, const ThunkSpec& spec,
                                                         int lane, SequenceBuilder& builder) {
  StagedCollective collective;
  collective.label_ = LabelOf(spec);
  collective.origin_ = OriginOf(spec);
  collective.channel_ = std::get<CollectiveSpec>(spec.what).channel;
  collective.lane_ = lane;
  ASSIGN_OR_RETURN(collective.rounds_, LoadPlan(std::move(plan), builder));
  collective.AppendNextRound(builder);
  return collective;
}

void StagedCollective::End(SequenceBuilder& builder) && {
  while (exchanging_ || next_round_ < rounds_.size()) AppendNextRound(builder);
}

// Ends the exchange of the round before, and starts that of this one.
void StagedCollective::AppendNextRound(SequenceBuilder& builder) {
  if (std::exchange(exchanging_, false)) {
    builder.Append<AwaitThunk>(lane_);
    builder.LabelLast(NextLabel("await"));
  }
  if (next_round_ == rounds_.size()) return;
  const bool is_first = next_round_ == 0;
  LoadedRound& round = rounds_[next_round_++];
  // All processes number their steps alike, though a stage may have nothing for some.
  if (!round.stage.empty() || builder.placement().cluster() != nullptr) {
    builder.Append<StageThunk>(std::move(round.stage));
    builder.LabelLast(NextLabel(round.exchange.empty() ? (is_first ? "" : "unpack")
                                                       : (is_first ? "pack" : "combine")));
  }
  if (round.exchange.empty()) return;
  Label label = NextLabel("exchange");
  label.circles = CirclesOf(round.exchange, builder.topology().slice_count());
  builder.Append<ExchangeThunk>(origin_, channel_, std::move(round.exchange), lane_, builder);
  builder.LabelLast(std::move(label));
  exchanging_ = true;
}

// Replicas reach the collective with its first thunk.
Label StagedCollective::NextLabel(const char* phase) {
  label_.phase = phase;
  return std::exchange(label_, {.name = label_.name,
                                .where = label_.where,
                                .kind = label_.kind,
                                .detail = label_.detail,
                                .continues = true});
}

absl::Status AppendStagedCollective(const ThunkSpec& spec, SequenceBuilder& builder) {
  ASSIGN_OR_RETURN(CollectivePlan plan, PlanInLockstep(spec, builder));
  ASSIGN_OR_RETURN(StagedCollective collective,
                   StagedCollective::Begin(std::move(plan), spec, 0, builder));
  std::move(collective).End(builder);
  return absl::OkStatus();
}

}  // namespace thunkrt
