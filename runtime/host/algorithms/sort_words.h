// Sorts unsigned integers of 32 or 64 bits.
#pragma once

#include "base/thread_pool.h"
#include "runtime/host/algorithms/vectors.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

inline constexpr int64_t kMaxNetworkWords = kVectorBytes == 16 ? 16 : 16 * kLanes<uint32_t>;

// For 1 to kMaxNetworkWords. `to` may be `from`.
template <typename Word>
void SortByNetwork(const Word* from, Word* to, int64_t count);

template <typename Word>
void SortWords(Word* words, int64_t count, ThreadPool& pool);

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
