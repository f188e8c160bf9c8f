// Planning has two steps. Going backward, an instruction is inlined into its users' kernel if that
// computes no element twice. Going forward, a kernel then merges with the kernels that it reads, if
// it only needs their values where they have just been computed: that gives softmax, the norms and
// an optimiser's several updates one pass over memory each.
// For a GPU, the plan is then made again with what recompute.h finds.
#include "passes/fusion_plan.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/kernel_shape.h"
#include "passes/patterns.h"
#include "passes/recompute.h"
#include "passes/schedule.h"

namespace thunkrt {
namespace {

using enum Opcode;

// A kernel's weight counts its instructions and their operands. The limit bounds the emitter's
// recursion and LLVM's time, and keeps a launch within CUDA's 4096 bytes of parameters.
constexpr int kMaxKernelWeight = 480;
// On the host, where a cut would send many large arrays through memory. That only shows beside
// cheap arithmetic, and LLVM is slow on long runs of math functions.
constexpr int kMaxLargeKernelWeight = 1920;
constexpr int kMaxLargeKernelCost = 800;  // In ElementCost's units.
constexpr int64_t kMinLargeKernelElements = 1 << 14;
// Of an expression that is repeated in each kernel that wants it.
constexpr int kMaxFreeWeight = 24;
// A shared value larger than this is worth computing once, apart from its per-replica users.
constexpr int64_t kMaxRepeatedSharedElements = 16;

// Each of the reductions that share a pass holds registers.
constexpr size_t kMaxSiblings = 6;
// For the operands of a scatter on the host.
constexpr int kMaxScalarCost = 9;
constexpr int64_t kMinStoredScalars = 1 << 15;

bool IsScalarConstant(const Instruction& instruction) {
  return instruction.opcode == kConstant && instruction.shape.element_count() == 1;
}

bool IsComputed(const Instruction& instruction) {
  switch (instruction.opcode) {
    case kAfterAll:
    case kFusion:
    case kGetTupleElement:
    case kParameter:
    case kPartitionId:
    case kReplicaId:
    case kTuple:
      return false;
    case kConstant:
      return IsScalarConstant(instruction);
    default:
      return !IsControlFlow(instruction) && !HasEffects(instruction);
  }
}

bool HasLoops(const Instruction& instruction, Platform platform) {
  if (platform == Platform::kHost && IsShortReduce(instruction)) return false;
  return instruction.opcode == kReduce || instruction.opcode == kReduceWindow ||
         instruction.opcode == kConvolution;
}

const Instruction* UnderReshapes(const Instruction* instruction) {
  while (instruction->opcode == kReshape) instruction = instruction->operands[0];
  return instruction;
}

// How many elements of an operand are evaluated for each element of `instruction`.
double ReadsPerElement(const Instruction& instruction, const Instruction& operand) {
  const auto ratio = static_cast<double>(operand.shape.element_count()) /
                     static_cast<double>(Product(ResultDims(instruction)));
  switch (instruction.opcode) {
    case kConcatenate:
    case kDynamicUpdateSlice:
    case kPad:
    case kReduce:
    case kScatter:
      return ratio;
    case kReduceWindow: {
      double size = 1;
      for (const WindowDim& dim : instruction.attr<Window>()) size *= static_cast<double>(dim.size);
      return AsScan(instruction) ? 1 : size;
    }
    case kConvolution:
    case kSort:
      return 2 * std::max(ratio, 1.0);
    default:
      return 1;
  }
}

// How an instruction's users want it.
struct Demand {
  int kernel = -1;         // The one that would compute it, or -1 for none.
  uint64_t route = 0;      // A hash of the steps that changed the index on the way from the root.
  double evaluations = 0;  // Of its elements, in that kernel.
  bool conflict = false;   // Wanted by several kernels, or at several indices.
  bool needs_buffer = false;

  void Add(const Demand& other) {
    conflict |= other.conflict || (kernel >= 0 && (kernel != other.kernel || route != other.route));
    kernel = other.kernel;
    route = other.route;
    evaluations = std::max(evaluations, other.evaluations);
  }
};

struct Kernel : PlannedKernel {
  int weight = 0;
  int cost = 0;
  int64_t elements = 0;  // Of the largest result, or of the rows.
  std::optional<Rows> rows;
  bool has_column_loops = false;
  int tiled_transposes = 0;
  bool stands_alone = false;
  bool shared = false;
  int merged_into = -1;
};

class Planner {
 public:
  Planner(const Computation& computation, const Uniformity& uniformity, Platform platform,
          bool optimize, std::vector<int> free_weight)
      : computation_(computation),
        uniformity_(uniformity),
        platform_(platform),
        optimize_(optimize),
        free_weight_(std::move(free_weight)),
        generated_(computation.size()),
        demands_(computation.size()),
        inlined_(computation.size()),
        kernel_of_root_(computation.size(), -1),
        levels_(computation.size()),
        inputs_(computation.size()) {}

