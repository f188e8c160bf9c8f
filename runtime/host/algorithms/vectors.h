// Vectors and complex numbers, for code that is built once for each instruction set.
//
// Each build has a namespace of its own. Only what stands between the two macros below gets the
// wider instructions, so the linker cannot pick them for an inline function that others share.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifndef THUNKRT_VECTOR_BYTES
#define THUNKRT_VECTOR_BYTES 16
#endif

#if THUNKRT_VECTOR_BYTES == 64
#define THUNKRT_ISA avx512
#define THUNKRT_FEATURES "avx512f,avx512vl,avx512bw,avx512dq,fma,bmi,bmi2,popcnt"
#elif THUNKRT_VECTOR_BYTES == 32
#define THUNKRT_ISA avx2
#define THUNKRT_FEATURES "avx2,fma,bmi,bmi2"
#else
#define THUNKRT_ISA portable
#endif

#if defined(THUNKRT_FEATURES) && defined(__x86_64__)
#define THUNKRT_BEGIN_VECTOR_CODE \
  _Pragma("clang attribute push(__attribute__((target(THUNKRT_FEATURES))), apply_to = function)")
#define THUNKRT_END_VECTOR_CODE _Pragma("clang attribute pop")
#else
#define THUNKRT_BEGIN_VECTOR_CODE
#define THUNKRT_END_VECTOR_CODE
#endif

THUNKRT_BEGIN_VECTOR_CODE
#include "runtime/host/products/vectors.h"

namespace thunkrt::THUNKRT_ISA {

inline constexpr int kVectorBytes = THUNKRT_VECTOR_BYTES;
inline constexpr int kVectorRegisters = kVectorBytes == 64 ? 32 : 16;

template <typename T, int kCount>
using Lanes = T __attribute__((ext_vector_type(kCount)));
// How many of T fill a vector.
template <typename T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

// Of numbers or of vectors. Unlike std::complex, it makes no calls to rescue infinities.
template <typename R>
struct Complex {
  R re;
  R im;

  Complex operator-() const { return {-re, -im}; }
  Complex operator+(const Complex& b) const { return {re + b.re, im + b.im}; }
  Complex operator-(const Complex& b) const { return {re - b.re, im - b.im}; }
  template <typename S>
  Complex operator*(const Complex<S>& b) const {
    return {re * b.re - im * b.im, re * b.im + im * b.re};
  }
  Complex operator*(const R& b) const { return {re * b, im * b}; }
  Complex operator/(const R& b) const { return {re / b, im / b}; }
  void operator+=(const Complex& b) { *this = *this + b; }
  void operator-=(const Complex& b) { *this = *this - b; }
};

template <typename T>
inline constexpr bool kIsComplex = false;
template <typename R>
inline constexpr bool kIsComplex<Complex<R>> = true;
template <typename T>
inline constexpr int kParts = kIsComplex<T> ? 2 : 1;

// These take real and complex numbers, and vectors of either with their parts apart.
template <typename T>
auto Re(const T& x) {
  if constexpr (kIsComplex<T>) {
    return x.re;
  } else {
    return x;
  }
}
template <typename T>
using Real = decltype(Re(std::declval<T>()));
template <typename T>
Real<T> Im(const T& x) {
  if constexpr (kIsComplex<T>) {
    return x.im;
  } else {
    return T{};
  }
}
// A real T drops `im`.
template <typename T>
T Make(Real<T> re, Real<T> im = {}) {
  if constexpr (kIsComplex<T>) {
    return {re, im};
  } else {
    return re;
  }
}
template <typename T>
T Conj(const T& x) {
  return Make<T>(Re(x), -Im(x));
}
template <typename T>
T Abs(T x) {
  return __builtin_elementwise_abs(x);
}
template <typename T>
T Sqrt(T x) {
  return __builtin_elementwise_sqrt(x);
}
// If either is NaN, these give `a`.
template <typename T>
T Max(T a, T b) {
  return b > a ? b : a;
}
template <typename T>
T Min(T a, T b) {
  return b < a ? b : a;
}
template <typename T>
T Select(auto condition, const T& a, const T& b) {
  return Make<T>(condition ? Re(a) : Re(b), condition ? Im(a) : Im(b));
}
template <typename T>
auto IsZero(const T& x) {
  return Re(x) == 0 && Im(x) == 0;
}
template <typename T>
Real<T> SquaredMagnitude(const T& x) {
  return kIsComplex<T> ? Re(x) * Re(x) + Im(x) * Im(x) : Re(x) * Re(x);
}
template <typename T>
Real<T> LargestPart(const T& x) {
  return kIsComplex<T> ? Max(Abs(Re(x)), Abs(Im(x))) : Abs(Re(x));
}
// x / size, where `size` is its largest part. That holds for an infinite one too.
template <typename R>
Complex<R> Direction(const Complex<R>& x, R size) {
  const auto share = [&](R part) {
    return Abs(part) == size ? __builtin_elementwise_copysign(R(1), part) : part / size;
  };
  return {share(x.re), share(x.im)};
}
// No square in it overflows or vanishes.
template <typename T>
T Divide(const T& a, const T& b) {
  if constexpr (kIsComplex<T>) {
    const Real<T> size = LargestPart(b);
    const T unit = Direction(b, size);
    return a * Conj(unit) / SquaredMagnitude(unit) / size;
  } else {
    return a / b;
  }
}

// Neighbouring elements of T as they lie in memory, so with the parts of complex ones interleaved.
template <typename T>
using Vector = Lanes<Real<T>, kLanes<Real<T>>>;

template <typename V>
inline constexpr int kWidth = sizeof(V) / sizeof(V{}[0]);

// Lane i of the result is lane rule(i) of `a` followed by `b`.
template <typename V, typename Rule>
V Shuffle(V a, V b, Rule /*rule*/) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(a, b, Rule{}(kLane)...);
  }(std::make_integer_sequence<int, kWidth<V>>());
}

