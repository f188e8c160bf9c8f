#pragma once

#include <cstdint>

namespace thunkrt {

enum class CollectiveKind : uint8_t {
  kAllReduce,
  kReduceScatter,
  kAllGather,
  kAllToAll,
  kPermute,
  kBroadcast,
};

}  // namespace thunkrt