  std::vector<PlannedKernel> Plan() {
    const Instructions& instructions = computation_.instructions();
    for (const Instruction* instruction : instructions) FindFree(*instruction);
    demands_[computation_.root()->id].needs_buffer = true;
    for (int id = computation_.size() - 1; id >= 0; --id) Place(instructions[id]);
    for (Instruction* instruction : instructions) AssignLevel(instruction);

    std::vector<PlannedKernel> planned;
    for (Kernel& kernel : kernels_) {
      if (kernel.merged_into >= 0) continue;
      SortUnique(kernel.roots);
      SortUnique(kernel.members);
      planned.push_back(
          {std::move(kernel.roots), std::move(kernel.members), kernel.buffered_operands});
    }
    return planned;
  }

  // After Plan().
  std::vector<int> FindRecomputed() const {
    std::vector<bool> stored(computation_.size());
    for (const Instruction* instruction : computation_.instructions()) {
      const int kernel = KernelOf(*instruction);
      if (!IsComputed(*instruction) || demands_[instruction->id].needs_buffer) {
        stored[instruction->id] = !IsFree(*instruction);
      }
      if (kernel < 0) continue;
      for (const Instruction* input : inputs_[instruction->id]) {
        if (KernelOf(*input) != kernel) stored[input->id] = true;
      }
    }
    return RecomputedWeights(computation_, free_weight_, stored, [&](const Instruction& array) {
      const Demand& demand = demands_[array.id];
      return !demand.needs_buffer && !IsRepeated(array, demand);
    });
  }

 private:
  static bool IsRepeated(const Instruction& instruction, const Demand& demand) {
    const int64_t elements = instruction.shape.element_count();
    return elements > 1 && demand.evaluations > 1.001 * static_cast<double>(elements);
  }

  static void SortUnique(Instructions& instructions) {
    std::ranges::sort(instructions, {}, &Instruction::id);
    instructions.erase(std::ranges::unique(instructions).begin(), instructions.end());
  }

  bool IsFree(const Instruction& instruction) const { return free_weight_[instruction.id] > 0; }

  int Weight(const Instruction& instruction) const {
    int weight = 1;
    for (const Instruction* operand : instruction.operands) {
      weight += std::max(free_weight_[operand->id], 1);
    }
    return weight;
  }

  int MaxWeight(const Kernel& kernel) const {
    const bool is_large = platform_ == Platform::kHost &&
                          kernel.elements >= kMinLargeKernelElements &&
                          kernel.cost <= kMaxLargeKernelCost;
    return is_large ? kMaxLargeKernelWeight : kMaxKernelWeight;
  }

  // Free instructions are cheaper to repeat than to store: those that only change the index, and
  // simple arithmetic on scalars or on what is generated from scalars and iotas.
  void FindFree(const Instruction& instruction) {
    if (!IsComputed(instruction) || IsFree(instruction)) return;
    const Opcode opcode = instruction.opcode;
    const bool generated =
        std::ranges::all_of(instruction.operands, [&](const Instruction* operand) {
          return generated_[operand->id] || operand->shape.element_count() == 1;
        });
    bool free = opcode == kConstant || opcode == kBroadcast || opcode == kReshape;
    if (optimize_) {
      const bool keeps_last_dim =
          opcode == kTranspose && instruction.dimensions().back() == instruction.shape.rank() - 1;
      // The host picks a column of a narrow array out of whole vectors.
      const bool splits_columns = platform_ == Platform::kHost && opcode == kTranspose &&
                                  instruction.operand_shape(0).dims.back() <= 4 &&
                                  !IsTiledTranspose(instruction, platform_);
      free |= opcode == kIota || opcode == kSlice || opcode == kReverse || keeps_last_dim ||
              splits_columns ||
              (IsElementwise(opcode) && generated && ElementCost(instruction) <= 4);
    }
    if (!free || Weight(instruction) > kMaxFreeWeight) return;
    free_weight_[instruction.id] = Weight(instruction);
    generated_[instruction.id] = generated;
  }

