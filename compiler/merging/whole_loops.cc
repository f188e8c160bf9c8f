#include "compiler/merging/whole_loops.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "codegen/whole_loop.h"

namespace thunkrt::merging {
namespace {

using codegen::WholeLoop;
using Kind = WholeLoop::Step::Kind;

// One thread compiles the kernel, in a time that grows faster than its size.
constexpr int64_t kMaxEffort = 4000;
constexpr int kMaxDepth = 16;
// Of one round, without the repeats of inner loops. A longer one is worth sharing among threads.
constexpr int64_t kMaxRoundNanoseconds = 16'000;
// For a loop without a constant bound. Giving threads to the replicas of a short one costs little.
constexpr double kUsualRounds = 4096;
constexpr double kMaxNanoseconds = 1e12;
constexpr int64_t kCopiedBytesPerNanosecond = 32;

// What fits a register or two.
constexpr int64_t kMaxPrivateBytes = 128;
// Each replica computes shared values up to this size for itself, so that it waits for no other.
constexpr int64_t kMaxRepeatedBytes = 1024;

// A guess: the constant that the condition compares with, if there is one.
double RoundsOf(const WhileSpec& loop, const Context& context) {
  const auto* last =
      loop.condition.empty() ? nullptr : std::get_if<ComputeSpec>(&loop.condition.back().what);
  const auto* kernel = last == nullptr ? nullptr : std::get_if<KernelOp>(&last->operation);
  if (kernel == nullptr) return kUsualRounds;
  const Instruction& test = *context.kernels.fusion(kernel->kernel).root();
  if (test.opcode != Opcode::kCompare || test.attr<CompareAttr>().direction != Direction::kLt) {
    return kUsualRounds;
  }
  const Instruction& bound = *test.operands[1];
  if (bound.opcode != Opcode::kConstant || !IsSigned(bound.type())) return kUsualRounds;
  return std::max(bound.literal().AsDouble(), 1.0);
}

// What a loop holds.
class Survey {
 public:
  // In nanoseconds.
  struct Cost {
    int64_t round = 0;
    double total = 0;
  };

  Survey(const ThunkSpec& loop, const Context& context) : context_(context) { Visit(loop, 0, 1); }

  bool fits() const { return fits_; }
  const Cost& shared() const { return shared_; }
  const Cost& own() const { return own_; }  // Of what each replica computes.

 private:
  void Visit(const ThunkSpecs& specs, int depth, double times) {
    for (const ThunkSpec& spec : specs) {
      if (fits_) Visit(spec, depth, times);
    }
  }

  void Visit(const ThunkSpec& spec, int depth, double times) {
    if (const auto* loop = std::get_if<WhileSpec>(&spec.what)) {
      times = std::min(times * RoundsOf(*loop, context_), kMaxNanoseconds);
      Visit(loop->condition, depth + 1, times);
      Visit(loop->body, depth + 1, times);
    } else if (const auto* choice = std::get_if<ConditionalSpec>(&spec.what)) {
      for (const ThunkSpecs& branch : choice->branches) Visit(branch, depth + 1, times);
    } else if (const auto* compute = std::get_if<ComputeSpec>(&spec.what)) {
      Visit(*compute, times);
    } else {
      fits_ = false;
    }
    ++effort_;
    fits_ &= depth <= kMaxDepth && effort_ <= kMaxEffort &&
             shared_.round + own_.round <= kMaxRoundNanoseconds;
  }

  void Visit(const ComputeSpec& spec, double times) {
    int64_t nanoseconds = 1;
    if (const auto* kernel = std::get_if<KernelOp>(&spec.operation)) {
      nanoseconds += kernel->nanoseconds;
      effort_ += context_.kernels.effort(kernel->kernel);
    } else if (const auto* copy = std::get_if<CopyOp>(&spec.operation)) {
      nanoseconds += copy->source.size / kCopiedBytesPerNanosecond;
    } else {
      fits_ = false;
    }
    Cost& cost = spec.once ? shared_ : own_;
    cost.round += nanoseconds;
    cost.total = std::min(cost.total + times * static_cast<double>(nanoseconds), kMaxNanoseconds);
  }

  const Context& context_;
  bool fits_ = true;
  int64_t effort_ = 0;
  Cost shared_;
  Cost own_;
};

// Plans the kernel for a loop's shared values, or else the one for each replica. That repeats the
// work on shared values in private, and leaves out any that are too large, such as stacked outputs.
//
// A value is read through the very slice that it was written through, so each slice is a variable
// of its own, even where slices overlap.
class Planner {
 public:
  Planner(const ThunkSpec& loop, bool once, const Context& context)
      : loop_(std::get<WhileSpec>(loop.what)), once_(once), context_(context) {
    Append(loop, plan_.steps);
  }

  bool needs_what_it_left_out() const {
    return std::ranges::any_of(left_out_, [&](const auto& slice) { return ids_.contains(slice); });
  }

