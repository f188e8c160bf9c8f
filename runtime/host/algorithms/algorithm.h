// Sorts, Fourier transforms and dense linear algebra on the host.
#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "runtime/host/library_call.h"

namespace thunkrt {

// Their steps depend on one another, so the call has a single tile. It shares each step among the
// workers itself, if the pool is free. That never changes a bit of the result.
// Null for the other kinds of operation.
std::unique_ptr<LibraryCall> PrepareAlgorithm(const Operation& operation, ThreadPool& pool);

}  // namespace thunkrt