  bool CanInline(const Instruction& instruction, const Demand& demand) const {
    if (demand.needs_buffer || demand.conflict || demand.kernel < 0 ||
        HasLoops(instruction, platform_) || StandsAlone(instruction, platform_) ||
        IsTiledTranspose(instruction, platform_)) {
      return false;
    }
    const Kernel& kernel = kernels_[demand.kernel];
    if (!optimize_) {
      return instruction.opcode == kMultiply && kernel.roots[0]->opcode == kReduce &&
             kernel.roots[0]->operands[0] == &instruction;
    }
    const int64_t elements = instruction.shape.element_count();
    const bool loses_sharing = uniformity_.IsShared(instruction) && !kernel.shared &&
                               elements > kMaxRepeatedSharedElements;
    return !IsRepeated(instruction, demand) && !loses_sharing &&
           kernel.weight + Weight(instruction) <= MaxWeight(kernel);
  }

  void Place(Instruction* instruction) {
    const Demand demand = demands_[instruction->id];
    const auto buffer_operands = [&] {
      for (const Instruction* operand : instruction->operands) {
        demands_[operand->id].needs_buffer = true;
      }
    };
    if (!IsComputed(*instruction)) return buffer_operands();
    if (IsFree(*instruction)) {
      if (demand.kernel >= 0) PassDemand(*instruction, demand, 0);
      if (!demand.needs_buffer) return;
    } else if (CanInline(*instruction, demand)) {
      inlined_[instruction->id] = true;
      kernels_[demand.kernel].weight += Weight(*instruction);
      kernels_[demand.kernel].cost += ElementCost(*instruction);
      return PassDemand(*instruction, demand, 0);
    }
    // In memory, a reshape is its operand, and a constant is part of the program.
    if (instruction->opcode == kReshape || instruction->opcode == kConstant) {
      return buffer_operands();
    }
    StartKernel(instruction);
  }

  void StartKernel(Instruction* root) {
    kernel_of_root_[root->id] = static_cast<int>(kernels_.size());
    Kernel& kernel = kernels_.emplace_back();
    kernel.roots = {root};
    kernel.weight = Weight(*root);
    kernel.cost = ElementCost(*root);
    kernel.buffered_operands =
        MayReadWhatItWrites(*root) ? root->operands.size() : InPlaceOperandCount(*root);
    kernel.rows = ReducedRows(*root);
    kernel.elements = Product(kernel.rows ? root->operand_shape(0).dims : ResultDims(*root));
    kernel.has_column_loops = HasLoops(*root, platform_) && !kernel.rows;
    kernel.tiled_transposes = IsTiledTranspose(*root, platform_) ? 1 : 0;
    kernel.stands_alone = StandsAlone(*root, platform_) || !optimize_;
    kernel.shared = uniformity_.IsShared(*root);
    for (size_t i = 0; i < kernel.buffered_operands; ++i) {
      demands_[root->operands[i]->id].needs_buffer = true;
    }
    if (root->opcode == kScatter && platform_ == Platform::kHost) StoreCostlyScalars(*root);
    PassDemand(*root,
               {.kernel = kernel_of_root_[root->id],
                .evaluations = static_cast<double>(Product(ResultDims(*root)))},
               kernel.buffered_operands);
  }

  // The host's scatter computes its starts, and updates without a window, one by one on one thread.
  // What takes many steps is better computed ahead, in vectors.
  void StoreCostlyScalars(const Instruction& scatter) {
    const size_t starts = scatter.operands.size() / 2;
    const bool has_windows = Product(ScatterWindow(scatter)) > 1;
    for (size_t i = starts; i < (has_windows ? starts + 1 : scatter.operands.size()); ++i) {
      const Instruction* value = UnderReshapes(scatter.operands[i]);
      const int64_t elements = value->shape.element_count();
      if (elements < kMinStoredScalars) continue;
      int cost = 0;
      absl::flat_hash_set<const Instruction*> seen;
      for (std::vector pending = {value}; !pending.empty() && cost <= kMaxScalarCost;) {
        const Instruction& next = *UnderReshapes(pending.back());
        pending.pop_back();
        if (!(IsElementwise(next.opcode) || next.opcode == kConcatenate) ||
            !seen.insert(&next).second) {
          continue;
        }
        cost += ElementCost(next);
        pending.insert(pending.end(), next.operands.begin(), next.operands.end());
      }
      if (cost > kMaxScalarCost) demands_[value->id].needs_buffer = true;
    }
  }

