// A block's columns are cut into *panels*, each as wide as the kernel at most. Its rows pass by all
// the panels a *group* at a time. A copy of the rhs or of the sums holds one panel after another,
// and a copy of the lhs holds one group, a vector of rows after another. Each of these has a
// spare line for what a last piece overwrites.
#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "runtime/host/products/block_product.h"
#include "runtime/host/products/blocking.h"
#include "runtime/host/products/dense_copy.h"

namespace thunkrt {
namespace {

using enum Contraction::Array;
using enum Contraction::Role;

constexpr int64_t kCacheLineBytes = 64;
constexpr int64_t kLinesAhead = 16;

// One offset in each line of the cache that the first lanes of a block touch, in memory's order.
class FetchTable {
 public:
  FetchTable() = default;
  FetchTable(const DenseCopy& block, size_t lanes) {
    absl::Span<const int64_t> outer = block.line_offsets;
    absl::Span<const int64_t> inner = absl::MakeSpan(block.lane_offsets).subspan(0, lanes);
    if (block.order == Repacking::Order::kAcrossLines) std::swap(outer, inner);
    Table lines = {inner[0]};
    for (const int64_t offset : inner) {
      if (std::abs(offset - lines.back()) >= kCacheLineBytes) lines.push_back(offset);
    }
    count_ = outer.size() * lines.size();
    offsets_.resize(count_ + block.line_offsets.size());
    auto next = offsets_.begin();
    for (const int64_t start : outer) {
      for (const int64_t line : lines) *next++ = start + line;
    }
  }

  bool empty() const { return count_ == 0; }
  Fetches At(const std::byte* block) const {
    return block == nullptr ? Fetches{} : Fetches{block, offsets_.data(), offsets_.data() + count_};
  }

 private:
  Table offsets_;
  size_t count_ = 0;
};

struct Panel {
  int64_t first = 0;
  int64_t columns = 0;
  int64_t rhs_offset = 0;  // In the block, or in its copy.
  int64_t out_offset = 0;
};

class Panels final : public BlockProduct {
 public:
  explicit Panels(const Contraction& contraction)
      : kernels_(contraction.Kernels()),
        copies_(ChooseCopies(contraction, kernels_)),
        is_lanewise_(contraction.method == Contraction::Method::kLanewise),
        keeps_sums_(contraction.BlockExtent(kDepth) < contraction.Extent(kDepth)),
        rows_(contraction.BlockExtent(kRow)),
        columns_(contraction.BlockExtent(kColumn)),
        lhs_(CopyOf(contraction, kLhs, kRow, kDepth)),
        rhs_(CopyOf(contraction, kRhs, kColumn, kDepth)),
        out_(CopyOf(contraction, kOut, kColumn, kRow)) {
    PlanLhs();
    CutPanels(contraction);
    PlanFetches(contraction);
  }

  int64_t scratch_bytes() const override {
    return lhs_.dense_bytes + rhs_.dense_bytes + out_.dense_bytes;
  }
  bool fetches_next() const override { return !lhs_fetches_.empty() || !rhs_fetches_.empty(); }

  void Run(const Block& block) const override {
    const auto [rows, columns, depth, batch] = block.extents;
    std::byte* const lhs_copy = block.scratch;
    std::byte* const rhs_copy = lhs_copy + lhs_.dense_bytes;
    std::byte* const sums = rhs_copy + rhs_.dense_bytes;
    if (copies_.rhs && !block.repeats_rhs) {
      kernels_.pack_rhs.copy(rhs_.Part(0, columns, 0, depth), block.rhs, rhs_copy);
    }
    const ProductKernels::Multiply multiply =
        is_lanewise_ ? kernels_.multiply_lanewise : kernels_.multiply;
    PanelProduct product{.lhs_depths = lhs_depths_.data(),
                         .rhs_depths = rhs_depths_.data(),
                         .depth = kernels_.group == 1 ? depth : CeilDiv(depth, kernels_.group),
                         .rhs_ahead = rhs_ahead_,
                         .accumulate = !block.starts_depth,
                         .fetches = {Fetches{}, rhs_fetches_.At(block.next_rhs)}};
    for (int64_t row = 0; row < rows; row += kGroupRows) {
      const int64_t end_row = std::min(row + kGroupRows, rows);
      if (copies_.lhs) {
        kernels_.pack_lhs.copy(
            lhs_.Part(first_piece_of_group_[row / kGroupRows], end_row, 0, depth), block.lhs,
            lhs_copy);
      }
      product.fetches[0] =
          lhs_fetches_.At(end_row < rows ? block.lhs + lhs_.lane_offsets[end_row] : block.next_lhs);
      product.rows = end_row - row;
      product.lhs_rows = &lhs_rows_[row];
      product.out_rows = &out_rows_[copies_.out && !keeps_sums_ ? 0 : row];
      for (const Panel& panel : panels_) {
        if (panel.first >= columns) break;
        product.columns = std::min(panel.columns, columns - panel.first);
        product.lhs = copies_.lhs ? lhs_copy : block.lhs;
        if (is_lanewise_) product.lhs += panel.first * kernels_.word_bytes;
        product.rhs = (copies_.rhs ? rhs_copy : block.rhs) + panel.rhs_offset;
        product.out = (copies_.out ? sums : block.out) + panel.out_offset;
        multiply(product);
      }
      if (copies_.out && block.ends_depth) {
        kernels_.unpack_out.copy(out_.Part(0, columns, row, end_row), sums + product.out_rows[0],
                                 block.out);
      }
    }
  }

