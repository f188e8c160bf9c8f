// One walk over the program gives each array a buffer without an address, and notes when each
// buffer is touched. At the end of a computation, the buffers of its results are merged with those
// in which the caller wants them, wherever that is safe. Addresses come last, from the lifetimes.
#include "passes/buffer_assignment.h"

#include <algorithm>
#include <limits>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/arena.h"
#include "passes/builder.h"
#include "passes/kernel_shape.h"
#include "passes/library_calls.h"

namespace thunkrt {
namespace {

using enum Opcode;
using Steps = std::vector<Step>;

bool IsKernel(const Instruction& instruction) {
  return instruction.opcode == kFusion && !IsLibraryCall(instruction);
}

// The operand that the `result`th array of `instruction` starts out as, if it is updated in place
// or passed on. For a conditional, the first that any branch treats so.
const Instruction* UpdatedOperand(const Instruction& instruction, int64_t result) {
  switch (instruction.opcode) {
    case kGetTupleElement:
      return UpdatedOperand(*instruction.operands[0], instruction.index());
    case kReshape:
    case kWhile:
      return instruction.operands[result];
    case kConditional: {
      size_t first = 1;
      for (const Computation* branch : instruction.callees) {
        const Instruction* origin = branch->root()->operands[result];
        while (origin && origin->opcode != kParameter) origin = UpdatedOperand(*origin, 0);
        if (origin) return instruction.operands[first + origin->index()];
        first += branch->parameters().size();
      }
      return nullptr;
    }
    default:
      return IsKernel(instruction) &&
                     std::cmp_less(result, InPlaceOperandCount(*instruction.callees[0]->root()))
                 ? instruction.operands[result]
                 : nullptr;
  }
}

// Whether the condition is that one integer is less than another, and at first it is.
bool SurelyGoesRound(const Instruction& loop) {
  const Instruction& test = *loop.callees[0]->root();
  if (!IsKernel(test)) return false;
  const Instruction& less = *test.callees[0]->root();
  if (less.opcode != kCompare || less.attr<CompareAttr>().direction != Direction::kLt) return false;
  std::vector<int64_t> sides;
  for (const Instruction* side : less.operands) {
    if (side->opcode == kParameter) side = test.operands[side->index()];
    if (side->opcode == kParameter) side = loop.operands[side->index()];
    if (side->opcode != kConstant || !IsSigned(side->type())) return false;
    sides.push_back(side->literal().AsInteger());
  }
  return sides[0] < sides[1];
}

// For each part of a loop's state, whether the first round replaces it unread.
std::vector<bool> FindIgnoredStarts(const Instruction& loop) {
  std::vector<bool> ignored(loop.operands.size(), SurelyGoesRound(loop));
  for (const Computation* callee : loop.callees) {
    for (const Instruction* instruction : callee->instructions()) {
      for (const Instruction* operand : instruction->operands) {
        if (operand->opcode == kParameter) ignored[operand->index()] = false;
      }
    }
  }
  return ignored;
}

// The arrays of one computation. Views, and what a loop leaves untouched, are their operand's.
struct Arrays {
  struct Array {
    int last_use = -1;
    BufferId buffer = -1;
    bool writable = false;
  };

  explicit Arrays(const Computation& computation) : of(computation.size()) {
    for (const Instruction* instruction : computation.instructions()) {
      const std::vector<int> inputs = Inputs(*instruction);
      std::vector<int>& own = of[instruction->id];
      if (instruction->opcode == kGetTupleElement) {
        own = {of[instruction->operands[0]->id][instruction->index()]};
      } else if (instruction->opcode == kReshape || instruction->opcode == kTuple) {
        own = inputs;
      } else {
        const std::vector<bool> ignored = instruction->opcode == kWhile
                                              ? FindIgnoredStarts(*instruction)
                                              : std::vector<bool>(inputs.size());
        for (size_t i = 0; i < inputs.size(); ++i) {
          if (!ignored[i]) all[inputs[i]].last_use = instruction->id;
        }
        for (size_t i = 0; i < std::max<size_t>(instruction->shape.elements.size(), 1); ++i) {
          const bool untouched = instruction->opcode == kWhile && i < inputs.size() &&
                                 IsLoopInvariant(*instruction, i);
          own.push_back(untouched ? inputs[i] : static_cast<int>(all.size()));
          if (!untouched) all.emplace_back();
        }
      }
    }
    for (int result : of[computation.root()->id]) {
      all[result].last_use = std::numeric_limits<int>::max();
    }
  }

