#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/memory_use.h"
#include "runtime/placement.h"
#include "runtime/reclaimer.h"
#include "runtime/run.h"
#include "thunks/program.h"
#include "thunks/sequence_builder.h"

namespace thunkrt {

// A program on its devices. Loading takes two steps, so that the first can overlap the compilation
// of the kernels. Neither keeps a reference to its argument.
class LoadedProgram {
 public:
  // Refuses a program that cannot fit, and does all that needs no kernel.
  static absl::StatusOr<std::unique_ptr<LoadedProgram>> Prepare(
      const Program& program, Machine& machine, absl::Span<const int> slice_devices = {},
      const HostFunctions& host_functions = {});
  absl::Status LoadKernels(const KernelLibrary& library);

  const std::string& name() const { return name_; }
  const std::shared_ptr<const Placement>& placement() const { return placement_; }
  const std::vector<Shape>& parameters() const { return parameters_; }
  const std::vector<Shape>& results() const { return results_; }
  const ShardedArray& constants() const { return constants_; }
  Step step_count() const { return static_cast<Step>(plan_.thunks.size()); }
  const Outline& outline() const { return *plan_.outline; }

  bool is_shared_parameter(size_t parameter) const { return parameter_roles_[parameter].shared; }
  // Whether each slice here will hold the result once.
  bool is_one_for_all(size_t result) const;
  const MemoryUse& memory_use() const { return memory_use_; }
  // No argument steers it and it waits for nothing outside, so one run takes as long as another.
  bool has_fixed_work() const { return has_fixed_work_; }

  struct Argument {
    const ShardedArray* array = nullptr;
    bool donated = false;  // Nobody will use `array` again, though others may share its memory.
  };
  absl::Status CheckCount(size_t arguments) const;
  // Looks at no shard, so the array may be one that is still to be computed.
  absl::Status CheckArgument(size_t parameter, const ShardedArray& array, bool one_for_all) const;

  // Returns when the results are ready. Several threads may call it at once, but not in a cluster.
  absl::StatusOr<std::vector<ShardedArray>> Execute(absl::Span<const Argument> arguments,
                                                    const RunControl& control = {}) const;

 private:
  using Shard = ShardedArray::Shard;
  // What one execution needs to itself, and hands on to a later one.
  struct RunState {
    std::vector<DeviceMemory> arenas;  // May be empty between executions.
    std::unique_ptr<Run> run;
  };
  struct ParameterRole {
    bool shared = false;
    bool consumed = false;
    std::optional<size_t> result;  // That is left in it.
  };

  LoadedProgram(const Program& program, std::shared_ptr<const Placement> placement);

  const Topology& topology() const { return placement_->topology; }
  int32_t slice_size(int slice) const { return topology().slice_size(slice); }

  absl::Status UploadReadOnlyData(const std::string& constants);

  absl::Status AllocateArenas(RunState& state,
                              absl::FunctionRef<AddressTable&(int slice)> table_of) const;
  absl::StatusOr<RunState> NewRunState() const;
  absl::StatusOr<RunState> TakeRunState() const;
  void KeepRunState(RunState state) const;
  absl::Status CheckArguments(absl::Span<const Argument> arguments) const;
  absl::StatusOr<Shard> Allocate(int slice, int64_t bytes, bool shared) const;
  absl::StatusOr<Shard> Own(int slice, size_t parameter, const Argument& argument,
                            Stream& stream) const;
  absl::Status Bind(int slice, absl::Span<const Argument> arguments, Stream& stream,
                    std::vector<ShardedArray>& results, std::vector<Shard>& owned) const;

  std::string name_;
  std::shared_ptr<const Placement> placement_;
  bool lockstep_;
  std::vector<Shape> parameters_;
  std::vector<ParameterRole> parameter_roles_;
  std::vector<Shape> results_;
  std::vector<Program::Result> result_roles_;
  bool has_fixed_work_;
  MemoryUse memory_use_;
  int64_t temp_bytes_;
  int64_t shared_bytes_;
  int64_t scratch_bytes_;

  FixedPlan plan_;
  ShardedArray constants_;
  std::vector<Shard> ids_;  // By slice.

  mutable std::mutex running_;  // Only used in a cluster.
  mutable std::mutex mutex_;
  mutable std::vector<RunState> idle_states_;
  std::optional<Reclaimer> reclaimer_;  // Drops those, so it must go first.
};

}  // namespace thunkrt
