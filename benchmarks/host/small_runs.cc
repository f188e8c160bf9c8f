// The measurements of benchmarks/scaling.py that need the C++ API. Each prints JSON.
//
//   small_runs all-reduce REPLICAS   microseconds for 1 KiB, beside a plain loop of its additions
//   small_runs threads < PROGRAM     the threads of this process, once it has run the program
//   small_runs leak EXECUTIONS       the bytes by which they grow the heap
#include <malloc.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "api/thunkrt.h"
#include "base/status.h"

namespace thunkrt {
namespace {

using nlohmann::json;
using Row = std::array<float, 256>;

constexpr const char* kSum = R"(HloModule all_reduce
sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }
)";
constexpr const char* kOnce = R"(ENTRY main {
  x = f32[256] parameter(0)
  ROOT y = f32[256] all-reduce(x), replica_groups={}, to_apply=sum
})";
// Each round changes an element on every replica, so none can be left out. $0 is the state's shape.
constexpr const char* kLoop = R"(
test {
  state = $0 parameter(0)
  i = s32[] get-tuple-element(state), index=0
  rounds = s32[] constant($1)
  ROOT more = pred[] compare(i, rounds), direction=LT
}
round {
  state = $0 parameter(0)
  i = s32[] get-tuple-element(state), index=0
  x = f32[256] get-tuple-element(state), index=1
  y = f32[256] all-reduce(x), replica_groups={}, to_apply=sum
  one = s32[] constant(1)
  j = s32[] add(i, one)
  total = f32[1] dynamic-slice(y, i), dynamic_slice_sizes={1}
  sign = f32[1] sign(total)
  changed = f32[256] dynamic-update-slice(x, sign, j)
  ROOT next = $0 tuple(j, changed)
}
ENTRY main {
  x = f32[256] parameter(0)
  zero = s32[] constant(0)
  start = $0 tuple(zero, x)
  ROOT end = $0 while(start), condition=test, body=round
})";
constexpr int kRounds = 200;

// A program with an argument of its own on each replica, unless all must have the same.
struct Ready {
  Executable executable;
  std::vector<DeviceArray> arguments;

  void Execute() const { CHECK(executable.Execute(arguments).ok()); }
};

absl::StatusOr<Ready> Prepare(std::string text, const CompileOptions& options) {
  ASSIGN_OR_RETURN(const Client client, Client::Create({.backend = Backend::kHost}));
  ASSIGN_OR_RETURN(const Executable executable, client.Compile(std::move(text), options));
  Ready ready{executable};
  const std::vector<bool> is_equal = executable.signature().EqualParameters();
  for (const Shape& shape : executable.parameters()) {
    const int64_t copies = is_equal[ready.arguments.size()] ? 1 : executable.topology().size();
    ASSIGN_OR_RETURN(DeviceArray argument,
                     executable.Upload(shape, std::vector<std::byte>(copies * shape.byte_size())));
    ready.arguments.push_back(std::move(argument));
  }
  return ready;
}

[[gnu::noinline]] void AddRows(const std::vector<Row>& rows, Row& out) {
  Row total = rows[0];
  for (size_t row = 1; row < rows.size(); ++row) {
    for (size_t i = 0; i < total.size(); ++i) total[i] += rows[row][i];
  }
  out = total;
  asm volatile("" : : "r"(&out) : "memory");
}

absl::StatusOr<json> TimeAllReduce(int replicas) {
  const std::string loop = absl::Substitute(kLoop, "(s32[], f32[256])", kRounds);
  ASSIGN_OR_RETURN(const Ready once, Prepare(absl::StrCat(kSum, kOnce), {.replicas = replicas}));
  ASSIGN_OR_RETURN(const Ready looped, Prepare(kSum + loop, {.replicas = replicas}));
  const std::vector<Row> rows(replicas);
  Row total;
  json least;
  const auto time = [&](const char* name, int calls, const auto& call) {
    const absl::Time start = absl::Now();
    for (int i = 0; i < calls; ++i) call();
    const double each = absl::ToDoubleMicroseconds(absl::Now() - start) / kRounds;
    least[name] = least.contains(name) ? std::min(least[name].get<double>(), each) : each;
  };
  for (int turn = 0; turn < 30; ++turn) {
    time("plain", kRounds, [&] { AddRows(rows, total); });
    time("in a loop", 1, [&] { looped.Execute(); });
    time("as a call", kRounds, [&] { once.Execute(); });
  }
  return least;
}

absl::StatusOr<json> CountThreads() {
  std::ostringstream text;
  text << std::cin.rdbuf();
  ASSIGN_OR_RETURN(const Ready ready, Prepare(text.str(), {}));
  ready.Execute();
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
}

absl::StatusOr<json> MeasureLeak(int executions) {
  const std::string loop = absl::Substitute(kLoop, "(s32[], f32[256])", 3);
  ASSIGN_OR_RETURN(const Ready ready, Prepare(kSum + loop, {.replicas = 8, .slices = 2}));
  const auto heap_after = [&](int count) {
    for (int i = 0; i < count; ++i) {
      ready.Execute();
      CHECK(ready.executable.Launch(ready.arguments)->done.Wait().ok());
    }
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
  };
  const int64_t before = heap_after(executions / 10);
  return heap_after(executions) - before;
}

}  // namespace
}  // namespace thunkrt

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): its caller is a script.
  const std::vector<std::string> words(argv, argv + argc);
  const auto figures = words.at(1) == "threads" ? thunkrt::CountThreads()
                       : words[1] == "leak"     ? thunkrt::MeasureLeak(std::stoi(words.at(2)))
                                                : thunkrt::TimeAllReduce(std::stoi(words.at(2)));
  if (figures.ok()) {
    std::cout << *figures << '\n';
  } else {
    std::cerr << figures.status().message() << '\n';
  }
  return figures.ok() ? 0 : 1;
}