  std::vector<int> Inputs(const Instruction& instruction) const {
    std::vector<int> inputs;
    inputs.reserve(instruction.operands.size());
    for (const Instruction* operand : instruction.operands) {
      if (operand->shape.is_array()) inputs.push_back(of[operand->id][0]);
    }
    return inputs;
  }

  Array& Result(const Instruction& instruction, size_t i = 0) { return all[of[instruction.id][i]]; }

  std::vector<Array> all;
  std::vector<std::vector<int>> of;  // By instruction id, then result.
};

class Assigner {
 public:
  Assigner(const Uniformity& uniformity, const InstructionSet& overlapped)
      : uniformity_(uniformity), overlapped_(overlapped) {}

  BufferAssignment Run(const Computation& entry, int64_t apart_bytes,
                       const std::vector<bool>& is_donor) {
    int32_t allocation = kFirstParameterAllocation;
    std::vector<Argument> arguments;
    std::vector<BufferId> donors;
    for (const Instruction* parameter : entry.parameters()) {
      const bool gives = is_donor[parameter->index()] && parameter->shape.byte_size() > 0;
      const bool shared = gives && uniformity_.IsShared(*parameter);
      arguments.push_back({FixedBuffer(*parameter, shared, allocation++, 0), gives});
      if (gives) donors.push_back(arguments.back().buffer);
    }
    for (const Instruction* result : entry.root()->operands) {
      out_.results.push_back(FixedBuffer(*result, uniformity_.IsShared(*result), allocation++, 0));
    }
    const auto first_own = static_cast<BufferId>(lifetimes_.size());
    std::vector<BufferId> sources = Assign(entry, arguments, out_.steps);
    const std::vector<BufferId> destinations = ChooseDestinations(sources, donors);
    Deliver(*entry.root(), std::move(sources), destinations, first_own, out_.steps);
    for (size_t i = 0; i < destinations.size(); ++i) {
      out_.buffers[out_.results[i]].slice = out_.buffers[destinations[i]].slice;
    }
    PlaceBuffers(apart_bytes);
    written_.insert(destinations.begin(), destinations.end());
    for (const BufferId donor : donors) {
      if (written_.contains(donor)) {
        out_.consumed_parameters.push_back(out_.buffers[donor].instruction->index());
      }
    }
    return std::move(out_);
  }

 private:
  struct Argument {
    BufferId buffer;
    bool writable = false;
  };

  struct Lifetime {
    int first = -1;  // Times count steps, through loops and branches.
    int last = -1;
    int batch = -1;  // The run of per-replica compute steps that touches it, if it is just one.
    bool fixed = false;
    BufferId merged_into = -1;
  };

  BufferId NewBuffer(const Instruction& instruction, const Shape& shape, bool shared) {
    out_.buffers.push_back({&instruction, shape, shared, {.size = shape.byte_size()}});
    lifetimes_.emplace_back();
    return static_cast<BufferId>(lifetimes_.size()) - 1;
  }

  BufferId FixedBuffer(const Instruction& instruction, bool shared, int32_t allocation,
                       int64_t offset) {
    const BufferId buffer = NewBuffer(instruction, instruction.shape, shared);
    out_.buffers[buffer].slice.allocation = allocation;
    out_.buffers[buffer].slice.offset = offset;
    lifetimes_[buffer].fixed = true;
    return buffer;
  }

  // If an overlapped collective is still writing `result`, its operand lives until `time`.
  void EndOverlap(BufferId result, int time) {
    if (const auto entry = operand_in_flight_.extract(result)) {
      int& last = lifetimes_[entry.mapped()].last;
      last = std::max(last, time);
    }
  }

  void Touch(BufferId buffer) {
    EndOverlap(buffer, time_ - 1);
    Lifetime& lifetime = lifetimes_[buffer];
    if (lifetime.first < 0) lifetime = {.first = time_, .batch = batch_, .fixed = lifetime.fixed};
    lifetime.last = time_;
    if (lifetime.batch != batch_) lifetime.batch = -1;
  }

  // Moves time on by one step that touches these buffers.
  void Advance(absl::Span<const BufferId> operands, absl::Span<const BufferId> results,
               bool per_replica_compute) {
    ++time_;
    if (!per_replica_compute) ++batch_;
    for (const auto& buffers : {operands, results}) {
      for (BufferId buffer : buffers) {
        Touch(buffer);
        if (!per_replica_compute) lifetimes_[buffer].batch = -1;
      }
    }
    if (!per_replica_compute) ++batch_;
  }

