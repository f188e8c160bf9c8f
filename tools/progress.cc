#include "tools/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/warning.h"

namespace thunkrt {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kQuietTime = std::chrono::seconds(1);
constexpr auto kInterval = std::chrono::milliseconds(200);
constexpr int kUsualColumns = 80;
// Shorter executions are not asked where they are, since that would show in their times.
constexpr double kWatchedSeconds = 0.05;

bool HasTerminal() {
  const char* const kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (kind == nullptr || absl::string_view(kind) != "dumb");
}

bool IsInBackground() {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

// The cursor stays at the start of the line, so that whatever else is printed begins there.
void Paint(const std::string& text) {
  winsize size{};
  const int columns =
      ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kUsualColumns;
  // A name may hold anything. This leaves one column for each byte.
  const std::string plain = absl::StrReplaceAll(absl::CHexEscape(text), {{"\\'", "'"}});
  std::fputs(absl::StrCat("\r", plain.substr(0, columns - 1), "\x1b[K\r").c_str(), stderr);
}

void PaintUntil(const std::future<void>& done, const std::function<std::string()>& describe) {
  const Clock::time_point start = Clock::now();
  bool painted = false;
  for (Clock::duration pause = kQuietTime; done.wait_for(pause) != std::future_status::ready;
       pause = kInterval) {
    if (IsInBackground()) continue;
    Paint(absl::StrCat("[", (Clock::now() - start) / std::chrono::seconds(1), " s] ", describe()));
    painted = true;
  }
  if (painted) Paint("");
}

ExecuteOptions WithProgress(ExecuteOptions options) {
  options.progress.emplace();
  return options;
}

}  // namespace

ProgressLine::ProgressLine(bool wanted, std::function<std::string()> describe) {
  if (!wanted || !HasTerminal()) return;
  painter_ = std::jthread(PaintUntil, done_.get_future(), std::move(describe));
}

CompileProgress::CompileProgress(bool wanted)
    : wanted_(wanted),
      line_(wanted, [this] { return absl::StrCat("compiling: ", stage_.load()); }) {}

CompileOptions CompileProgress::Watch(CompileOptions options) {
  options.on_stage = [this](const char* stage) { stage_ = stage; };
  if (wanted_) options.on_warning = PrintWarning;
  return options;
}

ExecutionProgress::ExecutionProgress(bool wanted, const ExecuteOptions& options, int64_t executions)
    : plain_(options), watched_(WithProgress(options)), line_(wanted, [this, executions] {
        const std::string place = watched_.progress->Describe();
        return absl::StrCat("execution ", number_.load(), " of ", executions,
                            place.empty() ? "" : ", ", place);
      }) {}

const ExecuteOptions& ExecutionProgress::Next(absl::Span<const double> seconds) {
  number_.store(std::ssize(seconds) + 1, std::memory_order_relaxed);
  const bool may_be_long = seconds.empty() || seconds.back() >= kWatchedSeconds;
  return line_.is_shown() && may_be_long ? watched_ : plain_;
}

}  // namespace thunkrt
