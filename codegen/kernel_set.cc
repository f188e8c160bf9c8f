#include "codegen/kernel_set.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "codegen/array_kernel.h"
#include "codegen/module_cache.h"
#include "hlo/printer.h"

namespace thunkrt::codegen {
namespace {

// Efforts count instructions. A kernel costs this much more, and a module is worth starting for
// kMinModuleEffort. Beyond kMaxModuleEffort, more modules keep memory low and the pool even.
constexpr int64_t kKernelEffort = 10;
constexpr int64_t kMinModuleEffort = 20;
constexpr int64_t kMaxModuleEffort = 1000;

}  // namespace

std::vector<KernelId> KernelSet::Add(const Computation& fusion, int64_t replicas) {
  const std::string fingerprint = Fingerprint(fusion);
  std::vector<KernelId>& known = fusion_ids_[fingerprint];
  std::vector<KernelId> ids;
  for (const Tiling& tiling : ChooseTilings(fusion, backend_.traits(), replicas)) {
    auto found = std::ranges::find(known, tiling, [&](KernelId id) { return kernels_[id].tiling; });
    if (found == known.end()) {
      found = known.insert(found, static_cast<KernelId>(kernels_.size()));
      kernels_.push_back({&fusion, absl::StrCat("fusion_", *found), tiling,
                          kKernelEffort + fusion.size(), fingerprint});
    }
    ids.push_back(*found);
  }
  return ids;
}

KernelId KernelSet::Add(const Fold& fold) {
  const FoldTiling& cut = fold.tiling;
  const auto print = [](const Computation* part) { return part ? Fingerprint(*part) : ""; };
  const auto [found, is_new] = ids_.try_emplace(
      absl::StrCat(
          "fold ", Name(fold.source_type), Name(fold.destination_type), fold.whole_steps,
          absl::StrJoin(std::tie(cut.rows, cut.row_vectors, cut.width, cut.unroll, cut.batch), ","),
          print(fold.reducer), "<", print(fold.before), ">", print(fold.after)),
      kernels_.size());
  if (is_new) {
    kernels_.push_back({fold,
                        absl::StrCat("fold_", found->second),
                        {.outer = cut.tiles(), .threads = kCudaWarpSize, .latency = cut.latency},
                        2 * kKernelEffort,
                        found->first});
  }
  return found->second;
}

KernelId KernelSet::Add(MergedKernel merged) {
  std::string key = absl::StrCat("merged ", merged.blocks, " ", merged.table_bytes, " ",
                                 absl::StrJoin(merged.private_bytes, ","));
  int64_t effort = 0;
  AddToKey(merged.steps, key, effort);
  const auto [found, is_new] = ids_.try_emplace(key, kernels_.size());
  if (is_new) {
    kernels_.push_back({std::move(merged), absl::StrCat("merged_", found->second), {}, effort});
  }
  return found->second;
}

void KernelSet::AddToKey(const MergedKernel::Steps& steps, std::string& key,
                         int64_t& effort) const {
  for (const MergedKernel::Step& step : steps) {
    absl::StrAppend(&key, " ", static_cast<int>(step.barrier), "(");
    if (const auto* loop = std::get_if<MergedKernel::Loop>(&step.what)) {
      AddToKey(loop->condition, key, effort);
      absl::StrAppend(&key, "?", static_cast<int>(loop->before_test), " ", loop->predicate);
      AddToKey(loop->body, key, effort);
    } else {
      const auto& part = std::get<MergedKernel::Part>(step.what);
      absl::StrAppend(&key, part.kernel, " ", static_cast<int>(part.replicas), " ",
                      part.first_thread, " ", absl::StrJoin(part.buffers, ","));
      effort += kernels_[part.kernel].effort;
    }
    key += ")";
  }
}

KernelId KernelSet::Add(WholeLoop loop) {
  std::string key = "loop";
  for (const auto& [bytes, is_private, is_read, is_written, constant] : loop.buffers) {
    absl::StrAppend(&key, " ", bytes, ",", is_private, is_read, is_written,
                    absl::BytesToHexString(constant));
  }
  std::vector<KernelId> parts;
  AddToKey(loop.steps, key, parts);
  int64_t effort = kKernelEffort;
  for (const KernelId part : parts) effort += kernels_[part].effort;
  const auto [found, is_new] = ids_.try_emplace(key, kernels_.size());
  if (is_new) {
    kernels_.push_back(
        {std::move(loop), absl::StrCat("loop_", found->second), {}, effort, key, std::move(parts)});
  }
  return found->second;
}

void KernelSet::AddToKey(const WholeLoop::Steps& steps, std::string& key,
                         std::vector<KernelId>& parts) {
  for (const WholeLoop::Step& step : steps) {
    absl::StrAppend(&key, "(", static_cast<int>(step.kind), " ", absl::StrJoin(step.buffers, ","));
    absl::StrAppend(&key, " ", step.kernel);
    if (step.kernel != kNoKernel) parts.push_back(step.kernel);
    for (const WholeLoop::Steps& body : step.bodies) {
      key += ":";
      AddToKey(body, key, parts);
    }
    key += ")";
  }
}

void KernelSet::SetNoneLaunched() {
  for (Kernel& kernel : kernels_) kernel.launched = false;
}

void KernelSet::Emit(Ir& ir, const Kernel& kernel, const Target& target) const {
  const auto emit_part = [&](KernelId part, const Target& in_place) {
    Emit(ir, kernels_[part], in_place);
  };
  if (const auto* merged = std::get_if<MergedKernel>(&kernel.source)) {
    backend_.EmitMerged(ir, kernel.name, *merged, emit_part);
  } else if (const auto* loop = std::get_if<WholeLoop>(&kernel.source)) {
    backend_.EmitLoop(ir, kernel.name, *loop, emit_part);
  } else if (const auto* fold = std::get_if<Fold>(&kernel.source)) {
    EmitFoldKernel(ir, target, kernel.name, *fold);
  } else {
    EmitArrayKernel(ir, target, kernel.name, *std::get<const Computation*>(kernel.source),
                    kernel.tiling);
  }
}

CudaLaunchShape KernelSet::LaunchShape(const Kernel& kernel) const {
  CudaLaunchShape shape;
  if (const auto* merged = std::get_if<MergedKernel>(&kernel.source)) {
    shape.block_threads = merged->block_threads;
    shape.blocks = merged->blocks;
    shape.cooperative = merged->cooperative();
  } else {
    shape.team_threads = kernel.tiling.threads;
    shape.block_threads = std::max(shape.team_threads, kCudaMinBlockSize);
    shape.items_per_job = kernel.tiling.tiles();
  }
  shape.starts_early = backend_.kernels_start_early() && !shape.cooperative;
  return shape;
}

absl::StatusOr<std::string> KernelSet::CompileModule(
    const std::vector<const Kernel*>& kernels) const {
  const auto compile = [&] {
    Ir ir;
    for (const Kernel* kernel : kernels) Emit(ir, *kernel, backend_);
    return backend_.Compile(ir, CodeForm::kLoadable);
  };
  if (backend_.traits().platform() != Platform::kHost) return compile();
  ModuleKey key;
  const auto add = [&](const Kernel& kernel) {
    absl::StrAppend(&key.kernels, kernel.name, " ", kernel.fingerprint.size(), " ",
                    kernel.fingerprint);
    key.tilings.push_back(kernel.tiling);
  };
  for (const Kernel* kernel : kernels) {
    add(*kernel);
    for (const KernelId part : kernel->parts) add(kernels_[part]);
  }
  return FindOrCompile(std::move(key), compile);
}

absl::StatusOr<KernelLibrary> KernelSet::Compile(
    ThreadPool& pool, const std::function<absl::Status()>& meanwhile) const {
  std::vector<size_t> launched;
  int64_t total = 0;
  for (size_t id = 0; id < kernels_.size(); ++id) {
    if (!kernels_[id].launched) continue;
    launched.push_back(id);
    total += kernels_[id].effort;
  }
  const int64_t wanted = std::min(RoundUp(CeilDiv(total, kMaxModuleEffort), pool.size()),
                                  CeilDiv(total, kMinModuleEffort));
  const int64_t module_count = std::min(wanted, std::ssize(launched));

  KernelLibrary library;
  library.kernels.resize(kernels_.size());
  std::vector<std::vector<const Kernel*>> parts(module_count);
  std::vector<int64_t> efforts(module_count);
  // With the heaviest first, the modules come out even.
  std::ranges::sort(launched, {}, [&](size_t id) { return std::pair(-kernels_[id].effort, id); });
  for (const size_t id : launched) {
    const Kernel& kernel = kernels_[id];
    const int64_t lightest = std::ranges::min_element(efforts) - efforts.begin();
    efforts[lightest] += kernel.effort;
    parts[lightest].push_back(&kernel);
    library.kernels[id] = {
        .name = kernel.name, .module = static_cast<int>(lightest), .cuda = LaunchShape(kernel)};
  }

  std::vector<absl::StatusOr<std::string>> compiled(module_count);
  absl::Status other_work;
  pool.ParallelFor(module_count + 1, [&](int64_t task, int) {
    if (task == 0) {
      other_work = meanwhile();
      return;
    }
    compiled[task - 1] = CompileModule(parts[task - 1]);
  });
  RETURN_IF_ERROR(other_work);
  for (absl::StatusOr<std::string>& module : compiled) {
    RETURN_IF_ERROR(module.status());
    library.modules.push_back(*std::move(module));
  }
  RETURN_IF_ERROR(backend_.Link(library));
  return library;
}

absl::StatusOr<std::string> KernelSet::Describe(CodeForm form) const {
  Ir ir;
  for (const Kernel& kernel : kernels_) {
    if (kernel.launched) Emit(ir, kernel, backend_);
  }
  if (form == CodeForm::kMlir) return ir.ToString();
  return backend_.Compile(ir, form);
}

}  // namespace thunkrt::codegen
