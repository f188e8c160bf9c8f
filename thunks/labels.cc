#include "thunks/labels.h"

#include <array>
#include <string>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "thunks/collective_jobs.h"

namespace thunkrt {
namespace {

constexpr size_t kMaxNames = 16;

double Real(int64_t number) { return static_cast<double>(number); }

double BytesOf(const OperationUses& uses) {
  double bytes = 0;
  for (const BufferSlice& buffer : uses.reads) bytes += Real(buffer.size);
  for (const BufferSlice& buffer : uses.writes) bytes += Real(buffer.size);
  return bytes;
}

double FlopsOf(const Operation& operation) {
  if (const auto* op = std::get_if<GemmOp>(&operation)) {
    return 2 * Real(op->m) * Real(op->n) * Real(op->k) * Real(Product(op->batch));
  }
  if (const auto* op = std::get_if<ChainOp>(&operation)) {
    double flops = 0;
    for (const auto& step : op->steps) {
      if (const auto* gemm = std::get_if<GemmOp>(&step)) flops += FlopsOf(*gemm);
    }
    return flops;
  }
  if (const auto* op = std::get_if<ConvolutionOp>(&operation)) {
    return 2 * Real(Product(op->output_dims)) * Real(Product(op->kernel_dims)) /
           Real(op->kernel_dims[op->geometry.kernel_output_feature]);
  }
  return 0;
}

// "a, b, c".
std::string NamesOf(absl::Span<const ThunkSpec> specs) {
  std::string names;
  for (const ThunkSpec& spec : specs.subspan(0, kMaxNames)) {
    absl::StrAppend(&names, names.empty() ? "" : ", ", spec.name);
  }
  if (specs.size() > kMaxNames) absl::StrAppend(&names, " and ", specs.size() - kMaxNames, " more");
  return names;
}

std::string WithOthers(const std::string& name, size_t others) {
  return others == 0 ? name : absl::StrCat(name, " +", others);
}

void AddSites(absl::Span<const ThunkSpec> specs, bool in_merged_loop, Label& label) {
  for (const ThunkSpec& spec : specs) {
    const bool is_message = std::holds_alternative<MessageSpec>(spec.what);
    const auto* collective = std::get_if<CollectiveSpec>(&spec.what);
    if (is_message || collective != nullptr ||
        std::holds_alternative<RaggedAllToAllSpec>(spec.what)) {
      label.sites.push_back({spec.name, spec.where, is_message, in_merged_loop});
    }
    if (collective != nullptr) AddSites(collective->fused, in_merged_loop, label);
    if (const auto* loop = std::get_if<WhileSpec>(&spec.what)) {
      AddSites(loop->condition, true, label);
      AddSites(loop->body, true, label);
    }
  }
}

void Fill(const ComputeSpec& spec, Label& label) {
  label.kind = KindOf(spec.operation);
  label.bytes = BytesOf(UsesOf(spec.operation));
  label.flops = FlopsOf(spec.operation);
  label.once = spec.once;
}

void Fill(const CollectiveSpec& spec, Label& label) {
  label.kind = Name(spec.kind);
  label.bytes = BytesOf(spec.uses());
  if (spec.fused.empty()) return;
  label.detail = absl::StrCat("a fusion buffer of ", label.name, ", ", NamesOf(spec.fused));
  label.name = WithOthers(label.name, spec.fused.size());
}

void Fill(const MergedSpec& spec, Label& label) {
  const bool is_loop = std::holds_alternative<WhileSpec>(spec.parts.front().what);
  label.kind = is_loop ? "merged loop" : "merged kernel";
  label.name = WithOthers(label.name, spec.parts.size() - 1);
  label.detail = NamesOf(spec.parts);
  if (!is_loop) label.bytes = BytesOf(spec.uses);
  AddSites(spec.parts, false, label);
}

void Fill(const MessageSpec& spec, Label& label) {
  label.kind = spec.is_send ? "send" : "recv";
  label.bytes = 2 * Real(spec.buffer.size);
}

void Fill(const WhileSpec& /*spec*/, Label& label) { label.kind = "while"; }
void Fill(const ConditionalSpec& /*spec*/, Label& label) { label.kind = "conditional"; }
void Fill(const RaggedAllToAllSpec& /*spec*/, Label& label) { label.kind = "ragged-all-to-all"; }
void Fill(const PrintSpec& /*spec*/, Label& label) { label.kind = "print"; }
void Fill(const HostCallSpec& spec, Label& label) {
  label.kind = "host call";
  label.detail = spec.target;
}

}  // namespace

Label LabelOf(const ThunkSpec& spec) {
  Label label = {spec.name, spec.where};
  std::visit([&](const auto& what) { Fill(what, label); }, spec.what);
  if (!std::holds_alternative<WhileSpec>(spec.what)) AddSites({&spec, 1}, false, label);
  return label;
}

Label LabelOfRun(absl::Span<const ThunkSpec> specs, const char* kind) {
  return {.name = WithOthers(specs[0].name, specs.size() - 1),
          .where = specs[0].where,
          .kind = kind,
          .detail = specs.size() > 1 ? NamesOf(specs) : ""};
}

std::vector<int32_t> CirclesOf(const Exchange& exchange, int slices) {
  // A forest, until each slice is given its root.
  std::vector<int32_t> circles(slices, Label::kNoCircle);
  for (const int slice : exchange.slices) circles[slice] = slice;
  const auto root = [&](int32_t slice) {
    while (circles[slice] != slice) slice = circles[slice] = circles[circles[slice]];
    return slice;
  };
  const auto join = [&](int32_t a, int32_t b) {
    const int32_t common = root(a);
    circles[root(b)] = common;
  };
  for (const StagedTransfer& transfer : exchange.transfers) join(transfer.source, transfer.target);
  for (const DirectCollective& collective : exchange.collectives) {
    for (const auto& member : collective.members) join(collective.members[0].slice, member.slice);
  }
  for (const int slice : exchange.slices) circles[slice] = root(slice);
  return circles;
}

}  // namespace thunkrt
