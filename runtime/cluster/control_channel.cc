#include "runtime/cluster/control_channel.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/warning.h"
#include "runtime/cluster/reception.h"
#include "runtime/cluster/silence.h"

namespace thunkrt {
namespace {

// Its value is the token and the address.
constexpr const char* kCoordinatorKey = "thunkrt/coordinator";

// Most waits are shorter, and so cost no description and no frame.
constexpr std::chrono::milliseconds kBlockedAfter(10);

std::string NewToken() {
  std::random_device random;
  return absl::StrCat(absl::Hex(random()), absl::Hex(random()), absl::Hex(random()));
}

absl::Status StatusOf(const Frame& frame) {
  const auto code = static_cast<absl::StatusCode>(frame.number);
  return {code == absl::StatusCode::kOk ? absl::StatusCode::kUnknown : code, frame.bytes};
}

}  // namespace

ControlChannel::Waiting::Waiting(ControlChannel& channel, absl::string_view what)
    : channel_(channel) {
  const std::scoped_lock lock(channel_.mutex_);
  entry_ = channel_.waits_.insert(channel_.waits_.end(), what);
}

ControlChannel::Waiting::~Waiting() {
  const std::scoped_lock lock(channel_.mutex_);
  channel_.waits_.erase(entry_);
}

absl::StatusOr<std::unique_ptr<ControlChannel>> ControlChannel::Join(const ClusterOptions& options,
                                                                     const std::string& host) {
  std::unique_ptr<ControlChannel> channel(new ControlChannel(options));
  channel->wake_up_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!channel->wake_up_.is_open()) return SystemFailure("cannot make an event");
  RETURN_IF_ERROR(options.rank == 0 ? channel->StartCoordinator(host) : channel->FindCoordinator());
  channel->connection_->Trust();
  channel->thread_ = std::thread(&ControlChannel::Serve, channel.get());
  {
    const Waiting waiting(*channel, kSetUp);
    std::unique_lock lock(channel->mutex_);
    channel->changed_.wait(lock, [&] { return channel->all_joined_ || channel->failed_; });
  }
  RETURN_IF_ERROR(channel->status(kSetUp));
  return channel;
}

ControlChannel::~ControlChannel() {
  if (thread_.joinable()) thread_.join();
}

absl::Status ControlChannel::StartCoordinator(const std::string& host) {
  ASSIGN_OR_RETURN(ListeningSocket listener, ListenOn(host));
  token_ = NewToken();
  RETURN_IF_ERROR(
      options_.store->Set(kCoordinatorKey, absl::StrCat(token_, " ", AddressOf(listener))));
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemFailure("cannot make a socket");
  }
  connection_.emplace(Descriptor(ends[0]));
  coordinator_ = std::make_unique<Coordinator>(
      options_, Reception(std::move(listener.socket), token_, options_.size),
      Connection(Descriptor(ends[1])));
  return absl::OkStatus();
}

// The store may name an earlier run's coordinator, where nobody answers to the token. So this keeps
// watching the store while it waits for an answer.
absl::Status ControlChannel::FindCoordinator() {
  Pulse pulse(options_);
  absl::Duration waited;
  std::optional<std::string> dialled;
  bool warned = false;
  for (int pause = 1; !connection_ || !Welcomed(*connection_, token_);
       pause = std::min(2 * pause, 50)) {
    if (pulse.Beat()) waited += pulse.period();
    if (waited >= options_.timeout) {
      return absl::DeadlineExceededError(absl::StrCat(
          AbsentFor({0}, options_.timeout), ", or rank ", options_.rank, " cannot reach it"));
    }
    if (waited >= options_.warn_after && !std::exchange(warned, true)) {
      WarnOfWait(kSetUp, AbsentFor({0}, options_.warn_after));
    }
    ASSIGN_OR_RETURN(const std::optional<std::string> entry, options_.store->Get(kCoordinatorKey));
    if (connection_ && connection_->closed()) {
      connection_.reset();  // Dials again after a pause.
    } else if (entry && (!connection_ || entry != dialled)) {
      dialled = entry;
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(*entry, absl::MaxSplits(' ', 1));
      token_ = parts.first;
      connection_ = Call(parts.second, options_, token_);
    }
    pollfd interest = connection_ ? connection_->Interest() : pollfd{.fd = -1};
    poll(&interest, 1, pause);
  }
  return absl::OkStatus();
}

