#include "codegen/host/vector_variables.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicInst.h"

namespace thunkrt::codegen {
namespace {

using llvm::dyn_cast;
using llvm::Intrinsic::masked_gather;
using llvm::Intrinsic::masked_load;
using llvm::Intrinsic::masked_scatter;
using llvm::Intrinsic::masked_store;

constexpr int64_t kMaxBytes = 128;
constexpr int kIdle = -1;

// In bytes from the variable's start: one for a plain pointer, or one for each lane.
using Offsets = std::vector<int64_t>;

struct Access {
  llvm::Instruction* instruction = nullptr;
  Offsets offsets;
  llvm::Type* type = nullptr;  // Null for a copy.
  bool writes = false;
  llvm::Constant* mask = nullptr;
  std::vector<int> places;  // For each lane, its element of the variable or kIdle.
};

int LanesOf(llvm::Type* type) {
  const auto* vector = dyn_cast<llvm::FixedVectorType>(type);
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

std::optional<int64_t> LaneOf(llvm::Value* value, int lane) {
  auto* constant = dyn_cast<llvm::Constant>(value);
  if (constant && value->getType()->isVectorTy()) constant = constant->getAggregateElement(lane);
  const auto* number = llvm::dyn_cast_or_null<llvm::ConstantInt>(constant);
  return number == nullptr ? std::nullopt : std::optional(number->getSExtValue());
}

class Variable {
 public:
  explicit Variable(llvm::AllocaInst& slot) : slot_(slot) {}

  // Whether it can and should become a vector.
  bool Survey() {
    if (!Collect(slot_, {0})) return false;
    const auto first = std::ranges::find_if(
        accesses_, [](const Access& access) { return access.type && access.type->isVectorTy(); });
    if (first == accesses_.end()) return false;
    element_ = first->type->getScalarType();
    width_ = element_->getScalarSizeInBits() / 8;
    return std::ranges::all_of(accesses_, [&](Access& access) { return Locate(access); });
  }

  void Rewrite() {
    llvm::IRBuilder<> builder(&slot_);
    auto* type = llvm::FixedVectorType::get(element_, lanes_);
    llvm::Value* const zeros = llvm::Constant::getNullValue(type);
    llvm::AllocaInst* whole = builder.CreateAlloca(type);
    builder.CreateStore(zeros, whole);
    for (const Access& access : accesses_) {
      builder.SetInsertPoint(access.instruction);
      llvm::Value* const old = builder.CreateLoad(type, whole);
      auto* part = llvm::FixedVectorType::get(element_, access.places.size());
      auto* copy = dyn_cast<llvm::MemCpyInst>(access.instruction);
      if (access.writes) {
        llvm::Value* value = copy
                                 ? builder.CreateAlignedLoad(part, copy->getSource(), llvm::Align())
                                 : builder.CreateBitCast(access.instruction->getOperand(0), part);
        builder.CreateStore(Insert(builder, old, value, access.places), whole);
      } else {
        std::vector<int> picks = access.places;
        std::ranges::replace(picks, kIdle, lanes_);
        llvm::Value* value = builder.CreateShuffleVector(old, zeros, picks);
        if (copy) {
          builder.CreateAlignedStore(value, copy->getDest(), llvm::Align());
        } else {
          access.instruction->replaceAllUsesWith(builder.CreateBitCast(value, access.type));
        }
      }
      access.instruction->eraseFromParent();
    }
  }

 private:
  bool Collect(llvm::Instruction& pointer, const Offsets& offsets) {
    return std::ranges::all_of(pointer.uses(), [&](llvm::Use& use) {
      auto* user = llvm::cast<llvm::Instruction>(use.getUser());
      if (auto* step = dyn_cast<llvm::GetElementPtrInst>(user)) return Follow(*step, offsets);
      Access access{user, offsets};
      if (!Describe(use.getOperandNo(), access)) return false;
      accesses_.push_back(std::move(access));
      return true;
    });
  }

  bool Follow(llvm::GetElementPtrInst& step, const Offsets& from) {
    const int64_t stride = step.getSourceElementType()->getScalarSizeInBits() / 8;
    Offsets offsets(LanesOf(step.getType()));
    for (int lane = 0; lane < std::ssize(offsets); ++lane) {
      const std::optional<int64_t> index = LaneOf(step.getOperand(1), lane);
      if (!index || step.getNumIndices() != 1 || stride == 0) return false;
      offsets[lane] = from[lane % from.size()] + static_cast<int32_t>(*index) * stride;
      if (*index != static_cast<int32_t>(*index)) return false;
    }
    return Collect(step, offsets);
  }

  // For an instruction that has the pointer as this operand.
  static bool Describe(unsigned operand, Access& access) {
    llvm::Instruction& user = *access.instruction;
    if (const auto* copy = dyn_cast<llvm::MemCpyInst>(&user)) {
      access.writes = operand == 0;
      return copy->getSource() != copy->getDest();
    }
    const auto* call = dyn_cast<llvm::IntrinsicInst>(&user);
    const llvm::Intrinsic::ID id = call ? call->getIntrinsicID() : llvm::Intrinsic::not_intrinsic;
    access.writes = llvm::isa<llvm::StoreInst>(user) || id == masked_store || id == masked_scatter;
    const bool reads = llvm::isa<llvm::LoadInst>(user) || id == masked_load || id == masked_gather;
    if (access.writes ? operand != 1 : !reads) return false;
    access.type = access.writes ? user.getOperand(0)->getType() : user.getType();
    if (call == nullptr) return true;
    // The mask follows the pointer. After it, a load says what idle lanes get.
    access.mask = dyn_cast<llvm::Constant>(call->getArgOperand(operand + 1));
    const auto* idle = reads ? dyn_cast<llvm::Constant>(call->getArgOperand(2)) : nullptr;
    return access.mask != nullptr && (!reads || (idle != nullptr && idle->isNullValue()));
  }

  bool Locate(Access& access) {
    const int64_t bytes = access.type == nullptr
                              ? LaneOf(access.instruction->getOperand(2), 0).value_or(0)
                              : LanesOf(access.type) * access.type->getScalarSizeInBits() / 8;
    if (width_ == 0 || bytes == 0 || bytes % width_ != 0) return false;
    if (access.mask != nullptr && bytes / width_ != LanesOf(access.type)) return false;
    for (int lane = 0; lane < bytes / width_; ++lane) {
      const std::optional<int64_t> active = access.mask ? LaneOf(access.mask, lane) : 1;
      if (!active) return false;
      const int64_t offset =
          access.offsets.size() > 1 ? access.offsets[lane] : access.offsets[0] + lane * width_;
      if (*active != 0 && (offset < 0 || offset >= kMaxBytes || offset % width_ != 0)) return false;
      access.places.push_back(*active != 0 ? static_cast<int>(offset / width_) : kIdle);
      lanes_ = std::max<int>(lanes_, std::bit_ceil<unsigned>(access.places.back() + 1));
    }
    return true;
  }

  llvm::Value* Insert(llvm::IRBuilder<>& builder, llvm::Value* old, llvm::Value* value,
                      const std::vector<int>& places) const {
    std::vector<int> spread(lanes_, llvm::PoisonMaskElem);
    std::vector<int> blend(lanes_);
    std::iota(blend.begin(), blend.end(), 0);  // NOLINT(modernize-use-ranges): C++23.
    for (int lane = 0; lane < std::ssize(places); ++lane) {
      if (places[lane] == kIdle) continue;
      spread[places[lane]] = lane;
      blend[places[lane]] = lanes_ + places[lane];
    }
    return builder.CreateShuffleVector(old, builder.CreateShuffleVector(value, spread), blend);
  }

  llvm::AllocaInst& slot_;
  std::vector<Access> accesses_;
  llvm::Type* element_ = nullptr;
  int64_t width_ = 0;  // Of an element, in bytes.
  int lanes_ = 1;
};

}  // namespace

void MakeVectorVariables(llvm::Function& function) {
  std::vector<llvm::AllocaInst*> slots;
  for (llvm::Instruction& instruction : function.getEntryBlock()) {
    if (auto* slot = dyn_cast<llvm::AllocaInst>(&instruction)) slots.push_back(slot);
  }
  for (llvm::AllocaInst* slot : slots) {
    if (Variable variable(*slot); variable.Survey()) variable.Rewrite();
  }
}

}  // namespace thunkrt::codegen
