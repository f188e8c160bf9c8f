// What the command prints, and the files that it leaves.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tools/files.h"
#include "tools/flags.h"

namespace thunkrt {

// On standard output, or on standard error if a file has `taken` that.
absl::Status Print(const std::string& text, bool taken = false);
void PrintError(const absl::Status& error);

// A trial, so that a long run is not lost to a bad path and an interrupted one leaves nothing.
// Says whether a file takes standard output.
absl::StatusOr<bool> TryOutputs(const Flags& flags);

// Refuses an output file that is also the `program`, expected results or an input. Only --output
// may be an input, as when a run goes on from the last one's results.
absl::Status CheckNothingIsReplaced(const Flags& flags, const std::string& program);

struct OutputFile {
  std::optional<std::string> path;  // Without one, it is not wanted.
  FileWriter write;
};

// No file appears until all are complete, and an interrupt leaves no part of them.
absl::Status SaveFiles(absl::Span<const OutputFile> outputs);
// Any thread may ask. From then on, an abrupt exit could leave a part of a file.
bool HasBegunSaving();

// Saves the trace and prints the profile, once all ranks' are merged, and even after a failure.
absl::Status SaveTrace(const Flags& flags);

}  // namespace thunkrt