void ControlChannel::Serve() {
  Pulse pulse(options_);
  std::unique_lock lock(mutex_);
  while (connection_) {
    while (std::optional<Frame> frame = connection_->Read()) Handle(*std::move(frame));
    if (connection_->closed()) {
      Fail(Frame::Kind::kLoss, absl::UnavailableError(ConnectionClosed(0)));
    }
    const bool beats = pulse.Beat();
    if (beats) Beat(pulse.period());
    connection_->Flush();
    std::array<pollfd, 2> interests = {connection_->Interest(), {wake_up_.get(), POLLIN}};
    if (connection_->closed() || lingered_ >= kGrace) connection_.reset();
    const bool listening = connection_.has_value();
    lock.unlock();
    changed_.notify_all();
    if (beats) WarnOfSilence();
    CallListeners();
    if (listening) poll(interests.data(), interests.size(), pulse.MillisecondsToBeat());
    if (eventfd_t count = 0; interests[1].revents != 0) eventfd_read(wake_up_.get(), &count);
    lock.lock();
  }
}

void ControlChannel::Handle(Frame frame) {
  silence_ = absl::ZeroDuration();
  switch (frame.kind) {
    case Frame::Kind::kAllJoined:
      all_joined_ = true;
      break;
    case Frame::Kind::kMessage:
      inboxes_[frame.number].push_back({frame.rank, std::move(frame.bytes)});
      ++arrivals_;
      break;
    case Frame::Kind::kStandstill:
      last_standstill_.states = Unpack(frame.bytes);
      ++standstills_;
      ++arrivals_;
      break;
    case Frame::Kind::kSuspicion:
      suspicion_ = std::move(frame.bytes);
      break;
    case Frame::Kind::kError:
    case Frame::Kind::kLoss:
      Fail(frame.kind, StatusOf(frame));
      lingered_ = kGrace;
      break;
    case Frame::Kind::kLeave:
      all_left_ = true;
      has_ended_.notify_all();
      lingered_ = kGrace;
      break;
    default:
      break;
  }
}

void ControlChannel::Beat(absl::Duration period) {
  if (ended()) {
    lingered_ += period;  // The coordinator has yet to echo this rank's own failure.
  } else if (silence_ >= options_.timeout) {
    Fail(Frame::Kind::kLoss, absl::DeadlineExceededError(SilentFor({0}, options_.timeout)));
    lingered_ = kGrace;
  } else {
    connection_->Queue({.kind = Frame::Kind::kHeartbeat});
    silence_ += period;
  }
}

void ControlChannel::WakeThread() { eventfd_write(wake_up_.get(), 1); }

void ControlChannel::Post(const Frame& frame) {
  if (ended()) return;
  connection_->Queue(frame);
  connection_->Flush();
  if (!connection_->flushed()) WakeThread();
}

void ControlChannel::Fail(Frame::Kind kind, const absl::Status& error) {
  if (ended()) return;
  failure_ = error;
  failure_is_loss_ = kind == Frame::Kind::kLoss;
  failed_ = true;
  changed_.notify_all();
  has_ended_.notify_all();
  WakeThread();
}

void ControlChannel::Report(Frame::Kind kind, const absl::Status& error) {
  CHECK(!error.ok());
  const std::scoped_lock lock(mutex_);
  Post({kind, options_.rank, static_cast<int64_t>(error.code()), std::string(error.message())});
  Fail(kind, error);
}

absl::Status ControlChannel::status(absl::string_view what) const {
  if (!failed_) return absl::OkStatus();
  if (!failure_is_loss_ || what.empty()) return failure_;
  return {failure_.code(),
          absl::StrCat(failure_.message(), ", while rank ", options_.rank, " was in ", what)};
}

bool ControlChannel::AwaitEnd(absl::Duration time) {
  std::unique_lock lock(mutex_);
  return has_ended_.wait_for(lock, absl::ToChronoNanoseconds(time), [&] { return ended(); });
}

