// The C++ API: compile a program, move arrays, execute. docs/api.md is its manual.
//
// Every class here is a handle: copies share one object, which any thread may use.
//
// To run across processes, each joins a Cluster and gives it to its Client. The calls that are
// marked *collective* are then made by all ranks, in the same order and from one thread at a time.
// An error in one of them fails the cluster, and so reaches the other ranks as that error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "api/execute_options.h"
#include "base/shape.h"
#include "base/signature.h"
#include "base/topology.h"
#include "compiler/options.h"
#include "runtime/cluster/cluster.h"
#include "runtime/memory_use.h"

namespace thunkrt {

enum class Backend : uint8_t { kAuto, kHost, kCuda };

// The end of a run.
class Event {
 public:
  class Impl;
  Event() = default;  // Has happened, with success.
  explicit Event(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  bool done() const;
  absl::Status Wait() const;
  // Calls back once: here if the run is done, and otherwise on the thread that ends it.
  void OnDone(std::function<void(const absl::Status&)> callback) const;
  // Does not wait. The run ends with kCancelled before its next thunk, unless it is done by then.
  void Cancel() const;

 private:
  std::shared_ptr<Impl> impl_;
};

class DeviceBuffer;

// An immutable array on each replica, in device memory. It may be the result of a run that is not
// done: whatever needs the contents waits for them, and fails if the run does.
class DeviceArray {
 public:
  struct Impl;
  explicit DeviceArray(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  const Shape& shape() const;  // On one replica.

  // Writes every replica's array, in order, to `out`, which must have exactly that size.
  // Collective; a rank that does not want the arrays passes an empty `out`.
  absl::Status Read(absl::Span<std::byte> out) const;
  // Writes the array of one of this process's replicas.
  absl::Status ReadLocal(ReplicaId replica, absl::Span<std::byte> out) const;
  // The part of one of this process's replicas. It keeps the whole array alive.
  DeviceBuffer buffer(ReplicaId replica) const;

  const std::shared_ptr<Impl>& impl() const { return impl_; }

 private:
  std::shared_ptr<Impl> impl_;
};

// One replica's array. Any program of the same client takes it, for any replica.
class DeviceBuffer {
 public:
  DeviceBuffer(DeviceArray array, ReplicaId replica)
      : array_(std::move(array)), replica_(replica) {}

  const Shape& shape() const { return array_.shape(); }
  const Event& ready() const;

  absl::Status Read(absl::Span<std::byte> out) const { return array_.ReadLocal(replica_, out); }
  // Where it lies on its device, for as long as this handle lives. Null if it has no elements.
  absl::StatusOr<const std::byte*> Address() const;

  const DeviceArray& array() const { return array_; }
  ReplicaId replica() const { return replica_; }

