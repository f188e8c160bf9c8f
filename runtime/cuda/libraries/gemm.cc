#include "runtime/cuda/libraries/gemm.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/status.h"
#include "runtime/cuda/device_block.h"
#include "runtime/cuda/even_run.h"
#include "runtime/cuda/libraries/matmul.h"

namespace thunkrt::cuda {
namespace {

using Axis = Matmul::Batch;
using Pointers = Matmul::PerArray<DevicePointer>;

// One product of this size hides its launch, and fewer of the library's kernels take lists.
constexpr int64_t kMaxListedMultiplyAdds = int64_t{1} << 30;
constexpr int64_t kAddressBytes = sizeof(DevicePointer);
constexpr int kLists = DataMover::kLists;
static_assert(kLists == Matmul::kBias);

// Merges `axis` with any that it continues, or that continue it. They stay sorted by size.
void AddAxis(std::vector<Axis>& axes, Axis axis) {
  if (axis.size == 1) return;
  const auto continues = [](const Axis& outer, const Axis& inner) {
    return std::ranges::equal(outer.strides, inner.strides,
                              [&](int64_t a, int64_t b) { return a == b * inner.size; });
  };
  for (auto other = axes.begin(); other != axes.end(); ++other) {
    if (!continues(*other, axis) && !continues(axis, *other)) continue;
    axis = {axis.size * other->size, continues(*other, axis) ? axis.strides : other->strides};
    axes.erase(other);
    AddAxis(axes, axis);
    return;
  }
  axes.insert(std::ranges::upper_bound(axes, axis.size, {}, &Axis::size), axis);
}

// Some replicas whose buffers are all evenly spaced.
struct Replicas {
  Axis axis;
  Pointers starts = {};

  bool operator==(const Replicas&) const = default;
};

// Where an op's matrices are.
struct Layout {
  explicit Layout(const GemmOp& op) {
    GemmOp::Matrix addend = op.out;
    addend.buffer = op.epilogue.addend.value_or(op.out.buffer);
    std::vector<GemmOp::Matrix> matrices = {op.rhs, op.lhs, addend, op.out};
    if (op.epilogue.bias) {
      matrices.push_back({.buffer = *op.epilogue.bias, .batch_strides = Dims(op.batch.size(), 0)});
    }
    std::vector<Axis> own(op.batch.size());
    for (size_t i = 0; i < matrices.size(); ++i) {
      const int64_t width = ByteWidth(matrices[i].type);
      buffers.push_back(matrices[i].buffer);
      buffers[i].offset += matrices[i].offset * width;
      alignments[i] = std::gcd(kBufferAlignment, buffers[i].offset);
      for (size_t d = 0; d < own.size(); ++d) {
        own[d].size = op.batch[d];
        own[d].strides[i] = matrices[i].batch_strides[d] * width;
        if (own[d].size > 1) alignments[i] = std::gcd(alignments[i], own[d].strides[i]);
      }
    }
    for (const Axis& axis : own) AddAxis(axes, axis);
  }

  // As many of the first `positions` as one call can take.
  Replicas FirstRun(const AddressTable& addresses, Positions positions) const {
    Replicas run{{std::ssize(positions)}};
    for (size_t i = 0; i < buffers.size(); ++i) {
      const EvenRun even = FindEvenRun(addresses, buffers[i], positions.first(run.axis.size));
      run.axis.size = even.count;
      run.axis.strides[i] = even.stride;
      run.starts[i] = addresses.Find(positions.front(), buffers[i]);
    }
    // The products of one call must not write to the same place.
    if (run.axis.strides[Matmul::kOut] == 0) run.axis = {};
    return run;
  }

