#include "passes/library_calls.h"

#include <algorithm>

#include "passes/builder.h"
#include "passes/libraries/algorithms.h"
#include "passes/libraries/batch_peeling.h"
#include "passes/libraries/convolutions.h"
#include "passes/libraries/cublas_products.h"
#include "passes/libraries/products.h"
#include "passes/libraries/transforms.h"
#include "passes/simplify.h"

namespace thunkrt {
namespace {

using Rule = Instruction* (*)(Module&, Builder&, const Instruction&, const Instructions& operands,
                              const LibraryTarget&);

// Returns whether the module has such an instruction.
bool RewriteEach(Module& module, const LibraryTarget& target, Opcode opcode, Rule rule) {
  bool found = false;
  for (Computation* computation : ThunkComputations(module)) {
    if (std::ranges::count(computation->instructions(), opcode, &Instruction::opcode) == 0) {
      continue;
    }
    found = true;
    Rewrite(*computation, [&](Builder& builder, const Instruction& instruction,
                              const Instructions& operands) {
      return instruction.opcode == opcode ? rule(module, builder, instruction, operands, target)
                                          : nullptr;
    });
  }
  return found;
}

}  // namespace

bool LibraryTakesWhole(const Instruction& instruction, const LibraryTarget& target) {
  if (target.platform == Platform::kHost) return HostHasAlgorithm(instruction);
  if (instruction.opcode == Opcode::kFft) return CufftTakes(instruction) && target.can_transform();
  return instruction.opcode == Opcode::kDot && IsComplex(instruction.type()) &&
         instruction.attr<DotAttr>().algorithm.empty() && CublasTakes(instruction) &&
         std::ranges::count(instruction.operands, instruction.type(), &Instruction::type) == 2;
}

void CallLibraries(Module& module, const LibraryTarget& target) {
  const bool convolves = RewriteEach(module, target, Opcode::kConvolution, CallConvolution);
  if (target.platform == Platform::kCuda) {
    // Convolutions may have become products, some of them of the same patches.
    if (convolves) Simplify(module);
    RewriteEach(module, target, Opcode::kFft, CallCufft);
    RewriteEach(module, target, Opcode::kDot, FitToCublas);
    bool peeled = false;
    for (Computation* computation : ThunkComputations(module)) peeled |= PeelBatches(*computation);
    if (peeled) Simplify(module);
  }
  for (Computation* computation : ThunkComputations(module)) {
    CallProducts(module, *computation, target.platform);
    if (target.platform == Platform::kHost) CallAlgorithms(module, *computation);
  }
}

}  // namespace thunkrt
