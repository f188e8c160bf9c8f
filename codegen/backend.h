// The way from emitted IR to code that a device can run.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/kernel_abi.h"
#include "base/status.h"
#include "codegen/merged_kernel.h"
#include "codegen/target.h"
#include "codegen/whole_loop.h"

namespace thunkrt::codegen {

enum class CodeForm : uint8_t { kMlir, kLlvm, kAssembly, kLoadable };

class Backend : public Target {
 public:
  using Target::Target;

  // `emit_part` emits one of the plan's kernels as it would alone, but through the target given.
  using PartEmitter = absl::FunctionRef<void(KernelId, const Target&)>;
  virtual void EmitMerged(Ir& /*ir*/, absl::string_view /*name*/, const MergedKernel& /*plan*/,
                          PartEmitter /*emit_part*/) const {
    CHECK(false);
  }
  virtual void EmitLoop(Ir& /*ir*/, absl::string_view /*name*/, const WholeLoop& /*plan*/,
                        PartEmitter /*emit_part*/) const {
    CHECK(false);
  }
  // As CudaLaunchShape says, of all kernels but the cooperative.
  virtual bool kernels_start_early() const { return false; }

  // Thread-safe. For any form but kMlir.
  virtual absl::StatusOr<std::string> Compile(Ir& ir, CodeForm form) const = 0;

  // Completes a library whose kernels have their names and modules.
  virtual absl::Status Link(KernelLibrary& /*library*/) const { return absl::OkStatus(); }
};

// For this processor, or for the level of x86-64 that $THUNKRT_CPU names ("x86-64-v3").
std::unique_ptr<Backend> MakeHostBackend();
std::unique_ptr<Backend> MakeCudaBackend(int compute_capability);

}  // namespace thunkrt::codegen
