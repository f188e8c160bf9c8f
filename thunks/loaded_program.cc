#include "thunks/loaded_program.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <utility>
#include <variant>

#include "base/status.h"
#include "runtime/fault_injector.h"

namespace thunkrt {
namespace {

using Shard = ShardedArray::Shard;

// Larger temporaries go back to the pool after a run, or a process would need those of all its
// programs at once.
constexpr int64_t kMaxIdleArenaBytes = int64_t{4} << 20;

int32_t LargestLocalSlice(const Placement& placement) {
  int32_t largest = 0;
  for (int slice : placement.local_slices) {
    largest = std::max(largest, placement.topology.slice_size(slice));
  }
  return largest;
}

// Where the devices limit the copies of the scratch, all slices use the same ones, since they take
// turns. Returns 0 where each replica has its own.
int32_t SharedScratchCopies(const Placement& placement) {
  return std::min(placement.devices->scratch_limit().value_or(0), LargestLocalSlice(placement));
}

double Real(int64_t bytes) { return static_cast<double>(bytes); }

// As MemoryUse, but in doubles, since the needs of a refused program may overflow an integer.
struct SliceNeeds {
  double arguments = 0;
  double results = 0;
  double aliased = 0;
  double temporaries = 0;  // Without staging, and without scratch that slices share.
  double constants = 0;