 private:
  DeviceArray array_;
  ReplicaId replica_;
};

// A run that may still be under way. Its results can be passed to further runs at once.
struct Launched {
  std::vector<DeviceArray> results;
  Event done;
};

class Executable {
 public:
  struct Impl;
  explicit Executable(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  const std::string& name() const;
  const Topology& topology() const;
  // Those that this process runs, in increasing order. Only they take memory here.
  const std::vector<ReplicaId>& local_replicas() const;
  // Arrays on one replica, with tuples flattened depth first.
  const std::vector<Shape>& parameters() const;
  const std::vector<Shape>& results() const;
  // The same arrays as the whole mesh sees them, with their shardings.
  const Signature& signature() const;
  const MemoryUse& memory_use() const;
  // The names at which a Fault can be injected, sorted.
  std::vector<std::string> collectives() const;

  // A stored executable, which Client::Compile takes in place of text; see docs/stored.md.
  absl::StatusOr<std::string> Serialize() const;
  // Whether it came from a stored executable without compiling. If it came from one that did not
  // suit, `why_recompiled` gives the reason, and is otherwise empty.
  bool was_loaded() const;
  const std::string& why_recompiled() const;

  // `data` is row-major: one array, which goes to every replica, or one for each in order, or one
  // for each local replica. A replicated parameter of a whole-mesh program needs the first form,
  // and the same contents on all ranks.
  absl::StatusOr<DeviceArray> Upload(const Shape& shape, absl::Span<const std::byte> data) const;
  // A parameter's argument from a buffer for each local replica. It copies only those that are on
  // another device. For a replicated parameter, each slice takes its first.
  absl::StatusOr<DeviceArray> Assemble(size_t parameter,
                                       absl::Span<const DeviceBuffer* const> buffers) const;

  // Cuts a parameter's global array, which is row-major, by its sharding.
  absl::StatusOr<DeviceArray> UploadGlobal(size_t parameter,
                                           absl::Span<const std::byte> data) const;
  // Assembles a result's global array in `out`, from the first copy of each tile. Collective, like
  // DeviceArray::Read.
  absl::Status ReadGlobal(size_t result, const DeviceArray& array, absl::Span<std::byte> out) const;

  // Runs all replicas on the calling thread, and returns when the local results are ready.
  // Collective.
  absl::StatusOr<std::vector<DeviceArray>> Execute(absl::Span<const DeviceArray> arguments,
                                                   const ExecuteOptions& options = {}) const;

  // The same without waiting. A client's launches run in order on a thread of its own, but one that
  // is known to be shorter than the hand-over runs in the call. Only wrong arguments fail here.
  // It waits while 64 are outstanding, and the last handle of a client waits for all. One with
  // ExecuteOptions::own_thread is outside that order, count and wait.
  //
  // An argument is *donated* by moving its last handle in. If CompileOptions allows that for its
  // parameter, a result may then be made in its place. An array with other handles never changes.
  absl::StatusOr<Launched> Launch(std::vector<DeviceArray> arguments,
                                  const ExecuteOptions& options = {}) const;

  // Each local replica calls this from a thread of its own, with the same `run_id`, and gets its
  // results. If one stays away, the client's timeouts give the others a warning and then an error.
  // Arguments are donated as above. All give the same options.
  absl::StatusOr<std::vector<DeviceBuffer>> ExecuteReplica(
      int64_t run_id, ReplicaId replica, std::vector<DeviceBuffer> arguments,
      const ExecuteOptions& options = {}) const;

  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<Impl> impl_;
};

// A back end with its devices and threads. Executables and arrays may outlive it.
class Client {
 public:
  struct Options {
    Backend backend = Backend::kAuto;  // kAuto takes a GPU if there is one.
    int threads = 0;                   // 0 is one for each core.
    // The processes to which slices are dealt, in blocks. Its tags from 2^63 up belong to the
    // client, which must be its only one. The caller ends it with Cluster::Leave.
    std::shared_ptr<Cluster> cluster;
    int local_rank = 0;  // Among the cluster's processes on this machine. It picks the GPU.
    // For ExecuteReplica, from the latest arrival of a run.
    absl::Duration warn_after = absl::Seconds(5);
    absl::Duration timeout = absl::Minutes(1);
    // Called from any thread. Without it, warnings go to standard error.
    std::function<void(const std::string&)> warn;
  };
  // Collective.
  static absl::StatusOr<Client> Create(const Options& options);

  // A client for programs that span `cluster`. It shares this one's threads, order of launches and
  // arrays; this one has no cluster. Collective.
  absl::StatusOr<Client> Join(std::shared_ptr<Cluster> cluster, int local_rank = 0) const;

  Backend backend() const;  // Not kAuto.
  // "host (2 threads)" or "cuda (NVIDIA H100)".
  std::string description() const;
  int device_count() const;  // GPUs, or 1 for the host.

  // Includes library set-up. Refuses a program whose buffers cannot fit. Collective: it fails
  // unless all ranks have the same program and topology. In a cluster, one slice, which is the
  // default, stands for one for each rank.
  //
  // Here and below, `text` may be a stored executable. That is code: trust it as you would a shared
  // library. Its own options fill in for those that are left at their defaults.
  absl::StatusOr<Executable> Compile(std::string text, const CompileOptions& options) const;

  // `data` is one row-major array.
  absl::StatusOr<DeviceBuffer> Upload(const Shape& shape, absl::Span<const std::byte> data,
                                      int device = 0) const;

  struct Impl;

 private:
  explicit Client(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

// The topology that compiling would give. It needs no device and starts no thread.
absl::StatusOr<Topology> TopologyOf(std::string text, const CompileOptions& options);

// One stage of the compilation, as text. Needs no device; kAuto means the host.
absl::StatusOr<std::string> DescribeStage(std::string text, const CompileOptions& options,
                                          Backend backend, Stage stage,
                                          int compute_capability = 80);

// Where a stored executable is meant to run. Anywhere else it is compiled again.
struct TargetMachine {
  // kAuto means the host, with this processor or the one that $THUNKRT_CPU names.
  Backend backend = Backend::kAuto;
  int processes = 1;
  // For CUDA.
  int compute_capability = 80;
  std::optional<int> multiprocessors;  // By default an A100's, or from sm_90 on an H100's.
  bool has_cudnn = true;
  bool has_cufft = true;
};

// What Executable::Serialize would give on `machine`. Needs no device.
absl::StatusOr<std::string> CompileAndSerialize(std::string text, const CompileOptions& options,
                                                const TargetMachine& machine = {});

// Changes whenever the compiler or the runtime does. Only the build that stored an executable loads
// it without compiling.
std::string BuildId();

}  // namespace thunkrt