// 0, 1, 2 and so on.
template <typename V>
V Iota() {
  V numbers;
  for (int i = 0; i < kWidth<V>; ++i) numbers[i] = i;
  return numbers;
}

// The lanes in which a comparison holds, from bit 0 up.
template <typename V>
uint64_t Bits(V condition) {
  constexpr int kCount = kWidth<V>;
  const auto flags = __builtin_convertvector(condition, Lanes<bool, kCount>);
  uint64_t bits = 0;
  std::memcpy(&bits, &flags, sizeof(flags));
  return bits & (~uint64_t{0} >> (64 - kCount));
}

template <typename V>
auto SumOfLanes(V x) {
  if constexpr (kWidth<V> == 2) {
    return x[0] + x[1];
  } else {
    return SumOfLanes(x.lo + x.hi);
  }
}

// Two ways to reach memory: by whole vectors, or by their first elements alone.
template <typename T>
struct Whole {
  static Vector<T> Load(const T* from) {
    Vector<T> x;
    std::memcpy(&x, from, sizeof(x));
    return x;
  }
  static void Store(T* to, Vector<T> x) { std::memcpy(to, &x, sizeof(x)); }
};
template <typename T>
class Partial {
 public:
  explicit Partial(int64_t count) : parts_(static_cast<int>(count) * kParts<T>) {}

  Vector<T> Load(const T* from, Vector<T> rest = {}) const {
    return __builtin_masked_load(Mask(), reinterpret_cast<const Real<T>*>(from), rest);
  }
  void Store(T* to, Vector<T> x) const {
    __builtin_masked_store(Mask(), x, reinterpret_cast<Real<T>*>(to));
  }

 private:
  static constexpr int kCount = kLanes<Real<T>>;

  Lanes<bool, kCount> Mask() const {
    using Integers = decltype(Vector<T>{} < Vector<T>{});
    const Integers limit = static_cast<std::remove_cvref_t<decltype(Integers{}[0])>>(parts_);
    return __builtin_convertvector(Iota<Integers>() < limit, Lanes<bool, kCount>);
  }

  int parts_;
};

template <typename T>
Vector<T> Load(const T* from) {
  return Whole<T>::Load(from);
}
template <typename T>
void Store(T* to, Vector<T> x) {
  Whole<T>::Store(to, x);
}

// Calls body(i, memory) for the vectors that cover [begin, end), with one of those two ways.
template <typename T>
[[gnu::always_inline]] inline void ForVectors(int64_t begin, int64_t end, const auto& body) {
  int64_t i = begin;
  for (; i + kLanes<T> <= end; i += kLanes<T>) body(i, Whole<T>());
  if (i < end) body(i, Partial<T>(end - i));
}

// The rest is arithmetic on Vector<T>.
template <typename V>
V SwapParts(V x) {
  return Shuffle(x, x, [](int i) { return i ^ 1; });
}
template <typename V>
V Interleaved(V re, V im) {
  return Shuffle(re, im, [](int i) { return i % 2 == 0 ? i : kWidth<V> + i; });
}
template <typename V>
V TimesI(V x) {
  return SwapParts(Interleaved(x, -x));
}
template <typename T>
Vector<T> Conjugates(Vector<T> x) {
  return kIsComplex<T> ? Interleaved(x, -x) : x;
}
template <typename T>
Vector<T> Reversed(Vector<T> x) {
  return Shuffle(x, x, [](int i) { return (kWidth<Vector<T>> - 1 - i) ^ (kParts<T> - 1); });
}
// Of complex elements, each with its counterpart.
template <typename V>
V Products(V a, V b) {
  return Shuffle(a, a, [](int i) { return i & ~1; }) * b +
         Shuffle(a, a, [](int i) { return i | 1; }) * TimesI(b);
}

// sum + factor * x.
template <typename T>
Vector<T> AddScaled(Vector<T> sum, T factor, Vector<T> x) {
  sum += Re(factor) * x;
  if constexpr (kIsComplex<T>) sum += factor.im * TimesI(x);
  return sum;
}
template <typename T>
Vector<T> DivideEach(Vector<T> x, T divisor) {
  if constexpr (kIsComplex<T>) {
    const Real<T> size = LargestPart(divisor);
    const T unit = Direction(divisor, size);
    return AddScaled(Vector<T>{}, Conj(unit), x) / SquaredMagnitude(unit) / size;
  } else {
    return x / divisor;
  }
}

// Sums conj(x) * y.
template <typename T>
class InnerProduct {
 public:
  void Add(Vector<T> x, Vector<T> y) {
    re_ += x * y;
    if constexpr (kIsComplex<T>) im_ -= x * TimesI(y);
  }
  T Total() const { return Make<T>(SumOfLanes(re_), SumOfLanes(im_)); }

 private:
  Vector<T> re_{};
  Vector<T> im_{};
};

// Transposes a square of elements.
template <typename T>
[[gnu::always_inline]] inline void Transpose(std::array<Vector<T>, kLanes<T>>& rows) {
  // Both parts of a Complex<float> go as one lane.
  using Words = Vector<std::conditional_t<sizeof(T) == 4, float, double>>;
  Words square[kLanes<T>];  // NOLINT(modernize-avoid-c-arrays): it stands for registers.
#pragma unroll
  for (int i = 0; i < kLanes<T>; ++i) square[i] = __builtin_bit_cast(Words, rows[i]);
  thunkrt::Transpose(square);
#pragma unroll
  for (int i = 0; i < kLanes<T>; ++i) rows[i] = __builtin_bit_cast(Vector<T>, square[i]);
}

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
