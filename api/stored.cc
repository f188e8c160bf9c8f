// Making stored executables. Client::Compile loads them.
#include <utility>

#include "api/impl.h"
#include "api/platform.h"
#include "api/thunkrt.h"
#include "base/status.h"
#include "stored/build_id.h"
#include "stored/request.h"

namespace thunkrt {
namespace {

constexpr int kA100Multiprocessors = 108;
constexpr int kH100Multiprocessors = 132;

}  // namespace

bool Executable::was_loaded() const { return impl_->was_loaded; }
const std::string& Executable::why_recompiled() const { return impl_->why_recompiled; }

absl::StatusOr<std::string> Executable::Serialize() const {
  if (!impl_->record) {
    return absl::FailedPreconditionError(
        absl::StrCat("'", name(), "' was compiled with CompileOptions::serializable off"));
  }
  return impl_->record->Serialize([this](absl::Span<std::byte> out) {
    if (local_replicas().empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat("this rank runs no replica of '", name(), "', so it cannot serialize it"));
    }
    return impl_->program().constants().ReadOne(local_replicas().front(), out);
  });
}

absl::StatusOr<std::string> CompileAndSerialize(std::string text, const CompileOptions& options,
                                                const TargetMachine& machine) {
  const int multiprocessors = machine.multiprocessors.value_or(
      machine.compute_capability < 90 ? kA100Multiprocessors : kH100Multiprocessors);
  if (machine.processes < 1 || multiprocessors < 1) {
    return InvalidArgument("the counts of processes and multiprocessors must be positive");
  }
  const CompileTarget target = {
      PlatformOf(machine.backend),       machine.compute_capability,        multiprocessors,
      [&] { return machine.has_cudnn; }, [&] { return machine.has_cufft; }, machine.processes > 1};
  ASSIGN_OR_RETURN(stored::Request request,
                   stored::Request::Open(std::move(text), options, machine.processes));
  ThreadPool pool(ThreadPool::DefaultSize());
  return std::move(request).Store(target, pool);
}

std::string BuildId() { return stored::BuildId(); }

}  // namespace thunkrt
