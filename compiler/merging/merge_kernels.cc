#include "compiler/merging/merge_kernels.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/merging/draft.h"
#include "compiler/merging/whole_loops.h"

namespace thunkrt {
namespace merging {
namespace {

// One thread compiles a merged kernel, so these bound the compile time. A loop gains the most.
constexpr int64_t kMaxEffort = 240;
constexpr int64_t kMaxLoopEffort = 1500;

// In nanoseconds: a kernel that takes longer gains little, and may lose registers to its
// neighbours.
constexpr int64_t kSmallKernel = 3000;
// A level may take this much longer on one block than on the whole GPU, to save a launch.
constexpr int64_t kChainAllowance = 800;
// Beyond this, a graph's loop costs little, and its kernels make better use of the memory.
constexpr int64_t kMaxRound = 40'000;

using Pieces = std::vector<const Piece*>;

// Tells the set of all the kernels that a thunk may launch.
void MarkLaunched(const ThunkSpec& spec, codegen::KernelSet& kernels) {
  const auto mark_all = [&](const ThunkSpecs& specs) {
    for (const ThunkSpec& inner : specs) MarkLaunched(inner, kernels);
  };
  if (const auto* loop = std::get_if<WhileSpec>(&spec.what)) {
    mark_all(loop->condition);
    mark_all(loop->body);
  } else if (const auto* choice = std::get_if<ConditionalSpec>(&spec.what)) {
    std::ranges::for_each(choice->branches, mark_all);
  } else if (const auto* compute = std::get_if<ComputeSpec>(&spec.what)) {
    if (const auto* op = std::get_if<KernelOp>(&compute->operation)) {
      kernels.SetLaunched(op->kernel);
    }
    if (const auto* chain = std::get_if<ChainOp>(&compute->operation)) {
      for (const auto& step : chain->steps) {
        if (const auto* op = std::get_if<KernelOp>(&step)) kernels.SetLaunched(op->kernel);
      }
    }
  } else if (const auto* collective = std::get_if<CollectiveSpec>(&spec.what)) {
    const FoldKernels& folds = collective->folds;
    for (const KernelId id : {folds.copy, folds.reduce, folds.to_partial, folds.from_partial}) {
      if (id != kNoKernel) kernels.SetLaunched(id);
    }
  }
}

class Merger {
 public:
  explicit Merger(const Context& context) : context_(context) {}

  // For thunks that a slice's replicas reach together.
  ThunkSpecs Merge(ThunkSpecs specs) {
    ThunkSpecs merged;
    std::vector<Movable> run;
    OperationUses under_way;  // Of the latest collectives that cross slices.
    for (ThunkSpec& spec : specs) {
      std::optional<OperationUses> uses = MovableUses(spec);
      // What can run during those collectives stays ahead of what waits for them.
      if (uses && Conflict(*uses, under_way)) {
        MergeRun(std::exchange(run, {}), merged);
        under_way = {};
      }
      if (const auto* collective = std::get_if<CollectiveSpec>(&spec.what); collective && !uses) {
        AddUses(collective->uses(), under_way);
      }
      if (uses && (context_.program.lockstep || std::holds_alternative<ComputeSpec>(spec.what))) {
        run.push_back({&spec, *std::move(uses), AsPiece(spec, context_)});
        continue;
      }
      MergeRun(std::exchange(run, {}), merged);
      merged.push_back(MergeInside(std::move(spec)));
    }
    MergeRun(run, merged);
    return merged;
  }

 private:
  struct Movable {
    const ThunkSpec* spec = nullptr;
    OperationUses uses;
    std::optional<Piece> piece;
  };

  ThunkSpec MergeInside(ThunkSpec spec) {
    auto* loop = std::get_if<WhileSpec>(&spec.what);
    auto* choice = std::get_if<ConditionalSpec>(&spec.what);
    if (loop != nullptr && context_.program.StayTogether(loop->uniform)) {
      if (std::optional<MergedSpec> whole = MergeLoop(spec)) {
        return {*std::move(whole), spec.name, spec.where};
      }
      loop->condition = Merge(std::move(loop->condition));
      loop->body = Merge(std::move(loop->body));
    } else if (choice != nullptr && context_.program.StayTogether(choice->uniform)) {
      for (ThunkSpecs& branch : choice->branches) branch = Merge(std::move(branch));
    } else {
      MarkLaunched(spec, context_.kernels);
    }
    return spec;
  }

