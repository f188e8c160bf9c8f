#include "passes/mesh/program_kind.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "passes/flatten.h"
#include "passes/mesh/stated_shardings.h"

namespace thunkrt {
namespace {

using enum Opcode;
using Shardings = std::vector<std::optional<Sharding>>;

// What the text shows of its kind.
struct Signs {
  const Instruction* region = nullptr;
  const Instruction* partitioning_call = nullptr;
  const Instruction* per_device = nullptr;  // It communicates, or asks which device it is on.
  bool has_sdy_parameter = false;           // Partitioning removes that attribute.
  int64_t mesh_size = 0;                    // 0 if no mesh or sharding lists devices.
};

absl::StatusOr<Signs> FindSigns(const Module& module, const SdyMeshes& meshes) {
  Signs signs;
  for (const auto& [name, mesh] : meshes) {
    signs.mesh_size = std::max(signs.mesh_size, std::ssize(mesh.devices));
  }
  for (const Instruction* parameter : module.entry->parameters()) {
    signs.has_sdy_parameter |=
        signs.mesh_size > 0 && FrontendAttribute(*parameter, "xla.sdy.sharding") != nullptr;
  }
  for (const Computation* computation : ReachableComputations(module.entry)) {
    for (const Instruction* instruction : computation->instructions()) {
      const Opcode opcode = instruction->opcode;
      if (EntersRegion(*instruction) || LeavesRegion(*instruction)) signs.region = instruction;
      if (IsPartitioningCall(*instruction)) signs.partitioning_call = instruction;
      if (Communicates(opcode) || opcode == kPartitionId || opcode == kReplicaId) {
        signs.per_device = instruction;
      }
      if (signs.mesh_size > 1) continue;
      ASSIGN_OR_RETURN(const auto shardings, HloShardingsOf(*instruction, *module.source));
      for (const HloSharding& sharding : shardings) {
        if (sharding.device_count > 1) signs.mesh_size = sharding.device_count;
      }
    }
  }
  return signs;
}

// `position` counts arrays and tokens.
void FindTokens(const Shape& shape, int64_t& position, Dims& tokens) {
  for (const Shape& element : shape.elements) FindTokens(element, position, tokens);
  if (shape.is_token()) tokens.push_back(position);
  if (!shape.is_tuple()) ++position;
}

void CopyNotes(const std::map<int64_t, ArrayNotes>& from, std::vector<Signature::Array>& to) {
  for (const auto& [position, notes] : from) {
    to[position].memory_kind = notes.memory_kind;
    to[position].donor = notes.donor;
  }
}

// With the shapes of the text, and no shardings.
Signature PlainSignature(const Module& module) {
  const Computation& entry = *module.entry;
  Signature signature;
  int64_t parameter_leaves = 0;
  for (const Instruction* parameter : entry.parameters()) {
    FindTokens(parameter->shape, parameter_leaves, signature.token_parameters);
    const std::string jax_name = parameter->annotations ? parameter->annotations->op_name : "";
    const std::vector<Shape> leaves = LeavesWithLayouts(parameter->shape);
    for (size_t i = 0; i < leaves.size(); ++i) {
      signature.parameters.push_back(
          parameter->shape.is_tuple()
              ? Signature::Array{leaves[i], {}, absl::StrCat(parameter->name, "[", i, "]")}
              : Signature::Array{leaves[i], {}, parameter->name, jax_name});
    }
  }
  for (const Shape& leaf : LeavesWithLayouts(entry.root()->shape)) {
    signature.results.push_back({leaf});
  }
  int64_t result_leaves = 0;
  FindTokens(entry.root()->shape, result_leaves, signature.token_results);
  CopyNotes(module.parameter_notes, signature.parameters);
  CopyNotes(module.result_notes, signature.results);
  return signature;
}

class Planner {
 public:
  Planner(const Module& module, const MeshRequest& request, SdyMeshes meshes, const Signs& signs)
      : module_(module),
        request_(request),
        meshes_(std::move(meshes)),
        signs_(signs),
        stated_devices_(module.partition_count > 1 ? module.partition_count.value_or(1)
                                                   : std::max<int64_t>(signs.mesh_size, 1)) {
    plan_.signature = PlainSignature(module);
  }