 private:
  DenseCopy CopyOf(const Contraction& contraction, Contraction::Array array,
                   Contraction::Role lanes, Contraction::Role lines) const {
    const Repacking::Order order = ChooseOrder(contraction, kernels_, array, lanes, lines);
    return {.lane_offsets = contraction.Offsets(lanes, array),
            .line_offsets = contraction.Offsets(lines, array),
            .order = order,
            .lane_run = order == Repacking::Order::kAlongLanes ? contraction.Run(lanes, array)
                                                               : contraction.BlockExtent(lanes),
            .line_run = contraction.Run(lines, array)};
  }

  int64_t BlockWords() const { return CeilDiv(std::ssize(lhs_.line_offsets), kernels_.group); }

  void PlanLhs() {
    if (!copies_.lhs) {
      lhs_rows_ = lhs_.lane_offsets;
      for (int64_t word = 0; word < BlockWords(); ++word) {
        lhs_depths_.push_back(lhs_.line_offsets[word * kernels_.group]);
      }
      return;
    }
    const int64_t lanes = kernels_.lanes;
    lhs_.dense_line_bytes = kernels_.vector_bytes();
    const int64_t vector_bytes = (BlockWords() + 1) * lhs_.dense_line_bytes;
    lhs_.dense_bytes = kGroupRows / lanes * vector_bytes;
    lhs_depths_ = Multiples(BlockWords(), lhs_.dense_line_bytes);
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t offset = row % kGroupRows / lanes * vector_bytes;
      lhs_rows_.push_back(offset + row % lanes * kernels_.word_bytes);
      if (row % kGroupRows == 0) first_piece_of_group_.push_back(lhs_.pieces.size());
      if (row % lanes == 0) lhs_.AddPieces(row, std::min(row + lanes, rows_), offset, kernels_);
    }
  }

  void CutPanels(const Contraction& contraction) {
    const int64_t run = ColumnRun(contraction, copies_);
    const int64_t vectors = CeilDiv(run, kernels_.lanes);
    const int64_t panels = CeilDiv(vectors, kernels_.panel_vectors);
    const int64_t line_bytes = CeilDiv(vectors, panels) * kernels_.vector_bytes();
    const int64_t sum_rows = std::min(rows_, keeps_sums_ ? INT64_MAX : kGroupRows);
    const auto place = [&](DenseCopy& matrix, const Panel& panel, int64_t lines) {
      matrix.dense_line_bytes = line_bytes;
      matrix.AddPieces(panel.first, panel.first + panel.columns, matrix.dense_bytes, kernels_);
      return std::exchange(matrix.dense_bytes, matrix.dense_bytes + (lines + 1) * line_bytes);
    };
    for (int64_t start = 0; start < columns_; start += run) {
      for (int64_t i = 0; i < panels; ++i) {
        const int64_t first = CeilDiv(vectors * i, panels) * kernels_.lanes;
        const int64_t end = std::min(CeilDiv(vectors * (i + 1), panels) * kernels_.lanes, run);
        Panel& panel = panels_.emplace_back(start + first, end - first);
        panel.rhs_offset =
            copies_.rhs ? place(rhs_, panel, BlockWords()) : rhs_.lane_offsets[panel.first];
        panel.out_offset =
            copies_.out ? place(out_, panel, sum_rows) : out_.lane_offsets[panel.first];
      }
    }
    rhs_depths_ = copies_.rhs ? Multiples(BlockWords(), line_bytes) : rhs_.line_offsets;
    out_rows_ = copies_.out ? Multiples(sum_rows, line_bytes) : out_.line_offsets;
  }

  // The hardware's own fetching starts too late on the short runs of a block.
  void PlanFetches(const Contraction& contraction) {
    if (is_lanewise_ || BlockWords() < kLinesAhead) return;
    const auto is_fetched = [&](Contraction::Array array) {
      return IsLarge(contraction, array) &&
             (array != contraction.first_operand || !contraction.first_operand_source);
    };
    if (is_fetched(kLhs)) lhs_fetches_ = FetchTable(lhs_, kGroupRows);
    if (rows_ > kFewRows) {
      if (is_fetched(kRhs)) rhs_fetches_ = FetchTable(rhs_, columns_);
    } else if (!copies_.rhs) {
      rhs_ahead_ = kLinesAhead * rhs_depths_[1];
    }
  }

  const ProductKernels kernels_;
  const Copies copies_;
  const bool is_lanewise_;
  const bool keeps_sums_;  // From one block of the depth to the next.
  const int64_t rows_;
  const int64_t columns_;
  DenseCopy lhs_;
  DenseCopy rhs_;
  DenseCopy out_;

  std::vector<Panel> panels_;
  std::vector<size_t> first_piece_of_group_;
  // What the kernel reads by: offsets in a block, or in its copy.
  Table lhs_rows_;
  Table lhs_depths_;
  Table rhs_depths_;
  Table out_rows_;
  int64_t rhs_ahead_ = 0;
  FetchTable lhs_fetches_;
  FetchTable rhs_fetches_;
};

}  // namespace

std::unique_ptr<BlockProduct> PlanPanels(const Contraction& contraction) {
  return std::make_unique<Panels>(contraction);
}

}  // namespace thunkrt
