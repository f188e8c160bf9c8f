#include "api/check.h"

#include <utility>

#include "api/platform.h"
#include "base/status.h"
#include "check/check.h"
#include "check/report_text.h"
#include "compiler/compiler.h"
#include "stored/request.h"

namespace thunkrt {

absl::StatusOr<CheckReport> Check(std::string text, const CompileOptions& options,
                                  Backend backend) {
  CheckReport report;
  const auto check = [&](const Module& module, const Program& program) -> absl::Status {
    ASSIGN_OR_RETURN(report, check::CheckProgram(module, program));
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const stored::Request request, stored::Request::Open(std::move(text), options));
  RETURN_IF_ERROR(
      Inspect(request.source(), request.options(), {.platform = PlatformOf(backend)}, check));
  return report;
}

std::string DescribeReport(const CheckReport& report) { return check::ReportText(report); }

}  // namespace thunkrt