absl::Status ControlChannel::Leave() {
  constexpr absl::string_view kWhat = "the end of the run";
  const Waiting waiting(*this, kWhat);
  std::unique_lock lock(mutex_);
  Post({.kind = Frame::Kind::kLeave});
  has_ended_.wait(lock, [&] { return ended(); });
  return status(kWhat);
}

void ControlChannel::WarnOfSilence() {
  std::unique_lock lock(mutex_);
  const std::string trouble =
      silence_ > options_.warn_after ? SilentFor({0}, options_.warn_after) : suspicion_;
  if (trouble.empty()) warned_of_.clear();
  if (trouble == warned_of_ || waits_.empty() || ended()) return;
  warned_of_ = trouble;
  const std::string what(waits_.front());
  lock.unlock();
  WarnOfWait(what, trouble);
}

void ControlChannel::JudgeSilence(absl::Duration silence, absl::Duration period,
                                  const std::function<std::string(absl::Duration)>& describe) {
  if (silence >= options_.timeout) {
    ReportLoss(absl::DeadlineExceededError(describe(options_.timeout)));
    return;
  }
  if (silence < options_.warn_after || silence - period >= options_.warn_after) return;
  std::unique_lock lock(mutex_);
  if (waits_.empty() || !warned_of_.empty()) return;  // A silent rank explains it already.
  const std::string what(waits_.front());
  lock.unlock();
  WarnOfWait(what, describe(options_.warn_after));
}

void ControlChannel::WarnOfWait(absl::string_view what, absl::string_view trouble) const {
  const std::string text = absl::StrCat(trouble, ", and rank ", options_.rank, " waits in ", what);
  if (options_.warn) {
    options_.warn(text);
  } else {
    PrintWarning(text);
  }
}

void ControlChannel::Send(int target, int channel, absl::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  Post({Frame::Kind::kMessage, target, channel, std::string(bytes)});
}

std::optional<ControlMessage> ControlChannel::Take(int channel) {
  std::deque<ControlMessage>& inbox = inboxes_[channel];
  if (inbox.empty()) return std::nullopt;
  ControlMessage message = std::move(inbox.front());
  inbox.pop_front();
  return message;
}

std::optional<ControlMessage> ControlChannel::TryReceive(int channel) {
  const std::scoped_lock lock(mutex_);
  return Take(channel);
}

absl::StatusOr<std::variant<ControlMessage, Standstill>> ControlChannel::Receive(
    int channel, absl::string_view what, const std::function<std::string()>& describe) {
  const Waiting waiting(*this, what);
  std::unique_lock lock(mutex_);
  const int64_t standstills = standstills_;
  while (true) {
    // A standstill comes before the messages of the ranks that have seen it already.
    if (standstills_ != standstills) return last_standstill_;
    if (std::optional<ControlMessage> message = Take(channel)) return *std::move(message);
    RETURN_IF_ERROR(status(what));
    if (all_left_) return absl::FailedPreconditionError("all ranks have left the cluster");
    const int64_t arrivals = arrivals_;
    const auto stirred = [&] { return arrivals_ != arrivals || ended(); };
    if (changed_.wait_for(lock, kBlockedAfter, stirred)) continue;
    lock.unlock();
    std::string state = describe();
    lock.lock();
    Post({Frame::Kind::kBlocked, options_.rank, arrivals, std::move(state)});
    changed_.wait(lock, stirred);
  }
}

void ControlChannel::Listen(int channel, Cluster::Listener listener) {
  {
    const std::scoped_lock lock(listeners_mutex_);
    listeners_.erase(channel);
    if (!listener) return;
    listeners_.emplace(channel, std::move(listener));
  }
  CallListeners();
}

void ControlChannel::CallListeners() {
  const std::scoped_lock lock(listeners_mutex_);
  const absl::Status failure = status("");
  for (const auto& [channel, listener] : listeners_) {
    while (std::optional<ControlMessage> message = TryReceive(channel)) {
      listener(*std::move(message));
    }
    if (!failure.ok()) listener(failure);
  }
  if (!failure.ok()) listeners_.clear();
}

}  // namespace thunkrt
