// When work on the host is worth sharing among threads, and into how many tasks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/arithmetic.h"
#include "base/thread_pool.h"

namespace thunkrt {

// Less work than this does not pay for waking workers and moving its data to their caches.
inline constexpr int64_t kMinSharedNanoseconds = 20'000;
inline constexpr int64_t kMinTaskNanoseconds = 2'000;
// More than one, so that those who finish early can relieve the others.
inline constexpr int64_t kTasksPerWorker = 8;

// The time that one core takes to read or write that much.
constexpr int64_t MemoryNanoseconds(int64_t bytes) { return bytes / 32; }

// For work that can be cut into `items` parts at most.
constexpr int64_t TaskCount(int64_t items, int64_t nanoseconds, int workers) {
  return std::min(
      items, std::clamp<int64_t>(nanoseconds / kMinTaskNanoseconds, 1, workers * kTasksPerWorker));
}

// Calls body(begin, end, worker) for ranges that cover [0, items).
template <typename Body>
void ForRanges(ThreadPool& pool, int64_t items, int64_t nanoseconds, const Body& body) {
  if (nanoseconds < kMinSharedNanoseconds || pool.size() == 1) return body(0, items, 0);
  const int64_t tasks = TaskCount(items, nanoseconds, pool.size());
  pool.ParallelFor(tasks, [&](int64_t task, int worker) {
    body(items * task / tasks, items * (task + 1) / tasks, worker);
  });
}

// Calls body(begin, end) to copy or fill that many bytes, cut between cache lines.
template <typename Body>
void ForByteRanges(ThreadPool& pool, int64_t bytes, const Body& body) {
  constexpr int64_t kLine = 64;
  ForRanges(pool, CeilDiv(bytes, kLine), MemoryNanoseconds(2 * bytes),
            [&](int64_t begin, int64_t end, int /*worker*/) {
              body(begin * kLine, std::min(end * kLine, bytes));
            });
}

// Given much at once, the C library writes past the cache, which is slower even where it has no
// room.
inline void CopyBytes(std::byte* destination, const std::byte* source, int64_t bytes) {
  constexpr int64_t kStep = 32 << 10;
  for (int64_t done = 0; done < bytes; done += kStep) {
    std::memcpy(destination + done, source + done, std::min(kStep, bytes - done));
  }
}

// Room for a kernel's arguments, which is the calling thread's until it asks again.
inline void** ArgumentSpace(size_t count) {
  thread_local std::vector<void*> space;
  if (space.size() < count) space.resize(count);
  return space.data();
}

}  // namespace thunkrt
