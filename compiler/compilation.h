// The order of the compiler's passes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "codegen/kernel_set.h"
#include "compiler/compiler.h"
#include "passes/buffer_assignment.h"
#include "passes/data_parallel/roles.h"
#include "passes/libraries/target.h"
#include "passes/mesh/program_kind.h"
#include "passes/overlap.h"
#include "passes/uniformity.h"

namespace thunkrt {

// One program on its way through the compiler. The stages are called in order.
class Compilation {
 public:
  Compilation(const CompileOptions& options, const CompileTarget& target);

  absl::Status Read(std::string text);
  absl::Status MakePerDevice();
  absl::Status Optimize();
  // The last stage is one of these two. Plain thunks are not merged or fused with one another.
  absl::StatusOr<Program> LowerToThunks(bool merges_host_loops = true);
  absl::StatusOr<Program> LowerToPlainThunks();

  void Announce(const char* stage) const;

  const Module& module() const { return module_; }
  const Signature& signature() const { return mesh_.signature; }
  const Topology& topology() const { return topology_; }
  const BufferAssignment& buffers() const { return buffers_; }
  const codegen::KernelSet& kernels() const { return kernels_; }

 private:
  absl::Status ReadAndPlan(std::string text, const std::vector<Shape>& input_shapes,
                           MeshRequest request);
  absl::Status ReadTrainingStep(std::string text);
  absl::StatusOr<std::vector<bool>> Donors() const;
  LibraryTarget Libraries() const;
  Uniformity Analyze() const;
  void AnalyzeAndSchedule();

  const CompileOptions& options_;
  const CompileTarget target_;
  const Platform platform_;
  const std::unique_ptr<codegen::Backend> backend_;
  HostFunctions host_functions_ = options_.custom_calls;
  Module module_;
  MeshPlan mesh_;
  std::optional<StepRoles> roles_;  // Of a data-parallel step.
  Topology topology_;
  Uniformity uniformity_;
  bool loops_are_counted_ = false;
  InstructionSet overlapped_;
  BufferAssignment buffers_;
  codegen::KernelSet kernels_;
};

}  // namespace thunkrt
