#include "api/execute_options.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/warning.h"
#include "runtime/trace/recording.h"
#include "runtime/whereabouts.h"

namespace thunkrt {
namespace {

std::optional<Fault> ParseTarget(absl::string_view text) {
  Fault fault;
  const size_t at = text.find('@');
  if (at == absl::string_view::npos || !absl::SimpleAtoi(text.substr(0, at), &fault.replica) ||
      fault.replica < 0) {
    return std::nullopt;
  }
  text.remove_prefix(at + 1);
  if (const size_t hash = text.rfind('#'); hash != absl::string_view::npos) {
    if (!absl::SimpleAtoi(text.substr(hash + 1), &fault.nth) || fault.nth < 1) return std::nullopt;
    text = text.substr(0, hash);
  }
  if (text.empty()) return std::nullopt;
  fault.collective = std::string(text);
  return fault;
}

}  // namespace

Trace::Trace(int64_t max_spans)
    : impl_(std::make_shared<Recording>(std::max<int64_t>(max_spans, 0))) {}

int64_t Trace::runs() const {
  return impl_->WithTimeline([](const Timeline& timeline) { return timeline.runs; });
}

std::string Trace::ToJson() const { return impl_->WithTimeline(ToTraceEvents); }

int64_t Trace::dropped_spans() const {
  return impl_->WithTimeline([](const Timeline& timeline) { return timeline.dropped_spans; });
}

void Trace::WarnIfCut(absl::string_view limit) const {
  if (const int64_t dropped = dropped_spans(); dropped > 0) {
    PrintWarning(absl::StrCat("the trace is cut, and lacks ", dropped, " later spans; ", limit,
                              " allows more"));
  }
}

std::string Trace::Profile(int rows) const {
  return impl_->WithTimeline([&](const Timeline& timeline) { return ToProfile(timeline, rows); });
}

absl::Status Trace::JoinCluster(Cluster& cluster) const { return impl_->JoinCluster(cluster); }

std::string Trace::Serialize() const { return impl_->WithTimeline(ToBytes); }

absl::Status Trace::Merge(absl::string_view bytes) const {
  return impl_->WithTimeline([&](Timeline& timeline) { return MergeBytes(bytes, timeline); });
}

RunProgress::RunProgress() : impl_(std::make_shared<Whereabouts>()) {}

std::string RunProgress::Describe() const { return impl_->Spell(); }

absl::StatusOr<Fault> ParseFailure(absl::string_view text) {
  if (std::optional<Fault> fault = ParseTarget(text)) return *std::move(fault);
  return InvalidArgument("'", absl::Utf8SafeCEscape(text),
                         "' is not REPLICA@NAME or REPLICA@NAME#NTH, such as 3@sum#1");
}

absl::StatusOr<Fault> ParseDelay(absl::string_view text) {
  const size_t equals = text.rfind('=');
  std::optional<Fault> fault = ParseTarget(text.substr(0, equals));
  absl::Duration delay;
  if (equals == absl::string_view::npos || !fault ||
      !absl::ParseDuration(text.substr(equals + 1), &delay) || delay < absl::ZeroDuration()) {
    return InvalidArgument(
        "'", absl::Utf8SafeCEscape(text),
        "' is not REPLICA@NAME=TIME or REPLICA@NAME#NTH=TIME, such as 3@sum=50ms");
  }
  fault->delay = delay;
  return *std::move(fault);
}

}  // namespace thunkrt