  void Append(Step step, Steps& steps) {
    const bool computes = step.is_copy || step.instruction->opcode == kFusion;
    step.once = !step.results.empty() && out_.buffers[step.results[0]].shared;
    Advance(step.operands, step.results, computes && !step.once);
    if (!step.is_copy && IsKernel(*step.instruction)) kernel_at_[time_] = step;
    if (!step.is_copy && overlapped_.contains(step.instruction)) {
      operand_in_flight_[step.results[0]] = step.operands[0];
    }
    steps.push_back(std::move(step));
  }

  void Copy(const Instruction& reason, BufferId from, BufferId to, Steps& steps) {
    if (out_.buffers[from].slice.size == 0) return;
    Append({.instruction = &reason, .is_copy = true, .operands = {from}, .results = {to}}, steps);
  }

  // Returns the buffers that hold the computation's results.
  std::vector<BufferId> Assign(const Computation& computation, absl::Span<const Argument> arguments,
                               Steps& steps) {
    ++batch_;
    Arrays arrays(computation);
    const std::vector<Instructions> users = computation.Users();
    for (const Instruction* instruction : computation.instructions()) {
      if (instruction->opcode == kParameter) {
        arrays.Result(*instruction).buffer = arguments[instruction->index()].buffer;
        arrays.Result(*instruction).writable = arguments[instruction->index()].writable;
      } else {
        AssignInstruction(*instruction, users[instruction->id], arrays, steps);
      }
    }
    for (const Instruction* instruction : computation.instructions()) {
      if (overlapped_.contains(instruction)) EndOverlap(arrays.Result(*instruction).buffer, time_);
    }
    return BuffersOf(arrays.of[computation.root()->id], arrays);
  }

  static std::vector<BufferId> BuffersOf(const std::vector<int>& ids, const Arrays& arrays) {
    std::vector<BufferId> buffers;
    buffers.reserve(ids.size());
    for (int id : ids) buffers.push_back(arrays.all[id].buffer);
    return buffers;
  }

  void AssignInstruction(const Instruction& instruction, const Instructions& users, Arrays& arrays,
                         Steps& steps) {
    switch (instruction.opcode) {
      case kConstant:
        out_.constants.resize(RoundUp(std::ssize(out_.constants), kBufferAlignment));
        arrays.Result(instruction).buffer =
            FixedBuffer(instruction, true, kConstantsAllocation, std::ssize(out_.constants));
        out_.constants += instruction.literal().bytes();
        return;
      case kReplicaId:
      case kPartitionId:
        arrays.Result(instruction).buffer = FixedBuffer(instruction, false, kIdsAllocation,
                                                        instruction.opcode == kReplicaId ? 0 : 4);
        return;
      case kWhile:
        return AssignWhile(instruction, arrays, steps);
      case kConditional:
        return AssignConditional(instruction, arrays, steps);
      case kSend:
        return Append({.instruction = &instruction,
                       .operands = BuffersOf(arrays.Inputs(instruction), arrays)},
                      steps);
      default:
        if (instruction.opcode == kFusion || instruction.opcode == kRecvDone ||
            instruction.opcode == kCustomCall || IsCollective(instruction.opcode)) {
          AssignOperation(instruction, users, arrays, steps);
        }
    }
  }

  // Gives the `result`th array of `instruction` a buffer that starts out as its `operand`th input:
  // that input's own if nothing else needs it, otherwise a copy.
  BufferId Overwrite(const Instruction& instruction, size_t operand, size_t result, bool also_read,
                     Arrays& arrays, Steps& steps) {
    const Arrays::Array input = arrays.Result(*instruction.operands[operand]);
    const bool shared = uniformity_.IsShared(instruction, static_cast<int64_t>(result));
    BufferId buffer = input.buffer;
    if (!input.writable || input.last_use != instruction.id || also_read ||
        out_.buffers[buffer].shared != shared) {
      buffer = NewBuffer(instruction, instruction.operand_shape(operand), shared);
      Copy(instruction, input.buffer, buffer, steps);
    }
    written_.insert(buffer);
    arrays.Result(instruction, result).buffer = buffer;
    arrays.Result(instruction, result).writable = true;
    return buffer;
  }