  // Nothing, if nobody reads what it would compute.
  std::optional<KernelOp> Finish(double nanoseconds) && {
    const std::set<BufferSlice> state(loop_.state.begin(), loop_.state.end());
    const std::set<BufferSlice> results(loop_.results.begin(), loop_.results.end());
    KernelOp op{.nanoseconds = static_cast<int64_t>(nanoseconds), .is_loop = true};
    bool has_result = false;
    for (const Variable& variable : variables_) {
      const BufferSlice& slice = variable.slice;
      const bool is_result =
          variable.is_written && !variable.is_repeated && results.contains(slice);
      WholeLoop::Buffer buffer{slice.size};
      buffer.is_private =
          variable.is_repeated || (slice.size > 0 && slice.size <= kMaxPrivateBytes);
      buffer.is_read = !variable.is_written || state.contains(slice);
      buffer.is_written = buffer.is_private ? is_result : variable.is_written;
      if (buffer.is_private && slice.allocation == kConstantsAllocation) {
        buffer.constant = context_.program.constants.substr(slice.offset, slice.size);
        buffer.is_read = false;
      }
      if (buffer.is_read || buffer.is_written) {
        (buffer.is_written ? op.results : op.operands).push_back(slice);
      }
      plan_.buffers.push_back(std::move(buffer));
      has_result |= is_result;
    }
    if (!has_result) return std::nullopt;
    op.kernel = context_.kernels.Add(std::move(plan_));
    return op;
  }

 private:
  struct Variable {
    BufferSlice slice;
    bool is_written = false;
    bool is_repeated = false;
  };

  int IdOf(const BufferSlice& slice) {
    const auto [entry, is_new] = ids_.try_emplace(slice, variables_.size());
    if (is_new) variables_.push_back({slice});
    return entry->second;
  }

  WholeLoop::Steps Plan(const ThunkSpecs& specs) {
    WholeLoop::Steps steps;
    for (const ThunkSpec& spec : specs) Append(spec, steps);
    return steps;
  }

  // Under a predicate that may differ among replicas, nothing is shared.
  void Append(const ThunkSpec& spec, WholeLoop::Steps& steps) {
    if (const auto* loop = std::get_if<WhileSpec>(&spec.what)) {
      if (once_ && !loop->uniform) return;
      steps.push_back({.kind = Kind::kLoop,
                       .buffers = {IdOf(loop->predicate)},
                       .bodies = {Plan(loop->condition), Plan(loop->body)}});
    } else if (const auto* choice = std::get_if<ConditionalSpec>(&spec.what)) {
      if (once_ && !choice->uniform) return;
      WholeLoop::Step step{Kind::kChoice, {IdOf(choice->selector)}};
      for (const ThunkSpecs& branch : choice->branches) step.bodies.push_back(Plan(branch));
      steps.push_back(std::move(step));
    } else {
      Append(std::get<ComputeSpec>(spec.what), steps);
    }
  }

  void Append(const ComputeSpec& spec, WholeLoop::Steps& steps) {
    if (once_ && !spec.once) return;
    const auto [reads, writes] = UsesOf(spec.operation);
    const bool is_repeated = spec.once && !once_;
    const auto is_large = [](const BufferSlice& slice) { return slice.size > kMaxRepeatedBytes; };
    if (is_repeated && std::ranges::any_of(writes, is_large)) {
      return left_out_.insert(writes.begin(), writes.end());
    }
    const auto* kernel = std::get_if<KernelOp>(&spec.operation);
    if (kernel == nullptr && reads == writes) return;
    WholeLoop::Step step{.kind = kernel ? Kind::kKernel : Kind::kCopy,
                         .kernel = kernel ? kernel->kernel : kNoKernel};
    for (const BufferSlice& slice : reads) step.buffers.push_back(IdOf(slice));
    for (const BufferSlice& slice : writes) {
      step.buffers.push_back(IdOf(slice));
      variables_[step.buffers.back()] = {slice, true, is_repeated};
    }
    steps.push_back(std::move(step));
  }

  const WhileSpec& loop_;
  const bool once_;
  const Context& context_;
  WholeLoop plan_;
  std::vector<Variable> variables_;
  std::map<BufferSlice, int> ids_;
  std::set<BufferSlice> left_out_;
};

// The kernel for shared values comes second, since the replicas start from their old state.
std::optional<ThunkSpecs> MergeLoop(const ThunkSpec& spec, const Context& context) {
  const Survey survey(spec, context);
  if (!survey.fits()) return std::nullopt;
  const double shared = survey.shared().total;
  const double own = survey.own().total;
  // Repeating must not cost each replica much more than its own work and the calls that it saves.
  if (own > 0 && survey.shared().round > 2 * survey.own().round + 100) return std::nullopt;
  ThunkSpecs merged;
  for (const bool once : {false, true}) {
    if ((once ? shared : own) == 0) continue;
    Planner planner(spec, once, context);
    if (planner.needs_what_it_left_out()) return std::nullopt;
    if (std::optional<KernelOp> op = std::move(planner).Finish(once ? shared : shared + own)) {
      merged.push_back({ComputeSpec{*std::move(op), once}, spec.name, spec.where, spec.op_name});
    }
  }
  // Such a loop is only there because it may never end.
  if (merged.empty()) return std::nullopt;
  return merged;
}

}  // namespace

ThunkSpecs MergeWholeLoops(ThunkSpecs specs, const Context& context) {
  ThunkSpecs merged;
  for (ThunkSpec& spec : specs) {
    if (auto* loop = std::get_if<WhileSpec>(&spec.what)) {
      if (std::optional<ThunkSpecs> kernels = MergeLoop(spec, context)) {
        std::ranges::move(*kernels, std::back_inserter(merged));
        continue;
      }
      loop->condition = MergeWholeLoops(std::move(loop->condition), context);
      loop->body = MergeWholeLoops(std::move(loop->body), context);
    } else if (auto* choice = std::get_if<ConditionalSpec>(&spec.what)) {
      for (ThunkSpecs& branch : choice->branches) {
        branch = MergeWholeLoops(std::move(branch), context);
      }
    }
    merged.push_back(std::move(spec));
  }
  return merged;
}

}  // namespace thunkrt::merging
