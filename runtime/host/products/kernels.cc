#include "runtime/host/products/kernels.h"

#include "base/processor.h"

namespace thunkrt {

std::optional<ProductKernels> FindProductKernels(const ProductTypes& types,
                                                 [[maybe_unused]] bool may_group) {
#ifdef __x86_64__
  if (HostVectorBytes() == 64) return FindAvx512Kernels(types, may_group);
  if (HostVectorBytes() == 32) return FindAvx2Kernels(types);
#endif
  return FindPortableKernels(types);
}

}  // namespace thunkrt
