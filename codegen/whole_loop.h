// The plan of a host kernel that takes one replica through a whole loop.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/kernel_abi.h"

namespace thunkrt::codegen {

struct WholeLoop {
  // The kernel's operands are the buffers that it reads but does not write, and its results those
  // that it writes, each in this order.
  struct Buffer {
    int64_t bytes = 0;
    // The steps work on a copy, which can live in registers. It starts as `constant` if there is
    // one, is fetched first if `is_read`, and is stored at the end if `is_written`.
    bool is_private = false;
    bool is_read = false;
    bool is_written = false;
    std::string constant;
  };

  struct Step;
  using Steps = std::vector<Step>;
  struct Step {
    enum class Kind : uint8_t {
      kKernel,
      kCopy,    // From the first buffer to the second.
      kLoop,    // Its buffer is the predicate, and its bodies are the condition and the body.
      kChoice,  // Its buffer is the selector, as in ConditionalSpec: a pred if it has one byte.
    };
    Kind kind = Kind::kKernel;
    std::vector<int> buffers;
    KernelId kernel = kNoKernel;
    std::vector<Steps> bodies;
  };

  std::vector<Buffer> buffers;
  Steps steps;
};

}  // namespace thunkrt::codegen
