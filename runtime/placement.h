// Which process and device each slice runs on, and the arrays that are spread over them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "base/shape.h"
#include "base/topology.h"
#include "runtime/device.h"
#include "runtime/membership.h"
#include "runtime/memory_pool.h"

namespace thunkrt {

struct Placement {
  Topology topology;
  std::shared_ptr<DeviceSet> devices;
  std::vector<std::shared_ptr<MemoryPool>> pools;  // By device: only those in use.
  Interconnect* interconnect = nullptr;            // Null where slices exchange by copies.
  std::shared_ptr<Membership> membership;          // Null where there is no other process.
  // By slice: its process. Slices are dealt out in blocks, and later ranks may get none.
  std::vector<int> ranks;
  int own_rank = 0;
  std::vector<int> local_slices;  // This process's, in increasing order.

  Cluster* cluster() const { return membership == nullptr ? nullptr : &membership->cluster(); }
  bool is_local(int slice) const { return ranks[slice] == own_rank; }
  int rank_of(ReplicaId replica) const { return ranks[topology.slice_of(replica)]; }
  bool is_local_replica(ReplicaId replica) const { return rank_of(replica) == own_rank; }
  bool spans_processes() const { return ranks.back() > 0; }
  // In increasing order.
  std::vector<ReplicaId> LocalReplicas() const;

  // The streams are by slice, and must outlive it.
  std::unique_ptr<Communicator> NewCommunicator(std::vector<Stream*> streams) const;
  // Whether exchanges may hold direct collectives.
  bool TakesDirectCollectives() const;

  // These are for a local slice.
  int device_of(int slice) const { return pools.size() == 1 ? 0 : slice; }
  MemoryPool& pool_of(int slice) const { return *pools[device_of(slice)]; }

  // Whether every replica is at the same position of the same slice on the same device.
  bool Matches(const Placement& other) const;
};

// A set of devices with a memory pool for each. Thread-safe.
class Machine {
 public:
  // With a cluster, the set has one device, and all ranks place the same topologies in one order.
  explicit Machine(std::shared_ptr<DeviceSet> devices, std::shared_ptr<Cluster> cluster = nullptr)
      : devices_(std::move(devices)), cluster_(std::move(cluster)) {}

  const DeviceSet& devices() const { return *devices_; }

  // `slice_devices` is as in CompileOptions.
  absl::StatusOr<std::shared_ptr<const Placement>> Place(const Topology& topology,
                                                         absl::Span<const int> slice_devices = {});
  // One replica in this process, for an array that belongs to no program.
  absl::StatusOr<std::shared_ptr<const Placement>> PlaceAlone(int device);

 private:
  absl::StatusOr<std::shared_ptr<const Placement>> PlaceAloneLocked(int device);

  const std::shared_ptr<DeviceSet> devices_;
  const std::shared_ptr<Cluster> cluster_;
  std::mutex mutex_;
  uint32_t placed_ = 0;
  // By device: null until it is used, and from then on the owner of its pool.
  std::vector<std::shared_ptr<const Placement>> alone_;
};

// An array on each replica.
struct ShardedArray {
  // One slice's part. Its replicas may share one array, with a stride of 0.
  struct Shard {
    DeviceMemory memory;
    int64_t stride = 0;
    // In place of those two, where the arrays were made one by one: each position's memory.
    std::vector<DeviceMemory> scattered;

    bool is_one_for_all() const { return stride == 0 && scattered.empty(); }
    DevicePointer at(int32_t position) const {
      return scattered.empty() ? memory.get() + position * stride : scattered[position].get();
    }
    // The same address, with a share of its ownership.
    DeviceMemory MemoryAt(int32_t position) const {
      return scattered.empty() ? DeviceMemory(memory, at(position)) : scattered[position];
    }
  };

  // `data` is one array, which goes to every replica, or one for each in order, or one for each of
  // this process's.
  static absl::StatusOr<ShardedArray> Upload(std::shared_ptr<const Placement> placement,
                                             const Shape& shape, absl::Span<const std::byte> data);

  // A replica of this process, in any array.
  struct Part {
    const ShardedArray* array = nullptr;
    ReplicaId replica = 0;
  };
  // From a part of that shape for each local replica, in order. It shares their memory, unless they
  // are on another device. With `one_for_all`, each slice takes its first.
  static absl::StatusOr<ShardedArray> Assemble(std::shared_ptr<const Placement> placement,
                                               const Shape& shape, absl::Span<const Part> parts,
                                               bool one_for_all);

  // Writes every replica's array, in order, to `out`, which must have exactly that size. In a
  // cluster it is as Collect says.
  absl::Status Read(absl::Span<std::byte> out) const;
  // Only in a cluster, where all ranks call it. Those whose `out` is not empty get the arrays of
  // `replicas` there, in that order.
  absl::Status Collect(absl::Span<const ReplicaId> replicas, absl::Span<std::byte> out) const;
  // For a replica of this process. `out` has the size of one array.
  absl::Status ReadOne(ReplicaId replica, absl::Span<std::byte> out) const;
  bool is_one_for_all() const { return std::ranges::all_of(shards, &Shard::is_one_for_all); }

  DeviceMemory MemoryOf(ReplicaId replica) const;

  std::shared_ptr<const Placement> placement;
  Shape shape;
  absl::InlinedVector<Shard, 1> shards;  // By slice. Only the local ones have memory.
};

}  // namespace thunkrt