  void PassDemand(const Instruction& instruction, const Demand& demand, size_t first_operand) {
    const bool same_index = KeepsPosition(instruction, std::nullopt);
    for (size_t i = first_operand; i < instruction.operands.size(); ++i) {
      const Instruction& operand = *instruction.operands[i];
      Demand passed = demand;
      passed.evaluations *= ReadsPerElement(instruction, operand);
      if (!same_index) passed.route = absl::HashOf(demand.route, instruction.id, i);
      if (operand.shape.element_count() == 1) passed.route = 0;
      demands_[operand.id].Add(passed);
    }
  }

  // An update in place must not compute its new values from the array that it is overwriting.
  bool MayReadWhatItWrites(const Instruction& root) const {
    const size_t bases = InPlaceOperandCount(root);
    if (bases == 0 || WritesOneElement(root)) return false;
    absl::flat_hash_set<const Instruction*> written;
    for (size_t i = 0; i < bases; ++i) written.insert(UnderReshapes(root.operands[i]));
    absl::flat_hash_set<const Instruction*> seen;
    Instructions pending(root.operands.data() + bases, root.operands.data() + root.operands.size());
    while (!pending.empty() && seen.size() < kMaxKernelWeight) {
      const Instruction* next = pending.back();
      pending.pop_back();
      if (written.contains(next) && next->opcode != kBroadcast) return true;
      if (IsComputed(*next) && !HasLoops(*next, platform_) && !StandsAlone(*next, platform_) &&
          !IsTiledTranspose(*next, platform_) && seen.insert(next).second) {
        pending.insert(pending.end(), next->operands.begin(), next->operands.end());
      }
    }
    return !pending.empty();
  }

  int KernelOf(const Instruction& root) const {
    int kernel = kernel_of_root_[root.id];
    while (kernel >= 0 && kernels_[kernel].merged_into >= 0) kernel = kernels_[kernel].merged_into;
    return kernel;
  }

  // Fills the kernel's members, and returns what it reads from memory.
  Instructions CollectMembers(Kernel& kernel) const {
    Instruction* root = kernel.roots[0];
    const auto buffered = root->operands.begin() + static_cast<int64_t>(kernel.buffered_operands);
    Instructions inputs(root->operands.begin(), buffered);
    Instructions pending(buffered, root->operands.end());
    absl::flat_hash_set<const Instruction*> seen;
    kernel.members = {root};
    while (!pending.empty()) {
      Instruction* next = pending.back();
      pending.pop_back();
      if (!seen.insert(next).second) continue;
      if (IsFree(*next) || inlined_[next->id]) {
        kernel.members.push_back(next);
        pending.insert(pending.end(), next->operands.begin(), next->operands.end());
      } else {
        inputs.push_back(next);
      }
    }
    SortUnique(kernel.members);
    return inputs;
  }

  // Kernels of one level are independent, so a kernel can join all its latest producers without
  // making a cycle. Nothing merges across a barrier.
  void AssignLevel(Instruction* instruction) {
    const int id = kernel_of_root_[instruction->id];
    const Instructions& inputs = inputs_[instruction->id] =
        id >= 0 ? CollectMembers(kernels_[id]) : instruction->operands;
    int64_t latest = floor_;
    for (const Instruction* input : inputs) latest = std::max(latest, levels_[input->id]);
    const bool is_alias = id < 0 && instruction->opcode != kFusion;
    int64_t& level = levels_[instruction->id];
    level = is_alias || (latest > floor_ && id >= 0 && TryMerge(id, inputs, latest)) ? latest
                                                                                     : latest + 1;
    if (id >= 0 && platform_ == Platform::kCuda && instruction->opcode == kReduce) {
      JoinSibling(*instruction, inputs);
    }
    if (IsBarrier(*instruction) || instruction->opcode == kSend) level = floor_ = highest_ + 1;
    highest_ = std::max(highest_, level);
  }

  bool TryMerge(int id, const Instructions& inputs, int64_t latest) {
    std::vector<int> parts = {id};
    absl::flat_hash_set<const Instruction*> dependent;
    for (const Instruction* input : inputs) {
      if (levels_[input->id] < latest) continue;
      const int producer = KernelOf(*input);
      if (producer < 0) return false;
      if (std::ranges::count(parts, producer) == 0) parts.push_back(producer);
      dependent.insert(input);
    }
    return Merge(parts, dependent);
  }

