#include "runtime/host/algorithms/algorithm.h"

#include "base/processor.h"
#include "runtime/host/algorithms/entry_points.h"
#include "runtime/host/algorithms/resources.h"
#include "runtime/host/parallel.h"

namespace thunkrt {
namespace {

Algorithm PrepareForProcessor(const auto& op) {
  if (HostVectorBytes() == 64) return avx512::Prepare(op);
  return HostVectorBytes() == 32 ? avx2::Prepare(op) : portable::Prepare(op);
}

class AlgorithmCall final : public LibraryCall {
 public:
  AlgorithmCall(const auto& op, ThreadPool& pool)
      : algorithm_(PrepareForProcessor(op)),
        pool_(algorithm_.nanoseconds < kMinSharedNanoseconds ? NoWorkers() : pool) {}

  int64_t tiles() const override { return 1; }
  int64_t nanoseconds() const override { return algorithm_.nanoseconds; }
  void Run(void* const* buffers, int64_t /*begin*/, int64_t /*end*/) const override {
    algorithm_.run(buffers, pool_);
  }

 private:
  Algorithm algorithm_;
  ThreadPool& pool_;
};

}  // namespace

std::unique_ptr<LibraryCall> PrepareAlgorithm(const Operation& operation, ThreadPool& pool) {
  const auto call = [&](const auto* op) { return std::make_unique<AlgorithmCall>(*op, pool); };
  if (const auto* op = std::get_if<FftOp>(&operation)) return call(op);
  if (const auto* op = std::get_if<MatrixOp>(&operation)) return call(op);
  if (const auto* op = std::get_if<SortOp>(&operation)) return call(op);
  return nullptr;
}

}  // namespace thunkrt