  BufferId NewResult(const Instruction& instruction, size_t result, bool shared, Arrays& arrays) {
    const Shape& shape =
        instruction.shape.is_tuple() ? instruction.shape.elements[result] : instruction.shape;
    Arrays::Array& array = arrays.Result(instruction, result);
    array.writable = true;
    return array.buffer = NewBuffer(instruction, shape, shared);
  }

  // Filling each replica's array is quicker than filling one and copying it to them.
  bool FillsPerReplicaArray(const Instruction& fusion, const Instructions& users) const {
    if (!fusion.operands.empty() || users.size() != 1) return false;
    const Instruction& user = *users[0];
    const int64_t slot = std::ranges::find(user.operands, &fusion) - user.operands.begin();
    const bool overwritten =
        user.opcode == kWhile
            ? !IsLoopInvariant(user, slot)
            : IsKernel(user) && std::cmp_less(slot, InPlaceOperandCount(*user.callees[0]->root()));
    return overwritten && !uniformity_.IsShared(user, slot);
  }

  void AssignOperation(const Instruction& instruction, const Instructions& users, Arrays& arrays,
                       Steps& steps) {
    const bool is_fill = IsKernel(instruction) && instruction.operands.empty();
    if (is_fill && instruction.shape.is_array() && arrays.Result(instruction).last_use < 0) return;
    const std::vector<int> inputs = arrays.Inputs(instruction);
    Step step{.instruction = &instruction, .operands = BuffersOf(inputs, arrays)};
    const Instruction* root = IsKernel(instruction) ? instruction.callees[0]->root() : nullptr;
    const size_t in_place = root ? InPlaceOperandCount(*root) : 0;
    const bool shared =
        uniformity_.IsShared(instruction) && !FillsPerReplicaArray(instruction, users);
    const size_t result_count = instruction.shape.Leaves().size();
    for (size_t i = 0; i < result_count; ++i) {
      if (i < in_place || instruction.opcode == kRaggedAllToAll) {
        const size_t operand = root ? i : 1;
        const bool also_read =
            std::ranges::count(inputs, inputs[operand]) > 1 && !(root && WritesOneElement(*root));
        step.operands[operand] = Overwrite(instruction, operand, i, also_read, arrays, steps);
        step.results.push_back(step.operands[operand]);
      } else {
        step.results.push_back(NewResult(instruction, i, shared, arrays));
      }
    }
    if (const int64_t bytes = root ? KernelShape(*instruction.callees[0]).workspace_bytes() : 0) {
      step.results.push_back(
          NewBuffer(instruction, Shape::Array(ElementType::kU8, {bytes}), shared));
    }
    Append(std::move(step), steps);
  }

  void AssignWhile(const Instruction& loop, Arrays& arrays, Steps& steps) {
    const std::vector<int> inputs = arrays.Inputs(loop);
    absl::flat_hash_map<int, int> mentions;
    const std::vector<bool> ignored = FindIgnoredStarts(loop);
    for (size_t i = 0; i < inputs.size(); ++i) mentions[inputs[i]] += ignored[i] ? 0 : 1;
    std::vector<BufferId> state;
    Step step{.instruction = &loop, .bodies = {{}, {}}};
    std::vector<Argument> read_only;
    std::vector<Argument> arguments;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool invariant = IsLoopInvariant(loop, i);
      const bool shared = uniformity_.IsShared(loop, static_cast<int64_t>(i));
      state.push_back(invariant    ? arrays.all[inputs[i]].buffer
                      : ignored[i] ? NewResult(loop, i, shared, arrays)
                                   : Overwrite(loop, i, i, mentions[inputs[i]] > 1, arrays, steps));
      read_only.push_back({state.back()});
      arguments.push_back({state.back(), !invariant});
      if (invariant) continue;
      step.state.push_back(state.back());
      if (arrays.Result(loop, i).last_use >= 0) step.results.push_back(state.back());
    }
    Advance(state, {}, false);
    step.operands = Assign(*loop.callees[0], read_only, step.bodies[0]);
    Advance(step.operands, {}, false);
    AssignInto(*loop.callees[1], arguments, state, step.bodies[1]);
    Advance(state, {}, false);
    steps.push_back(std::move(step));
  }

