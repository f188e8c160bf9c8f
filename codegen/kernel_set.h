// The distinct kernels of one program, and their compilation.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/thread_pool.h"
#include "codegen/backend.h"
#include "codegen/fold_kernel.h"
#include "codegen/tiling.h"

namespace thunkrt::codegen {

// The computations that it is given must outlive it.
class KernelSet {
 public:
  explicit KernelSet(const Backend& backend) : backend_(backend) {}

  const Target::Traits& traits() const { return backend_.traits(); }

  // Equal kernels get the same id. A fusion takes one for each of its tilings, to be run in turn.
  std::vector<KernelId> Add(const Computation& fusion, int64_t replicas);
  KernelId Add(const Fold& fold);
  KernelId Add(MergedKernel merged);
  KernelId Add(WholeLoop loop);

  // That of a fold kernel is for one job.
  const Tiling& tiling(KernelId id) const { return kernels_[id].tiling; }
  const Computation& fusion(KernelId id) const {
    return *std::get<const Computation*>(kernels_[id].source);
  }
  int64_t effort(KernelId id) const { return kernels_[id].effort; }

  // A kernel that is not launched, being only a part of others, is not compiled by itself.
  void SetNoneLaunched();
  void SetLaunched(KernelId id) { kernels_[id].launched = true; }

  // Spreads the kernels over the pool. `meanwhile` is one more task for it.
  absl::StatusOr<KernelLibrary> Compile(ThreadPool& pool,
                                        const std::function<absl::Status()>& meanwhile) const;
  // All kernels in one module.
  absl::StatusOr<std::string> Describe(CodeForm form) const;

 private:
  struct Kernel {
    std::variant<const Computation*, Fold, MergedKernel, WholeLoop> source;
    std::string name;
    Tiling tiling;
    int64_t effort = 0;           // Of compiling it, roughly.
    std::string fingerprint;      // Of a host kernel's source.
    std::vector<KernelId> parts;  // Of a whole loop.
    bool launched = true;
  };

  absl::StatusOr<std::string> CompileModule(const std::vector<const Kernel*>& kernels) const;
  void Emit(Ir& ir, const Kernel& kernel, const Target& target) const;
  void AddToKey(const MergedKernel::Steps& steps, std::string& key, int64_t& effort) const;
  static void AddToKey(const WholeLoop::Steps& steps, std::string& key,
                       std::vector<KernelId>& parts);
  CudaLaunchShape LaunchShape(const Kernel& kernel) const;

  const Backend& backend_;
  std::vector<Kernel> kernels_;
  absl::flat_hash_map<std::string, KernelId> ids_;
  absl::flat_hash_map<std::string, std::vector<KernelId>> fusion_ids_;  // By fingerprint.
};

}  // namespace thunkrt::codegen
