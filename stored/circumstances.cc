#include "stored/circumstances.h"

#include <functional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/processor.h"

namespace thunkrt::stored {
namespace {

// Code for a lesser machine would run too, but might not give the bits that the source gives here.
std::string MachineOf(const CompileTarget& target) {
  return target.platform == Platform::kHost ? HostProcessor()
                                            : absl::StrCat("sm_", target.compute_capability);
}

std::function<bool()> Noting(const std::function<bool()>& ask, std::optional<bool>& answer) {
  return [ask, &answer] { return answer.emplace(ask()); };
}

std::string LibraryMismatch(const char* name, bool had) {
  return absl::StrCat("it was compiled for a machine ", had ? "with " : "without ", name);
}

}  // namespace

std::vector<std::string> MentionedCalls(absl::string_view source, const HostFunctions& functions) {
  std::vector<std::string> names;
  for (const auto& [name, function] : functions) {
    if (absl::StrContains(source, name)) names.push_back(name);
  }
  return names;
}

CompileTarget Observe(const CompileTarget& target, Circumstances& circumstances) {
  circumstances.machine = MachineOf(target);
  circumstances.in_cluster = target.in_cluster;
  CompileTarget observed = target;
  observed.has_cudnn = Noting(target.has_cudnn, circumstances.has_cudnn);
  observed.has_cufft = Noting(target.has_cufft, circumstances.has_cufft);
  return observed;
}

std::string FindMismatch(const Circumstances& before, const Program& program,
                         const CompileTarget& target) {
  // A new field of the target stops this from compiling. It needs a comparison below.
  const auto& [platform, compute_capability, multiprocessors, has_cudnn, has_cufft, in_cluster] =
      target;
  if (before.machine != MachineOf(target)) {
    return absl::StrCat("it was compiled for ", before.machine, ", not ", MachineOf(target));
  }
  // The count only steers how kernels are merged, which changes no result.
  for (const KernelLibrary::Kernel& kernel : program.library.kernels) {
    if (kernel.cuda.cooperative && kernel.cuda.blocks > multiprocessors) {
      return absl::StrCat("it needs ", kernel.cuda.blocks, " multiprocessors, and this GPU has ",
                          multiprocessors);
    }
  }
  if (before.has_cudnn && before.has_cudnn != has_cudnn()) {
    return LibraryMismatch("cuDNN", *before.has_cudnn);
  }
  if (before.has_cufft && before.has_cufft != has_cufft()) {
    return LibraryMismatch("cuFFT", *before.has_cufft);
  }
  if (platform == Platform::kHost && program.topology.slice_count() > 1 &&
      before.in_cluster != in_cluster) {
    return before.in_cluster ? "it was compiled for several processes"
                             : "it was compiled for one process";
  }
  return "";
}

}  // namespace thunkrt::stored
