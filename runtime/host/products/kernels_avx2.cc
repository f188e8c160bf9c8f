#ifdef __x86_64__

// What other files share comes first, so that none of it is compiled for AVX2.
#include <algorithm>
#include <utility>

#include "runtime/host/products/kernels.h"

#pragma clang attribute push(__attribute__((target("avx2,fma,f16c,bmi2"))), apply_to = function)

#include "runtime/host/products/kernel_table.h"

namespace thunkrt {
namespace {

struct Avx2 {
  static constexpr int kVectorBytes = 32;
  static constexpr bool kMasksLoads = false;
  static constexpr std::array kStripRows = {8, 6};
};

}  // namespace
}  // namespace thunkrt

#pragma clang attribute pop

namespace thunkrt {

std::optional<ProductKernels> FindAvx2Kernels(const ProductTypes& types) {
  return FindKernels<Avx2>(types);
}

}  // namespace thunkrt

#endif
