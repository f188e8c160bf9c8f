#pragma once

#include "api/thunkrt.h"
#include "base/kernel_abi.h"

namespace thunkrt {

// Where no device is at hand, kAuto means the host.
inline Platform PlatformOf(Backend backend) {
  return backend == Backend::kCuda ? Platform::kCuda : Platform::kHost;
}

}  // namespace thunkrt
