#include "runtime/operations.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace thunkrt {

void GemmOp::Transpose() {
  std::swap(lhs, rhs);
  std::swap(m, n);
  for (Matrix* matrix : {&lhs, &rhs, &out}) std::swap(matrix->row_stride, matrix->column_stride);
}

int64_t ChainOp::slabs() const { return matrices * CeilDiv(rows, slab_rows); }

int64_t PhaseCount(const WindowDim& window, int64_t outputs) {
  return std::min(outputs, window.base_dilation / std::gcd(window.stride, window.base_dilation));
}

bool LibraryCanConvolve(const ConvolutionOp& op) {
  if (Product(op.input_dims) == 0 || Product(op.kernel_dims) == 0 || Product(op.output_dims) == 0) {
    return false;
  }
  // The library writes out padding, so that must not dwarf the real work. It plans each phase.
  constexpr double kMaxGrowth = 64;
  constexpr double kMaxPhases = 1024;
  double growth = 1;
  double phases = 1;
  for (size_t i = 0; i < op.geometry.window.size(); ++i) {
    const WindowDim& window = op.geometry.window[i];
    const int64_t inputs = op.input_dims[op.geometry.input_spatial[i]];
    const int64_t outputs = op.output_dims[op.geometry.output_spatial[i]];
    const int64_t reach =
        (outputs - 1) * window.stride + (window.size - 1) * window.window_dilation + 1;
    growth *= std::max(1.0, static_cast<double>(reach) /
                                static_cast<double>(std::max(inputs, outputs * window.size)));
    phases *= static_cast<double>(PhaseCount(window, outputs));
  }
  return growth <= kMaxGrowth && phases <= kMaxPhases;
}

bool Overlap(const BufferSlice& a, const BufferSlice& b) {
  return a.allocation == b.allocation &&
         std::max(a.offset, b.offset) < std::min(a.offset + a.size, b.offset + b.size);
}

bool Conflict(const OperationUses& a, const OperationUses& b) {
  const auto meet = [](const std::vector<BufferSlice>& x, const std::vector<BufferSlice>& y) {
    return std::ranges::find_first_of(x, y, Overlap) != x.end();
  };
  return meet(a.writes, b.reads) || meet(a.writes, b.writes) || meet(a.reads, b.writes);
}

void AddUses(const OperationUses& more, OperationUses& uses) {
  for (const auto list : {&OperationUses::reads, &OperationUses::writes}) {
    for (const BufferSlice& buffer : more.*list) {
      if (std::ranges::count(uses.*list, buffer) == 0) (uses.*list).push_back(buffer);
    }
  }
}

const char* KindOf(const Operation& operation) {
  if (IsWholeLoop(operation)) return "merged loop";
  if (const auto* op = std::get_if<MatrixOp>(&operation)) {
    constexpr std::array kKinds = {"cholesky", "triangular-solve", "lu",   "qr",
                                   "form-q",   "multiply-by-q",    "eigh", "svd"};
    return kKinds[static_cast<size_t>(op->kind)];
  }
  constexpr std::array kKinds = {"kernel", "copy", "gemm", "convolution", "fft", "sort", "chain"};
  static_assert(kKinds.size() + 1 == std::variant_size_v<Operation>);
  return kKinds[operation.index()];
}

bool IsWholeLoop(const Operation& operation) {
  const auto* kernel = std::get_if<KernelOp>(&operation);
  return kernel != nullptr && kernel->is_loop;
}

OperationUses UsesOf(const Operation& operation) {
  if (const auto* op = std::get_if<KernelOp>(&operation)) return {op->operands, op->results};
  if (const auto* op = std::get_if<CopyOp>(&operation)) return {{op->source}, {op->destination}};
  if (const auto* op = std::get_if<GemmOp>(&operation)) {
    OperationUses uses = {{op->lhs.buffer, op->rhs.buffer}, {op->out.buffer}};
    for (const auto& extra : {op->epilogue.addend, op->epilogue.bias}) {
      if (extra) uses.reads.push_back(*extra);
    }
    return uses;
  }
  if (const auto* op = std::get_if<FftOp>(&operation)) return {{op->input}, {op->output}};
  if (const auto* op = std::get_if<ChainOp>(&operation)) return {op->operands, op->results};
  if (const auto* op = std::get_if<SortOp>(&operation)) return {op->operands, op->results};
  if (const auto* op = std::get_if<MatrixOp>(&operation)) return {op->operands, op->results};
  const auto& op = std::get<ConvolutionOp>(operation);
  if (op.result == ConvolutionOp::Result::kOutput) return {{op.input, op.kernel}, {op.output}};
  if (op.result == ConvolutionOp::Result::kInputGradient) {
    return {{op.output, op.kernel}, {op.input}};
  }
  return {{op.input, op.output}, {op.kernel}};
}

}  // namespace thunkrt
