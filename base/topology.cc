#include "base/topology.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace thunkrt {
namespace {

absl::Status CheckCounts(int64_t replicas, int64_t partitions) {
  if (replicas < 1 || partitions < 1) {
    return InvalidArgument("replica and partition counts must be at least 1");
  }
  if (replicas > Topology::kMaxReplicas / partitions) {
    return InvalidArgument(replicas, " replicas x ", partitions,
                           " partitions is over the limit of ", Topology::kMaxReplicas);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Topology> Topology::Blocks(int64_t replicas, int64_t partitions, int64_t slices) {
  RETURN_IF_ERROR(CheckCounts(replicas, partitions));
  if (slices < 1) return InvalidArgument("the slice count must be at least 1");
  const int64_t size = replicas * partitions;
  slices = std::min(slices, size);
  std::vector<int> slice_of;
  for (int slice = 0; slice < slices; ++slice) {
    slice_of.insert(slice_of.end(), size / slices + (slice < size % slices ? 1 : 0), slice);
  }
  return FromMap(replicas, partitions, std::move(slice_of));
}

absl::StatusOr<Topology> Topology::FromMap(int64_t replicas, int64_t partitions,
                                           std::vector<int> slice_of) {
  RETURN_IF_ERROR(CheckCounts(replicas, partitions));
  const int64_t size = replicas * partitions;
  if (std::ssize(slice_of) != size) {
    return InvalidArgument("the slice map has ", slice_of.size(), " entries for ", size,
                           " replicas (", replicas, " x ", partitions, " partitions)");
  }
  Topology topology;
  topology.partition_count_ = static_cast<int>(partitions);
  topology.position_of_.clear();
  topology.members_.clear();
  for (ReplicaId replica = 0; replica < size; ++replica) {
    const int slice = slice_of[replica];
    if (slice < 0 || slice >= size) {
      return InvalidArgument("the slice map puts replica ", replica, " on slice ", slice,
                             ", but slices go from 0 to at most ", size - 1);
    }
    if (slice >= topology.slice_count()) topology.members_.resize(slice + 1);
    topology.position_of_.push_back(static_cast<int>(topology.members_[slice].size()));
    topology.members_[slice].push_back(replica);
  }
  for (int slice = 0; slice < topology.slice_count(); ++slice) {
    if (topology.members_[slice].empty()) {
      return InvalidArgument("the slice map puts no replica on slice ", slice);
    }
  }
  topology.slice_of_ = std::move(slice_of);
  return topology;
}

int Topology::LargestSliceSize() const {
  int largest = 0;
  for (int slice = 0; slice < slice_count(); ++slice) {
    largest = std::max(largest, slice_size(slice));
  }
  return largest;
}

}  // namespace thunkrt