  double total() const { return arguments + results - aliased + temporaries + constants; }
};

// The slice gets `argument_copies` of each argument that is not shared.
SliceNeeds NeedsOf(const Program& program, int32_t replicas, int32_t argument_copies,
                   bool own_scratch) {
  SliceNeeds needs = {.constants = Real(std::ssize(program.constants))};
  for (const Shape& shape : program.parameters) {
    needs.arguments += Real(shape.byte_size()) * argument_copies;
  }
  for (const int64_t i : program.shared_parameters) {
    needs.arguments -= Real(program.parameters[i].byte_size()) * (argument_copies - 1);
  }
  for (const Program::Result& result : program.results) {
    const double bytes = Real(result.shape.byte_size());
    needs.results += bytes * (result.shared ? 1 : replicas);
    if (result.in_parameter) needs.aliased += bytes * (result.shared ? 1 : argument_copies);
  }
  needs.temporaries =
      Real(program.shared_bytes) +
      replicas * (Real(program.temp_bytes) + (own_scratch ? Real(program.scratch_bytes) : 0));
  return needs;
}

MemoryUse CountMemory(const Program& program, const Placement& placement, const FixedPlan& plan) {
  const int32_t scratch_copies = SharedScratchCopies(placement);
  MemoryUse use = {.temporaries = scratch_copies * program.scratch_bytes};
  for (const int slice : placement.local_slices) {
    const int32_t size = placement.topology.slice_size(slice);
    const SliceNeeds needs = NeedsOf(program, size, size, scratch_copies == 0);
    use.arguments += static_cast<int64_t>(needs.arguments);
    use.results += static_cast<int64_t>(needs.results);
    use.aliased += static_cast<int64_t>(needs.aliased);
    use.temporaries += static_cast<int64_t>(needs.temporaries) + plan.staging_bytes[slice];
    use.constants += static_cast<int64_t>(needs.constants);
  }
  return use;
}

// Counts the least that a run needs, which is with the same arguments for all replicas. Nothing
// that passes can overflow a later product.
absl::Status CheckFit(const Program& program, const Placement& placement) {
  const int32_t scratch_copies = SharedScratchCopies(placement);
  std::vector<double> needs(placement.pools.size(), scratch_copies * Real(program.scratch_bytes));
  for (int slice : placement.local_slices) {
    needs[placement.device_of(slice)] +=
        NeedsOf(program, placement.topology.slice_size(slice), 1, scratch_copies == 0).total();
  }
  for (size_t device = 0; device < needs.size(); ++device) {
    const double capacity = Real(placement.pools[device]->device().capacity());
    if (needs[device] <= capacity) continue;
    return absl::ResourceExhaustedError(absl::StrCat(
        "out of memory: '", program.name, "' needs at least ", SpellBytes(needs[device]),
        " on a device that has ", SpellBytes(capacity),
        program.largest_buffer.empty() ? "" : "; its largest buffer is ", program.largest_buffer));
  }
  return absl::OkStatus();
}

// A whole loop may hide branches. If loops are counted, those hold no loop, and so are brief.
bool HasFixedWork(const ThunkSpecs& specs, bool loops_are_counted) {
  return std::ranges::all_of(specs, [&](const ThunkSpec& spec) {
    if (const auto* merged = std::get_if<MergedSpec>(&spec.what)) {
      return HasFixedWork(merged->parts, loops_are_counted);
    }
    if (const auto* compute = std::get_if<ComputeSpec>(&spec.what)) {
      return loops_are_counted || !IsWholeLoop(compute->operation);
    }
    if (const auto* loop = std::get_if<WhileSpec>(&spec.what)) {
      return loops_are_counted && HasFixedWork(loop->condition, true) &&
             HasFixedWork(loop->body, true);
    }
    return !std::holds_alternative<ConditionalSpec>(spec.what) &&
           !std::holds_alternative<HostCallSpec>(spec.what);
  });
}

void SetAll(AddressTable& addresses, int32_t positions, int32_t allocation, const Shard& shard) {
  for (int32_t position = 0; position < positions; ++position) {
    addresses.Set(position, allocation, shard.at(position));
  }
}

template <typename T>
absl::Span<const std::byte> BytesOf(const T& values) {
  return {reinterpret_cast<const std::byte*>(values.data()), values.size() * sizeof(values[0])};
}

}  // namespace

LoadedProgram::LoadedProgram(const Program& program, std::shared_ptr<const Placement> placement)
    : name_(program.name),
      placement_(std::move(placement)),
      lockstep_(program.lockstep),
      parameters_(program.parameters),
      parameter_roles_(program.parameters.size()),
      result_roles_(program.results),
      has_fixed_work_(placement_->membership == nullptr &&
                      HasFixedWork(program.thunks, program.loops_are_counted)),
      temp_bytes_(program.temp_bytes),
      shared_bytes_(program.shared_bytes),
      scratch_bytes_(program.scratch_bytes) {
  for (const int64_t i : program.shared_parameters) parameter_roles_[i].shared = true;
  for (const int64_t i : program.consumed_parameters) parameter_roles_[i].consumed = true;
  for (const Program::Result& result : program.results) {
    if (result.in_parameter) parameter_roles_[*result.in_parameter].result = results_.size();
    results_.push_back(result.shape);
  }
}

absl::StatusOr<std::unique_ptr<LoadedProgram>> LoadedProgram::Prepare(
    const Program& program, Machine& machine, absl::Span<const int> slice_devices,
    const HostFunctions& host_functions) {
  CHECK(program.platform == machine.devices().platform());
  ASSIGN_OR_RETURN(std::shared_ptr<const Placement> placement,
                   machine.Place(program.topology, slice_devices));
  RETURN_IF_ERROR(CheckFit(program, *placement));
  std::unique_ptr<LoadedProgram> loaded(new LoadedProgram(program, placement));
  ASSIGN_OR_RETURN(loaded->plan_, SequenceBuilder::Build(program, *placement, host_functions));
  RETURN_IF_ERROR(loaded->UploadReadOnlyData(program.constants));
  loaded->memory_use_ = CountMemory(program, *placement, loaded->plan_);
  return loaded;
}

absl::Status LoadedProgram::LoadKernels(const KernelLibrary& library) {
  for (const std::unique_ptr<DeviceProgram>& program : plan_.device_programs) {
    RETURN_IF_ERROR(program->LoadKernels(library));
  }
  ASSIGN_OR_RETURN(RunState first, NewRunState());
  KeepRunState(std::move(first));
  // In a cluster, a state's connections are not one rank's to end.
  if (placement_->membership == nullptr && memory_use_.temporaries > 0) {
    reclaimer_.emplace([this] {
      const std::scoped_lock lock(mutex_);
      idle_states_.clear();
    });
  }
  return absl::OkStatus();
}

absl::Status LoadedProgram::UploadReadOnlyData(const std::string& constants) {
  const Shape shape = Shape::Array(ElementType::kU8, {std::ssize(constants)});
  ASSIGN_OR_RETURN(constants_, ShardedArray::Upload(placement_, shape, BytesOf(constants)));

  ids_.resize(topology().slice_count());
  for (int slice : placement_->local_slices) {
    std::vector<std::array<uint32_t, 2>> ids;
    const uint32_t partitions = topology().partition_count();
    for (const uint32_t replica : topology().members(slice)) {
      ids.push_back({replica / partitions, replica % partitions});
    }
    MemoryPool& pool = placement_->pool_of(slice);
    ASSIGN_OR_RETURN(DeviceMemory memory, pool.Allocate(std::ssize(BytesOf(ids))));
    RETURN_IF_ERROR(pool.device().Upload(memory.get(), BytesOf(ids)));
    ids_[slice] = {std::move(memory), sizeof(ids[0])};
  }
  return absl::OkStatus();
}

absl::Status LoadedProgram::AllocateArenas(
    RunState& state, absl::FunctionRef<AddressTable&(int slice)> table_of) const {
  // A single copy gets a stride of 0, and so serves all positions.
  const auto allocate = [&](int slice, int64_t bytes, int32_t copies) -> absl::StatusOr<Shard> {
    const int64_t stride = ReplicaStride(bytes);
    ASSIGN_OR_RETURN(state.arenas.emplace_back(),
                     placement_->pool_of(slice).Allocate(stride * copies));
    return Shard{state.arenas.back(), copies == 1 ? 0 : stride};
  };
  const int32_t scratch_copies = SharedScratchCopies(*placement_);
  ASSIGN_OR_RETURN(Shard scratch, allocate(0, scratch_bytes_, scratch_copies));

  for (int slice : placement_->local_slices) {
    const int32_t size = slice_size(slice);
    ASSIGN_OR_RETURN(const Shard temp, allocate(slice, temp_bytes_, size));
    ASSIGN_OR_RETURN(const Shard shared, allocate(slice, shared_bytes_, 1));
    ASSIGN_OR_RETURN(const Shard staging, allocate(slice, plan_.staging_bytes[slice], 1));
    if (scratch_copies == 0) {
      ASSIGN_OR_RETURN(scratch, allocate(slice, scratch_bytes_, size));
    }
    AddressTable& addresses = table_of(slice);
    SetAll(addresses, size, kConstantsAllocation, constants_.shards[slice]);
    SetAll(addresses, size, kIdsAllocation, ids_[slice]);
    SetAll(addresses, size, kTempAllocation, temp);
    SetAll(addresses, size, kSharedAllocation, shared);
    SetAll(addresses, size, kStagingAllocation, staging);
    SetAll(addresses, scratch_copies == 0 ? size : std::min(size, scratch_copies),
           kScratchAllocation, scratch);
  }
  return absl::OkStatus();
}

absl::StatusOr<LoadedProgram::RunState> LoadedProgram::NewRunState() const {
  RunState state;
  std::map<int, AddressTable> tables;
  RETURN_IF_ERROR(AllocateArenas(state, [&](int slice) -> AddressTable& {
    return tables.try_emplace(slice, slice_size(slice), plan_.table_allocations).first->second;
  }));
  std::vector<std::unique_ptr<Stream>> streams(topology().slice_count());
  for (auto& [slice, addresses] : tables) {
    const DeviceProgram& program = *plan_.device_programs[placement_->device_of(slice)];
    ASSIGN_OR_RETURN(streams[slice], program.NewStream(std::move(addresses)));
  }
  state.run = std::make_unique<Run>(plan_.thunks, plan_.outline, plan_.meetings, *placement_,
                                    lockstep_, std::move(streams));
  return state;
}

absl::StatusOr<LoadedProgram::RunState> LoadedProgram::TakeRunState() const {
  RunState state;
  if (const std::scoped_lock lock(mutex_); !idle_states_.empty()) {
    state = std::move(idle_states_.back());
    idle_states_.pop_back();
  }
  if (state.run == nullptr) return NewRunState();
  if (state.arenas.empty()) {
    RETURN_IF_ERROR(AllocateArenas(
        state, [&](int slice) -> AddressTable& { return state.run->stream(slice).addresses(); }));
  }
  return state;
}

void LoadedProgram::KeepRunState(RunState state) const {
  // A GPU's graphs and library calls hold the arenas' addresses.
  const bool on_host = placement_->devices->platform() == Platform::kHost;
  if (on_host && memory_use_.temporaries > kMaxIdleArenaBytes) state.arenas.clear();
  const std::scoped_lock lock(mutex_);
  idle_states_.push_back(std::move(state));
}

bool LoadedProgram::is_one_for_all(size_t result) const {
  return result_roles_[result].shared || results_[result].byte_size() == 0 ||
         LargestLocalSlice(*placement_) <= 1;
}

absl::Status LoadedProgram::CheckCount(size_t arguments) const {
  if (arguments == parameters_.size()) return absl::OkStatus();
  return InvalidArgument("'", name_, "' takes ", parameters_.size(), " arguments, but got ",
                         arguments);
}

absl::Status LoadedProgram::CheckArgument(size_t parameter, const ShardedArray& array,
                                          bool one_for_all) const {
  if (array.shape != parameters_[parameter]) {
    return InvalidArgument("parameter ", parameter, " of '", name_, "' is ",
                           parameters_[parameter].ToString(), ", but the argument is ",
                           array.shape.ToString());
  }
  if (!array.placement->Matches(*placement_)) {
    return InvalidArgument("argument ", parameter, " of '", name_,
                           "' belongs to another client, or to other replicas or slices");
  }
  if (one_for_all || !parameter_roles_[parameter].shared) return absl::OkStatus();
  return InvalidArgument("parameter ", parameter, " of '", name_,
                         "' is replicated, so its argument must be one array for all replicas");
}

absl::Status LoadedProgram::CheckArguments(absl::Span<const Argument> arguments) const {
  RETURN_IF_ERROR(CheckCount(arguments.size()));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ShardedArray& array = *arguments[i].array;
    RETURN_IF_ERROR(CheckArgument(i, array, array.is_one_for_all()));
  }
  return absl::OkStatus();
}

