// Gives every value of a fused, scheduled module a place in memory, and adds the copies that
// updates in place, loops and results need.
#pragma once

#include <string>
#include <vector>

#include "base/buffer_slice.h"
#include "hlo/module.h"
#include "passes/overlap.h"
#include "passes/uniformity.h"

namespace thunkrt {

using BufferId = int;

// One future thunk.
struct Step {
  const Instruction* instruction = nullptr;  // For a copy, the one that it serves.
  bool is_copy = false;
  bool once = false;  // Its results are shared by the slice.
  // A loop has its predicate alone as operand, and a conditional its selector.
  std::vector<BufferId> operands;
  std::vector<BufferId> results;  // Then a kernel's workspace, if it has one.
  // What a loop's body updates. Its `results` are those of them that are read afterwards.
  std::vector<BufferId> state;
  std::vector<std::vector<Step>> bodies;  // For each callee of a loop or conditional.
};

struct Buffer {
  const Instruction* instruction = nullptr;  // The first to write it.
  Shape shape;
  bool shared = false;
  BufferSlice slice;
};

struct BufferAssignment {
  std::vector<Step> steps;
  std::vector<Buffer> buffers;               // By id.
  std::vector<BufferId> results;             // Each is a whole allocation: its own, or a donor's.
  std::vector<int64_t> consumed_parameters;  // The donors that are written or hold a result.
  std::string constants;
  int64_t temp_bytes = 0;
  int64_t shared_bytes = 0;
  int64_t scratch_bytes = 0;
};

// The operand of an `overlapped` collective keeps its memory until the result is first used, since
// whatever took that memory would have to wait for the collective.
// In each allocation, small buffers up to `apart_bytes` in all get addresses of their own, so that
// no step waits for another merely because it reuses its memory.
// `donors` says which parameters may be overwritten. One takes a result only if that adds no copy.
BufferAssignment AssignBuffers(const Module& module, const Uniformity& uniformity,
                               const InstructionSet& overlapped, int64_t apart_bytes,
                               const std::vector<bool>& donors);

}  // namespace thunkrt
