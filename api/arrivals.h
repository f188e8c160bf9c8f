#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "api/thunkrt.h"
#include "base/patience.h"

namespace thunkrt {

// Gathers the threads that each execute one replica of a program. The last to arrive runs all the
// replicas together, so this costs no more kernel launches than executing them in one call.
class Arrivals {
 public:
  using Arguments = std::vector<std::vector<DeviceBuffer>>;  // For each of the replicas.
  using Outcome = absl::StatusOr<std::vector<DeviceArray>>;

  // `replicas` are in increasing order.
  Arrivals(std::string program, std::vector<ReplicaId> replicas, Patience patience);

  const std::vector<ReplicaId>& replicas() const { return replicas_; }

  Outcome Arrive(int64_t run_id, ReplicaId replica, std::vector<DeviceBuffer> arguments,
                 absl::FunctionRef<Outcome(Arguments)> run);

 private:
  struct Gathering {
    Arguments arguments;
    std::vector<bool> present;
    size_t missing = 0;
    absl::Time latest;
    bool warned = false;
    std::optional<Outcome> outcome;
    std::condition_variable ended;
  };

  void Await(int64_t run_id, Gathering& gathering, std::unique_lock<std::mutex>& lock);
  std::string SpellMissing(int64_t run_id, const Gathering& gathering, absl::Duration time) const;

  const std::string program_;
  const std::vector<ReplicaId> replicas_;
  const Patience patience_;
  std::mutex mutex_;
  // By run id, until all have arrived. One that timed out stays, to tell those who come late.
  std::map<int64_t, std::shared_ptr<Gathering>> open_;
};

}  // namespace thunkrt
