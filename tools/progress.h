// Shows on a terminal how far a long compile or run has come.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <string>
#include <thread>

#include "api/thunkrt.h"

namespace thunkrt {

// While it lives, and from its second second on, the last line of standard error says what
// `describe` gives. It does nothing unless that is a terminal.
class ProgressLine {
 public:
  // `describe` is called on another thread.
  ProgressLine(bool wanted, std::function<std::string()> describe);

  bool is_shown() const { return painter_.joinable(); }

 private:
  std::jthread painter_;
  std::promise<void> done_;  // Its destruction ends the painter.
};

class CompileProgress {
 public:
  explicit CompileProgress(bool wanted = true);

  // For a compile that this object outlives. Its warnings are printed too, terminal or not.
  CompileOptions Watch(CompileOptions options);

 private:
  const bool wanted_;
  std::atomic<const char*> stage_ = "reading";
  ProgressLine line_;
};

class ExecutionProgress {
 public:
  ExecutionProgress(bool wanted, const ExecuteOptions& options, int64_t executions);

  // The options for the next execution, after those that took these times.
  const ExecuteOptions& Next(absl::Span<const double> seconds);

 private:
  const ExecuteOptions& plain_;
  ExecuteOptions watched_;
  std::atomic<int64_t> number_ = 1;
  ProgressLine line_;
};

}  // namespace thunkrt
