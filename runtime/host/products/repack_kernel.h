// The templates behind ProductKernels::Repacker. A `Format` says how elements and words turn into
// one another; both are handled as their bits.
#pragma once

#include <algorithm>

#include "runtime/host/products/kernels.h"
#include "runtime/host/products/vectors.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): they stand for registers.
namespace thunkrt {
namespace {  // NOLINT(google-build-namespaces)

// With a signed element, it extends the sign.
template <typename E, typename W = E, int kElements = 1>
struct PlainFormat {
  using Element = E;
  using Word = W;
  static constexpr int kGroup = kElements;
  static constexpr bool kConverts = sizeof(E) * kGroup != sizeof(W);

  template <int kLanes>
  [[gnu::always_inline]] static Vector<W, kLanes> Widen(Vector<E, kLanes> elements) {
    return __builtin_convertvector(elements, Vector<W, kLanes>);
  }
  template <int kLanes>
  [[gnu::always_inline]] static Vector<E, kLanes> Narrow(Vector<W, kLanes> words) {
    return words;
  }
};

struct Bf16Format : PlainFormat<uint16_t, uint32_t> {
  template <int kLanes>
  [[gnu::always_inline]] static Vector<Word, kLanes> Widen(Vector<Element, kLanes> elements) {
    return __builtin_convertvector(elements, Vector<Word, kLanes>) << 16;
  }
  // To nearest, ties to even.
  template <int kLanes>
  [[gnu::always_inline]] static Vector<Element, kLanes> Narrow(Vector<Word, kLanes> words) {
    const auto rounded = words + 0x7fff + (words >> 16 & 1);
    const auto quiet_nan = words | 0x400000;
    return __builtin_convertvector(((words & 0x7fffffff) > 0x7f800000 ? quiet_nan : rounded) >> 16,
                                   Vector<Element, kLanes>);
  }
};

struct F16Format : PlainFormat<uint16_t, uint32_t> {
  template <int kLanes>
  [[gnu::always_inline]] static Vector<Word, kLanes> Widen(Vector<Element, kLanes> elements) {
    const auto halves = __builtin_bit_cast(Vector<_Float16, kLanes>, elements);
    return __builtin_bit_cast(Vector<Word, kLanes>,
                              __builtin_convertvector(halves, Vector<float, kLanes>));
  }
  template <int kLanes>
  [[gnu::always_inline]] static Vector<Element, kLanes> Narrow(Vector<Word, kLanes> words) {
    const auto floats = __builtin_bit_cast(Vector<float, kLanes>, words);
    return __builtin_bit_cast(Vector<Element, kLanes>,
                              __builtin_convertvector(floats, Vector<_Float16, kLanes>));
  }
};

template <typename Isa, typename Format>
class Repacker {
 public:
  // A last group that the lines do not fill gets zeros.
  static void Pack(const Repacking& r, const std::byte* matrix, std::byte* dense) {
    if (r.order == kAlongLanes) return PackLines<false>(r, matrix, dense);
    if (r.order == kScattered) return PackLines<true>(r, matrix, dense);
    ForEachSquare(r, [&](const int64_t* lanes, int64_t lane_count, int64_t line, int64_t lines,
                         int64_t dense_offset) {
      Words square[kLanes];
      const std::byte* const first = matrix + r.line_offsets[line];
#pragma unroll
      for (int64_t i = 0; i < kLanes; ++i) {
        square[i] = Words{};
        if (i >= lane_count) continue;
        const std::byte* const from = first + lanes[i];
        __builtin_prefetch(from + kBytesAhead);
        const auto elements = LoadFirst<Element, kLanes * kGroup>(from, lines);
        if constexpr (kGroup == 1) {
          square[i] = Format::template Widen<kLanes>(elements);
        } else {
          square[i] = __builtin_bit_cast(Words, elements);
        }
      }
      Transpose(square);
      std::byte* const to = dense + dense_offset;
      const int64_t stride = r.dense_line_bytes;
#pragma unroll
      for (int64_t i = 0; i < kLanes; ++i) {
        if (i * kGroup < lines) Store(square[i], to + i * stride);
      }
    });
  }

  static void Unpack(const Repacking& r, const std::byte* dense, std::byte* matrix) {
    if (r.order != kAcrossLines) return UnpackLines(r, dense, matrix);
    ForEachSquare(r, [&](const int64_t* lanes, int64_t lane_count, int64_t line, int64_t lines,
                         int64_t dense_offset) {
      Words square[kLanes];
#pragma unroll
      for (int64_t i = 0; i < kLanes; ++i) {
        square[i] =
            i < lines ? Load<Words>(dense + dense_offset + i * r.dense_line_bytes) : Words{};
      }
      Transpose(square);
      std::byte* const first = matrix + r.line_offsets[line];
#pragma unroll
      for (int64_t i = 0; i < kLanes; ++i) {
        if (i >= lane_count) continue;
        __builtin_prefetch(first + lanes[i] + kBytesAhead);
        StoreFirst<Element, kLanes>(Format::template Narrow<kLanes>(square[i]), first + lanes[i],
                                    lines);
      }
    });
  }