  absl::StatusOr<MeshPlan> Run() && {
    ASSIGN_OR_RETURN(plan_.signature.scope, request_.shapes ? Obey(*request_.shapes) : Infer());
    RETURN_IF_ERROR(plan_.signature.scope == ShapeScope::kGlobal ? PlanWholeMesh()
                                                                 : PlanPerDevice());
    return std::move(plan_);
  }

 private:
  absl::Status Error(absl::string_view message) const {
    return module_.source->Error(Location{}, message);
  }

  bool IsAlone() const {
    const ReplicaCounts counts = ChooseCounts(module_, request_.replicas, request_.partitions);
    return counts.replicas == 1 && counts.partitions == 1 && stated_devices_ == 1;
  }

  absl::StatusOr<ShapeScope> Obey(ShapeScope scope) const {
    if (scope == ShapeScope::kLocal && signs_.region) {
      return module_.source->Error(
          *signs_.region,
          "--shapes local is for per-device programs, but this is the edge of a "
          "shard_map or pmap region, which only a whole-mesh program has");
    }
    if (scope == ShapeScope::kLocal || signs_.partitioning_call || IsAlone()) return scope;
    constexpr absl::string_view kRefusal = "--shapes global is for whole-mesh programs, but this ";
    if (signs_.per_device) {
      return module_.source->Error(
          *signs_.per_device,
          absl::StrCat(kRefusal, "is per-device code outside any shard_map or pmap region"));
    }
    if (module_.is_scheduled) return Error(absl::StrCat(kRefusal, "one is already partitioned"));
    return scope;
  }

  absl::StatusOr<ShapeScope> Infer() const {
    if (signs_.partitioning_call && signs_.per_device && !signs_.region && !IsAlone()) {
      return module_.source->Error(
          *signs_.per_device,
          "this is per-device code outside any region, but the program also has partitioning "
          "calls, "
          "as a whole-mesh one does. Pass --shapes local or --shapes global");
    }
    if (signs_.partitioning_call) return ShapeScope::kGlobal;
    // JAX inlines a region whose mesh has one device, collectives and all.
    if (signs_.has_sdy_parameter && stated_devices_ == 1) {
      return InputsAreLocal(Shardings(plan_.signature.parameters.size())) ? ShapeScope::kLocal
                                                                          : ShapeScope::kGlobal;
    }
    if (signs_.per_device || module_.is_scheduled || stated_devices_ == 1) {
      return ShapeScope::kLocal;
    }
    if (signs_.has_sdy_parameter) return ShapeScope::kGlobal;

    ASSIGN_OR_RETURN(const Shardings parameters, ParameterShardings(stated_devices_));
    if (InputsAreLocal(parameters)) return ShapeScope::kLocal;
    // Under the other reading, all tiles of an array would be the same.
    if (!request_.input_shapes.empty() && signs_.mesh_size > 1) return ShapeScope::kGlobal;
    return Error(absl::StrCat(
        "the program is for ", stated_devices_,
        " devices, and neither it nor the inputs show whether its shapes are those of the whole "
        "mesh or of one device. Pass --shapes global if it comes from lower() or a "
        "before_optimizations dump, or --shapes local if XLA has partitioned it"));
  }

  // Whether an input has an axis of devices, or is the global array of its parameter's tiles.
  bool InputsAreLocal(const Shardings& shardings) const {
    const std::vector<Signature::Array>& parameters = plan_.signature.parameters;
    const Dims positions = request_.input_names.empty()
                               ? Sequence(std::ssize(parameters))
                               : plan_.signature.FindParameters(request_.input_names);
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (positions[i] < 0 || positions[i] >= std::ssize(request_.input_shapes)) continue;
      const Shape& given = request_.input_shapes[positions[i]];
      const Shape& written = parameters[i].global;
      if (given.dims == written.dims) continue;
      if (given.rank() == written.rank() + 1 ||
          given.dims == shardings[i].value_or(Sharding{}).WholeShape(written).dims) {
        return true;
      }
    }
    return false;
  }

  absl::StatusOr<Shardings> Stated(const Instruction& instruction, int64_t devices) const {
    return StatedShardings(instruction, *module_.source, meshes_, devices, plan_.keep_shards);
  }

  absl::StatusOr<Shardings> ParameterShardings(int64_t devices) const {
    Shardings all;
    for (const Instruction* parameter : module_.entry->parameters()) {
      ASSIGN_OR_RETURN(const Shardings own, Stated(*parameter, devices));
      all.insert(all.end(), own.begin(), own.end());
    }
    return all;
  }

