// Vectors of any length, for the kernels. Like the other headers of templates here, it is included
// once for each instruction set, so all that it defines is private to the file that includes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

// NOLINTBEGIN(modernize-avoid-c-arrays): they stand for registers.
namespace thunkrt {
namespace {  // NOLINT(google-build-namespaces)

template <typename T, int kLanes>
using Vector [[clang::ext_vector_type(kLanes)]] = T;

template <typename V>
inline constexpr int kLanesOf = __builtin_vectorelements(V);

template <typename V>
[[gnu::always_inline]] inline V Load(const std::byte* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof(V));
  return value;
}

template <typename V>
[[gnu::always_inline]] inline void Store(V value, std::byte* to) {
  __builtin_memcpy(to, &value, sizeof(V));
}

// `count` is 1 to kLanes.
template <int kLanes>
[[gnu::always_inline]] inline Vector<bool, kLanes> FirstLanes(int64_t count) {
  const uint64_t bits = ~uint64_t{0} >> (64 - count);
  return Load<Vector<bool, kLanes>>(reinterpret_cast<const std::byte*>(&bits));
}

// The other lanes are zero, and their memory is not touched.
template <typename T, int kLanes>
[[gnu::always_inline]] inline Vector<T, kLanes> LoadMasked(const std::byte* from, int64_t count) {
  return __builtin_masked_load(FirstLanes<kLanes>(count), reinterpret_cast<const T*>(from),
                               Vector<T, kLanes>{});
}

template <typename T, int kLanes>
[[gnu::always_inline]] inline Vector<T, kLanes> LoadFirst(const std::byte* from, int64_t count) {
  return count == kLanes ? Load<Vector<T, kLanes>>(from) : LoadMasked<T, kLanes>(from, count);
}

template <typename T, int kLanes>
[[gnu::always_inline]] inline void StoreFirst(Vector<T, kLanes> value, std::byte* to,
                                              int64_t count) {
  if (count == kLanes) return Store(value, to);
  __builtin_masked_store(FirstLanes<kLanes>(count), value, reinterpret_cast<T*>(to));
}

// Shuffles are quickest inside, or of whole, *parts* of 16 bytes.
template <typename V>
inline constexpr int kPartLanes = kLanesOf<V> * 16 / sizeof(V);

// In each part, takes lanes of `a` and `b` in turn, from the first or the second half.
template <int kHalf, typename V, int... kLane>
[[gnu::always_inline]] inline V Interleave(V a, V b, std::integer_sequence<int, kLane...> /*all*/) {
  constexpr int kPart = kPartLanes<V>;
  return __builtin_shufflevector(
      a, b,
      (kLane / kPart * kPart + (kHalf * kPart + kLane % kPart) / 2 + kLane % 2 * kLanesOf<V>)...);
}

// Every second part of `a` and then of `b`, from part kFirst on.
template <int kFirst, typename V, int... kLane>
[[gnu::always_inline]] inline V EverySecondPart(V a, V b,
                                                std::integer_sequence<int, kLane...> /*all*/) {
  constexpr int kPart = kPartLanes<V>;
  return __builtin_shufflevector(a, b, ((kLane / kPart * 2 + kFirst) * kPart + kLane % kPart)...);
}

// If there are as many vectors as each has parts, the parts are the elements.
template <typename V, int kLanes>
[[gnu::always_inline]] inline void Transpose(V (&square)[kLanes]) {
  constexpr auto kAll = std::make_integer_sequence<int, kLanesOf<V>>();
  constexpr int kPart = kLanes * 16 / sizeof(V);
  // First each small square of parts, then the parts.
#pragma unroll
  for (int round = 1; round < kLanes; round *= 2) {
    V next[kLanes];
#pragma unroll
    for (int i = 0; i < kLanes / 2; ++i) {
      if (round < kPart) {
        const int from = i + 2 * i / kPart * kPart / 2;
        next[i + i] = Interleave<0>(square[from], square[from + kPart / 2], kAll);
        next[i + i + 1] = Interleave<1>(square[from], square[from + kPart / 2], kAll);
      } else {
        const int from = i / kPart * 2 * kPart + i % kPart;
        next[i] = EverySecondPart<0>(square[from], square[from + kPart], kAll);
        next[i + kLanes / 2] = EverySecondPart<1>(square[from], square[from + kPart], kAll);
      }
    }
#pragma unroll
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

}  // namespace
}  // namespace thunkrt
// NOLINTEND(modernize-avoid-c-arrays)
