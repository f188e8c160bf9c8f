#include "passes/counted_loops.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "passes/builder.h"

namespace thunkrt {
namespace {

using enum Opcode;

// Whether `instruction` applies `opcode` to a parameter and a constant.
bool TakesParameterAndConstant(const Instruction& instruction, Opcode opcode) {
  return instruction.opcode == opcode && instruction.operands[0]->opcode == kParameter &&
         instruction.operands[1]->opcode == kConstant;
}

bool IsCounted(const Instruction& loop) {
  const Instruction& test = *loop.callees[0]->root();
  if (!TakesParameterAndConstant(test, kCompare)) return false;
  const int64_t counter = test.operands[0]->index();
  const Instruction& next = *loop.callees[1]->Results()[counter];
  return loop.operands[counter]->opcode == kConstant && TakesParameterAndConstant(next, kAdd) &&
         next.operands[0]->index() == counter;
}

}  // namespace

bool AllLoopsAreCounted(const Module& module) {
  absl::flat_hash_set<const Computation*> with_loops;
  const auto has_loops = [&](const Computation* callee) { return with_loops.contains(callee); };
  for (const Computation* computation : ThunkComputations(module)) {
    for (const Instruction* instruction : computation->instructions()) {
      if (instruction->opcode == kWhile) {
        if (!IsCounted(*instruction)) return false;
        with_loops.insert(computation);
      } else if (std::ranges::any_of(instruction->callees, has_loops)) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace thunkrt
