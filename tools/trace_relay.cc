#include "tools/trace_relay.h"

#include <string>

#include "absl/time/clock.h"
#include "base/status.h"
#include "base/warning.h"

namespace thunkrt {
namespace {

// A store has no empty values, and keeps those of earlier runs.
constexpr const char* kNothing = "-";
constexpr absl::Duration kPollInterval = absl::Milliseconds(10);
// After a failure, some ranks may be dead.
constexpr absl::Duration kPatienceAfterFailure = absl::Seconds(5);

std::string KeyOf(int rank) { return absl::StrCat("trace of rank ", rank); }

absl::StatusOr<std::optional<std::string>> Await(KeyValueStore& store, int rank,
                                                 absl::Time deadline) {
  while (true) {
    ASSIGN_OR_RETURN(std::optional<std::string> value, store.Get(KeyOf(rank)));
    if (value && *value != kNothing) return value;
    if (absl::Now() >= deadline) return std::nullopt;
    absl::SleepFor(kPollInterval);
  }
}

}  // namespace

absl::Status TraceRelay::Send(int rank) const {
  return trace_ ? store_->Set(KeyOf(rank), trace_->Serialize()) : absl::OkStatus();
}

absl::Status TraceRelay::Receive(int first, absl::Duration patience) const {
  const absl::Time deadline = absl::Now() + patience;
  for (int rank = first; trace_ && rank < ranks_; ++rank) {
    ASSIGN_OR_RETURN(const std::optional<std::string> bytes, Await(*store_, rank, deadline));
    if (!bytes) {
      PrintWarning(absl::StrCat("rank ", rank, " left no trace"));
      continue;
    }
    RETURN_IF_ERROR(trace_->Merge(*bytes));
    RETURN_IF_ERROR(store_->Set(KeyOf(rank), kNothing));
  }
  return absl::OkStatus();
}

absl::Status TraceRelay::WorkAndGather(int rank, absl::Duration timeout,
                                       absl::FunctionRef<absl::Status()> work,
                                       absl::FunctionRef<absl::Status()> save) const {
  if (!trace_) return work();
  RETURN_IF_ERROR(store_->Set(KeyOf(rank), kNothing));
  absl::Status status = work();
  if (trace_->runs() == 0) return status;
  if (rank == 0) {
    status.Update(Receive(1, status.ok() ? timeout : kPatienceAfterFailure));
    status.Update(save());
    status.Update(store_->Set(KeyOf(0), "saved"));
    return status;
  }
  status.Update(Send(rank));
  // A launcher may end all ranks as soon as one exits with an error.
  if (!status.ok()) Await(*store_, 0, absl::Now() + 2 * kPatienceAfterFailure).IgnoreError();
  return status;
}

}  // namespace thunkrt
