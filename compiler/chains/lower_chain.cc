#include <algorithm>
#include <vector>

#include "compiler/chains/chains.h"
#include "compiler/chains/slabs.h"

namespace thunkrt {
namespace {

// By instruction, its arrays as ChainOp numbers them.
std::vector<std::vector<BufferSlice>> NumberArrays(const Computation& fusion) {
  const Instructions& results = fusion.root()->operands;
  const int64_t operand_count = std::ssize(fusion.parameters());
  int64_t next_inner = operand_count + std::ssize(results);
  std::vector<std::vector<BufferSlice>> arrays(fusion.size());
  for (const Instruction* value : fusion.instructions()) {
    std::vector<BufferSlice>& own = arrays[value->id];
    const auto add = [&](int64_t number, const Shape& shape) {
      own.push_back({static_cast<int32_t>(number), 0, shape.byte_size()});
    };
    if (value->opcode == Opcode::kParameter) {
      add(value->index(), value->shape);
    } else if (IsAlias(*value)) {
      own = {
          arrays[value->operands[0]->id][value->opcode == Opcode::kReshape ? 0 : value->index()]};
    } else if (value->opcode == Opcode::kFusion) {
      for (const Shape& leaf : value->shape.Leaves()) {
        const auto result = std::ranges::find_if(results, [&](const Instruction* array) {
          return UnderAliases(array) == value &&
                 (array == value || array->index() == std::ssize(own));
        });
        add(result == results.end() ? next_inner++ : operand_count + (result - results.begin()),
            leaf);
      }
    }
  }
  return arrays;
}

}  // namespace

ChainOp LowerChain(const Lowering& lowering, const Step& step) {
  const Computation& fusion = *step.instruction->callees[0];
  Instructions members = fusion.instructions();
  std::erase_if(members, [](const Instruction* i) { return i->opcode != Opcode::kFusion; });
  ChainOp chain = *CutIntoSlabs(members, lowering.kernels.traits());
  for (const BufferId id : step.operands) chain.operands.push_back(lowering.slice(id));
  for (const BufferId id : step.results) chain.results.push_back(lowering.slice(id));

  const std::vector<std::vector<BufferSlice>> arrays = NumberArrays(fusion);
  for (size_t i = 0; i < members.size(); ++i) {
    const Instruction& member = *members[i];
    std::vector<BufferSlice> operands;
    operands.reserve(member.operands.size());
    for (const Instruction* operand : member.operands) operands.push_back(arrays[operand->id][0]);
    if (auto* gemm = std::get_if<GemmOp>(&chain.steps[i])) {
      gemm->lhs.buffer = operands[gemm->lhs.buffer.allocation];
      gemm->rhs.buffer = operands[gemm->rhs.buffer.allocation];
      gemm->out.buffer = arrays[member.id][0];
    } else {
      const KernelId kernel = lowering.kernels.Add(*member.callees[0], 1)[0];
      const codegen::Tiling& tiling = lowering.kernels.tiling(kernel);
      chain.steps[i] =
          KernelOp{kernel, operands, arrays[member.id], tiling.tiles(), tiling.nanoseconds};
    }
  }
  return chain;
}

}  // namespace thunkrt
