#include "tools/outputs.h"

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <utility>
#include <vector>

#include "base/status.h"
#include "base/wording.h"
#include "tools/interrupts.h"

namespace thunkrt {
namespace {

std::atomic<bool> has_begun_saving = false;

struct NamedOutput {
  const char* flag;
  const std::optional<std::string>& path;
};

std::vector<NamedOutput> OutputsOf(const Flags& flags) {
  return {{"--output", flags.output},
          {"--report", flags.report},
          {"--trace", flags.trace},
          {"-o", flags.stored_file}};
}

absl::Status CheckSpares(const NamedOutput& output, absl::Span<const std::string> paths,
                         const char* what) {
  if (!output.path || output.path == "-") return absl::OkStatus();
  for (const std::string& path : paths) {
    if (std::error_code absent; std::filesystem::is_regular_file(path, absent) &&
                                std::filesystem::equivalent(path, *output.path, absent)) {
      return InvalidArgument(output.flag, " ", *output.path, " would replace ", what);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Print(const std::string& text, bool taken) {
  if (!taken) return WithPlace("cannot write standard output", WriteFile("-", text));
  std::fputs(text.c_str(), stderr);
  return absl::OkStatus();
}

void PrintError(const absl::Status& error) {
  const std::string message = absl::StrCat("thunkrt: ", error.message(), "\n");
  std::fwrite(message.data(), 1, message.size(), stderr);
}

absl::StatusOr<bool> TryOutputs(const Flags& flags) {
  bool standard_output_taken = false;
  for (const NamedOutput& output : OutputsOf(flags)) {
    if (!output.path) continue;
    ASSIGN_OR_RETURN(const StagedFile trial, StagedFile::Create(*output.path));
    standard_output_taken |= trial.is_standard_output();
  }
  return standard_output_taken;
}

absl::Status CheckNothingIsReplaced(const Flags& flags, const std::string& program) {
  for (const NamedOutput& output : OutputsOf(flags)) {
    RETURN_IF_ERROR(CheckSpares(output, {program}, "the program"));
    RETURN_IF_ERROR(CheckSpares(output, flags.verification.expected_files, "the expected results"));
    if (&output.path == &flags.output) continue;
    RETURN_IF_ERROR(CheckSpares(output, flags.inputs, "an input"));
  }
  return absl::OkStatus();
}

bool HasBegunSaving() { return has_begun_saving; }

absl::Status SaveFiles(absl::Span<const OutputFile> outputs) {
  has_begun_saving = true;
  std::optional<HeldInterrupts> interrupts(std::in_place);
  std::vector<StagedFile> files;
  for (const auto& [path, write] : outputs) {
    if (!path) continue;
    ASSIGN_OR_RETURN(StagedFile file, StageFile(*path, write));
    files.push_back(std::move(file));
  }
  if (HeldInterrupts::Any()) return absl::CancelledError("interrupted");
  interrupts.reset();  // A copy to a pipe may wait for ever.
  for (StagedFile& file : files) RETURN_IF_ERROR(file.Commit());
  return absl::OkStatus();
}

absl::Status SaveTrace(const Flags& flags) {
  const std::optional<Trace>& trace = flags.execute.trace;
  if (!trace || trace->runs() == 0) return absl::OkStatus();
  const auto write = [&](const std::string& path) { return WriteFile(path, trace->ToJson()); };
  RETURN_IF_ERROR(SaveFiles({{flags.trace, write}}));
  trace->WarnIfCut("--trace-limit");
  if (!flags.profile) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool standard_output_taken, TryOutputs(flags));
  return Print(trace->Profile(), standard_output_taken);
}

}  // namespace thunkrt
