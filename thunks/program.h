// A compiled program as plain data: what the compiler hands to the runtime.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/buffer_slice.h"
#include "base/group_assignment.h"
#include "base/kernel_abi.h"
#include "base/shape.h"
#include "base/signature.h"
#include "base/topology.h"
#include "runtime/collective_kind.h"
#include "runtime/operations.h"
#include "runtime/reduction.h"

namespace thunkrt {

struct ThunkSpec;
using ThunkSpecs = std::vector<ThunkSpec>;

// A maximal run of neighbouring ComputeSpecs with `once` false may share kScratchAllocation.
struct ComputeSpec {
  Operation operation;
  // Its results are shared by the slice, so it runs for one replica only.
  bool once = false;
};

struct WhileSpec {
  ThunkSpecs condition;
  BufferSlice predicate;  // Holds a pred after `condition` ran.
  ThunkSpecs body;
  bool uniform = false;  // The predicate is the same on all replicas.
  // What the body updates, and those of them that are read afterwards. All else that the loop
  // writes is born and dies within one round.
  std::vector<BufferSlice> state;
  std::vector<BufferSlice> results;
};

struct ConditionalSpec {
  // A pred, for which true takes branch 0, or an s32, for which any value out of range takes the
  // last branch.
  BufferSlice selector;
  ElementType selector_type = ElementType::kPred;
  std::vector<ThunkSpecs> branches;
  bool uniform = false;
};

// The fold kernels of a collective. Those that it cannot need are kNoKernel.
struct FoldKernels {
  // Moves elements unchanged. On the host it is always kNoKernel, which stands for memcpy.
  KernelId copy = kNoKernel;
  KernelId reduce = kNoKernel;  // From the element type to the element type.
  // Only where the reducer commutes and groups cross slices: each slice folds its own members to
  // `partial_type`, and the partial results are folded to the element type.
  KernelId to_partial = kNoKernel;
  KernelId from_partial = kNoKernel;
  ElementType partial_type = ElementType::kF32;
  bool scales = false;  // The reducing kernels also scale what they read or write.
};

// Operand and result never overlap. Each is viewed as [rows, blocks, row_length], where `blocks`
// is the group's size for an array that is split or joined, and otherwise 1.
struct CollectiveSpec {
  CollectiveKind kind = CollectiveKind::kAllReduce;
  std::optional<int64_t> channel;
  GroupAssignment groups;
  ElementType type = ElementType::kF32;
  int64_t rows = 1;        // May be 0.
  int64_t row_length = 0;  // In elements; may be 0.
  BufferSlice operand;
  BufferSlice result;
  // The result is shared by the slice, so it is written for one member on each slice. There is
  // then a single group, of all replicas.
  bool shared_result = false;
  FoldKernels folds;
  std::optional<Reduction> reduction;  // If the reducer is just that.
  // Members that meet through different instructions must agree on these.
  Shape operand_shape;
  std::string reducer_fingerprint;
  // Only in lockstep: the CollectiveSpecs that share this one's exchanges, as a fusion buffer. None
  // of them writes what another touches.
  ThunkSpecs fused;

  OperationUses uses() const;
};

// Writes rows of each member's `input` into its peers' `output`, in place.
struct RaggedAllToAllSpec {
  std::optional<int64_t> channel;
  GroupAssignment groups;
  int64_t row_bytes = 0;
  BufferSlice input;
  BufferSlice output;
  // Four arrays of `index_type`, each with the same number of entries for every member.
  ElementType index_type = ElementType::kS64;
  BufferSlice input_offsets;
  BufferSlice send_sizes;
  BufferSlice output_offsets;  // In the receiver's output.
  BufferSlice receive_sizes;
};

// A send never waits for its receiver. A receiver that no pair targets gets zeros.
struct MessageSpec {
  bool is_send = false;
  std::optional<int64_t> channel;
  GroupAssignment pairs;
  Shape shape;
  BufferSlice buffer;
};

struct ShapedBuffer {
  Shape shape;
  BufferSlice buffer;
};

// Writes a line for each replica to stderr, with the first elements of each operand.
struct PrintSpec {
  std::string label;
  std::vector<ShapedBuffer> operands;
  std::optional<int64_t> only_replica;
};

// Calls a function of the embedder for each replica. Where it is not called, results are zeros.
struct HostCallSpec {
  std::string target;
  std::string config;
  std::vector<ShapedBuffer> operands;
  std::vector<ShapedBuffer> results;
  std::optional<int64_t> only_partition;
};

// Small thunks that one kernel carries out for a whole slice. Only on CUDA.
struct MergedSpec {
  KernelId kernel = kNoKernel;
  std::vector<BufferSlice> buffers;
  std::vector<CollectiveSpec> folds;  // Each is at most one launch on each slice.
  OperationUses uses;
  // For people: what it stands for, and how it is launched.
  ThunkSpecs parts;
  int64_t blocks = 0;
};

struct ThunkSpec {
  std::variant<ComputeSpec, WhileSpec, ConditionalSpec, CollectiveSpec, RaggedAllToAllSpec,
               MessageSpec, PrintSpec, HostCallSpec, MergedSpec>
      what;
  // Of the source instruction, for messages.
  std::string name;
  std::string where;    // "file:line:column".
  std::string op_name;  // From its metadata, if it has any: "jit(step)/mul".
};

inline OperationUses CollectiveSpec::uses() const {
  OperationUses all{{operand}, {result}};
  for (const ThunkSpec& other : fused) {
    all.reads.push_back(std::get<CollectiveSpec>(other.what).operand);
    all.writes.push_back(std::get<CollectiveSpec>(other.what).result);
  }
  return all;
}

struct Program {
  struct Result {
    Shape shape;
    bool shared = false;  // All the replicas of a slice get the same buffer.
    // It is left in this parameter's allocation, and its own is not used.
    std::optional<int64_t> in_parameter;
  };

  std::string name;
  Platform platform = Platform::kHost;
  Topology topology;
  // No replica can communicate out of step with the others: there is no send or recv, and no
  // collective under a predicate that may differ among replicas. Without this, nothing is `once`,
  // `uniform` or shared, and members of a group may meet through different instructions.
  bool lockstep = true;
  // Each loop goes round as often in one run as in another.
  bool loops_are_counted = false;

  // Arrays, with tuples flattened depth first.
  std::vector<Shape> parameters;
  std::vector<Result> results;
  // Those that are read for one replica only, so that each argument must be one array for all.
  std::vector<int64_t> shared_parameters;
  // The only ones that are written or hold a result. A run needs their memory to itself.
  std::vector<int64_t> consumed_parameters;
  Signature signature;    // For callers; the runtime does not read it.
  std::string constants;  // The contents of kConstantsAllocation.
  int64_t temp_bytes = 0;
  int64_t shared_bytes = 0;
  int64_t scratch_bytes = 0;
  // For the message when memory does not suffice: "'name' (f32[4,5], file:line:column)".
  std::string largest_buffer;

  ThunkSpecs thunks;
  KernelLibrary library;

  // Whether a slice's replicas, if they reach a branch together, all go the same way. At the start
  // of the program they are together if they would be after a `lockstep` branch.
  bool StayTogether(bool uniform) const {
    return uniform || topology.slice_count() == topology.size();
  }

  int32_t result_allocation(size_t result) const {
    return static_cast<int32_t>(kFirstParameterAllocation + parameters.size() + result);
  }
  int32_t allocation_count() const { return result_allocation(results.size()); }
};

}  // namespace thunkrt
