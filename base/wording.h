// Small pieces of messages.
#pragma once

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace thunkrt {

// "1 slice", "2 slices".
std::string Counted(size_t count, absl::string_view noun);

// "1.50 s", "2.25 ms" or "7.5 us".
std::string SpellSeconds(double seconds);

// `status`, with "place: " before its message.
absl::Status WithPlace(absl::string_view place, const absl::Status& status);

}  // namespace thunkrt
