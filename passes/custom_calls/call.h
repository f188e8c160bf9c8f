// What the families of targets share. To add a target, write a Lowering and enter it in its
// family's part of the table.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "passes/custom_calls/config.h"
#include "passes/expansions/array.h"

namespace thunkrt::custom_calls {

using expr::Array;
using expr::Arrays;

// One custom call. The verifier knows nothing of targets, so none of this is checked yet.
struct Call {
  const Instruction& instruction;
  expr::Tracer& tracer;
  Arrays operands;
  bool keeps_solvers = false;  // As for LowerCustomCalls.

  const CustomCallAttr& attr() const { return instruction.attr<CustomCallAttr>(); }
  absl::StatusOr<Config> config() const { return Config::Parse(attr().backend_config); }
  // As the program declares them.
  const std::vector<Shape>& results() const { return instruction.shape.elements; }

  // That there are `operand_count` operands and at least `result_count` results.
  absl::Status Expect(size_t operand_count, size_t result_count = 1) const;
  // For a result whose contents the target leaves open.
  Array Unspecified(size_t result) const;
  // An ordinary instruction, once its shape rule accepts the operands. `type` is the result's,
  // for the operations that may choose it.
  absl::StatusOr<Arrays> Emit(Opcode opcode, const Arrays& inputs,
                              const Attributes& attributes = {},
                              const std::vector<Computation*>& callees = {},
                              std::optional<ElementType> type = {}) const;
};

// Gives the call's results, less any workspace of bytes at their end. The pass compares them with
// those declared, and adds the place to an error.
using Lowering = std::function<absl::StatusOr<Arrays>(const Call&)>;
using TargetTable = absl::flat_hash_map<std::string, Lowering>;

void AddAnnotations(TargetTable& table);
void AddCallbacks(TargetTable& table);
void AddCublas(TargetTable& table);
void AddCudnn(TargetTable& table);
void AddElementwise(TargetTable& table);
void AddSolvers(TargetTable& table);
void AddSorting(TargetTable& table);

// Whether it calls back into Python for values, which nothing here can supply.
bool IsCallbackWithResults(const Instruction& call);

// Keeps a call to the embedder. If one partition alone makes it, all get that one's results.
Instruction* KeepHostCall(Builder& builder, const Instruction& call, const Instructions& operands,
                          int64_t partitions);

// That `array`, which the message calls `role`, has these sizes.
absl::Status CheckDims(const Array& array, const Dims& dims, absl::string_view role);

}  // namespace thunkrt::custom_calls