  // A result that a branch makes by updating an operand takes that operand's buffer, if nothing
  // else needs it.
  void AssignConditional(const Instruction& conditional, Arrays& arrays, Steps& steps) {
    const std::vector<int> ids = arrays.Inputs(conditional);
    const std::vector<BufferId> inputs = BuffersOf(ids, arrays);
    absl::flat_hash_set<int> unavailable = {ids[0]};
    auto next = ids.begin() + 1;
    for (const Computation* branch : conditional.callees) {
      absl::flat_hash_set<int> passed;
      for (const auto end = next + std::ssize(branch->parameters()); next != end; ++next) {
        if (!passed.insert(*next).second) unavailable.insert(*next);
      }
    }
    std::vector<BufferId> results(conditional.shape.elements.size());
    absl::flat_hash_set<BufferId> taken;
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      const bool shared = uniformity_.IsShared(conditional, i);
      const Instruction* operand = UpdatedOperand(conditional, i);
      const int id = operand ? arrays.of[operand->id][0] : ids[0];
      const Arrays::Array input = arrays.all[id];
      if (input.writable && input.last_use == conditional.id &&
          out_.buffers[input.buffer].shared == shared && unavailable.insert(id).second) {
        arrays.Result(conditional, i).buffer = results[i] = input.buffer;
        arrays.Result(conditional, i).writable = true;
        taken.insert(input.buffer);
        written_.insert(input.buffer);
      } else {
        results[i] = NewResult(conditional, i, shared, arrays);
      }
    }

    Step step{.instruction = &conditional, .operands = {inputs[0]}};
    Advance(inputs, results, false);
    auto input = inputs.begin() + 1;
    for (const Computation* branch : conditional.callees) {
      std::vector<Argument> arguments;
      for (; arguments.size() < branch->parameters().size(); ++input) {
        arguments.push_back({*input, taken.contains(*input)});
      }
      AssignInto(*branch, arguments, results, step.bodies.emplace_back());
    }
    Advance(inputs, results, false);
    steps.push_back(std::move(step));
  }

  void AssignInto(const Computation& computation, absl::Span<const Argument> arguments,
                  const std::vector<BufferId>& destinations, Steps& steps) {
    const auto first_own = static_cast<BufferId>(lifetimes_.size());
    Deliver(*computation.root(), Assign(computation, arguments, steps), destinations, first_own,
            steps);
  }

  // Brings each source to its destination. Those from `first_own` on may be born there instead.
  void Deliver(const Instruction& root, std::vector<BufferId> sources,
               const std::vector<BufferId>& destinations, BufferId first_own, Steps& steps) {
    const absl::flat_hash_set<BufferId> holds_result(sources.begin(), sources.end());
    absl::flat_hash_set<BufferId> overwritten;
    for (size_t i = 0; i < destinations.size(); ++i) {
      const BufferId destination = destinations[i];
      if (sources[i] >= first_own && !holds_result.contains(destination) &&
          CanMerge(sources[i], destination)) {
        lifetimes_[sources[i]].merged_into = destination;
      } else if (sources[i] != destination) {
        overwritten.insert(destination);
      }
    }
    // The copies happen as if at once, so a source that another overwrites is set aside first.
    for (size_t i = 0; i < destinations.size(); ++i) {
      if (!overwritten.contains(sources[i]) || !overwritten.contains(destinations[i])) continue;
      const Buffer source = out_.buffers[sources[i]];
      const BufferId aside = NewBuffer(root, source.shape, out_.buffers[destinations[i]].shared);
      Copy(root, std::exchange(sources[i], aside), aside, steps);
    }
    for (size_t i = 0; i < destinations.size(); ++i) {
      if (overwritten.contains(destinations[i])) Copy(root, sources[i], destinations[i], steps);
    }
  }

