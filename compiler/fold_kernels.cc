#include "compiler/fold_kernels.h"

#include <algorithm>
#include <numeric>

#include "hlo/printer.h"
#include "passes/builder.h"
#include "passes/patterns.h"

namespace thunkrt {
namespace {

using enum Opcode;

std::optional<Reduction> ReductionOf(Opcode opcode) {
  switch (opcode) {
    case kAdd:
      return Reduction::kSum;
    case kMultiply:
      return Reduction::kProduct;
    case kMinimum:
      return Reduction::kMin;
    case kMaximum:
      return Reduction::kMax;
    default:
      return std::nullopt;
  }
}

// On one slice, if replicas are dealt out evenly: the jobs, and the sources of one that reduces.
std::pair<int64_t, int64_t> UsualJobs(const CollectiveSpec& spec, const Topology& topology) {
  const int64_t replicas = topology.mean_slice_size();
  const int64_t group = spec.groups.groups.empty() ? 1 : std::ssize(spec.groups.groups[0]);
  const int64_t members = std::min(group, std::max<int64_t>(replicas, topology.slice_count()));
  switch (spec.kind) {
    case CollectiveKind::kAllReduce:
    case CollectiveKind::kBroadcast:
      return {CeilDiv(replicas, group), members};
    case CollectiveKind::kAllToAll:
      return {replicas * group, members};
    default:
      return {replicas, members};
  }
}

}  // namespace

void AddFoldKernels(FoldFunctions functions, const Topology& topology, Platform platform,
                    Module& module, codegen::KernelSet& kernels, CollectiveSpec& spec) {
  const ElementType type = spec.type;
  const auto add = [&](const FoldFunctions& used, ElementType from, ElementType to) {
    const Computation* reducer = used.reducer;
    codegen::Fold fold{reducer, from, to, used.before, used.after};
    if (platform == Platform::kHost) {
      fold.whole_steps = spec.row_length % kHostFoldStep == 0;
      return kernels.Add(fold);
    }
    const auto [jobs, sources] = UsualJobs(spec, topology);
    // A copy goes by words, whatever the elements are.
    const int64_t length =
        reducer ? spec.row_length : spec.row_length * ByteWidth(type) / ByteWidth(from);
    fold.tiling =
        codegen::ChooseFoldTiling(spec.rows, length, std::max(ByteWidth(from), ByteWidth(to)), jobs,
                                  reducer ? sources : 1, reducer);
    return kernels.Add(fold);
  };
  if (platform == Platform::kCuda) {
    const ElementType word =
        UnsignedType(static_cast<int>(std::gcd(spec.row_length * ByteWidth(type), 4)));
    spec.folds.copy = add({}, word, word);
  }
  auto [reducer, before, after] = functions;
  if (reducer == nullptr) return;

  const std::optional<Opcode> simple = SimpleReducer(*reducer);
  spec.reducer_fingerprint = simple ? std::string(Name(*simple)) : Fingerprint(*reducer);
  if (simple) spec.reduction = ReductionOf(*simple);
  if (IsNarrowFloat(type) && (simple == kAdd || simple == kMultiply)) {
    reducer = BuildReducer(module, *simple, ElementType::kF32);
  }
  spec.folds.scales = before != nullptr || after != nullptr;
  spec.folds.reduce = add({reducer, before, after}, type, type);
  if (!spec.groups.stays_inside_slices && Commutes(*reducer)) {
    spec.folds.partial_type = reducer->root()->type();
    spec.folds.to_partial = add({reducer, before}, type, spec.folds.partial_type);
    spec.folds.from_partial = add({reducer, nullptr, after}, spec.folds.partial_type, type);
  }
}

}  // namespace thunkrt
