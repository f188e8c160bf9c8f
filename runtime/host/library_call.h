// The host's operations that are compiled ahead, and not generated for each program.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/operations.h"

namespace thunkrt {

// An operation that is ready to run, cut into independent tiles.
class LibraryCall {
 public:
  virtual ~LibraryCall() = default;

  // Comes before the first Run, for a call that uses generated kernels.
  virtual void Bind(const KernelLibrary& /*library*/) {}

  virtual int64_t tiles() const = 0;

  // A rough estimate for all tiles on one core.
  virtual int64_t nanoseconds() const = 0;

  // Computes the tiles [begin, end) on the calling thread; any number of threads may call at once.
  // `buffers` holds the starts of the operands' buffer slices, then the results'.
  virtual void Run(void* const* buffers, int64_t begin, int64_t end) const = 0;
};

// The number of `workers` that may share the call changes its tiles, but no bit of its result.
absl::StatusOr<std::unique_ptr<LibraryCall>> PrepareGemm(const GemmOp& op, int workers = 1);
absl::StatusOr<std::unique_ptr<LibraryCall>> PrepareConvolution(const ConvolutionOp& op,
                                                                int workers = 1);
absl::StatusOr<std::unique_ptr<LibraryCall>> PrepareChain(const ChainOp& op);

}  // namespace thunkrt
