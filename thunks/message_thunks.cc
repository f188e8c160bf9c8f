#include "thunks/message_thunks.h"

#include <utility>
#include <vector>

#include "base/status.h"
#include "runtime/executor.h"
#include "runtime/run.h"

namespace thunkrt {
namespace {

// What the two ends have in common: a replica passes when its queue lets it, and then wakes its
// peer if that waits at the other end. With a peer in another process it parks, and every process
// lets it pass after a roll call.
class MessageThunk : public Thunk {
 public:
  MessageThunk(const MessageSpec& spec, std::string origin, SequenceBuilder& builder)
      : Thunk(std::move(origin)),
        shape_(spec.shape),
        buffer_(spec.buffer),
        links_(builder.topology().size()) {
    const int own = spec.is_send ? 0 : 1;
    for (const ReplicaGroup& pair : spec.pairs.groups) {
      links_[pair[own]] = {builder.meetings().Intern(OtherMeeting::kMessage, spec.channel, pair),
                           pair[1 - own]};
    }
  }

  absl::Status Execute(Executor& executor) const final {
    Run& run = executor.run();
    for (int32_t position : executor.positions()) {
      const Link& link = links_[executor.replica(position)];
      if (link.meeting == kNoMeeting) {
        RETURN_IF_ERROR(PassAlone(executor, position));
      } else if (MessageQueue& queue = run.queue(link.meeting);
                 run.spans_processes(link.meeting) || MustWait(queue)) {
        executor.Park(position, link.meeting);
        continue;
      } else {
        RETURN_IF_ERROR(Pass(run, executor.step(), executor.replica(position), link.peer, queue));
        if (run.rendezvous().wait(link.peer).meeting == link.meeting) run.WakeToRetry(link.peer);
      }
      executor.Move(position, executor.step() + 1);
    }
    return absl::OkStatus();
  }

  absl::Status Settle(Run& run, ReplicaId replica) const final {
    const Link& link = links_[replica];
    MessageQueue& queue = run.queue(link.meeting);
    if (MustWait(queue)) return absl::OkStatus();
    RETURN_IF_ERROR(Pass(run, run.rendezvous().wait(replica).step, replica, link.peer, queue));
    run.Wake(replica);
    return absl::OkStatus();
  }

  const Shape& shape() const { return shape_; }

 protected:
  const BufferSlice& buffer() const { return buffer_; }

  // Makes a local replica's stream wait for its peer's, if that is local too.
  static absl::Status FollowPeer(Run& run, ReplicaId replica, ReplicaId peer) {
    if (!run.placement().is_local_replica(peer)) return absl::OkStatus();
    Stream& own = run.stream_of(replica);
    Stream& other = run.stream_of(peer);
    return &own == &other ? absl::OkStatus() : own.WaitFor(other);
  }

 private:
  struct Link {
    MeetingId meeting = kNoMeeting;
    ReplicaId peer = 0;
  };

  virtual bool MustWait(const MessageQueue& queue) const = 0;
  // Either replica may be in another process.
  virtual absl::Status Pass(Run& run, Step step, ReplicaId replica, ReplicaId peer,
                            MessageQueue& queue) const = 0;
  // For a replica that no pair names at this end.
  virtual absl::Status PassAlone(Executor& executor, int32_t position) const = 0;

  Shape shape_;
  BufferSlice buffer_;
  std::vector<Link> links_;  // By replica.
};

class SendThunk final : public MessageThunk {
 public:
  using MessageThunk::MessageThunk;

 private:
  bool MustWait(const MessageQueue& queue) const override { return queue.is_full(); }

  absl::Status Pass(Run& run, Step step, ReplicaId replica, ReplicaId peer,
                    MessageQueue& queue) const override {
    MessageQueue::Message& message = queue.Push();
    message.source = replica;
    message.target = peer;
    message.sent_at = step;
    const int64_t bytes = buffer().size;
    if (bytes == 0 || !run.placement().is_local_replica(replica)) return absl::OkStatus();

    Stream& stream = run.stream_of(replica);
    // The receiver's device may still be reading an earlier message from this memory.
    if (message.memory != nullptr) RETURN_IF_ERROR(FollowPeer(run, replica, peer));
    if (message.capacity < bytes) {
      if (message.memory != nullptr) RETURN_IF_ERROR(stream.Synchronize());
      MemoryPool& pool = run.placement().pool_of(run.topology().slice_of(replica));
      ASSIGN_OR_RETURN(message.memory, pool.Allocate(bytes));
      message.capacity = bytes;
    }
    return stream.Copy({{message.memory.get(), run.Find(replica, buffer()), bytes}});
  }

  absl::Status PassAlone(Executor& /*executor*/, int32_t /*position*/) const override {
    return absl::OkStatus();
  }
};

class ReceiveThunk final : public MessageThunk {
 public:
  using MessageThunk::MessageThunk;

 private:
  bool MustWait(const MessageQueue& queue) const override { return queue.size() == 0; }

  absl::Status Pass(Run& run, Step /*step*/, ReplicaId /*replica*/, ReplicaId peer,
                    MessageQueue& queue) const override {
    const MessageQueue::Message& message = queue.front();
    const auto& send = static_cast<const MessageThunk&>(*run.thunks()[message.sent_at]);
    RETURN_IF_ERROR(
        CheckMessage({peer, send.origin(), send.shape()}, {message.target, origin(), shape()}));
    if (buffer().size > 0) RETURN_IF_ERROR(Deliver(run, message, send.origin()));
    queue.Pop();
    return absl::OkStatus();
  }

  absl::Status Deliver(Run& run, const MessageQueue::Message& message,
                       const std::string& send_origin) const {
    const bool sends = run.placement().is_local_replica(message.source);
    const bool receives = run.placement().is_local_replica(message.target);
    if (!sends && !receives) return absl::OkStatus();
    DevicePointer end = receives ? run.Find(message.target, buffer()) : message.memory.get();
    if (sends && receives) {
      RETURN_IF_ERROR(FollowPeer(run, message.target, message.source));
      return run.stream_of(message.target).Copy({{end, message.memory.get(), buffer().size}});
    }
    const Topology& topology = run.topology();
    return run.communicator().Ship({{topology.slice_of(message.source),
                                     topology.slice_of(message.target), end, buffer().size}},
                                   sends ? "send " + send_origin : "recv " + origin());
  }

  absl::Status PassAlone(Executor& executor, int32_t position) const override {
    if (buffer().size == 0) return absl::OkStatus();
    Stream& stream = executor.stream();
    return stream.Zero(stream.addresses().Find(position, buffer()), buffer().size);
  }
};

}  // namespace

void AppendMessage(const MessageSpec& spec, const std::string& origin, SequenceBuilder& builder) {
  if (spec.is_send) {
    builder.Append<SendThunk>(spec, origin, builder);
  } else {
    builder.Append<ReceiveThunk>(spec, origin, builder);
  }
}

}  // namespace thunkrt