// Each array has a block of its own, so that keeping a small result does not keep the large ones.
absl::StatusOr<Shard> LoadedProgram::Allocate(int slice, int64_t bytes, bool shared) const {
  const int64_t stride = shared || slice_size(slice) == 1 ? 0 : ReplicaStride(bytes);
  ASSIGN_OR_RETURN(DeviceMemory memory,
                   placement_->pool_of(slice).Allocate(stride * (slice_size(slice) - 1) + bytes));
  return Shard{std::move(memory), stride};
}

// Memory with the argument's contents that the run may write: the argument's own, or else a copy.
absl::StatusOr<Shard> LoadedProgram::Own(int slice, size_t parameter, const Argument& argument,
                                         Stream& stream) const {
  const Shard& given = argument.array->shards[slice];
  const int32_t copies = parameter_roles_[parameter].shared ? 1 : slice_size(slice);
  if (argument.donated && given.memory.use_count() == 1 && (copies == 1 || given.stride != 0)) {
    std::atomic_thread_fence(std::memory_order_acquire);  // After the reads of earlier owners.
    return given;
  }
  const int64_t bytes = parameters_[parameter].byte_size();
  ASSIGN_OR_RETURN(Shard copy, Allocate(slice, bytes, copies == 1));
  std::vector<Transfer> transfers;
  transfers.reserve(copies);
  for (int32_t position = 0; position < copies; ++position) {
    transfers.push_back({copy.at(position), given.at(position), bytes});
  }
  RETURN_IF_ERROR(stream.Copy(transfers));
  return copy;
}

