#include "runtime/host/products/kernel_table.h"

namespace thunkrt {
namespace {

struct Portable {
  static constexpr int kVectorBytes = 16;
  static constexpr bool kMasksLoads = false;
  static constexpr std::array kStripRows = {6, 4};
};

}  // namespace

std::optional<ProductKernels> FindPortableKernels(const ProductTypes& types) {
  return FindKernels<Portable>(types);
}

}  // namespace thunkrt
