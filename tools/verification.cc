#include "tools/verification.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/wording.h"
#include "tools/expected_results.h"

namespace thunkrt {
namespace {

bool HasCopies(const Executable& executable) {
  for (int64_t i = 0; i < std::ssize(executable.results()); ++i) {
    if (CheckCopiesCanBeCompared(executable, {i}).ok()) return true;
  }
  return false;
}

bool IsAllNan(const HostArray& array) {
  if (!IsFloat(RealType(array.shape().type)) || array.bytes().empty()) return false;
  for (int64_t i = 0; i < FloatCount(array); ++i) {
    if (!std::isnan(FloatAt(array, i))) return false;
  }
  return true;
}

// NaN equals NaN, so such results pass whatever the program computes.
std::string NoteOnNans(absl::Span<const HostArray> results) {
  std::vector<size_t> void_results;
  for (size_t i = 0; i < results.size(); ++i) {
    if (IsAllNan(results[i])) void_results.push_back(i);
  }
  if (void_results.empty()) return "";
  return absl::StrCat("but that shows little for result(s) ", absl::StrJoin(void_results, ", "),
                      ", which hold only NaNs; --check-nans finds their source\n");
}

}  // namespace

std::string VerificationFlags::Fingerprint() const {
  return absl::StrCat(
      expected_files.empty() ? "" : " --expect", against_reference ? " --verify" : "",
      replicated ? absl::StrCat(" --expect-replicated=", absl::StrJoin(*replicated, ",")) : "",
      tolerances.rtol ? absl::StrCat(" --rtol ", *tolerances.rtol) : "",
      tolerances.atol ? absl::StrCat(" --atol ", *tolerances.atol) : "");
}

absl::StatusOr<Verification> Verification::Open(const VerificationFlags& flags,
                                                const std::string& text, bool writes) {
  Verification verification;
  verification.flags_ = flags;
  if (!writes) {
    verification.flags_.expected_files.clear();
    verification.flags_.against_reference = false;
  }
  if (verification.flags_.needs_all_results()) verification.text_ = text;
  ASSIGN_OR_RETURN(verification.files_,
                   InputFiles::Open(verification.flags_.expected_files, "--expect"));
  return verification;
}

absl::Status Verification::Prepare(const Executable& executable, const CompileOptions& options,
                                   Backend backend) {
  if (flags_.replicated) {
    RETURN_IF_ERROR(
        WithPlace("--expect-replicated", CheckCopiesCanBeCompared(executable, *flags_.replicated)));
  }
  if (!flags_.expected_files.empty()) {
    ASSIGN_OR_RETURN(expected_, ReadExpectedResults(files_, executable.signature(),
                                                    executable.topology().size()));
  }
  if (!flags_.needs_all_results()) return absl::OkStatus();
  options_ = options;
  ASSIGN_OR_RETURN(comparer_, ResultComparer::Create(text_, options, backend, flags_.tolerances));
  return absl::OkStatus();
}

absl::Status Verification::CompareCopies(const Executable& executable,
                                         absl::Span<const DeviceArray> results) {
  if (!flags_.replicated) return absl::OkStatus();
  const Tolerance tolerance = {flags_.tolerances.rtol.value_or(0),
                               flags_.tolerances.atol.value_or(0)};
  ASSIGN_OR_RETURN(std::string unequal,
                   FindUnequalCopies(executable, results, *flags_.replicated, tolerance));
  if (!unequal.empty()) {
    failures_.push_back(std::move(unequal));
  } else if (executable.topology().size() == 1) {
    passes_ += "there is one replica, so no copies to compare\n";
  } else if (!HasCopies(executable)) {
    passes_ += "each device has its own tile of every result, so there are no copies to compare\n";
  } else {
    passes_ += "the replicas' copies are equal\n";
  }
  return absl::OkStatus();
}

void Verification::Record(const std::string& differences, const std::string& other) {
  if (differences.empty()) {
    absl::StrAppend(&passes_, "the results match ", other, "\n");
  } else {
    failures_.push_back(absl::StrCat("results differ from ", other, ":\n", differences));
  }
}

absl::StatusOr<std::string> Verification::Conclude(const Executable& executable,
                                                   absl::Span<const HostArray> results, int threads,
                                                   Runner run) {
  if (!flags_.expected_files.empty()) {
    Record(comparer_.Differences(executable, results, expected_),
           flags_.expected_files.size() == 1 ? files_.place() : "the expected ones");
    expected_.clear();
  }
  if (flags_.against_reference) {
    const absl::StatusOr<Executable> reference =
        CompileReference(executable, std::move(text_), options_, threads);
    const absl::StatusOr<std::vector<HostArray>> expected =
        reference.ok() ? run(*reference) : reference.status();
    if (expected.ok()) {
      Record(comparer_.Differences(executable, results, *expected), "the unoptimised host run");
    } else {
      failures_.push_back(
          absl::StrCat("the unoptimised host run failed: ", expected.status().message()));
    }
  }
  if (flags_.needs_all_results()) passes_ += NoteOnNans(results);
  if (failures_.empty()) return passes_;
  return absl::FailedPreconditionError(absl::StrJoin(failures_, "\n"));
}

}  // namespace thunkrt
