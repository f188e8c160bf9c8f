// Measures the machine's ceilings on all cores, and prints them as JSON: bytes read each second by
// the size of the working set, and f32 operations each second in fused multiply-adds.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/thread_pool.h"

namespace thunkrt {
namespace {

// Enough independent sums to hide each one's latency: twelve of the widest vectors.
#ifdef __AVX512F__
constexpr int kSums = 12 * 16;
#else
constexpr int kSums = 12 * 8;
#endif
using Sums = std::array<float, kSums>;

void Keep(const Sums& sums) { asm volatile("" : : "r"(sums.data()) : "memory"); }

// The least time in which every worker runs `work`.
double Seconds(ThreadPool& pool, absl::FunctionRef<void(int64_t worker)> work) {
  std::chrono::duration<double> least = std::chrono::hours(1);
  for (int round = 0; round < 7; ++round) {
    const auto start = std::chrono::steady_clock::now();
    pool.ParallelFor(pool.size(), [&](int64_t task, int) { work(task); });
    least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
  }
  return least.count();
}

double Bandwidth(ThreadPool& pool, int64_t bytes) {
  const int64_t share = bytes / int64_t{sizeof(Sums)} / pool.size() + 1;
  const int64_t passes = (int64_t{256} << 20) / bytes + 1;
  const std::vector<Sums> data(share * pool.size(), Sums{1});
  const double seconds = Seconds(pool, [&](int64_t worker) {
    for (int64_t pass = 0; pass < passes; ++pass) {
      Sums sums = {};
      for (int64_t row = worker * share; row < (worker + 1) * share; ++row) {
        for (int i = 0; i < kSums; ++i) sums[i] += data[row][i];
      }
      Keep(Sums(sums));
    }
  });
  return static_cast<double>(passes * data.size() * sizeof(Sums)) / seconds;
}

double OperationRate(ThreadPool& pool) {
  constexpr int64_t kSteps = 1 << 21;
  const double seconds = Seconds(pool, [&](int64_t worker) {
    Sums sums;
    for (int i = 0; i < kSums; ++i) sums[i] = static_cast<float>(worker + i);
    for (int64_t step = 0; step < kSteps; ++step) {
#pragma unroll
      for (float& sum : sums) sum = sum * 0.5F + 1;
    }
    Keep(Sums(sums));
  });
  return static_cast<double>(2 * kSteps * kSums * pool.size()) / seconds;
}

}  // namespace
}  // namespace thunkrt

int main() {  // NOLINT(bugprone-exception-escape): its caller is a script.
  thunkrt::ThreadPool pool(thunkrt::ThreadPool::DefaultSize());
  nlohmann::json peaks = {{"f32_operations", thunkrt::OperationRate(pool)}};
  for (int64_t bytes = 1 << 16; bytes <= 1 << 28; bytes *= 4) {
    peaks["bandwidths"].push_back({bytes, thunkrt::Bandwidth(pool, bytes)});
  }
  std::cout << peaks << '\n';
}
