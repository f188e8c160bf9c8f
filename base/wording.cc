#include "base/wording.h"

#include "absl/strings/str_cat.h"

namespace thunkrt {

std::string Counted(size_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

absl::Status WithPlace(absl::string_view place, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(place, ": ", status.message())};
}

}  // namespace thunkrt