  // For a thunk that stays as it is. A piece knows which one of a collective's kernels it needs.
  const ThunkSpec& Keep(const Piece& piece) const {
    context_.kernels.SetLaunched(piece.work.kernel);
    return *piece.source;
  }
  const ThunkSpec& Keep(const Movable& movable) const {
    if (movable.piece) return Keep(*movable.piece);
    MarkLaunched(*movable.spec, context_.kernels);
    return *movable.spec;
  }

  std::optional<MergedSpec> MergeLoop(const ThunkSpec& spec) const {
    const std::optional<Piece> piece = AsPiece(spec, context_);
    if (!piece) return std::nullopt;
    Draft draft({&*piece}, context_);
    if (!draft.Fits(kMaxLoopEffort)) return std::nullopt;
    int64_t best = context_.multiprocessors;
    for (int64_t blocks = 1; blocks < context_.multiprocessors; blocks *= 2) {
      if (draft.DurationOn(blocks) < draft.DurationOn(best)) best = blocks;
    }
    if (draft.DurationOn(best) > std::min(draft.DurationUnmerged(), kMaxRound)) return std::nullopt;
    return std::move(draft).Finish(best);
  }

  void MergeRun(const std::vector<Movable>& run, ThunkSpecs& out) const {
    std::vector<const OperationUses*> uses;
    uses.reserve(run.size());
    for (const Movable& movable : run) uses.push_back(&movable.uses);
    Pieces chain;
    for (const std::vector<size_t>& level : LateLevels(uses)) {
      Pieces small;
      std::vector<size_t> others;
      for (const size_t index : level) {
        const std::optional<Piece>& piece = run[index].piece;
        if (piece && OnWholeGpu({&*piece}) <= kSmallKernel) {
          small.push_back(&*piece);
        } else {
          others.push_back(index);
        }
      }
      const bool is_tiny =
          Duration(WorksOf(small), 1, kBarrierBlockThreads) <= OnWholeGpu(small) + kChainAllowance;
      // What waits for the chain ends it, though the rest of its level need not.
      if (is_tiny) chain.insert(chain.end(), small.begin(), small.end());
      if (is_tiny && others.empty()) continue;
      Pack(std::exchange(chain, {}), out);
      if (!is_tiny) Pack(small, out);
      for (const size_t index : others) out.push_back(Keep(run[index]));
    }
    Pack(chain, out);
  }

  // Makes as few kernels of `pieces` as fit. Any with barriers runs on one block.
  void Pack(const Pieces& pieces, ThunkSpecs& out) const {
    for (auto first = pieces.begin(); first != pieces.end();) {
      auto end = first + 1;
      while (end != pieces.end() && Draft({first, end + 1}, context_).Fits(kMaxEffort)) ++end;
      const ThunkSpec& source = *(*first)->source;
      out.push_back(end == first + 1 ? Keep(**first)
                                     : ThunkSpec{Draft({first, end}, context_).Finish(1),
                                                 source.name, source.where});
      first = end;
    }
  }

  static std::vector<const Work*> WorksOf(const Pieces& pieces) {
    std::vector<const Work*> works;
    for (const Piece* piece : pieces) works.push_back(&piece->work);
    return works;
  }

  int64_t OnWholeGpu(const Pieces& pieces) const {
    return Duration(WorksOf(pieces), context_.multiprocessors, kMultiprocessorThreads);
  }

  const Context& context_;
};

}  // namespace
}  // namespace merging

void MergeKernels(Program& program, codegen::KernelSet& kernels, int multiprocessors) {
  const merging::Context context{program, kernels, program.topology.LargestSliceSize(),
                                 multiprocessors};
  if (program.platform == Platform::kHost) {
    program.thunks = merging::MergeWholeLoops(std::move(program.thunks), context);
    kernels.SetNoneLaunched();
    for (const ThunkSpec& spec : program.thunks) merging::MarkLaunched(spec, kernels);
  } else if (program.StayTogether(program.lockstep)) {
    kernels.SetNoneLaunched();
    program.thunks = merging::Merger(context).Merge(std::move(program.thunks));
  }
}

}  // namespace thunkrt
