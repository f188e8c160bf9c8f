#include "collectives/prepared_collective.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/status.h"
#include "collectives/pieces.h"
#include "collectives/terms.h"
#include "compiler/compile_folds.h"
#include "runtime/cuda/foreign_stream.h"

namespace thunkrt::collectives {
namespace {

// Each exchange is awaited before the next starts.
constexpr int kLane = 0;

std::optional<ScaledReduction> ReductionOf(const Collective& terms, int ranks) {
  using enum Collective::Reducer;
  if (!Reduces(terms.kind)) return std::nullopt;
  const Reduction reduction = terms.reducer == kProduct ? Reduction::kProduct
                              : terms.reducer == kMin   ? Reduction::kMin
                              : terms.reducer == kMax   ? Reduction::kMax
                                                        : Reduction::kSum;
  return ScaledReduction{reduction, terms.prescale, terms.reducer == kMean ? ranks : 1,
                         terms.postscale};
}

}  // namespace

absl::StatusOr<std::unique_ptr<PreparedCollective>> PreparedCollective::Prepare(
    std::vector<Collective> terms, const Placement& placement, ThreadPool& pool) {
  const DeviceSet& devices = *placement.devices;
  const Topology& topology = placement.topology;
  std::vector<Piece> pieces = CutIntoPieces(terms, topology, devices.platform());
  std::vector<CollectiveSpec*> specs;
  specs.reserve(pieces.size());
  for (Piece& piece : pieces) specs.push_back(&piece.spec);
  ASSIGN_OR_RETURN(const KernelLibrary library,
                   CompileFolds(specs, ReductionOf(terms[0], topology.size()), topology,
                                {devices.platform(), devices.compute_capability()}, pool));

  CollectivePlanner planner(topology);
  for (const auto& [spec, party] : pieces) {
    RETURN_IF_ERROR(AddJobs(spec, party, topology, spec.operand, spec.result,
                            placement.TakesDirectCollectives(), planner));
  }
  std::unique_ptr<PreparedCollective> prepared(new PreparedCollective(std::move(terms), placement));
  RETURN_IF_ERROR(prepared->Load(std::move(planner).Finish(), library));
  return prepared;
}

absl::Status PreparedCollective::Load(CollectivePlan plan, const KernelLibrary& library) {
  for (const std::shared_ptr<MemoryPool>& pool : placement_.pools) {
    ASSIGN_OR_RETURN(programs_.emplace_back(), pool->device().NewProgram());
  }
  for (CollectivePlan::Round& planned : plan.rounds) {
    Round& round = rounds_.emplace_back(Round{.exchange = std::move(planned.exchange)});
    for (auto& [slice, role, fold] : planned.stage) {
      if (!placement_.is_local(slice)) continue;
      ASSIGN_OR_RETURN(const FoldId id,
                       programs_[placement_.device_of(slice)]->AddFold(std::move(fold)));
      round.stage.emplace_back(slice, id);
    }
  }
  for (const auto& program : programs_) RETURN_IF_ERROR(program->LoadKernels(library));

  streams_.resize(topology().slice_count());
  std::vector<Stream*> streams(streams_.size());
  for (const int slice : placement_.local_slices) {
    if (plan.staging_bytes.contains(slice)) {
      staging_bytes_.emplace_back(slice, plan.staging_bytes[slice]);
    }
    const AddressTable addresses(topology().slice_size(slice),
                                 InputAllocation(terms_[0].tensors.size()));
    ASSIGN_OR_RETURN(streams_[slice], programs_[placement_.device_of(slice)]->NewStream(addresses));
    streams[slice] = streams_[slice].get();
  }
  communicator_ = placement_.NewCommunicator(std::move(streams));
  return absl::OkStatus();
}

absl::Status PreparedCollective::Bind(const Participant& participant,
                                      std::vector<DeviceMemory>& held) {
  const int slice = topology().slice_of(participant.rank);
  const int32_t position = topology().position_of(participant.rank);
  Stream& stream = *streams_[slice];
  if (participant.stream != nullptr) {
    RETURN_IF_ERROR(cuda::WaitForForeignStream(stream, participant.stream));
  }
  const std::vector<Collective::Tensor>& tensors = participant.request.tensors;
  const auto input = [&](size_t i) {
    return static_cast<DevicePointer>(const_cast<void*>(tensors[i].input));
  };
  for (size_t i = 0; i < tensors.size(); ++i) {
    stream.addresses().Set(position, InputAllocation(i), input(i));
    stream.addresses().Set(position, OutputAllocation(i),
                           static_cast<DevicePointer>(tensors[i].output));
  }
  for (const size_t i : participant.overwritten) {
    const int64_t bytes = tensors[i].count * ByteWidth(tensors[i].type);
    ASSIGN_OR_RETURN(held.emplace_back(), placement_.pool_of(slice).Allocate(bytes));
    RETURN_IF_ERROR(stream.Copy({{held.back().get(), input(i), bytes}}));
    stream.addresses().Set(position, InputAllocation(i), held.back().get());
  }
  return absl::OkStatus();
}

absl::Status PreparedCollective::Enqueue(const Participants& participants, const std::string& what,
                                         std::vector<DeviceMemory>& held) {
  for (const Participant& participant : participants) RETURN_IF_ERROR(Bind(participant, held));
  for (const auto& [slice, bytes] : staging_bytes_) {
    ASSIGN_OR_RETURN(held.emplace_back(), placement_.pool_of(slice).Allocate(bytes));
    streams_[slice]->addresses().Set(0, kStagingAllocation, held.back().get());
  }
  for (Round& round : rounds_) {
    for (const auto& [slice, fold] : round.stage) RETURN_IF_ERROR(streams_[slice]->RunFold(fold));
    if (std::ranges::none_of(round.exchange.slices,
                             [&](int s) { return placement_.is_local(s); })) {
      continue;
    }
    round.exchange.what = what;
    RETURN_IF_ERROR(communicator_->Start(round.exchange, kLane));
    for (const int slice : round.exchange.slices) {
      if (placement_.is_local(slice)) RETURN_IF_ERROR(communicator_->Await(slice, kLane));
    }
  }
  return absl::OkStatus();
}

void PreparedCollective::ReportReceived(const Participant& participant) const {
  const Collective& request = participant.request;
  if (!Joins(request.kind)) return;
  for (size_t i = 0; i < request.tensors.size(); ++i) {
    if (request.tensors[i].received == nullptr) continue;
    for (int source = 0; source < topology().size(); ++source) {
      request.tensors[i].received[source] =
          ElementsFor(request.kind, terms_[source].tensors[i], participant.rank, topology().size());
    }
  }
}

absl::Status PreparedCollective::Run(const Participants& participants, const std::string& what) {
  std::vector<DeviceMemory> held;
  absl::Status status = Enqueue(participants, what, held);
  // Or else the wait for exchanges that are under way might never end.
  if (!status.ok() && placement_.cluster() != nullptr) placement_.cluster()->Abort(status);
  status.Update(communicator_->Finish());
  RETURN_IF_ERROR(status);
  for (const Participant& participant : participants) ReportReceived(participant);
  return absl::OkStatus();
}

}  // namespace thunkrt::collectives
