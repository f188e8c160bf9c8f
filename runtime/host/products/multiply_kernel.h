// The templates behind ProductKernels::multiply.
//
// An `Isa` gives kVectorBytes, kMasksLoads, and kStripRows: for panels of 1, 2, ... vectors, how
// many rows of sums fit in the registers. An `Arithmetic` is like PlainArithmetic.
#pragma once

#include "runtime/host/products/kernels.h"
#include "runtime/host/products/vectors.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): they stand for registers.
namespace thunkrt {
namespace {  // NOLINT(google-build-namespaces)

template <typename T>
struct PlainArithmetic {
  using Word = T;
  // Whether a zero in the lhs still adds something, which must be taken off again.
  static constexpr bool kIsBiased = false;

  template <typename V>
  [[gnu::always_inline]] static V MultiplyAdd(V lhs, V rhs, V sum) {
    return lhs * rhs + sum;
  }
};

template <typename Isa, typename Arithmetic, int kVectors, bool kLanewise>
class PanelMultiplier {
 public:
  static void Run(PanelProduct& p) {
    V start[kVectors] = {};
    if constexpr (Arithmetic::kIsBiased) {
      for (int64_t d = 0; d < p.depth; ++d) {
#pragma unroll
        for (int v = 0; v < kVectors; ++v) {
          start[v] = Arithmetic::MultiplyAdd(V{}, LoadColumns(p.rhs + p.rhs_depths[d], v, Tail(p)),
                                             start[v]);
        }
      }
      for (V& bias : start) bias = -bias;
    }
    int64_t row = 0;
    if (p.rhs_ahead != 0 && p.rows >= kFullRows) {
      Strip<kFullRows, Fetch::kRhs>(p, 0, start);
      row = kFullRows;
    }
    for (Fetches& fetches : p.fetches) {
      for (; fetches.next < fetches.end && row + kFullRows <= p.rows; row += kFullRows) {
        Strip<kFullRows, Fetch::kListed>(p, row, start, &fetches);
        fetches.next += p.depth;
      }
    }
    for (; row + kFullRows <= p.rows; row += kFullRows) {
      Strip<kFullRows, Fetch::kNothing>(p, row, start);
    }
    LastStrip<kFullRows - 1>(p, row, start);
  }

 private:
  enum class Fetch : uint8_t { kNothing, kRhs, kListed };
  using Word = Arithmetic::Word;
  static constexpr int kLanes = Isa::kVectorBytes / sizeof(Word);
  static constexpr int kFullRows = kLanewise ? 4 : Isa::kStripRows[kVectors - 1];
  using V = Vector<Word, kLanes>;

  // The columns in the last vector.
  static int64_t Tail(const PanelProduct& p) { return p.columns - int64_t{kVectors - 1} * kLanes; }

  [[gnu::always_inline]] static V LoadColumns(const std::byte* line, int v, int64_t tail) {
    const std::byte* from = line + v * sizeof(V);
    if (v + 1 < kVectors) return Load<V>(from);
    if constexpr (Isa::kMasksLoads) return LoadMasked<Word, kLanes>(from, tail);
    return kLanewise ? LoadFirst<Word, kLanes>(from, tail) : Load<V>(from);
  }

  template <int kRows>
  static void LastStrip(const PanelProduct& p, int64_t row, const V* start) {
    if constexpr (kRows > 0) {
      if (p.rows - row == kRows) return Strip<kRows, Fetch::kRhs>(p, row, start);
      LastStrip<kRows - 1>(p, row, start);
    }
  }

  template <int kRows, Fetch kFetch>
  [[gnu::noinline]] static void Strip(const PanelProduct& p, int64_t row, const V* start,
                                      const Fetches* fetches = nullptr) {
    const int64_t tail = Tail(p);
    const std::byte* lhs[kRows];
    V sums[kRows][kVectors];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      lhs[r] = p.lhs + p.lhs_rows[row + r];
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = Arithmetic::kIsBiased ? start[v] : V{};
        __builtin_prefetch(p.out + p.out_rows[row + r] + v * sizeof(V));
      }
    }
#pragma nounroll
    for (int64_t d = 0; d < p.depth; ++d) {
      const std::byte* line = p.rhs + p.rhs_depths[d];
      int64_t at = p.lhs_depths[d];
      V rhs[kVectors];
#pragma unroll
      for (int v = 0; v < kVectors; ++v) rhs[v] = LoadColumns(line, v, tail);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const std::byte* const from = lhs[r] + at;
#pragma unroll
        for (int v = 0; v < kVectors; ++v) {
          const V factor = kLanewise ? LoadColumns(from, v, tail) : V(Load<Word>(from));
          sums[r][v] = Arithmetic::MultiplyAdd(factor, rhs[v], sums[r][v]);
#ifdef __x86_64__
          // Otherwise the compiler loads the factors of all rows first, and spills sums for them.
          asm("" : "+v"(sums[r][v]), "+r"(at));
#endif
        }
      }
      if (kFetch == Fetch::kListed) {
        __builtin_prefetch(fetches->base + fetches->next[d], 0, 2);
      } else if (kFetch == Fetch::kRhs && !kLanewise) {
#pragma unroll
        for (int v = 0; v < kVectors; ++v) __builtin_prefetch(line + p.rhs_ahead + v * sizeof(V));
      }
    }
    std::byte* const out = p.out;
    const int64_t* const out_rows = p.out_rows + row;
    if (p.accumulate) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
#pragma unroll
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] += LoadFirst<Word, kLanes>(out + out_rows[r] + v * sizeof(V),
                                                v + 1 < kVectors ? kLanes : tail);
        }
      }
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      std::byte* const to = out + out_rows[r];
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        StoreFirst<Word, kLanes>(sums[r][v], to + v * sizeof(V), v + 1 < kVectors ? kLanes : tail);
      }
    }
  }
};

template <typename Isa, typename Arithmetic, bool kLanewise = false,
          int kVectors = Isa::kStripRows.size()>
void MultiplyPanel(PanelProduct& p) {
  if constexpr (kVectors > 1) {
    if (p.columns * sizeof(typename Arithmetic::Word) <= size_t{kVectors - 1} * Isa::kVectorBytes) {
      return MultiplyPanel<Isa, Arithmetic, kLanewise, kVectors - 1>(p);
    }
  }
  PanelMultiplier<Isa, Arithmetic, kVectors, kLanewise>::Run(p);
}

}  // namespace
}  // namespace thunkrt
// NOLINTEND(modernize-avoid-c-arrays)