  std::vector<BufferSlice> buffers;  // Each starts at its first matrix. There may be no bias.
  Matmul::PerArray<uint32_t> alignments = {};
  std::vector<Axis> axes;  // Of the op's own batch.
};

class StridedGemm final : public LibraryCall {
 public:
  static absl::StatusOr<std::unique_ptr<LibraryCall>> Create(cublasLtHandle_t handle,
                                                             const GemmOp& op, int64_t replicas) {
    Layout layout(op);
    Axis usual{replicas};
    for (size_t i = 0; i < layout.buffers.size(); ++i) {
      usual.strides[i] = RoundUp(layout.buffers[i].size, kBufferAlignment);
    }
    if (!layout.axes.empty() && layout.axes.back().size > replicas) usual = layout.axes.back();
    ASSIGN_OR_RETURN(auto matmul, Matmul::Create(handle, op, {layout.alignments}, usual));
    return std::make_unique<StridedGemm>(std::move(layout), std::move(matmul));
  }

  StridedGemm(Layout layout, std::unique_ptr<Matmul> matmul)
      : layout_(std::move(layout)), matmul_(std::move(matmul)) {}

  uint64_t workspace_bytes() const override { return matmul_->workspace_bytes(); }

  absl::Status Run(const AddressTable& addresses, Positions positions,
                   const Queue& queue) override {
    while (!positions.empty()) {
      const Replicas run = layout_.FirstRun(addresses, positions);
      std::vector<Axis> axes = layout_.axes;
      AddAxis(axes, run.axis);
      RETURN_IF_ERROR(RunAxes(axes, run.starts, queue));
      positions.remove_prefix(run.axis.size);
    }
    return absl::OkStatus();
  }

 private:
  absl::Status RunAxes(absl::Span<const Axis> axes, Pointers starts, const Queue& queue) {
    if (axes.size() <= 1) return matmul_->Run(axes.empty() ? Axis{} : axes[0], starts, queue);
    for (int64_t done = 0; done < axes[0].size; ++done) {
      RETURN_IF_ERROR(RunAxes(axes.subspan(1), starts, queue));
      for (int i = 0; i < Matmul::kArrays; ++i) starts[i] += axes[0].strides[i];
    }
    return absl::OkStatus();
  }

  const Layout layout_;
  const std::unique_ptr<Matmul> matmul_;
};

// A kernel writes the lists into the workspace before each call. But the runtime's own allocations
// never move, so for the whole slice's products among those, the lists are written once.
class ListedGemm final : public LibraryCall {
 public:
  static bool Suits(const GemmOp& op, int64_t replicas) {
    return Layout(op).axes.size() + (replicas > 1 ? 1 : 0) > 1 && !op.epilogue.bias &&
           !op.epilogue.gelu && ByteWidth(op.lhs.type) > 1 &&
           op.m * op.n < CeilDiv(kMaxListedMultiplyAdds, op.k);
  }

  static absl::StatusOr<std::unique_ptr<LibraryCall>> Create(cublasLtHandle_t handle,
                                                             const DataMover& mover,
                                                             const GemmOp& op,
                                                             const AddressTable& addresses,
                                                             int64_t replicas) {
    auto gemm = std::make_unique<ListedGemm>(mover, op, replicas);
    ASSIGN_OR_RETURN(gemm->matmul_,
                     Matmul::Create(handle, op, {gemm->layout_.alignments, /*listed=*/true},
                                    {replicas * gemm->count_}));
    RETURN_IF_ERROR(gemm->UploadTables(addresses));
    return gemm;
  }

  ListedGemm(const DataMover& mover, const GemmOp& op, int64_t replicas)
      : mover_(mover),
        layout_(op),
        replicas_(replicas),
        count_(Product(op.batch)),
        list_bytes_(RoundUp(replicas * count_ * kAddressBytes, kBufferAlignment)) {}

  uint64_t workspace_bytes() const override { return lists_offset() + kLists * list_bytes_; }

