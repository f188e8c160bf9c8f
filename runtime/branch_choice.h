#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace thunkrt {

// The branch that a selector takes, of `count`. A true pred takes the first, and an s32 out of
// range the last. The selector is zero-extended, so that negative values are out of range too.
inline size_t ChosenBranch(uint32_t selector, bool is_pred, size_t count) {
  if (is_pred) return selector != 0 ? 0 : count - 1;
  return std::min<size_t>(selector, count - 1);
}

}  // namespace thunkrt
