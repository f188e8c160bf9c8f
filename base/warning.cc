#include "base/warning.h"

#include <cstdio>

namespace thunkrt {

void PrintWarning(const std::string& text) {
  std::fprintf(stderr, "thunkrt: warning: %s\n", text.c_str());
}

}  // namespace thunkrt
