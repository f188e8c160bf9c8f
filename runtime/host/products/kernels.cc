#include "runtime/host/products/kernels.h"

#include "base/processor.h"

namespace thunkrt {

std::optional<ProductKernels> FindProductKernels(const ProductTypes& types) {
#ifdef __x86_64__
  const std::string& level = HostProcessor();
  if (level != "x86-64" && level != "x86-64-v2" && __builtin_cpu_supports("x86-64-v3")) {
    return level != "x86-64-v3" && __builtin_cpu_supports("x86-64-v4") ? FindAvx512Kernels(types)
                                                                       : FindAvx2Kernels(types);
  }
#endif
  return FindPortableKernels(types);
}

}  // namespace thunkrt
