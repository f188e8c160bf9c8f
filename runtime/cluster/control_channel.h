// One rank's end of the control channel, with the thread that sends its heartbeats.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <variant>

#include "runtime/cluster/cluster.h"
#include "runtime/cluster/connection.h"
#include "runtime/cluster/coordinator.h"
#include "runtime/cluster/socket.h"

namespace thunkrt {

// What shares its name with a method of Cluster does the same. Thread-safe.
class ControlChannel {
 public:
  static constexpr absl::string_view kSetUp = "set-up";

  // While it lives, warnings say that this rank waits in `what`.
  class Waiting {
   public:
    Waiting(ControlChannel& channel, absl::string_view what);
    ~Waiting();

   private:
    ControlChannel& channel_;
    std::list<absl::string_view>::iterator entry_;
  };

  // Rank 0 listens on `host`. The options must outlive the channel.
  static absl::StatusOr<std::unique_ptr<ControlChannel>> Join(const ClusterOptions& options,
                                                              const std::string& host);
  // The cluster must have ended.
  ~ControlChannel();

  // Tells this run from every other that used the store.
  const std::string& token() const { return token_; }

  absl::Status Leave();
  void Abort(const absl::Status& error) { Report(Frame::Kind::kError, error); }
  // Like Abort, for trouble with a peer. Each rank adds where it waited.
  void ReportLoss(const absl::Status& error) { Report(Frame::Kind::kLoss, error); }
  bool failed() const { return failed_; }
  absl::Status status(absl::string_view what) const;
  // Whether the cluster fails, or all ranks leave, within that time.
  bool AwaitEnd(absl::Duration time);
  // For trouble that the coordinator cannot see, which has just grown by `period`. Warns or fails
  // if it is time to, with the words that `describe` has for that time.
  void JudgeSilence(absl::Duration silence, absl::Duration period,
                    const std::function<std::string(absl::Duration)>& describe);

  // `target` may be Frame::kEveryRank.
  void Send(int target, int channel, absl::string_view bytes);
  std::optional<ControlMessage> TryReceive(int channel);
  absl::StatusOr<std::variant<ControlMessage, Standstill>> Receive(
      int channel, absl::string_view what, const std::function<std::string()>& describe);
  void Listen(int channel, Cluster::Listener listener);

 private:
  explicit ControlChannel(const ClusterOptions& options) : options_(options) {}

  absl::Status StartCoordinator(const std::string& host);
  absl::Status FindCoordinator();
  void Report(Frame::Kind kind, const absl::Status& error);
  void Serve();
  void WarnOfSilence();
  void CallListeners();
  void WarnOfWait(absl::string_view what, absl::string_view trouble) const;

  // These need `mutex_`.
  bool ended() const { return failed_ || all_left_; }
  void Post(const Frame& frame);
  void Handle(Frame frame);
  void Beat(absl::Duration period);
  void Fail(Frame::Kind kind, const absl::Status& error);
  void WakeThread();
  std::optional<ControlMessage> Take(int channel);

  const ClusterOptions& options_;
  std::unique_ptr<Coordinator> coordinator_;  // On rank 0.
  std::string token_;
  Descriptor wake_up_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable has_ended_;     // Spares its waiters a wake-up for each message.
  std::optional<Connection> connection_;  // Until all has been said.
  std::map<int, std::deque<ControlMessage>> inboxes_;  // By channel.
  int64_t arrivals_ = 0;                               // Of messages and standstills.
  int64_t standstills_ = 0;
  Standstill last_standstill_;
  std::list<absl::string_view> waits_;
  absl::Duration silence_;  // The coordinator's.
  absl::Duration lingered_;
  std::string suspicion_;  // As the coordinator last told it.
  std::string warned_of_;
  bool all_joined_ = false;
  bool all_left_ = false;

  // The other two never change once the flag is set.
  std::atomic<bool> failed_ = false;
  absl::Status failure_;
  bool failure_is_loss_ = false;

  std::mutex listeners_mutex_;  // Taken before `mutex_`.
  std::map<int, Cluster::Listener> listeners_;

  std::thread thread_;
};

}  // namespace thunkrt
