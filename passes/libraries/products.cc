#include "passes/libraries/products.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "passes/libraries/call_builder.h"
#include "passes/libraries/cublas_products.h"
#include "passes/libraries/epilogue.h"
#include "passes/libraries/host_types.h"
#include "passes/strided_view.h"

namespace thunkrt {
namespace {

using enum Opcode;

// The library takes 8-bit matrices only in aligned runs along the depth.
bool SuitsEightBits(const MatrixView& view, int which) {
  const int64_t along_depth = which == 0 ? view.column_stride : view.row_stride;
  const int64_t across = which == 0 ? view.row_stride : view.column_stride;
  return along_depth == 1 &&
         std::ranges::all_of(Join({view.offset, across}, view.batch_strides),
                             [](int64_t bytes) { return bytes % kTensorCoreAlignment == 0; });
}

// The host's library puts a matrix in each lane. A generated kernel has a row of the rhs in a
// vector, which is better if that is contiguous and not too short.
bool IsManyTinyProducts(const Instruction& dot) {
  constexpr int64_t kMinMatrices = 1024;
  constexpr int64_t kMinRowBytes = 24;
  const auto [m, n, k] = DotSizes(dot);
  if (!IsFloat(dot.type()) || std::min({m, n, k}) <= 1 ||
      dot.shape.element_count() < kMinMatrices * m * n) {
    return false;
  }
  return DotMatrixDims(dot, 1).columns.back() != dot.operand_shape(1).rank() - 1 ||
         n * ByteWidth(dot.type()) < kMinRowBytes;
}

// A vector times a stored matrix whose rows it weighs, and which comes from far. The host's library
// fetches ahead, but is slower than a generated kernel if it must convert.
bool IsLongVectorProduct(const Instruction& dot) {
  constexpr int64_t kMinMatrixBytes = 2 << 20;
  constexpr int64_t kMinSide = 256;
  const auto [m, n, k] = DotSizes(dot);
  if (std::min(m, n) != 1 || std::min(m * n, k) < kMinSide || dot.shape.element_count() == 0) {
    return false;
  }
  const int which = m == 1 ? 1 : 0;
  const Instruction* base = dot.operands[which];
  while (IsView(*base)) base = base->operands[0];
  if ((base->opcode != kParameter && base->opcode != kGetTupleElement) ||
      base->type() != dot.type() || ByteWidth(dot.type()) < 4) {
    return false;
  }
  const auto view = ViewAsMatrix(*dot.operands[which], *base, DotMatrixDims(dot, which));
  return view && (which == 1 ? view->column_stride : view->row_stride) == 1 &&
         m * n * k * ByteWidth(dot.type()) >= kMinMatrixBytes;
}

// From `operand` down to the buffer that the library reads.
Instructions ChainToBuffer(Builder& builder, Instruction* operand, const Instruction& dot,
                           int which, Platform platform) {
  const MatrixDims parts = DotMatrixDims(dot, which);
  const bool is_8_bit = platform == Platform::kCuda && ByteWidth(operand->type()) == 1;
  Instructions chain =
      ViewChain(operand, platform == Platform::kCuda, [&](const Instruction& base) {
        const std::optional<MatrixView> view = ViewAsMatrix(*operand, base, parts);
        return view && (!is_8_bit || SuitsEightBits(*view, which));
      });
  if (!chain.empty()) return chain;
  // No strides will do, so a kernel puts it in order first, and the view undoes that.
  const Dims order = is_8_bit && which == 1 ? Join(parts.batch, parts.columns, parts.rows)
                                            : Join(parts.batch, parts.rows, parts.columns);
  Instruction* ordered = builder.Transpose(operand, order);
  return {builder.Transpose(ordered, InversePermutation(order)), ordered};
}

using Copies = absl::flat_hash_map<const Instruction*, Instruction*>;

// Copies what `value` is computed from, as far down as the known `copies`.
Instruction* CopyTree(Builder& builder, const Instruction& value, Copies& copies) {
  if (const auto known = copies.find(&value); known != copies.end()) return known->second;
  Instructions operands;
  operands.reserve(value.operands.size());
  for (const Instruction* operand : value.operands) {
    operands.push_back(CopyTree(builder, *operand, copies));
  }
  return copies[&value] = builder.Clone(value, operands);
}

class ProductCaller {
 public:
  ProductCaller(Module& module, const Computation& computation, Platform platform)
      : module_(module),
        users_(computation.Users()),
        platform_(platform),
        rewritten_(computation.size()) {
    for (const Instruction* dot : computation.instructions()) {
      if (!IsCalled(*dot)) continue;
      const Epilogue epilogue = platform == Platform::kCuda ? ChooseEpilogue(*dot) : Epilogue{dot};
      calls_[epilogue.result] = {dot, epilogue};
    }
  }

