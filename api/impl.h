// What the API's handles hold.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "api/arrivals.h"
#include "api/launch_queue.h"
#include "api/thunkrt.h"
#include "base/thread_pool.h"
#include "runtime/placement.h"
#include "stored/request.h"
#include "thunks/loaded_program.h"

namespace thunkrt {

struct Client::Impl {
  std::shared_ptr<ThreadPool> pool;  // Compiles, feeds GPUs, and on the host runs programs.
  std::unique_ptr<Machine> machine;
  std::shared_ptr<Cluster> cluster;  // Null unless there are other processes.
  Patience patience;
  std::shared_ptr<LaunchQueue> launches;
};

struct DeviceArray::Impl {
  ShardedArray array;  // Its shards are there once `ready` has succeeded.
  Event ready;
  bool one_for_all = false;  // On each slice. This is known before the shards are.
};

struct Executable::Impl {
  // The part that a launch keeps. With the queue, it would keep the queue from ever closing.
  struct Loaded {
    std::unique_ptr<LoadedProgram> program;
    std::atomic<std::chrono::nanoseconds> last_run = std::chrono::nanoseconds::max();
  };

  const LoadedProgram& program() const { return *loaded->program; }

  std::shared_ptr<Loaded> loaded = std::make_shared<Loaded>();
  Signature signature;
  bool keeps_copies = false;
  bool is_data_parallel = false;
  bool was_loaded = false;
  std::string why_recompiled;
  std::optional<stored::Record> record;
  std::optional<Arrivals> arrivals;
  std::shared_ptr<LaunchQueue> launches;
};

absl::StatusOr<std::shared_ptr<Client::Impl>> OpenClient(const Client::Options& options);

// For an array that is ready.
inline DeviceArray Wrap(ShardedArray array) {
  const bool one_for_all = array.is_one_for_all();
  return DeviceArray(std::make_shared<DeviceArray::Impl>(std::move(array), Event(), one_for_all));
}

// The other ranks are in the same collective call, and must not wait there for ever.
inline absl::Status TellPeers(Cluster* cluster, absl::Status status) {
  if (cluster != nullptr && !status.ok()) cluster->Abort(status);
  return status;
}

}  // namespace thunkrt
