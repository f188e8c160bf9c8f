#include "stored/request.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/status.h"
#include "base/wording.h"
#include "codegen/host/loader.h"
#include "stored/build_id.h"
#include "stored/codec.h"
#include "stored/envelope.h"

namespace thunkrt::stored {
namespace {

// One slice, which is the default, stands for one for each process.
void DealSlices(bool caller_chose, int processes, CompileOptions& options) {
  if (processes > 1 && (!caller_chose || options.slices == 1)) {
    options.slices = std::max<int64_t>(options.slices.value_or(1), processes);
  }
}

absl::Status LinkBeside(const std::function<absl::Status(const Program&)>& meanwhile,
                        Program& program, ThreadPool& pool) {
  if (program.platform != Platform::kHost) return meanwhile(program);
  KernelLibrary library = std::move(program.library);
  std::array<absl::Status, 2> done;
  pool.ParallelFor(done.size(), [&](int64_t task, int) {
    done[task] = task == 0 ? meanwhile(program) : codegen::LoadObjects(library);
  });
  program.library = std::move(library);
  done[0].Update(done[1]);
  return done[0];
}

}  // namespace

absl::StatusOr<std::string> Record::Serialize(
    absl::FunctionRef<absl::Status(absl::Span<std::byte>)> read_constants) const {
  RETURN_IF_ERROR(CheckSize(source.view().size() + compiled.size() + constant_bytes));
  std::string constants(constant_bytes, '\0');
  RETURN_IF_ERROR(
      read_constants({reinterpret_cast<std::byte*>(constants.data()), constants.size()}));
  return Seal({settings, std::string(source.view()), BuildId(), compiled, std::move(constants)});
}

absl::StatusOr<Request> Request::Open(std::string bytes, CompileOptions options, int processes) {
  Request request;
  request.options_ = std::move(options);
  if (!IsStored(bytes)) {
    request.source_ = std::move(bytes);
    DealSlices(request.options_.slices.has_value(), processes, request.options_);
    return request;
  }
  const std::string name = request.options_.source_name;
  RETURN_IF_ERROR(WithPlace(name, request.ReadFile(std::move(bytes), processes)));
  return request;
}

absl::Status Request::ReadFile(std::string bytes, int processes) {
  ASSIGN_OR_RETURN(Contents file, Unseal(std::exchange(bytes, {})));
  const bool caller_chose_slices = options_.slices.has_value();
  ASSIGN_OR_RETURN(options_, WithDefaults(options_, file.settings));
  DealSlices(caller_chose_slices, processes, options_);
  source_ = std::move(file.source);
  if (file.build != BuildId()) {
    Reject("another build of thunkrt compiled it");
    return absl::OkStatus();
  }
  compiled_ = Decode<Compiled>(file.compiled);
  if (!compiled_) return absl::DataLossError("the stored executable's program cannot be read");
  compiled_->program.constants = std::move(file.constants);
  if (const std::string name = FindChange(file.settings, compiled_->program, options_);
      !name.empty()) {
    Reject(absl::StrCat("its option '", name, "' was changed"));
  } else if (compiled_->circumstances.custom_calls !=
             MentionedCalls(source_, options_.custom_calls)) {
    Reject("it was compiled with other custom calls");
  }
  return absl::OkStatus();
}

void Request::Reject(std::string why) {
  compiled_.reset();
  why_recompiled_ = std::move(why);
}

absl::StatusOr<Topology> Request::FindTopology() && {
  if (compiled_) return std::move(compiled_->program.topology);
  return thunkrt::FindTopology(std::move(source_), options_);
}

absl::StatusOr<std::string> Request::Describe(const CompileTarget& target, Stage stage) && {
  return thunkrt::Describe(std::move(source_), options_, target, stage);
}

// Leaves the program in `compiled_`, and uses up the source.
absl::Status Request::Obtain(const CompileTarget& target, ThreadPool& pool,
                             const std::function<absl::Status(const Program&)>& meanwhile) {
  std::string source = std::move(source_);
  if (compiled_) {
    std::string mismatch = FindMismatch(compiled_->circumstances, compiled_->program, target);
    loaded_ = mismatch.empty();
    if (loaded_) return LinkBeside(meanwhile, compiled_->program, pool);
    Reject(std::move(mismatch));
  }
  Circumstances circumstances = {.custom_calls = MentionedCalls(source, options_.custom_calls)};
  ASSIGN_OR_RETURN(Program program, Compile(std::move(source), options_,
                                            Observe(target, circumstances), pool, meanwhile));
  compiled_ = {std::move(circumstances), std::move(program)};
  return absl::OkStatus();
}

std::string Request::EncodeCompiled() {
  std::string constants = std::exchange(compiled_->program.constants, {});
  std::string bytes = Encode(*compiled_);
  bytes.shrink_to_fit();
  compiled_->program.constants = std::move(constants);
  return bytes;
}

absl::StatusOr<Outcome> Request::LoadOrCompile(
    const CompileTarget& target, ThreadPool& pool,
    const std::function<absl::Status(const Program&)>& meanwhile) && {
  std::optional<Record> record;
  if (options_.serializable) record = {SettingsOf(options_), KeptText(source_)};
  RETURN_IF_ERROR(Obtain(target, pool, meanwhile));
  if (record) {
    record->compiled = EncodeCompiled();
    record->constant_bytes = compiled_->program.constants.size();
  }
  return Outcome{std::move(compiled_->program), loaded_, std::move(why_recompiled_),
                 std::move(record)};
}

absl::StatusOr<std::string> Request::Store(const CompileTarget& target, ThreadPool& pool) && {
  RETURN_IF_ERROR(CheckSize(source_.size()));
  Contents file = {.settings = SettingsOf(options_), .source = source_, .build = BuildId()};
  RETURN_IF_ERROR(Obtain(target, pool, [&](const Program& program) {
    return CheckSize(file.source.size() + program.constants.size());
  }));
  file.compiled = EncodeCompiled();
  file.constants = std::move(compiled_->program.constants);
  return Seal(std::move(file));
}

}  // namespace thunkrt::stored