  // For each of the entry's results, its own buffer or a donor. Best is the donor that it already
  // lies in, then one that its kernel reads, which is in the cache, then any that is dead by then.
  std::vector<BufferId> ChooseDestinations(const std::vector<BufferId>& sources,
                                           const std::vector<BufferId>& donors) const {
    std::vector<BufferId> destinations = out_.results;
    absl::flat_hash_set<BufferId> free(donors.begin(), donors.end());
    absl::flat_hash_set<BufferId> placed;
    const auto kind = [&](BufferId id) {
      return std::pair(out_.buffers[id].slice.size, out_.buffers[id].shared);
    };
    const auto offer = [&](size_t i, BufferId donor) {
      const bool fits = free.contains(donor) && !placed.contains(sources[i]) &&
                        kind(donor) == kind(out_.results[i]) &&
                        (sources[i] == donor || CanMerge(sources[i], donor));
      if (!fits) return false;
      destinations[i] = donor;
      free.erase(donor);
      return placed.insert(sources[i]).second;
    };
    for (size_t i = 0; i < sources.size(); ++i) offer(i, sources[i]);
    for (const BufferId source : sources) free.erase(source);
    for (size_t i = 0; i < sources.size() && !free.empty(); ++i) {
      const auto kernel = kernel_at_.find(lifetimes_[sources[i]].first);
      if (kernel == kernel_at_.end()) continue;
      for (const BufferId operand : kernel->second.operands) offer(i, operand);
    }
    // For each kind, by the time of their last use.
    absl::flat_hash_map<std::pair<int64_t, bool>, std::set<std::pair<int, BufferId>>> dead;
    for (const BufferId donor : free) dead[kind(donor)].emplace(lifetimes_[donor].last, donor);
    for (size_t i = 0; i < sources.size() && !free.empty(); ++i) {
      auto& candidates = dead[kind(out_.results[i])];
      auto latest = candidates.lower_bound({lifetimes_[sources[i]].first, 0});
      if (latest == candidates.begin()) continue;
      --latest;
      if (offer(i, latest->second)) candidates.erase(latest);
    }
    return destinations;
  }

  // Whether `source` can live in `destination` from its birth on.
  bool CanMerge(BufferId source, BufferId destination) const {
    const Lifetime& born = lifetimes_[source];
    const int free_after = lifetimes_[destination].last;
    if (born.fixed || born.merged_into >= 0 || born.first < free_after ||
        out_.buffers[source].shared != out_.buffers[destination].shared) {
      return false;
    }
    if (born.first > free_after) return true;
    // The step that writes the one last reads the other. A kernel that goes element by element can.
    const auto kernel = kernel_at_.find(born.first);
    if (kernel == kernel_at_.end()) return false;
    const Step& step = kernel->second;
    const Computation& fusion = *step.instruction->callees[0];
    const KernelShape shape(fusion);
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Instruction& parameter = *fusion.parameters()[i];
      if (step.operands[i] == destination &&
          (!shape.IsAligned(parameter) ||
           parameter.shape.element_count() != out_.buffers[source].shape.element_count())) {
        return false;
      }
    }
    return std::ranges::count(step.results, destination) == 0;
  }

  void PlaceBuffers(int64_t apart_bytes) {
    const auto place = [&](int32_t allocation) {
      std::vector<BufferId> ids;
      std::vector<ArenaBlock> blocks;
      for (BufferId id = 0; id < std::ssize(lifetimes_); ++id) {
        const Lifetime& lifetime = lifetimes_[id];
        const int32_t wanted = out_.buffers[id].shared ? kSharedAllocation
                               : lifetime.batch >= 0   ? kScratchAllocation
                                                       : kTempAllocation;
        if (lifetime.fixed || lifetime.merged_into >= 0 || wanted != allocation) continue;
        ids.push_back(id);
        blocks.push_back({out_.buffers[id].slice.size, lifetime.first, lifetime.last});
      }
      const int64_t bytes = LayOutArena(blocks, apart_bytes);
      for (size_t i = 0; i < ids.size(); ++i) {
        out_.buffers[ids[i]].slice = {allocation, blocks[i].offset, blocks[i].size};
      }
      return bytes;
    };
    out_.temp_bytes = place(kTempAllocation);
    out_.shared_bytes = place(kSharedAllocation);
    out_.scratch_bytes = place(kScratchAllocation);
    // A buffer only merges into an older one.
    for (size_t id = 0; id < lifetimes_.size(); ++id) {
      const BufferId target = lifetimes_[id].merged_into;
      if (target >= 0) out_.buffers[id].slice = out_.buffers[target].slice;
    }
  }

  const Uniformity& uniformity_;
  const InstructionSet& overlapped_;
  BufferAssignment out_;
  std::vector<Lifetime> lifetimes_;                            // By buffer id.
  absl::flat_hash_map<int, Step> kernel_at_;                   // By time.
  absl::flat_hash_map<BufferId, BufferId> operand_in_flight_;  // By a collective's result.
  absl::flat_hash_set<BufferId> written_;  // Includes all that are updated in place.
  int time_ = 0;
  int batch_ = 0;
};

}  // namespace

BufferAssignment AssignBuffers(const Module& module, const Uniformity& uniformity,
                               const InstructionSet& overlapped, int64_t apart_bytes,
                               const std::vector<bool>& donors) {
  return Assigner(uniformity, overlapped).Run(*module.entry, apart_bytes, donors);
}

}  // namespace thunkrt