// Enters the arguments and results in a slice's table. `owned` keeps what only the run needs.
absl::Status LoadedProgram::Bind(int slice, absl::Span<const Argument> arguments, Stream& stream,
                                 std::vector<ShardedArray>& results,
                                 std::vector<Shard>& owned) const {
  int32_t allocation = kFirstParameterAllocation;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ParameterRole& role = parameter_roles_[i];
    const Shard* shard = &arguments[i].array->shards[slice];
    if (role.consumed) {
      Shard& own = role.result ? results[*role.result].shards[slice] : owned.emplace_back();
      ASSIGN_OR_RETURN(own, Own(slice, i, arguments[i], stream));
      shard = &own;
    }
    SetAll(stream.addresses(), slice_size(slice), allocation++, *shard);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    Shard& shard = results[i].shards[slice];
    if (const Program::Result& role = result_roles_[i]; !role.in_parameter) {
      ASSIGN_OR_RETURN(shard, Allocate(slice, role.shape.byte_size(), role.shared));
    }
    SetAll(stream.addresses(), slice_size(slice), allocation++, shard);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ShardedArray>> LoadedProgram::Execute(
    absl::Span<const Argument> arguments, const RunControl& control) const {
  // The other processes could not tell two runs apart.
  std::unique_lock alone(running_, std::defer_lock);
  if (placement_->membership != nullptr && !alone.try_lock()) {
    return absl::FailedPreconditionError(
        absl::StrCat("'", name_, "' is already running, and in a cluster it runs once at a time"));
  }
  RETURN_IF_ERROR(CheckArguments(arguments));
  if (!control.faults.empty()) {
    RETURN_IF_ERROR(CheckFaults(control.faults, *plan_.outline, topology().size()));
  }
  std::vector<ShardedArray> results;
  results.reserve(results_.size());
  for (const Shape& shape : results_) {
    results.push_back({placement_, shape});
    results.back().shards.resize(topology().slice_count());
  }
  std::vector<Shard> owned;
  ASSIGN_OR_RETURN(RunState state, TakeRunState());
  for (const int slice : placement_->local_slices) {
    absl::Status status = Bind(slice, arguments, state.run->stream(slice), results, owned);
    if (status.ok()) continue;
    for (const int bound : placement_->local_slices) {
      status.Update(state.run->stream(bound).Synchronize());  // Copies may be under way.
    }
    return status;
  }
  // A state that failed is dropped, with whatever was left waiting in it.
  RETURN_IF_ERROR(state.run->Execute(control));
  KeepRunState(std::move(state));
  return results;
}

}  // namespace thunkrt
