// Sorts unsigned integers of 32 or 64 bits.
#pragma once

#include <hwy/contrib/sort/vqsort.h>

#include "base/arithmetic.h"
#include "runtime/host/algorithms/vectors.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

// Highway's quicksort makes a system call to seed itself, so short arrays go through Batcher's
// bitonic network. All its exchanges put the lesser first, so padding stays where it is.
inline constexpr int64_t kMaxNetworkWords = 32 * kLanes<uint32_t>;

// Each lane meets the one whose number differs in the bits of kFlip.
template <int kFlip, typename V>
V ExchangeLanes(V x) {
  const V other = Shuffle(x, x, [](int i) { return i ^ kFlip; });
  return Shuffle(Min(x, other), Max(x, other),
                 [](int i) { return i < (i ^ kFlip) ? i : kWidth<V> + i; });
}

// Sorts bitonic runs of kRun lanes.
template <int kRun, typename V>
V MergeLanes(V x) {
  if constexpr (kRun > 1) x = MergeLanes<kRun / 2>(ExchangeLanes<kRun / 2>(x));
  return x;
}

template <int kRun, typename V>
V SortLanes(V x) {
  if constexpr (kRun > 1) x = MergeLanes<kRun / 2>(ExchangeLanes<kRun - 1>(SortLanes<kRun / 2>(x)));
  return x;
}

template <typename Word>
void SortByNetwork(const Word* from, Word* to, int64_t count) {
  using V = Vector<Word>;
  constexpr int kCount = kLanes<Word>;
  const int64_t last = (count - 1) / kCount;
  const Partial<Word> tail(count - last * kCount);
  const V sorted_tail = SortLanes<kCount>(tail.Load(from + last * kCount, ~V{}));
  if (last == 0) return tail.Store(to, sorted_tail);

  V x[kMaxNetworkWords / kCount];
  for (int64_t i = 0; i < last; ++i) x[i] = SortLanes<kCount>(Load(from + i * kCount));
  x[last] = sorted_tail;
  for (int64_t half = 1; half <= last; half *= 2) {
    for (int64_t i = half; i <= last; i = (i + 1) | half) {
      V& low = x[i ^ (2 * half - 1)];
      const V high = Reversed<Word>(x[i]);
      x[i] = Reversed<Word>(Max(low, high));
      low = Min(low, high);
    }
    for (int64_t step = half / 2; step > 0; step /= 2) {
      for (int64_t i = step; i <= last; i = (i + 1) | step) {
        const V low = x[i - step];
        x[i - step] = Min(low, x[i]);
        x[i] = Max(low, x[i]);
      }
    }
    for (int64_t i = 0; i <= last; ++i) x[i] = MergeLanes<kCount>(x[i]);
  }
  for (int64_t i = 0; i < last; ++i) Store(to + i * kCount, x[i]);
  tail.Store(to + last * kCount, x[last]);
}

template <typename Word>
void SortWords(Word* words, int64_t count) {
  if (count <= kMaxNetworkWords) return SortByNetwork(words, words, count);
  thread_local const hwy::Sorter kSorter;
  kSorter(words, count, hwy::SortAscending());
}

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
