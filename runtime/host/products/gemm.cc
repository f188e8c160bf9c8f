#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/recent.h"
#include "base/status.h"
#include "runtime/host/library_call.h"
#include "runtime/host/products/blocked_contraction.h"
#include "runtime/host/products/blocking.h"

namespace thunkrt {
namespace {

class SharedCall final : public LibraryCall {
 public:
  explicit SharedCall(std::shared_ptr<const LibraryCall> call) : call_(std::move(call)) {}

  int64_t tiles() const override { return call_->tiles(); }
  int64_t nanoseconds() const override { return call_->nanoseconds(); }
  void Run(void* const* buffers, int64_t begin, int64_t end) const override {
    call_->Run(buffers, begin, end);
  }

 private:
  const std::shared_ptr<const LibraryCall> call_;
};

// A model's layers and an unrolled loop's steps repeat a few products, whose tables can be large.
std::shared_ptr<const LibraryCall> PrepareOnce(Contraction contraction, int workers) {
  constexpr size_t kKeptForms = 256;
  const auto& [lhs, rhs, out] = contraction.types;
  std::string key = absl::StrCat(workers, Name(lhs), Name(rhs), Name(out), " ",
                                 absl::StrJoin(contraction.offsets, " "));
  for (const Contraction::Loop& loop : contraction.loops) {
    absl::StrAppend(&key, ",", loop.size, " ", absl::StrJoin(loop.strides, " "));
  }
  static std::mutex mutex;
  // Never destroyed, since other threads may compile while the process ends.
  static auto* const recent = new Recent<std::weak_ptr<const LibraryCall>>(kKeptForms);
  const std::scoped_lock lock(mutex);
  std::weak_ptr<const LibraryCall>* kept = recent->Find(key);
  if (kept == nullptr) kept = recent->Add(std::move(key), {});
  std::shared_ptr<const LibraryCall> call = kept->lock();
  if (call == nullptr) {
    ChooseBlocks(contraction, workers);
    *kept = call = PrepareContraction(std::move(contraction));
  }
  return call;
}

}  // namespace

absl::StatusOr<std::unique_ptr<LibraryCall>> PrepareGemm(const GemmOp& op, int workers) {
  using enum Contraction::Role;
  Contraction contraction{.offsets = {op.lhs.offset, op.rhs.offset, op.out.offset},
                          .types = {op.lhs.type, op.rhs.type, op.out.type}};
  if (!FindProductKernels(contraction.types)) {
    return Unimplemented("the host's library does not multiply ", Name(op.lhs.type), " by ",
                         Name(op.rhs.type), " into ", Name(op.out.type));
  }
  std::vector<Contraction::Loop>& loops = contraction.loops;
  for (size_t i = 0; i < op.batch.size(); ++i) {
    loops.push_back({kBatch,
                     op.batch[i],
                     {op.lhs.batch_strides[i], op.rhs.batch_strides[i], op.out.batch_strides[i]}});
  }
  loops.push_back({kRow, op.m, {op.lhs.row_stride, 0, op.out.row_stride}});
  loops.push_back({kColumn, op.n, {0, op.rhs.column_stride, op.out.column_stride}});
  loops.push_back({kDepth, op.k, {op.lhs.column_stride, op.rhs.row_stride, 0}});
  return std::make_unique<SharedCall>(PrepareOnce(std::move(contraction), workers));
}

}  // namespace thunkrt
