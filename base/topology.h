#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "base/arithmetic.h"

namespace thunkrt {

// One (replica, partition) pair of the program, numbered replica * partitions + partition.
// Outside the HLO front end, "replica" always means such a pair.
using ReplicaId = int32_t;

// Says which slice each replica lives on, and where in it.
class Topology {
 public:
  static constexpr int64_t kMaxReplicas = int64_t{1} << 20;

  // One replica.
  Topology() = default;

  // Contiguous blocks, earlier slices taking the remainder. Never more slices than replicas.
  static absl::StatusOr<Topology> Blocks(int64_t replicas, int64_t partitions, int64_t slices);
  // `slice_of` names each replica's slice. Slices are numbered from 0 without gaps.
  static absl::StatusOr<Topology> FromMap(int64_t replicas, int64_t partitions,
                                          std::vector<int> slice_of);

  // HLO's two counts, and their product.
  int replica_count() const { return size() / partition_count_; }
  int partition_count() const { return partition_count_; }
  int size() const { return static_cast<int>(slice_of_.size()); }

  int slice_count() const { return static_cast<int>(members_.size()); }
  int slice_of(ReplicaId replica) const { return slice_of_[replica]; }
  int position_of(ReplicaId replica) const { return position_of_[replica]; }
  // By position, which is in increasing order.
  const std::vector<ReplicaId>& members(int slice) const { return members_[slice]; }
  int slice_size(int slice) const { return static_cast<int>(members_[slice].size()); }
  int LargestSliceSize() const;
  int mean_slice_size() const { return static_cast<int>(CeilDiv(size(), slice_count())); }

 private:
  int partition_count_ = 1;
  std::vector<int> slice_of_ = {0};
  std::vector<int> position_of_ = {0};
  std::vector<std::vector<ReplicaId>> members_ = {{0}};
};

}  // namespace thunkrt
