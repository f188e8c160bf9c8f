#include "passes/counted_loops.h"

#include <algorithm>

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
  return std::ranges::all_of(ThunkComputations(module), [](const Computation* computation) {
    return std::ranges::all_of(computation->instructions(), [](const Instruction* instruction) {
      return instruction->opcode != kWhile || IsCounted(*instruction);
    });
  });
}

}  // namespace thunkrt
