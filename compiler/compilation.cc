#include "compiler/compilation.h"

#include <algorithm>

#include "base/nans/finding.h"
#include "base/status.h"
#include "compiler/chains/chains.h"
#include "compiler/fusion_buffers.h"
#include "compiler/lower.h"
#include "compiler/merging/merge_kernels.h"
#include "hlo/mlir/import.h"
#include "hlo/parser.h"
#include "hlo/verifier.h"
#include "passes/assign_groups.h"
#include "passes/counted_loops.h"
#include "passes/custom_calls/custom_calls.h"
#include "passes/data_parallel/data_parallel.h"
#include "passes/desugar.h"
#include "passes/expand.h"
#include "passes/expansions/expansions.h"
#include "passes/flatten.h"
#include "passes/fusion.h"
#include "passes/library_calls.h"
#include "passes/loop_invariants.h"
#include "passes/mesh/partition.h"
#include "passes/mesh/propagate.h"
#include "passes/mesh/regions.h"
#include "passes/nans/check_nans.h"
#include "passes/schedule.h"
#include "passes/simplify.h"

namespace thunkrt {
namespace {

// For all replicas. It lets small steps run side by side, and they still fit a GPU's cache.
constexpr int64_t kGpuApartBytes = int64_t{16} << 20;

}  // namespace

Compilation::Compilation(const CompileOptions& options, const CompileTarget& target)
    : options_(options),
      target_(target),
      platform_(target.platform),
      backend_(platform_ == Platform::kHost ? codegen::MakeHostBackend()
                                            : codegen::MakeCudaBackend(target.compute_capability)),
      kernels_(*backend_) {}

absl::Status Compilation::Read(std::string text) {
  Announce("reading");
  if (options_.data_parallel.is_on()) return ReadTrainingStep(std::move(text));
  RETURN_IF_ERROR(ReadAndPlan(std::move(text), options_.input_shapes,
                              {options_.shapes, options_.replicas, options_.partitions}));
  const auto [replicas, partitions] = mesh_.counts;
  ASSIGN_OR_RETURN(topology_, TopologyFor(replicas, partitions, options_));
  return CheckGroups(module_, topology_);
}

absl::Status Compilation::MakePerDevice() {
  Announce("partitioning");
  RETURN_IF_ERROR(MarkRegions(module_, options_.custom_calls, mesh_));
  Flatten(module_);
  mesh_.keep_copies = options_.keep_copies;
  if (mesh_.signature.scope == ShapeScope::kGlobal) {
    PropagateShardings(module_, mesh_);
    Partition(module_, mesh_);
  }
  if (!roles_) return absl::OkStatus();
  return MergeResults(module_, *roles_, topology_.size(), mesh_.signature);
}

absl::Status Compilation::Optimize() {
  Announce("optimising");
  if (options_.check_nans) {
    for (const std::string& place : options_.allow_nans) {
      if (!options_.on_warning || HasPlace(module_, place)) continue;
      options_.on_warning(absl::StrCat("NaNs are allowed at '", place, "', but nothing that ",
                                       options_.source_name, " runs has that name or place"));
    }
    AddNanChecks(module_, topology_, signature().EqualParameters(),
                 {options_.allow_nans, options_.allow_infinite_inputs});
    host_functions_.emplace(kNanReportTarget, nullptr);  // The runtime has its own.
  }
  Desugar(module_);
  RETURN_IF_ERROR(LowerCustomCalls(module_, host_functions_, topology_.partition_count(),
                                   options_.optimize && platform_ == Platform::kHost));
  const LibraryTarget libraries = Libraries();
  RETURN_IF_ERROR(ExpandCompositeOperations(module_, [&](const Instruction& instruction) {
    return options_.optimize && LibraryTakesWhole(instruction, libraries);
  }));
  if (options_.optimize) {
    Simplify(module_);
    CallLibraries(module_, libraries);
    if (platform_ == Platform::kHost) HoistLoopInvariants(module_);
  }
  // Only a GPU's expansions ask how many replicas compute a value.
  const Uniformity sharing =
      options_.optimize && platform_ == Platform::kCuda ? Analyze() : Uniformity();
  RETURN_IF_ERROR(Expand(module_, platform_, [&](const Instruction& instruction) {
    return sharing.IsShared(instruction) ? 1 : topology_.mean_slice_size();
  }));
  if (options_.optimize) Simplify(module_);
  if (options_.optimize && !mesh_.edges.empty()) DropNeedlessBroadcasts(module_, Analyze());
  loops_are_counted_ = AllLoopsAreCounted(module_);
  AnalyzeAndSchedule();
  Fuse(module_, uniformity_, platform_, options_.optimize);
  AnalyzeAndSchedule();
  if (options_.optimize && platform_ == Platform::kHost &&
      FormChains(module_, uniformity_, backend_->traits(), topology_.mean_slice_size())) {
    AnalyzeAndSchedule();
  }
  const bool can_overlap = platform_ == Platform::kCuda || target_.in_cluster;
  if (can_overlap && topology_.slice_count() > 1 && uniformity_.lockstep()) {
    overlapped_ = OverlapExchanges(module_, topology_);
  } else if (topology_.slice_count() > 1 && uniformity_.lockstep()) {
    // Their operands outlive one another's results, as a fusion buffer needs.
    overlapped_ = SmallExchanges(module_, topology_);
  }
  return absl::OkStatus();
}

absl::StatusOr<Program> Compilation::LowerToPlainThunks() {
  const int64_t apart_bytes = platform_ == Platform::kCuda ? kGpuApartBytes / topology_.size() : 0;
  ASSIGN_OR_RETURN(const std::vector<bool> donors, Donors());
  buffers_ = AssignBuffers(module_, uniformity_, overlapped_, apart_bytes, donors);
  return Lower({module_, signature(), uniformity_, buffers_, topology_, platform_, kernels_,
                host_functions_});
}

absl::StatusOr<Program> Compilation::LowerToThunks(bool merges_host_loops) {
  Announce("lowering to thunks");
  ASSIGN_OR_RETURN(Program program, LowerToPlainThunks());
  if (options_.optimize &&
      (platform_ == Platform::kHost ? merges_host_loops : options_.merge_kernels)) {
    MergeKernels(program, kernels_, target_.multiprocessors);
  }
  program.loops_are_counted = loops_are_counted_;
  if (options_.optimize && program.lockstep) FillFusionBuffers(program.thunks);
  return program;
}

void Compilation::Announce(const char* stage) const {
  if (options_.on_stage) options_.on_stage(stage);
}

absl::Status Compilation::ReadAndPlan(std::string text, const std::vector<Shape>& input_shapes,
                                      MeshRequest request) {
  request.input_shapes = input_shapes;
  request.input_names = options_.input_names;
  ASSIGN_OR_RETURN(module_, IsMlir(text) ? ImportMlir(std::move(text), options_.source_name,
                                                      {input_shapes, options_.input_names})
                                         : ParseModule(std::move(text), options_.source_name,
                                                       {options_.fill_elided_constants}));
  RETURN_IF_ERROR(Verify(module_));
  request.keep_shards = options_.keep_shards;
  ASSIGN_OR_RETURN(mesh_, PlanMesh(module_, request));
  return absl::OkStatus();
}

// The inputs hold the whole batch. Only the program says which they are, so one with a symbolic
// batch size is read twice.
absl::Status Compilation::ReadTrainingStep(std::string text) {
  ASSIGN_OR_RETURN(topology_, TopologyFor(options_.replicas.value_or(1), 1, options_));
  RETURN_IF_ERROR(ReadAndPlan(text, options_.input_shapes, {}));
  if (mesh_.counts.replicas * mesh_.counts.partitions * options_.partitions.value_or(1) != 1) {
    return InvalidArgument(options_.source_name,
                           ": only a step for one device can be made data-parallel, and only "
                           "over replicas");
  }
  ASSIGN_OR_RETURN(roles_, FindRoles(options_.data_parallel, signature()));
  const auto find_shares = [&] {
    return SharesOfInputs(signature(), *roles_, options_.input_shapes, options_.input_names,
                          topology_.size());
  };
  ASSIGN_OR_RETURN(const std::optional<std::vector<Shape>> shares, find_shares());
  if (shares) {
    RETURN_IF_ERROR(ReadAndPlan(std::move(text), *shares, {}));
    if (find_shares().value_or(shares)) {
      return InvalidArgument(options_.source_name,
                             ": the step's shapes are those of the whole batch. Export it for "
                             "one replica's share, or with a symbolic batch size");
    }
  }
  return AverageNamedGradients(module_, *roles_, topology_.size());
}

absl::StatusOr<std::vector<bool>> Compilation::Donors() const {
  std::vector<bool> donors;
  for (const Signature::Array& parameter : signature().parameters) {
    donors.push_back(options_.donate_marked && parameter.donor);
  }
  for (const int64_t parameter : options_.donate) {
    if (parameter < 0 || parameter >= std::ssize(donors)) {
      return InvalidArgument("parameter ", parameter, " cannot be donated: '", module_.name,
                             "' has ", donors.size(), " parameters");
    }
    donors[parameter] = true;
  }
  return donors;
}

LibraryTarget Compilation::Libraries() const {
  const auto can_convolve = [this](const Instruction& convolution) {
    return platform_ == Platform::kHost ? LibraryCanConvolve(DescribeConvolution(convolution))
                                        : target_.has_cudnn();
  };
  return {platform_, target_.compute_capability, topology_.LargestSliceSize(), can_convolve,
          target_.has_cufft};
}

Uniformity Compilation::Analyze() const {
  return {module_, topology_, signature().EqualParameters()};
}

void Compilation::AnalyzeAndSchedule() {
  if (options_.optimize) uniformity_ = Analyze();
  Schedule(module_, uniformity_);
}

}  // namespace thunkrt