  // Where only some results have a sharding, the root calls the others replicated. Shardy's calls
  // tell which those are, and which axes are unreduced.
  absl::StatusOr<Shardings> ResultShardings(int64_t devices) const {
    const Instruction& root = *module_.entry->root();
    ASSIGN_OR_RETURN(Shardings shardings, Stated(root, devices));
    // A constraint's sharding is its own. It may be open, or not divide the array.
    if (CallTarget(root) == "Sharding") return Shardings(shardings.size());
    const auto is_stated = [](const Instruction* result) {
      return CallTarget(*result) == "xla.sdy.FuncResultSharding";
    };
    // A lone result is wrapped, so that the root can hold its sharding.
    const bool is_wrapped =
        root.opcode == kGetTupleElement && root.operand_shape(0).elements.size() == 1;
    const Instruction& tuple = is_wrapped ? *root.operands[0] : root;
    if (tuple.opcode != kTuple || std::ranges::none_of(tuple.operands, is_stated)) return shardings;
    shardings.clear();
    for (const Instruction* result : tuple.operands) {
      Shardings own(result->shape.Leaves().size());
      if (is_stated(result)) {
        ASSIGN_OR_RETURN(own, Stated(*result, devices));
      }
      shardings.insert(shardings.end(), own.begin(), own.end());
    }
    return shardings;
  }

  absl::Status PlanWholeMesh() {
    if (module_.replica_count.value_or(1) > 1) {
      return Error("whole-mesh programs with more than one replica are not supported");
    }
    const ReplicaCounts counts = ChooseCounts(module_, request_.replicas, request_.partitions);
    const bool is_stated = stated_devices_ > 1 || signs_.mesh_size > 0;
    const int64_t devices = is_stated ? stated_devices_ : counts.replicas * counts.partitions;
    // Either flag may give the device count.
    const int64_t asked = request_.replicas.value_or(1) * request_.partitions.value_or(1);
    if (is_stated && asked != devices && (request_.partitions || asked > 1)) {
      return Error(absl::StrCat("the program's mesh has ", devices, " devices, but ", asked,
                                " were asked for"));
    }
    plan_.counts = {1, devices};
    plan_.keep_shards = request_.keep_shards;
    ASSIGN_OR_RETURN(plan_.parameter_shardings, ParameterShardings(devices));
    ASSIGN_OR_RETURN(plan_.result_shardings, ResultShardings(devices));
    return absl::OkStatus();
  }

  // A parameter's sharding describes the global array that it was cut from, if it fits the mesh.
  absl::Status PlanPerDevice() {
    plan_.counts = ChooseCounts(module_, request_.replicas, request_.partitions);
    if (!request_.replicas && !request_.partitions && !signs_.per_device &&
        !module_.partition_count) {
      plan_.counts.partitions = stated_devices_;
    }
    const absl::StatusOr<Shardings> shardings =
        ParameterShardings(plan_.counts.replicas * plan_.counts.partitions);
    for (size_t i = 0; shardings.ok() && i < shardings->size(); ++i) {
      Signature::Array& parameter = plan_.signature.parameters[i];
      if (parameter.global.byte_size() > kMaxTileBytes) continue;
      parameter.sharding = (*shardings)[i].value_or(Sharding{});
      parameter.global = parameter.sharding.WholeShape(parameter.global);
    }
    return absl::OkStatus();
  }

  // So that the size of a global array cannot overflow.
  static constexpr int64_t kMaxTileBytes = (int64_t{1} << 62) / Topology::kMaxReplicas;

  const Module& module_;
  const MeshRequest& request_;
  const SdyMeshes meshes_;
  const Signs signs_;
  const int64_t stated_devices_;  // By the header or the mesh; 1 if neither says.
  MeshPlan plan_;
};

}  // namespace

absl::StatusOr<MeshPlan> PlanMesh(const Module& module, const MeshRequest& request) {
  ASSIGN_OR_RETURN(SdyMeshes meshes, MeshesOf(module));
  ASSIGN_OR_RETURN(const Signs signs, FindSigns(module, meshes));
  return Planner(module, request, std::move(meshes), signs).Run();
}

}  // namespace thunkrt
