// The steps from MLIR to machine code that the targets share.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "codegen/backend.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace thunkrt::codegen {

// An attribute that lists further passes for one function. They run ahead of the target's.
inline constexpr absl::string_view kPassesAttribute = "thunkrt-passes";

struct LlvmTarget {
  std::string triple;
  std::string cpu;
  std::string features;
  const char* passes = "";                                      // In the syntax of `opt`.
  std::map<std::string, void (*)(llvm::Function&)> own_passes;  // By their names in that syntax.
  bool loads_objects = false;  // Otherwise the loadable form is the assembly.
};

// The LLVM target must be registered. `prepare` sees the module before the passes do.
absl::StatusOr<std::string> CompileWithLlvm(Ir& ir, const LlvmTarget& target, CodeForm form,
                                            absl::FunctionRef<absl::Status(llvm::Module&)> prepare);

}  // namespace thunkrt::codegen
