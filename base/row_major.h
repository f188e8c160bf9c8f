// Between an element's index and its position in a row-major array.
#pragma once

#include <cstdint>

#include "base/shape.h"

namespace thunkrt {

inline Dims IndexAt(int64_t position, const Dims& dims) {
  Dims index = RowMajorStrides(dims);
  for (size_t d = 0; d < dims.size(); ++d) index[d] = position / index[d] % dims[d];
  return index;
}

inline int64_t PositionOf(const Dims& index, const Dims& dims) {
  int64_t position = 0;
  for (size_t d = 0; d < dims.size(); ++d) position = position * dims[d] + index[d];
  return position;
}

}  // namespace thunkrt
