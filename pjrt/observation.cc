#include "pjrt/observation.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "pjrt/engine.h"
#include "tools/files.h"

namespace thunkrt::pjrt {
namespace {

struct Observation {
  ExecuteOptions options;
  std::optional<std::string> trace_path;
  std::set<std::string> collectives;  // Of the programs that ran since the faults were set.
};

std::atomic<bool> ever_changed = false;  // Until then, a run takes no lock.
std::mutex observation_mutex;

Observation& TheObservation() {
  static auto* const observation = new Observation;
  return *observation;
}

template <typename Use>
auto WithObservation(Use use) {
  const std::scoped_lock lock(observation_mutex);
  ever_changed = true;
  return use(TheObservation());
}

const char* ErrorOf(const absl::Status& status) {
  thread_local std::string message;
  message = std::string(status.message());
  return status.ok() ? nullptr : message.c_str();
}

absl::Status BeginTrace(const char* path, int64_t max_spans) {
  if (path != nullptr) RETURN_IF_ERROR(StagedFile::Create(path).status());
  return WithObservation([&](Observation& observation) {
    if (observation.options.trace) return InvalidArgument("a trace is being taken already");
    observation.options.trace.emplace(path == nullptr ? 0 : max_spans);
    if (path != nullptr) observation.trace_path = path;
    return absl::OkStatus();
  });
}

absl::Status EndTrace(void (*take)(const char*)) {
  const auto [trace, path] = WithObservation([](Observation& observation) {
    return std::pair(std::exchange(observation.options.trace, std::nullopt),
                     std::exchange(observation.trace_path, std::nullopt));
  });
  if (!trace) return InvalidArgument("no trace is being taken");
  WaitForTrackedRuns();
  take(trace->Profile().c_str());
  if (!path) return absl::OkStatus();
  trace->WarnIfCut("a higher limit");
  return WriteWhole(*path,
                    [&](const std::string& file) { return WriteFile(file, trace->ToJson()); });
}

absl::Status BeginFaults(const char* const* failures, const char* const* delays) {
  std::vector<Fault> faults;
  for (; *failures != nullptr; ++failures) {
    ASSIGN_OR_RETURN(faults.emplace_back(), ParseFailure(*failures));
  }
  for (; *delays != nullptr; ++delays) {
    ASSIGN_OR_RETURN(faults.emplace_back(), ParseDelay(*delays));
  }
  return WithObservation([&](Observation& observation) {
    if (!observation.options.faults.empty()) return InvalidArgument("faults are injected already");
    observation.options.faults = std::move(faults);
    return absl::OkStatus();
  });
}

absl::Status EndFaults(Observation& observation) {
  const std::set<std::string> seen = std::exchange(observation.collectives, {});
  for (const Fault& fault : std::exchange(observation.options.faults, {})) {
    if (seen.contains(fault.collective)) continue;
    return InvalidArgument("no program that ran has a collective named '", fault.collective,
                           "'; they have ", seen.empty() ? "none" : absl::StrJoin(seen, ", "));
  }
  return absl::OkStatus();
}

}  // namespace

ExecuteOptions OptionsOfRun(const Executable& executable) {
  if (!ever_changed.load(std::memory_order_relaxed)) return {};
  return WithObservation([&](Observation& observation) {
    ExecuteOptions options = observation.options;
    if (options.faults.empty()) return options;
    const std::vector<std::string> names = executable.collectives();
    observation.collectives.insert(names.begin(), names.end());
    std::erase_if(options.faults, [&](const Fault& fault) {
      return !std::ranges::binary_search(names, fault.collective);
    });
    return options;
  });
}

}  // namespace thunkrt::pjrt

using thunkrt::pjrt::ErrorOf;

const char* ThunkrtBeginTrace(const char* path, int64_t max_spans) {
  return ErrorOf(thunkrt::pjrt::BeginTrace(path, max_spans));
}

const char* ThunkrtEndTrace(void (*take)(const char*)) {
  return ErrorOf(thunkrt::pjrt::EndTrace(take));
}

int64_t ThunkrtSetShuffle(int64_t seed) {
  return thunkrt::pjrt::WithObservation([&](auto& observation) {
    const auto next = seed < 0 ? std::nullopt : std::optional<uint64_t>(seed);
    const std::optional<uint64_t> last = std::exchange(observation.options.shuffle, next);
    return last ? static_cast<int64_t>(*last) : -1;
  });
}

const char* ThunkrtBeginFaults(const char* const* failures, const char* const* delays) {
  return ErrorOf(thunkrt::pjrt::BeginFaults(failures, delays));
}

const char* ThunkrtEndFaults() {
  return ErrorOf(thunkrt::pjrt::WithObservation(thunkrt::pjrt::EndFaults));
}
