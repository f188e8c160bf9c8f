#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/chains/chains.h"
#include "compiler/chains/slabs.h"
#include "passes/libraries/call_builder.h"
#include "passes/library_calls.h"
#include "passes/schedule.h"

namespace thunkrt {
namespace {

// Of the first product's result. A smaller one stays in the cache anyway.
constexpr int64_t kMinBytes = 1 << 20;
constexpr int64_t kMinSlabBytes = 4 << 10;
// Each worker keeps room for a slab, and no budget counts that. Some rows may take more than a
// whole matrix, since the buffer that they save is many times larger still.
constexpr int64_t kMaxMatrixSlabBytes = 16 << 20;
constexpr int64_t kMaxRowSlabBytes = 128 << 20;
// A worker takes whole slabs, so a slice needs enough to keep all busy.
constexpr int64_t kMinSlabs = 12;
constexpr size_t kMaxMembers = 8;
constexpr int kMaxDistance = 64;  // In the schedule, from the first member to the last.

// What `value` is a reshape of: a whole result, or an element of a tuple.
const Instruction* ArrayOf(const Instruction* value) {
  while (value->opcode == Opcode::kReshape) value = value->operands[0];
  return value;
}

bool IsMember(const Instructions& members, const Instruction* value) {
  return std::ranges::count(members, UnderAliases(value)) > 0;
}

struct Chain {
  Instructions members;
  std::vector<const Instruction*> results;  // The arrays that others use.
};

class ChainFinder {
 public:
  ChainFinder(const Computation& computation, const Uniformity& uniformity,
              const codegen::Target::Traits& traits, int64_t replicas)
      : computation_(computation), uniformity_(uniformity), traits_(traits), replicas_(replicas) {}

  std::vector<Chain> Find() {
    std::vector<Chain> chains;
    for (int id = 0; id < computation_.size(); ++id) {
      Instruction* first = computation_.instructions()[id];
      if (!IsLibraryCall(*first) || !first->shape.is_array() ||
          first->shape.byte_size() < kMinBytes || !DescribeGemm(*first)) {
        continue;
      }
      if (users_.empty()) users_ = computation_.Users();
      Chain chain{Grow(first)};
      for (const Instruction* member : chain.members) FindResults(*member, chain);
      if (chain.results.empty() || chain.results[0] == first) continue;
      id = chain.members.back()->id;
      chains.push_back(std::move(chain));
    }
    return chains;
  }

 private:
  bool IsWorthCutting(const Instructions& members) const {
    const std::optional<ChainOp> cut = CutIntoSlabs(members, traits_);
    if (!cut) return false;
    const int64_t bytes = LargestProductBytes(members) / cut->slabs();
    const int64_t most = cut->rows == 1 ? kMaxMatrixSlabBytes : kMaxRowSlabBytes;
    return bytes >= kMinSlabBytes && bytes <= most &&
           cut->slabs() * (uniformity_.IsShared(*members[0]) ? 1 : replicas_) >= kMinSlabs;
  }

  // The chain takes the place of its last member, so nothing else before that may use a member.
  Instructions Grow(Instruction* first) const {
    Instructions members = {first};
    size_t useful = 1;  // Up to the last that reads a large link.
    const int end = std::min(computation_.size(), first->id + kMaxDistance);
    for (int id = first->id + 1; id < end && members.size() < kMaxMembers; ++id) {
      Instruction* next = computation_.instructions()[id];
      if (IsBarrier(*next) || HasEffects(*next)) break;
      if (IsAlias(*next)) continue;
      int64_t linked = 0;
      for (const Instruction* operand : next->operands) {
        if (!IsMember(members, operand)) continue;
        if (next->opcode != Opcode::kFusion) return {members.data(), members.data() + useful};
        linked = std::max(linked, operand->shape.element_count());
      }
      if (linked == 0) continue;
      members.push_back(next);
      if (uniformity_.IsShared(*next) != uniformity_.IsShared(*first) || !IsWorthCutting(members)) {
        break;
      }
      if (2 * linked >= first->shape.element_count()) useful = members.size();
    }
    members.resize(useful);
    return members;
  }

