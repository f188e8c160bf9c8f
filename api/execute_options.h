// The options of one run. Most look into it or disturb it; docs/tracing.md is their manual.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "runtime/cluster/cluster.h"
#include "runtime/fault.h"

namespace thunkrt {

class Recording;
class Whereabouts;

// Where the time of some runs went. Each is added as it ends, whether it succeeds or fails. This is
// a handle, like those of api/thunkrt.h.
class Trace {
 public:
  static constexpr int64_t kDefaultSpans = 200'000;

  // Later spans are left out of the timeline, but the profile counts all. With 0 there is only the
  // profile.
  explicit Trace(int64_t max_spans = kDefaultSpans);

  int64_t runs() const;
  // A timeline for Perfetto.
  std::string ToJson() const;
  int64_t dropped_spans() const;
  // Tells standard error of those, if there are any. `limit` is what the user calls `max_spans`.
  void WarnIfCut(absl::string_view limit) const;
  // A table of the costliest instructions.
  std::string Profile(int rows = 20) const;

  // Before the first run in a cluster: takes rank 0's clock, and a share of the spans. Collective.
  absl::Status JoinCluster(Cluster& cluster) const;
  // Afterwards one rank merges the others' traces, which are bytes for the same release.
  std::string Serialize() const;
  absl::Status Merge(absl::string_view bytes) const;

  const std::shared_ptr<Recording>& impl() const { return impl_; }

 private:
  std::shared_ptr<Recording> impl_;
};

// Lets another thread see where a run is. A handle.
class RunProgress {
 public:
  RunProgress();

  // "after 120 thunks, in all-reduce 'sum' (a.hlo:3:8)". Empty between runs.
  std::string Describe() const;

  const std::shared_ptr<Whereabouts>& impl() const { return impl_; }

 private:
  std::shared_ptr<Whereabouts> impl_;
};

// None of these changes a bit of the results.
struct ExecuteOptions {
  std::optional<Trace> trace;
  std::optional<RunProgress> progress;
  // The seed of a random order for slices, replicas and kernels that do not wait for each other.
  std::optional<uint64_t> shuffle;
  // One that names no collective, or no replica, fails the run before it begins.
  std::vector<Fault> faults;
  // Gives a launch a thread of its own, so that it waits for its arguments alone and holds up no
  // other launch: for one whose custom calls may block. In a cluster, launches stay in order.
  bool own_thread = false;
};

// "REPLICA@NAME" or "REPLICA@NAME#NTH".
absl::StatusOr<Fault> ParseFailure(absl::string_view text);
// The same, followed by "=TIME": "3@sum#2=50ms".
absl::StatusOr<Fault> ParseDelay(absl::string_view text);

}  // namespace thunkrt
