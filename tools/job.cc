#include "tools/job.h"

#include <cstdio>
#include <filesystem>

#include "base/status.h"
#include "base/wording.h"
#include "tools/dump_folder.h"
#include "tools/files.h"
#include "tools/outputs.h"

namespace thunkrt {
namespace {

// Also ends the reading of a stream that never does.
constexpr size_t kMaxProgramBytes = size_t{1} << 31;

absl::StatusOr<std::string> FindProgram(const Flags& flags) {
  if (std::error_code ignored;
      !flags.module && !std::filesystem::is_directory(flags.program, ignored)) {
    return flags.program;
  }
  absl::StatusOr<std::string> found = FindInDumpFolder(flags.program, flags.module);
  RETURN_IF_ERROR(WithPlace(flags.program, found.status()));
  std::fprintf(stderr, "thunkrt: reading %s\n", found->c_str());
  return found;
}

absl::StatusOr<std::string> ReadProgram(const std::string& path) {
  const absl::StatusOr<File> file = OpenInput(path);
  absl::StatusOr<std::string> text =
      file.ok() ? ReadToEnd(file->get(), kMaxProgramBytes) : file.status();
  RETURN_IF_ERROR(WithPlace(InputName(path), text.status()));
  return text;
}

}  // namespace

absl::StatusOr<Job> ReadJob(const Flags& flags, bool writes) {
  Job job = {.options = flags.compile};
  if (writes) {
    ASSIGN_OR_RETURN(job.standard_output_taken, TryOutputs(flags));
  }
  ASSIGN_OR_RETURN(const std::string program, FindProgram(flags));
  if (writes) RETURN_IF_ERROR(CheckNothingIsReplaced(flags, program));
  ASSIGN_OR_RETURN(job.inputs, InputFiles::Open(flags.inputs));
  job.options.serializable = false;
  job.options.source_name = InputName(program);
  job.options.input_shapes = job.inputs.shapes();
  job.options.input_names = job.inputs.names();
  job.start = Job::Clock::now();
  ASSIGN_OR_RETURN(job.text, ReadProgram(program));
  return job;
}

}  // namespace thunkrt
