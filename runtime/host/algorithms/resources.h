// The threads and the memory that an algorithm borrows.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "base/thread_pool.h"

namespace thunkrt {

// A pool that leaves all to its caller.
ThreadPool& NoWorkers();

using RangeBody = absl::FunctionRef<void(int64_t begin, int64_t end)>;

// Calls `body` for ranges that cover [0, items), side by side if that pays. What a body computes
// for an item must not depend on the range.
void Share(ThreadPool& pool, int64_t items, double nanoseconds, RangeBody body);
// For items that can each be shared in turn, which is better if they are few and large.
void ShareDivisible(ThreadPool& pool, int64_t items, double nanoseconds, RangeBody body);

// Aligned memory with undefined contents. A thread keeps what it has given back, unless that is
// very large, so that a run touches no new pages. If there is no memory it throws
// std::bad_alloc, which the host back end turns into an error of the run.
class ScratchBytes {
 public:
  explicit ScratchBytes(int64_t bytes);
  ScratchBytes(const ScratchBytes&) = delete;
  ScratchBytes& operator=(const ScratchBytes&) = delete;
  ~ScratchBytes();

  void* get() const { return block_; }

 private:
  int size_class_;
  void* block_;
};

template <typename T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : bytes_(count * int64_t{sizeof(T)}) {}

  T* get() const { return static_cast<T*>(bytes_.get()); }
  T& operator[](int64_t i) const { return get()[i]; }

 private:
  ScratchBytes bytes_;
};

}  // namespace thunkrt