  // Reductions that read one array in the same way need read it only once. A kernel may wait for a
  // later level, since it depends on nothing there.
  void JoinSibling(const Instruction& reduce, const Instructions& inputs) {
    const int id = KernelOf(reduce);
    if (kernels_[id].roots.size() > 1) return;
    for (const Instruction* input : inputs) {
      if (input->shape.element_count() != reduce.operand_shape(0).element_count()) continue;
      for (const Instruction* sibling : reductions_of_[input]) {
        const int other = KernelOf(*sibling);
        if (other != id && levels_[sibling->id] >= levels_[reduce.id] &&
            kernels_[other].roots.size() < kMaxSiblings &&
            sibling->operands[0]->dims() == reduce.operands[0]->dims() &&
            sibling->dimensions() == reduce.dimensions() && Merge({id, other}, {})) {
          levels_[reduce.id] = levels_[sibling->id];
          return;
        }
      }
      reductions_of_[input].push_back(&reduce);
    }
  }

  // Into the first of `parts`, which reads `dependent` of the others.
  bool Merge(const std::vector<int>& parts,
             const absl::flat_hash_set<const Instruction*>& dependent) {
    const int id = parts[0];
    Kernel merged;
    merged.shared = kernels_[id].shared;
    for (int part : parts) {
      const Kernel& kernel = kernels_[part];
      if (kernel.stands_alone || kernel.shared != merged.shared) return false;
      if (kernel.rows && merged.rows && kernel.rows != merged.rows) return false;
      if (kernel.rows) merged.rows = kernel.rows;
      merged.elements = std::max(merged.elements, kernel.elements);
      merged.weight += kernel.weight + 1;
      merged.cost += kernel.cost;
      merged.has_column_loops |= kernel.has_column_loops;
      merged.tiled_transposes += kernel.tiled_transposes;
    }
    if (merged.weight > MaxWeight(merged) || !FitsDomain(parts, merged) ||
        !StaysAligned(kernels_[id].members, dependent, merged.rows)) {
      return false;
    }
    for (int part : parts) {
      Kernel& kernel = kernels_[part];
      merged.roots.insert(merged.roots.end(), kernel.roots.begin(), kernel.roots.end());
      merged.members.insert(merged.members.end(), kernel.members.begin(), kernel.members.end());
      kernel = {};
      kernel.merged_into = id;
    }
    kernels_[id] = std::move(merged);
    return true;
  }

  bool FitsDomain(const std::vector<int>& parts, const Kernel& merged) const {
    if (merged.tiled_transposes > (merged.rows || merged.has_column_loops ? 0 : 1)) return false;
    if (merged.rows &&
        (merged.has_column_loops || merged.elements != merged.rows->count * merged.rows->length)) {
      return false;
    }
    return std::ranges::all_of(parts, [&](int part) {
      const int64_t elements = kernels_[part].elements;
      return elements == merged.elements || (merged.rows && elements == merged.rows->count);
    });
  }

  // Whether all of `members` that depend on `dependent` keep the position.
  static bool StaysAligned(const Instructions& members,
                           absl::flat_hash_set<const Instruction*> dependent,
                           const std::optional<Rows>& rows) {
    for (const Instruction* member : members) {
      if (std::ranges::none_of(member->operands,
                               [&](const Instruction* i) { return dependent.contains(i); })) {
        continue;
      }
      if (!KeepsPosition(*member, rows)) return false;
      if (member->opcode == kReduce && dependent.contains(member->operands.back())) return false;
      dependent.insert(member);
    }
    return true;
  }

  const Computation& computation_;
  const Uniformity& uniformity_;
  const Platform platform_;
  const bool optimize_;

  // By instruction id.
  std::vector<int> free_weight_;  // 0 unless it is free.
  std::vector<bool> generated_;   // Free, and reads nothing but scalars.
  std::vector<Demand> demands_;
  std::vector<bool> inlined_;
  std::vector<int> kernel_of_root_;
  std::vector<int64_t> levels_;
  std::vector<Instructions> inputs_;  // What it reads from memory, or would if it merged with none.

  // For an array in memory: the reduces whose kernels go through all of it.
  absl::flat_hash_map<const Instruction*, std::vector<const Instruction*>> reductions_of_;

  std::vector<Kernel> kernels_;
  int64_t floor_ = 0;  // The level of the last barrier.
  int64_t highest_ = 0;
};

}  // namespace

std::vector<PlannedKernel> PlanKernels(const Computation& computation, const Uniformity& uniformity,
                                       Platform platform, bool optimize) {
  Planner planner(computation, uniformity, platform, optimize,
                  std::vector<int>(computation.size()));
  std::vector<PlannedKernel> plan = planner.Plan();
  if (platform == Platform::kHost || !optimize) return plan;
  std::vector<int> recomputed = planner.FindRecomputed();
  if (std::ranges::max(recomputed) == 0) return plan;
  return Planner(computation, uniformity, platform, optimize, std::move(recomputed)).Plan();
}

}  // namespace thunkrt