  Instruction* operator()(Builder& builder, const Instruction& instruction,
                          const Instructions& operands) {
    for (size_t i = 0; i < operands.size(); ++i) {
      rewritten_[instruction.operands[i]->id] = operands[i];
    }
    const auto call = calls_.find(&instruction);
    return call == calls_.end() ? nullptr
                                : MakeCall(builder, *call->second.dot, call->second.epilogue);
  }

 private:
  struct Call {
    const Instruction* dot;
    Epilogue epilogue;
  };

  bool IsCalled(const Instruction& instruction) const {
    if (instruction.opcode != kDot) return false;
    if (platform_ == Platform::kCuda) return CublasTakes(instruction);
    return HostLibraryHasTypes(instruction) &&
           (IsMatrixProduct(instruction) || IsManyTinyProducts(instruction) ||
            IsLongVectorProduct(instruction));
  }

  // Whether it works on whole buffers, and so has no kernel that could do a little more.
  bool IsOpaque(const Instruction& instruction) const {
    const Opcode opcode = instruction.opcode;
    return opcode == kParameter || opcode == kTuple || opcode == kGetTupleElement ||
           opcode == kFusion || IsCalled(instruction) || IsControlFlow(instruction) ||
           HasEffects(instruction);
  }

  bool HasOnlyOpaqueUsers(const Instruction& value) const {
    return std::ranges::all_of(users_[value.id], [&](const Instruction* user) {
      return user->opcode == kReshape ? HasOnlyOpaqueUsers(*user) : IsOpaque(*user);
    });
  }

  bool IsStoredAnyway(const Instruction& value) const {
    if (value.opcode == kReshape) return IsStoredAnyway(*value.operands[0]);
    return IsOpaque(value) || (IsElementwise(value.opcode) && users_[value.id].size() > 1);
  }

  // The longest that saves a kernel, or else halves the bytes that are written.
  Epilogue ChooseEpilogue(const Instruction& dot) const {
    Epilogue chosen{&dot};
    for (const Epilogue& epilogue : EpiloguesOf(dot, users_)) {
      if (const Instruction* addend = epilogue.addend) {
        // Of two products that are added, the later takes the sum.
        if (!IsStoredAnyway(*addend) || (IsCalled(*addend) && addend->id > dot.id)) break;
      }
      if (epilogue.result->opcode == kConvert || HasOnlyOpaqueUsers(*epilogue.result)) {
        chosen = epilogue;
      }
    }
    return chosen;
  }

  // The order in which the only user wants the result, if the library can write it so.
  Dims ResultOrder(const Instruction& dot, const Epilogue& epilogue) const {
    const Instructions& users = users_[epilogue.result->id];
    const bool is_8_bit = platform_ == Platform::kCuda && HasEightBitOperands(dot);
    if (users.size() == 1 && users[0]->opcode == kTranspose && !is_8_bit &&
        epilogue.addend == nullptr && epilogue.bias == nullptr &&
        ViewOfResult(dot, users[0]->dimensions(), DotMatrixDims(dot, 2))) {
      return users[0]->dimensions();
    }
    return Sequence(dot.shape.rank());
  }

  Instruction* MakeCall(Builder& builder, const Instruction& dot, const Epilogue& epilogue) {
    builder.set_origin(&dot);
    Instructions operands = {rewritten_[dot.operands[0]->id], rewritten_[dot.operands[1]->id]};
    ElementType type = dot.type();
    if (platform_ == Platform::kHost) {
      operands = HostOperands(builder, dot, operands, /*alike=*/false);
      type = HostResultType(dot);
    }
    CallBuilder call(module_, builder, kDot);
    Instructions views;
    for (int which = 0; which < 2; ++which) {
      const Instructions chain = ChainToBuffer(builder, operands[which], dot, which, platform_);
      Copies base = {{chain.back(), call.Take(chain.back())}};
      views.push_back(CopyTree(call.inner(), *chain.front(), base));
    }
    Copies copies = {
        {&dot, call.inner().Add(kDot, Shape::Array(type, dot.dims()), views, dot.attributes)}};
    for (const Instruction* extra : {epilogue.addend, epilogue.bias}) {
      if (extra != nullptr) copies[extra] = call.Take(rewritten_[extra->id]);
    }
    const Dims order = ResultOrder(dot, epilogue);
    Instruction* result = call.Finish(
        call.inner().Transpose(CopyTree(call.inner(), *epilogue.result, copies), order));
    // The simplifier cancels this transpose against the user's.
    return builder.Transpose(builder.Convert(result, epilogue.result->type()),
                             InversePermutation(order));
  }

  Module& module_;
  std::vector<Instructions> users_;
  Platform platform_;
  absl::flat_hash_map<const Instruction*, Call> calls_;  // By the last instruction of each.
  Instructions rewritten_;  // By id: what stands for an instruction that has been an operand.
};

}  // namespace

void CallProducts(Module& module, Computation& computation, Platform platform) {
  Rewrite(computation, ProductCaller(module, computation, platform));
}

}  // namespace thunkrt
