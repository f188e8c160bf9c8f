#include "pjrt/event.h"

#include <utility>

#include "api/event.h"
#include "pjrt/engine.h"

namespace thunkrt::pjrt {
namespace {

absl::Status CheckWillEnd(const Event& run) {
  return run.done() ? absl::OkStatus() : CheckNotForked();
}

}  // namespace

class PjrtEvent : public Event {
 public:
  explicit PjrtEvent(Event event) : Event(std::move(event)) {}
};

PjrtEvent* ReadyEvent() {
  static auto* const ready = new PjrtEvent(Event());
  return ready;
}

PjrtEvent* FailedEvent(const absl::Status& error) {
  const auto end = std::make_shared<Event::Impl>();
  end->Finish(error);
  return new PjrtEvent(Event(end));
}

PjrtEvent* EventOf(const Event& run) {
  if (const absl::Status status = CheckWillEnd(run); !status.ok()) return FailedEvent(status);
  return run.done() && run.Wait().ok() ? ReadyEvent() : new PjrtEvent(run);
}

PjrtEvent* EventAfter(const Event& run, std::function<absl::Status()> work) {
  if (const absl::Status status = CheckWillEnd(run); !status.ok()) return FailedEvent(status);
  const auto end = std::make_shared<Event::Impl>();
  run.OnDone([end, work = std::move(work)](const absl::Status& status) {
    end->Finish(status.ok() ? Guarded(work) : status);
  });
  return new PjrtEvent(Event(end));
}

void AddEventFunctions(Functions& functions) {
  functions.Action<PjrtEvent>(abi::kEventDestroy, [](PjrtEvent& event) {
    if (&event != ReadyEvent()) delete &event;
  });
  functions.Query<PjrtEvent, bool>(abi::kEventIsReady, [](auto& event) { return event.done(); });
  for (const abi::Slot slot : {abi::kEventError, abi::kEventAwait}) {
    functions.Action<PjrtEvent>(slot, [](auto& event) { return event.Wait(); });
  }
  functions.Call<abi::OnReady>(abi::kEventOnReady, [](const abi::OnReady& call) {
    call.event->OnDone([callback = call.callback, context = call.context](
                           const absl::Status& status) { callback(NewError(status), context); });
  });
}

}  // namespace thunkrt::pjrt
