#ifdef __x86_64__

// What other files share comes first, so that none of it is compiled for AVX-512.
#include <algorithm>
#include <utility>

#include "runtime/host/products/kernels.h"

#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,bmi2"))), \
                             apply_to = function)

#include "runtime/host/products/kernel_table.h"

namespace thunkrt {
namespace {

struct Avx512 {
  static constexpr int kVectorBytes = 64;
  static constexpr bool kMasksLoads = true;
  static constexpr std::array kStripRows = {8, 8, 8, 6};
};

// These two are in assembly, since intrinsics would need the templates compiled for one more
// target.
struct PairsOfBf16 : PlainArithmetic<float> {
  template <typename V>
  [[gnu::always_inline]] static V MultiplyAdd(V lhs, V rhs, V sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(lhs), "v"(rhs));
    return sum;
  }
};

// The instruction takes one factor as unsigned, so the lhs gets 128 added.
struct QuadsOfS8 : PlainArithmetic<uint32_t> {
  static constexpr bool kIsBiased = true;

  template <typename V>
  [[gnu::always_inline]] static V MultiplyAdd(V lhs, V rhs, V sum) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(lhs ^ 0x80808080U), "v"(rhs));
    return sum;
  }
};

}  // namespace
}  // namespace thunkrt

#pragma clang attribute pop

namespace thunkrt {

std::optional<ProductKernels> FindAvx512Kernels(const ProductTypes& types, bool may_group) {
  const std::optional<ProductKernels> plain = FindKernels<Avx512>(types);
  if (!plain || !may_group || types.lhs != types.rhs) return plain;
  if (types.lhs == ElementType::kS8 && __builtin_cpu_supports("avx512vnni")) {
    return KernelsOf<Avx512, QuadsOfS8, PlainFormat<uint8_t, uint32_t, 4>>();
  }
  // On Intel's processors the instruction is no faster than two multiply-adds.
  if (types.lhs == ElementType::kBF16 && __builtin_cpu_supports("avx512bf16") &&
      __builtin_cpu_is("amd")) {
    ProductKernels pairs = KernelsOf<Avx512, PairsOfBf16, PlainFormat<uint16_t, uint32_t, 2>>();
    pairs.unpack_out = plain->unpack_out;
    return pairs;
  }
  return plain;
}

}  // namespace thunkrt

#endif
