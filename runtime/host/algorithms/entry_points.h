// What each build of the vector code offers.
#pragma once

#include <cstdint>
#include <functional>

#include "base/thread_pool.h"
#include "runtime/operations.h"

namespace thunkrt {

struct Algorithm {
  // `buffers` holds the starts of the operands, then of the results. Any number of threads may call
  // at once.
  std::function<void(void* const* buffers, ThreadPool& pool)> run;
  int64_t nanoseconds = 0;  // A rough estimate for one core.
};

}  // namespace thunkrt

#define THUNKRT_DECLARE_ENTRY_POINTS(isa) \
  namespace thunkrt::isa {                \
  Algorithm Prepare(const FftOp& op);     \
  Algorithm Prepare(const MatrixOp& op);  \
  Algorithm Prepare(const SortOp& op);    \
  }

THUNKRT_DECLARE_ENTRY_POINTS(avx512)
THUNKRT_DECLARE_ENTRY_POINTS(avx2)
THUNKRT_DECLARE_ENTRY_POINTS(portable)

#undef THUNKRT_DECLARE_ENTRY_POINTS
