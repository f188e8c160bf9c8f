#pragma once

#include <functional>
#include <string>

#include "absl/time/time.h"

namespace thunkrt {

// How long those who have come to a meeting wait for the rest.
struct Patience {
  absl::Duration warn_after;
  absl::Duration timeout;
  std::function<void(const std::string&)> warn;
};

}  // namespace thunkrt
