// One process's membership of a group of processes. It moves bytes and notices failures, and knows
// nothing of programs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "runtime/cluster/key_value_store.h"

namespace thunkrt {

struct ClusterOptions {
  int rank = 0;
  int size = 1;
  std::shared_ptr<KeyValueStore> store;
  std::string interface;  // The network interface to listen on. Empty means loopback.
  // How long a peer may be absent or silent. One that computes is not silent.
  absl::Duration timeout = absl::Minutes(5);
  absl::Duration warn_after = absl::Seconds(5);
  // Called from any thread. Without it, warnings go to standard error.
  std::function<void(const std::string&)> warn;
};

// A send matches the receive with the same two ranks and tag, and both have the same size. Those
// with equal tags match in the order in which they started. `peer` is never the caller's own rank.
struct PeerSend {
  int peer = 0;
  uint64_t tag = 0;
  const void* data = nullptr;
  size_t bytes = 0;
};
struct PeerReceive {
  int peer = 0;
  uint64_t tag = 0;
  void* data = nullptr;
  size_t bytes = 0;
};

// Sends and receives under way. It must not outlive its cluster, and serves one thread at a time.
// To destroy it before it is done aborts the cluster, since the peers would wait for ever.
class PeerTransfers {
 public:
  virtual ~PeerTransfers() = default;

  // Once it returns, with an error too, nothing touches the buffers again.
  virtual absl::Status Wait(absl::string_view what) = 0;
};

struct ControlMessage {
  int source = 0;
  std::string bytes;
};

// Every process is in Cluster::Receive or Cluster::Leave, and no message is on its way.
struct Standstill {
  std::vector<std::string> states;  // By rank, from `describe`. Empty for one that is leaving.
};

// Thread-safe. A process may be in several clusters, or be several ranks of one.
//
// The first failure is final and reaches all ranks: an abort, or a peer that is lost or silent for
// the timeout. It ends every wait, and later calls return it.
//
// A parameter named `what` says where the caller waits, such as "all-reduce 'sum' (a.hlo:3:8)". It
// follows "in" in warnings, and in errors about a lost or silent peer.
class Cluster {
 public:
  // Returns when all ranks are connected. Gloo needs two changes to the process: SIGPIPE is ignored
  // unless it has a handler, and a large cluster raises the soft limit on open files.
  static absl::StatusOr<std::unique_ptr<Cluster>> Join(ClusterOptions options);

  // Does not wait for the peers. Unless Leave has returned, they take it for a failure.
  virtual ~Cluster() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Waits until all ranks have called it. Success means that none of them failed. All transfers
  // must be done, and nothing may follow.
  virtual absl::Status Leave() = 0;

  // Failure.

  // Fails all ranks with this very status, unless the cluster has failed already.
  virtual void Abort(const absl::Status& error) = 0;
  // The failure, if any. It costs an atomic load while there is none.
  virtual absl::Status status(absl::string_view what) const = 0;
  absl::Status status() const { return status(""); }
  // For waits on something else, such as NCCL: polls `done` until it holds or the cluster fails.
  virtual absl::Status WaitUntil(const std::function<bool()>& done, absl::string_view what) = 0;

  // Data, over Gloo.

  // Does not block, and the bytes move while the caller does other work. A send may need its
  // receive to have started before it is done. A rank that waits for a transfer counts as running,
  // so start only what the peer is sure to match.
  virtual std::unique_ptr<PeerTransfers> Start(absl::Span<const PeerSend> sends,
                                               absl::Span<const PeerReceive> receives) = 0;
  virtual int64_t bytes_sent() const = 0;  // By Start, so far.

  // Control messages. They pass through rank 0, so they are for decisions and not for arrays. A
  // channel is a number of the caller's choice, from 0 up. Messages from one rank to another keep
  // their order, and all ranks see broadcasts in the same order.

  // Neither blocks. A rank may send to itself, and receives its own broadcasts.
  virtual void Send(int target, int channel, absl::string_view bytes) = 0;
  virtual void Broadcast(int channel, absl::string_view bytes) = 0;

  // Takes the channel's next message, if one has arrived.
  virtual std::optional<ControlMessage> TryReceive(int channel) = 0;
  // Waits for it. The caller vouches that only a message can make this process go on. If all ranks
  // are in that state, each gets the same Standstill, which is not a failure: they may go on.
  // `describe` is called on this thread, and only if the wait lasts some milliseconds.
  virtual absl::StatusOr<std::variant<ControlMessage, Standstill>> Receive(
      int channel, absl::string_view what, const std::function<std::string()>& describe) = 0;

  // Instead of Receive: hands `listener` the channel's messages, earlier ones included, and then
  // the failure, if one comes. Calls come one at a time, from this thread or the one that sends
  // heartbeats, so they must not block or call Listen. An empty listener removes the last one,
  // which is not running when this returns.
  using Listener = std::function<void(absl::StatusOr<ControlMessage>)>;
  virtual void Listen(int channel, Listener listener) = 0;

  // All ranks call these two in the same order, from one thread at a time.

  // Returns each rank's bytes. It is also a barrier.
  virtual absl::StatusOr<std::vector<std::string>> AllGather(absl::string_view bytes,
                                                             absl::string_view what) = 0;
  // Fails on all ranks unless their fingerprints are equal. The error names `subject`, such as
  // "program", and quotes two that differ, so they should be short text.
  absl::Status Agree(absl::string_view subject, absl::string_view fingerprint);

  // The store, under keys that no other run shares. Lookup waits until the key is there.
  virtual absl::Status Publish(const std::string& key, const std::string& value) = 0;
  virtual absl::StatusOr<std::string> Lookup(const std::string& key, absl::string_view what) = 0;
};

}  // namespace thunkrt
