#pragma once

#include <compare>
#include <cstdint>

namespace thunkrt {

// A run gives each replica one base address per allocation. These come first; the parameters
// follow, then the results.
enum FixedAllocation : int32_t {  // NOLINT(performance-enum-size): used as an index.
  kConstantsAllocation,           // One per slice, read-only.
  kIdsAllocation,     // Per replica, read-only: its replica-id and partition-id, each a u32.
  kTempAllocation,    // Per replica.
  kSharedAllocation,  // One per slice: values that are the same on all replicas.
  // Values that are born and die within one run of per-replica compute thunks. The host gives
  // each worker one; a GPU gives each replica one.
  kScratchAllocation,
  kStagingAllocation,  // One per slice: what collectives send to and receive from other slices.
  kFirstParameterAllocation,
};

// Allocations and the buffers inside them start at multiples of this, but for the ids.
inline constexpr int64_t kBufferAlignment = 64;

struct BufferSlice {
  int32_t allocation = 0;
  int64_t offset = 0;
  int64_t size = 0;  // In bytes.

  auto operator<=>(const BufferSlice&) const = default;
};

}  // namespace thunkrt
