// Quicksort, down to Batcher's bitonic network. All exchanges of the network put the lesser first,
// so its padding stays where it is.
#include "runtime/host/algorithms/sort_words.h"

#if THUNKRT_VECTOR_BYTES == 64 && defined(__x86_64__)
#include <immintrin.h>
#endif

#include <vector>

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

constexpr int64_t kMinSharedWords = 1 << 14;
constexpr int64_t kPartsPerWorker = 4;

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

// Writes words to the two ends of a gap: those below the pivot to the front. It may spoil the rest.
template <typename Word>
struct Dealer {
  void Deal(Word word) {
    *front = back[-1] = word;
    front += word < pivot;
    back -= word >= pivot;
  }

  void Deal(Vector<Word> words) {
#if THUNKRT_VECTOR_BYTES == 64 && defined(__x86_64__)
    const auto compress = [&](uint64_t lanes) -> Vector<Word> {
      return sizeof(Word) == 4 ? _mm512_maskz_compress_epi32(lanes, words)
                               : _mm512_maskz_compress_epi64(lanes, words);
    };
    const uint64_t below = Bits(words < pivot);
    const int above = kLanes<Word> - std::popcount(below);
    Store(front, compress(below));
    front += kLanes<Word> - above;
    back -= above;
    Partial<Word>(above).Store(back, compress(~below));
#else
    for (int i = 0; i < kLanes<Word>; ++i) Deal(words[i]);
#endif
  }

  Word pivot;
  Word* front;
  Word* back;
};

// Returns how many words are below the pivot. A block from each end is set aside, and the next one
// always comes from the end that has less room.
template <typename Word>
int64_t Partition(Word* words, int64_t count, Word pivot) {
  constexpr int64_t kVectors = std::min<int64_t>(4, kMaxNetworkWords / 2 / kLanes<Word>);
  constexpr int64_t kBlock = kVectors * kLanes<Word>;
  std::array<Word, 3 * kBlock> aside;
  const Word* unread = words + kBlock;
  const Word* unread_end = words + count - kBlock;
  std::copy_n(words, kBlock, aside.data());
  std::copy_n(unread_end, kBlock, &aside[kBlock]);
  Dealer<Word> dealer{pivot, words, words + count};
  while (unread_end - unread >= kBlock) {
    const bool from_front = unread - dealer.front <= kBlock;
    const Word* const from =
        from_front ? std::exchange(unread, unread + kBlock) : unread_end -= kBlock;
    std::array<Vector<Word>, kVectors> block;
    for (int64_t i = 0; i < kVectors; ++i) block[i] = Load(from + i * kLanes<Word>);
    for (int64_t i = 0; i < kVectors; ++i) dealer.Deal(block[i]);
  }
  int64_t left = std::copy(unread, unread_end, &aside[2 * kBlock]) - aside.data();
  while (left % kLanes<Word> != 0) dealer.Deal(aside[--left]);
  for (; left > 0; left -= kLanes<Word>) dealer.Deal(Load(&aside[left - kLanes<Word>]));
  return dealer.front - words;
}

template <typename Word>
struct Part {
  Word* words = nullptr;
  int64_t count = 0;
  int rounds = 0;  // After this many more, it gives up on quicksort.
};

// What is still to be sorted after one round. Either part may be empty.
template <typename Word>
std::array<Part<Word>, 2> Split(const Part<Word>& part) {
  const auto [words, count, rounds] = part;
  if (count <= kMaxNetworkWords) {
    if (count > 1) SortByNetwork(words, words, count);
    return {};
  }
  if (rounds == 0) {
    std::sort(words, words + count);
    return {};
  }
  // At multiples of the golden ratio, so that no period of the data meets the samples.
  constexpr int kSamples = 16;
  std::array<Word, kSamples> samples;
  uint64_t place = count;
  for (Word& sample : samples) {
    place += 0x9e3779b97f4a7c15;
    sample = words[static_cast<int64_t>(static_cast<unsigned __int128>(place) * count >> 64)];
  }
  SortByNetwork(samples.data(), samples.data(), kSamples);
  const Word pivot = samples[kSamples / 2];
  int64_t below = Partition(words, count, pivot);
  if (below > 0) return {{{words, below, rounds - 1}, {words + below, count - below, rounds - 1}}};
  // The pivot is the least, so all that equal it are done.
  below = pivot == ~Word{0} ? count : Partition<Word>(words, count, pivot + 1);
  return {{{words + below, count - below, rounds - 1}}};
}

template <typename Word>
void Finish(const Part<Word>& part) {
  for (const Part<Word>& each : Split(part)) {
    if (each.count > 1) Finish(each);
  }
}

}  // namespace

template <typename Word>
void SortByNetwork(const Word* from, Word* to, int64_t count) {
  using V = Vector<Word>;
  constexpr int kCount = kLanes<Word>;
  const int64_t last = (count - 1) / kCount;
  const Partial<Word> tail(count - last * kCount);
  const V sorted_tail = SortLanes<kCount>(tail.Load(from + last * kCount, ~V{}));
  if (last == 0) return tail.Store(to, sorted_tail);

  std::array<V, kMaxNetworkWords / kCount> x;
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
void SortWords(Word* words, int64_t count, ThreadPool& pool) {
  const Part<Word> all{words, count, 2 * static_cast<int>(std::bit_width<uint64_t>(count))};
  if (count < kMinSharedWords || pool.size() == 1) return Finish(all);
  std::vector<Part<Word>> parts = {all};
  while (std::ssize(parts) < std::min(kPartsPerWorker * pool.size(), 4 * count / kMinSharedWords)) {
    std::vector<Part<Word>> halves(2 * parts.size());
    pool.ParallelFor(std::ssize(parts), [&](int64_t i, int /*worker*/) {
      std::ranges::copy(Split(parts[i]), &halves[2 * i]);
    });
    parts = std::move(halves);
  }
  pool.ParallelFor(std::ssize(parts), [&](int64_t i, int /*worker*/) { Finish(parts[i]); });
}

template void SortByNetwork(const uint32_t*, uint32_t*, int64_t);
template void SortByNetwork(const uint64_t*, uint64_t*, int64_t);
template void SortWords(uint32_t*, int64_t, ThreadPool&);
template void SortWords(uint64_t*, int64_t, ThreadPool&);

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
