// What DataParallelOptions says of each parameter and result of one program.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/signature.h"
#include "passes/data_parallel/options.h"

namespace thunkrt {

struct StepRoles {
  struct Parameter {
    bool is_batch = false;
    std::optional<int64_t> fed_by;  // A result.
  };
  enum class Merge : uint8_t { kDefault, kAverage, kConcatenate };
  struct Result {
    bool is_gradient = false;
    Merge merge = Merge::kDefault;
  };

  std::vector<Parameter> parameters;
  std::vector<Result> results;
  std::vector<std::string> gradient_names;
};

absl::StatusOr<StepRoles> FindRoles(const DataParallelOptions& options, const Signature& signature);

}  // namespace thunkrt
