#include "base/wording.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace thunkrt {

std::string Counted(size_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string SpellSeconds(double seconds) {
  if (seconds >= 1) return absl::StrFormat("%.2f s", seconds);
  if (seconds >= 1e-3) return absl::StrFormat("%.2f ms", seconds * 1e3);
  return absl::StrFormat("%.1f us", seconds * 1e6);
}

absl::Status WithPlace(absl::string_view place, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(place, ": ", status.message())};
}

}  // namespace thunkrt
