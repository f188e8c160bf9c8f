// Each step is given its whole arrays, and told to do only one slab's share. An inner array is the
// calling thread's room for that slab, less the slab's offset.
#include <algorithm>
#include <array>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/arithmetic.h"
#include "base/status.h"
#include "runtime/host/library_call.h"
#include "runtime/host/products/scratch_buffer.h"

namespace thunkrt {
namespace {

class Chain final : public LibraryCall {
 public:
  explicit Chain(ChainOp op)
      : op_(std::move(op)), outer_count_(std::ssize(op_.operands) + std::ssize(op_.results)) {}

  absl::Status Prepare() {
    for (const std::variant<KernelOp, GemmOp>& source : op_.steps) {
      Step& step = steps_.emplace_back();
      if (const auto* kernel = std::get_if<KernelOp>(&source)) {
        step.kernel = kernel;
        nanoseconds_ += kernel->nanoseconds;
        for (const BufferSlice& result : kernel->results) MakeRoom(result);
        continue;
      }
      step.gemm = &std::get<GemmOp>(source);
      ASSIGN_OR_RETURN(step.product, PrepareProduct(*step.gemm, op_.slab_rows));
      if (op_.rows % op_.slab_rows != 0) {
        ASSIGN_OR_RETURN(step.short_product, PrepareProduct(*step.gemm, op_.rows % op_.slab_rows));
      }
      nanoseconds_ += op_.slabs() * step.product->nanoseconds();
      MakeRoom(step.gemm->out.buffer);
    }
    return absl::OkStatus();
  }

  void Bind(const KernelLibrary& library) override {
    for (Step& step : steps_) {
      if (step.kernel == nullptr) continue;
      step.function =
          reinterpret_cast<HostArrayKernel>(library.kernels[step.kernel->kernel].host_function);
      CHECK(step.function != nullptr);
    }
  }

  int64_t tiles() const override { return op_.slabs(); }
  int64_t nanoseconds() const override { return nanoseconds_; }

  void Run(void* const* buffers, int64_t begin, int64_t end) const override {
    thread_local ScratchBuffer scratch;
    std::byte* const room = scratch.Reserve(room_bytes_);
    Pointers arrays(buffers, buffers + outer_count_);
    arrays.resize(outer_count_ + inner_.size());
    const int64_t parts = CeilDiv(op_.rows, op_.slab_rows);
    for (int64_t number = begin; number < end; ++number) {
      Slab slab{number / parts, number % parts * op_.slab_rows};
      slab.rows = std::min(op_.slab_rows, op_.rows - slab.first_row);
      for (const Inner& inner : inner_) {
        // Kernels count on the whole array's alignment.
        const int64_t offset =
            LineOf(slab) * inner.line_bytes / kBufferAlignment * kBufferAlignment;
        const uintptr_t start = reinterpret_cast<uintptr_t>(room) + inner.offset - offset;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it points outside the room.
        arrays[inner.number] = reinterpret_cast<void*>(start);
      }
      for (const Step& step : steps_) {
        step.kernel != nullptr ? RunKernel(step, slab, arrays) : RunProduct(step, slab, arrays);
      }
    }
  }

 private:
  using Pointers = absl::InlinedVector<void*, 16>;
  struct Step {
    const KernelOp* kernel = nullptr;
    HostArrayKernel function = nullptr;
    const GemmOp* gemm = nullptr;
    std::unique_ptr<LibraryCall> product;
    std::unique_ptr<LibraryCall> short_product;  // For a matrix's last slab.
  };
  struct Inner {
    int32_t number = 0;
    int64_t line_bytes = 0;
    int64_t offset = 0;  // In the room.
  };
  struct Slab {
    int64_t matrix = 0;
    int64_t first_row = 0;
    int64_t rows = 0;
  };

  // The rows of all matrices are lines.
  int64_t lines() const { return op_.matrices * op_.rows; }
  int64_t LineOf(const Slab& slab) const { return slab.matrix * op_.rows + slab.first_row; }

  void MakeRoom(const BufferSlice& array) {
    if (array.allocation < outer_count_) return;
    inner_.push_back({array.allocation, array.size / lines(), room_bytes_});
    room_bytes_ +=
        RoundUp(array.size / lines() * op_.slab_rows, kBufferAlignment) + kBufferAlignment;
  }

  absl::StatusOr<std::unique_ptr<LibraryCall>> PrepareProduct(GemmOp gemm, int64_t rows) const {
    gemm.batch.clear();
    if (op_.rows > 1) gemm.m = rows;
    return PrepareGemm(gemm);
  }

  void RunKernel(const Step& step, const Slab& slab, const Pointers& arrays) const {
    Pointers buffers;
    for (const auto* list : {&step.kernel->operands, &step.kernel->results}) {
      for (const BufferSlice& array : *list) buffers.push_back(arrays[array.allocation]);
    }
    const int64_t tiles = step.kernel->tiles / lines();
    step.function(buffers.data(), LineOf(slab) * tiles, (LineOf(slab) + slab.rows) * tiles);
  }

  void RunProduct(const Step& step, const Slab& slab, const Pointers& arrays) const {
    const GemmOp& gemm = *step.gemm;
    const auto start = [&](const GemmOp::Matrix& matrix, int64_t row) -> void* {
      int64_t offset = row * matrix.row_stride;
      int64_t index = slab.matrix;
      for (size_t d = gemm.batch.size(); d-- > 0; index /= gemm.batch[d]) {
        offset += index % gemm.batch[d] * matrix.batch_strides[d];
      }
      return static_cast<std::byte*>(arrays[matrix.buffer.allocation]) +
             offset * ByteWidth(matrix.type);
    };
    const std::array buffers = {start(gemm.lhs, slab.first_row), start(gemm.rhs, 0),
                                start(gemm.out, slab.first_row)};
    const LibraryCall& call = slab.rows == op_.slab_rows ? *step.product : *step.short_product;
    call.Run(buffers.data(), 0, call.tiles());
  }

  const ChainOp op_;
  const int64_t outer_count_;
  std::vector<Step> steps_;
  std::vector<Inner> inner_;
  int64_t room_bytes_ = 0;
  int64_t nanoseconds_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LibraryCall>> PrepareChain(const ChainOp& op) {
  auto chain = std::make_unique<Chain>(op);
  RETURN_IF_ERROR(chain->Prepare());
  return chain;
}

}  // namespace thunkrt