  void FindResults(const Instruction& value, Chain& chain) const {
    bool is_used = &value == computation_.root();
    for (const Instruction* user : users_[value.id]) {
      if (IsAlias(*user)) FindResults(*user, chain);
      is_used |= !IsMember(chain.members, user);
    }
    if (is_used && std::ranges::count(chain.results, ArrayOf(&value)) == 0) {
      chain.results.push_back(ArrayOf(&value));
    }
  }

  const Computation& computation_;
  const Uniformity& uniformity_;
  const codegen::Target::Traits& traits_;
  const int64_t replicas_;
  std::vector<Instructions> users_;
};

// A rule for Rewrite. The members are still copied one by one, but nothing uses the copies.
class ChainWrapper {
 public:
  ChainWrapper(Module& module, const std::vector<Chain>& chains)
      : module_(module), next_(chains.begin()), end_(chains.end()) {}

  Instruction* operator()(Builder& builder, const Instruction& original, Instructions operands) {
    for (size_t i = 0; i < operands.size(); ++i) {
      Instruction* result = ResultFor(builder, *original.operands[i]);
      rewritten_[original.operands[i]] = operands[i] = result ? result : operands[i];
    }
    if (next_ != end_ && next_->members.back() == &original) Wrap(builder, *next_++);
    Instruction* result = ResultFor(builder, original);
    return result ? result : builder.Clone(original, std::move(operands));
  }

 private:
  using Values = absl::flat_hash_map<const Instruction*, Instruction*>;

  Instruction* ResultFor(Builder& builder, const Instruction& value) const {
    const auto found = results_.find(ArrayOf(&value));
    return found == results_.end() ? nullptr : builder.Reshape(found->second, value.dims());
  }

  Instruction* CopyInside(const Instruction& value, const Chain& chain, CallBuilder& call,
                          Values& copies) const {
    if (const auto known = copies.find(&value); known != copies.end()) return known->second;
    if (!IsMember(chain.members, &value)) return copies[&value] = call.Take(rewritten_.at(&value));
    Instructions operands;
    operands.reserve(value.operands.size());
    for (const Instruction* operand : value.operands) {
      operands.push_back(CopyInside(*operand, chain, call, copies));
    }
    call.inner().set_origin(&value);
    return copies[&value] = call.inner().Clone(value, std::move(operands));
  }

  void Wrap(Builder& builder, const Chain& chain) {
    CallBuilder call(module_, builder, Opcode::kFusion);
    Values copies;
    for (const Instruction* member : chain.members) CopyInside(*member, chain, call, copies);
    Instructions results;
    results.reserve(chain.results.size());
    for (const Instruction* result : chain.results) {
      results.push_back(CopyInside(*result, chain, call, copies));
    }
    Instruction* fusion = call.Finish(call.inner().Tuple(results));
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      results_[chain.results[i]] = builder.Element(fusion, i);
    }
  }

  Module& module_;
  std::vector<Chain>::const_iterator next_;
  std::vector<Chain>::const_iterator end_;
  Values rewritten_;  // For each instruction that has been an operand.
  Values results_;    // Of the chains so far.
};

}  // namespace

bool FormChains(Module& module, const Uniformity& uniformity, const codegen::Target::Traits& traits,
                int64_t replicas) {
  // Rewriting frees instructions that `uniformity` knows by address, so all finding comes first.
  std::vector<std::pair<Computation*, std::vector<Chain>>> found;
  for (Computation* computation : ThunkComputations(module)) {
    std::vector<Chain> chains = ChainFinder(*computation, uniformity, traits, replicas).Find();
    if (!chains.empty()) found.emplace_back(computation, std::move(chains));
  }
  for (const auto& [computation, chains] : found) {
    Rewrite(*computation, ChainWrapper(module, chains));
  }
  return !found.empty();
}

bool IsChain(const Instruction& instruction) {
  return IsLibraryCall(instruction) &&
         std::ranges::count(instruction.callees[0]->instructions(), Opcode::kFusion,
                            &Instruction::opcode) > 0;
}

}  // namespace thunkrt