 private:
  using enum Repacking::Order;
  using Element = Format::Element;
  static constexpr int kGroup = Format::kGroup;
  static constexpr int kLanes = Isa::kVectorBytes / sizeof(typename Format::Word);
  using Words = Vector<typename Format::Word, kLanes>;
  using Elements = Vector<Element, kLanes>;

  // The hardware does not fetch ahead across the rows of a large matrix, nor along many at once.
  static constexpr int64_t kLinesAhead = 8;
  static constexpr int64_t kBytesAhead = 192;

  [[gnu::always_inline]] static void ForEachPiece(const Repacking& r, const auto& visit) {
    for (const Repacking::Piece* piece = r.pieces;; ++piece) {
      const int64_t left = r.end_lane - piece->first;
      const int64_t count = std::min(piece->count, left);
      visit(r.lane_offsets + piece->first, count, piece->dense_offset);
      if (count == left) return;
    }
  }

  [[gnu::always_inline]] static void ForEachSquare(const Repacking& r, const auto& visit) {
    const int64_t first_run_end = (r.first_line / r.line_run + 1) * r.line_run;
    ForEachPiece(r, [&](const int64_t* lanes, int64_t lane_count, int64_t dense_offset) {
      int64_t run_end = first_run_end;
      for (int64_t line = r.first_line; line < r.end_line;) {
        const int64_t end = std::min({line + int64_t{kLanes} * kGroup, run_end, r.end_line});
        const int64_t at = dense_offset + (line - r.first_line) / kGroup * r.dense_line_bytes;
        if (lane_count == kLanes) {
          [[clang::always_inline]] visit(lanes, kLanes, line, end - line, at);  // Without tests.
        } else {
          visit(lanes, lane_count, line, end - line, at);
        }
        line = end;
        if (line == run_end) run_end += r.line_run;
      }
    });
  }

  template <bool kGathers>
  [[gnu::always_inline]] static Elements LoadLanes(const std::byte* line, const int64_t* lanes,
                                                   int64_t count) {
    if (!kGathers) return LoadFirst<Element, kLanes>(line + lanes[0], count);
    Elements elements = {};
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if (i == count) break;
      elements[i] = Load<Element>(line + lanes[i]);
    }
    return elements;
  }

  template <bool kGathers>
  static void PackLines(const Repacking r, const std::byte* matrix, std::byte* dense) {
    for (int64_t line = r.first_line; line < r.end_line; line += kGroup) {
      const std::byte* from[kGroup];
      const std::byte* ahead[kGroup];
      for (int64_t g = 0; g < kGroup; ++g) {
        from[g] = matrix + r.line_offsets[std::min(line + g, r.end_line - 1)];
        ahead[g] = matrix + r.line_offsets[std::min(line + g + kLinesAhead, r.end_line - 1)];
      }
      ForEachPiece(r, [&](const int64_t* lanes, int64_t count, int64_t dense_offset) {
        Words words = {};
#pragma unroll
        for (int g = 0; g < kGroup; ++g) {
          if (g > 0 && line + g >= r.end_line) break;
          __builtin_prefetch(ahead[g] + lanes[0]);
          words |= Format::template Widen<kLanes>(LoadLanes<kGathers>(from[g], lanes, count))
                   << (g * 8 * sizeof(Element));
        }
        Store(words, dense + dense_offset);
      });
      dense += r.dense_line_bytes;
    }
  }

  static void UnpackLines(const Repacking r, const std::byte* dense, std::byte* matrix) {
    for (int64_t line = r.first_line; line < r.end_line; ++line) {
      std::byte* const to = matrix + r.line_offsets[line];
      ForEachPiece(r, [&](const int64_t* lanes, int64_t count, int64_t dense_offset) {
        const Elements elements =
            Format::template Narrow<kLanes>(Load<Words>(dense + dense_offset));
        if (r.order == kAlongLanes) {
          return StoreFirst<Element, kLanes>(elements, to + lanes[0], count);
        }
        for (int64_t i = 0; i < count; ++i) Store<Element>(elements[i], to + lanes[i]);
      });
      dense += r.dense_line_bytes;
    }
  }
};

}  // namespace
}  // namespace thunkrt
// NOLINTEND(modernize-avoid-c-arrays)
