#include "runtime/host/algorithms/resources.h"

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <utility>

#include "base/buffer_slice.h"
#include "runtime/host/parallel.h"

namespace thunkrt {
namespace {

// The data of a step has mostly just been written by another core, and is slow to fetch.
constexpr double kMinSharedStepNanoseconds = 25'000;
constexpr double kMinDivisibleNanoseconds = 500'000;
constexpr double kMaxNanoseconds = 1e15;

// Class c has blocks of 2^c bytes. The part that nobody asked for is never touched.
constexpr int kKeptClasses = 26;
constexpr std::align_val_t kAlignment{kBufferAlignment};

// Each block holds the address of the next one, so that giving it back cannot fail.
class FreeBlocks {
 public:
  ~FreeBlocks() {
    for (int size_class = 0; size_class < kKeptClasses; ++size_class) {
      while (void* block = Pop(size_class)) ::operator delete(block, kAlignment);
    }
  }

  void Push(int size_class, void* block) {
    *static_cast<void**>(block) = std::exchange(first_[size_class], block);
  }
  // Null if there is none.
  void* Pop(int size_class) {
    void* const block = first_[size_class];
    if (block != nullptr) first_[size_class] = *static_cast<void**>(block);
    return block;
  }

 private:
  std::array<void*, kKeptClasses> first_ = {};
};

thread_local FreeBlocks free_blocks;

}  // namespace

ThreadPool& NoWorkers() {
  static ThreadPool& pool = *new ThreadPool(1);
  return pool;
}

void Share(ThreadPool& pool, int64_t items, double nanoseconds, RangeBody body) {
  if (nanoseconds < kMinSharedStepNanoseconds || pool.size() == 1) return body(0, items);
  const int64_t tasks =
      TaskCount(items, static_cast<int64_t>(std::min(nanoseconds, kMaxNanoseconds)), pool.size());
  pool.ParallelFor(tasks, [&](int64_t task, int /*worker*/) {
    body(items * task / tasks, items * (task + 1) / tasks);
  });
}

void ShareDivisible(ThreadPool& pool, int64_t items, double nanoseconds, RangeBody body) {
  if (2 * items <= pool.size() &&
      nanoseconds >= kMinDivisibleNanoseconds * static_cast<double>(items)) {
    return body(0, items);
  }
  Share(pool, items, nanoseconds, body);
}

ScratchBytes::ScratchBytes(int64_t bytes)
    : size_class_(std::bit_width(std::max<uint64_t>(bytes, kBufferAlignment) - 1)) {
  if (size_class_ >= kKeptClasses) {
    block_ = ::operator new(bytes, kAlignment);
  } else {
    block_ = free_blocks.Pop(size_class_);
    if (block_ == nullptr) block_ = ::operator new(size_t{1} << size_class_, kAlignment);
  }
}

ScratchBytes::~ScratchBytes() {
  if (size_class_ >= kKeptClasses) {
    ::operator delete(block_, kAlignment);
  } else {
    free_blocks.Push(size_class_, block_);
  }
}

}  // namespace thunkrt