  absl::Status Run(const AddressTable& addresses, Positions positions,
                   const Queue& queue) override {
    CHECK(std::ssize(positions) <= replicas_);
    const int64_t products = std::ssize(positions) * count_;
    if (layout_.FirstRun(addresses, positions) == fixed_) {
      return Multiply(products, {ToPointer(tables_.get()), list_bytes_}, queue);
    }
    const Spaced lists = {static_cast<DevicePointer>(queue.workspace) + lists_offset(),
                          list_bytes_};
    for (Spaced rest = lists; !positions.empty();) {
      const Replicas run = layout_.FirstRun(addresses, positions);
      std::array<Spaced, kLists> bases;
      for (int i = 0; i < kLists; ++i) bases[i] = {run.starts[i], run.axis.strides[i]};
      RETURN_IF_ERROR(mover_.ListAddresses(rest, bases, run.axis.size,
                                           tables_.get() + (fixed_ ? kLists * list_bytes_ : 0),
                                           count_, queue.stream));
      rest.first += run.axis.size * count_ * kAddressBytes;
      positions.remove_prefix(run.axis.size);
    }
    return Multiply(products, lists, queue);
  }

 private:
  int64_t lists_offset() const {
    return RoundUp(static_cast<int64_t>(matmul_->workspace_bytes()), kBufferAlignment);
  }

  // From the start of a replica's array to its `index`th matrix.
  int64_t OffsetOf(int array, int64_t index) const {
    int64_t offset = 0;
    for (const Axis& axis : layout_.axes) {
      offset += index % axis.size * axis.strides[array];
      index /= axis.size;
    }
    return offset;
  }

  // The whole slice, if its buffers are known already and will stay where they are.
  std::optional<Replicas> FixedReplicas(const AddressTable& addresses) const {
    if (!std::ranges::all_of(layout_.buffers, [&](const BufferSlice& buffer) {
          return buffer.allocation < kFirstParameterAllocation &&
                 addresses.entries()[buffer.allocation] != nullptr;
        })) {
      return std::nullopt;
    }
    std::vector<int32_t> all(replicas_);
    std::iota(all.begin(), all.end(), 0);  // NOLINT(modernize-use-ranges)
    const Replicas run = layout_.FirstRun(addresses, all);
    return run.axis.size == replicas_ ? std::optional(run) : std::nullopt;
  }

  absl::Status UploadTables(const AddressTable& addresses) {
    fixed_ = FixedReplicas(addresses);
    std::vector<int64_t> tables;
    for (int list = 0; fixed_ && list < kLists; ++list) {
      const Spaced base = {fixed_->starts[list], fixed_->axis.strides[list]};
      for (int64_t i = 0; i < fixed_->axis.size * count_; ++i) {
        tables.push_back(
            reinterpret_cast<intptr_t>(base.at(i / count_) + OffsetOf(list, i % count_)));
      }
      tables.resize((list + 1) * list_bytes_ / kAddressBytes);
    }
    for (int list = 0; list < kLists; ++list) {
      for (int64_t i = 0; i < count_; ++i) tables.push_back(OffsetOf(list, i));
    }
    return tables_.Upload(tables);
  }

  absl::Status Multiply(int64_t products, const Spaced& lists, const Queue& queue) {
    Axis batch{products};
    Pointers starts = {};
    for (int i = 0; i < kLists; ++i) {
      batch.strides[i] = kAddressBytes;
      starts[i] = lists.at(i);
    }
    return matmul_->Run(batch, starts, queue);
  }

  const DataMover& mover_;
  const Layout layout_;
  const int64_t replicas_;
  const int64_t count_;  // Of each replica's products.
  const int64_t list_bytes_;
  std::unique_ptr<Matmul> matmul_;
  std::optional<Replicas> fixed_;
  // The lists for `fixed_` if any, then each OffsetOf.
  DeviceBlock tables_{mover_.device()};
};

}  // namespace

absl::StatusOr<std::unique_ptr<LibraryCall>> NewGemm(cublasLtHandle_t handle,
                                                     const DataMover& mover, const GemmOp& op,
                                                     const AddressTable& addresses) {
  const int64_t replicas =
      op.out.buffer.allocation == kSharedAllocation ? 1 : addresses.positions();
  if (ListedGemm::Suits(op, replicas)) {
    auto listed = ListedGemm::Create(handle, mover, op, addresses, replicas);
    if (!absl::IsUnimplemented(listed.status())) return listed;
  }
  return StridedGemm::Create(handle, op, replicas);
}

}  // namespace thunkrt::cuda
