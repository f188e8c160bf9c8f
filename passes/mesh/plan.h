#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/sharding.h"
#include "base/signature.h"
#include "passes/assign_groups.h"

namespace thunkrt {

// The targets of the custom calls that MarkRegions() leaves. Each has a MarkNumber(): its position
// in MeshPlan::edges or MeshPlan::hints, or that of a group of arrays that are to be cut alike. The
// last two give their one operand.
inline constexpr absl::string_view kRegionEdge = "thunkrt.region_edge";
inline constexpr absl::string_view kShardingHint = "thunkrt.sharding_hint";
inline constexpr absl::string_view kShardingGroup = "thunkrt.sharding_group";

// A sharding that only steers propagation.
struct Hint {
  Sharding sharding;
  Dims open_dimensions;  // Propagation may cut these further.
};

// Where arrays enter or leave a shard_map or pmap region.
struct RegionEdge {
  bool enters = false;
  std::vector<Sharding> shardings;  // By array: how the region's values make up the outer one.
  // Only for a partly manual region: the outer arrays along all axes, and a vector that is cut by
  // just the manual ones.
  std::vector<Hint> outside;
  Sharding manual_axes;
};

// What the text says about devices. Flattening loses it, so it is read first.
struct MeshPlan {
  ReplicaCounts counts;
  Signature signature;
  // The rest is for whole-mesh programs. Later passes choose the shardings that are not stated.
  std::vector<std::optional<Sharding>> parameter_shardings;
  std::vector<std::optional<Sharding>> result_shardings;
  std::vector<RegionEdge> edges;
  std::vector<Hint> hints;
  // As in CompileOptions.
  bool keep_shards = false;
  bool keep_copies = false;
};

}  // namespace thunkrt
