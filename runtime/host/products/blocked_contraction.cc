// A block's columns are cut into *panels*, each as wide as the kernel at most. Its rows pass by all
// the panels a *group* at a time. A copy of the rhs or of the sums holds one panel after another,
// and a copy of the lhs holds one group, a vector of rows after another. Each of these has a
// spare line for what a last piece overwrites.
#include "runtime/host/products/blocked_contraction.h"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/arithmetic.h"
#include "runtime/host/products/blocking.h"
#include "runtime/host/products/scratch_buffer.h"

namespace thunkrt {
namespace {

using enum Contraction::Array;
using enum Contraction::Role;
using Loop = Contraction::Loop;
using Piece = Repacking::Piece;
using Table = std::vector<int64_t>;

constexpr int64_t kCacheLineBytes = 64;
constexpr int64_t kLinesAhead = 16;

Table Multiples(int64_t count, int64_t step) {
  Table table(count);
  for (int64_t i = 0; i < count; ++i) table[i] = i * step;
  return table;
}

// One offset in each line of the cache that `side` touches, if it starts at one.
Table CacheLinesOf(absl::Span<const int64_t> side) {
  Table lines;
  for (size_t i = 0; i < side.size(); ++i) {
    if (i == 0 || std::abs(side[i] - lines.back()) >= kCacheLineBytes) lines.push_back(side[i]);
  }
  return lines;
}

// One array's block as a matrix, and the way to its dense copy if it has one.
struct Matrix {
  Table lane_offsets;  // Along the rows of the lhs, or else the columns.
  Table line_offsets;

  Repacking::Order order = Repacking::Order::kScattered;
  int64_t lane_run = 1;  // That no piece may cross.
  int64_t line_run = 1;
  std::vector<Piece> pieces;
  int64_t dense_line_bytes = 0;
  int64_t dense_bytes = 0;

  Table fetch_offsets;  // Empty if the array is not fetched ahead.
  int64_t fetch_count = 0;

  // For the first `lanes`, in the order of memory.
  void PlanFetches(size_t lanes) {
    absl::Span<const int64_t> outer = line_offsets;
    absl::Span<const int64_t> inner = absl::MakeSpan(lane_offsets).subspan(0, lanes);
    if (order == Repacking::Order::kAcrossLines) std::swap(outer, inner);
    const Table lines = CacheLinesOf(inner);
    fetch_offsets.reserve(outer.size() * lines.size() + line_offsets.size());
    for (const int64_t start : outer) {
      for (const int64_t line : lines) fetch_offsets.push_back(start + line);
    }
    fetch_count = std::ssize(fetch_offsets);
    fetch_offsets.resize(fetch_count + line_offsets.size());
  }

  Fetches FetchesAt(const std::byte* block) const {
    if (block == nullptr) return {};
    return {block, fetch_offsets.data(), fetch_offsets.data() + fetch_count};
  }

  // Covers the lanes [first, end), which start at `dense_offset`.
  void AddPieces(int64_t first, int64_t end, int64_t dense_offset, const ProductKernels& kernels) {
    for (int64_t lane = first; lane < end; lane += pieces.back().count) {
      pieces.push_back({lane, std::min({kernels.lanes, end - lane, lane_run - lane % lane_run}),
                        dense_offset + (lane - first) * kernels.word_bytes});
    }
  }

  Repacking Part(size_t first_piece, int64_t end_lane, int64_t first_line, int64_t end_line) const {
    return {order,
            lane_offsets.data(),
            &pieces[first_piece],
            end_lane,
            line_offsets.data(),
            first_line,
            end_line,
            line_run,
            dense_line_bytes};
  }
};

struct Panel {
  int64_t first = 0;
  int64_t columns = 0;
  int64_t rhs_offset = 0;  // In the block, or in its copy.
  int64_t out_offset = 0;
};

// A loop that has several blocks.
struct OuterLoop {
  size_t index = 0;
  Loop loop;
  int64_t blocks = 0;
  int64_t last_extent = 0;                      // Of its role, in its last block.
  std::array<int64_t, kArrayCount> steps = {};  // In bytes, from block to block.
};

struct Place {
  std::array<int64_t, kArrayCount> offsets = {};
  std::array<int64_t, kBatch + 1> extents = {};  // By role.
};

class BlockedContraction final : public LibraryCall {
 public:
  explicit BlockedContraction(Contraction contraction)
      : contraction_(std::move(contraction)),
        kernels_(*FindProductKernels(contraction_.types)),
        copies_(ChooseCopies(contraction_, kernels_)),
        multiply_(contraction_.lanewise ? kernels_.multiply_lanewise : kernels_.multiply),
        lhs_(MatrixOf(kLhs, kRow, kDepth)),
        rhs_(MatrixOf(kRhs, kColumn, kDepth)),
        out_(MatrixOf(kOut, kColumn, kRow)) {
    PlanLoops();
    PlanLhs();
    PlanPanels();
    PlanFetches();
  }

  int64_t tiles() const override { return contraction_.Tiles(); }
  int64_t nanoseconds() const override { return Nanoseconds(contraction_, kernels_); }

  void Run(void* const* buffers, int64_t begin, int64_t end) const override {
    Work work;
    if (copies_.lhs || copies_.rhs || copies_.out) {
      thread_local ScratchBuffer scratch;
      work.lhs_copy = scratch.Reserve(lhs_.dense_bytes + rhs_.dense_bytes + out_.dense_bytes);
      work.rhs_copy = work.lhs_copy + lhs_.dense_bytes;
      work.sums = work.rhs_copy + rhs_.dense_bytes;
    }
    if (contraction_.first_operand_source) work.starts.resize(contraction_.loops.size());
    for (int64_t tile = begin; tile < end; ++tile) RunTile(buffers, tile, work);
  }

 private:
  struct Work {
    std::byte* lhs_copy = nullptr;
    std::byte* rhs_copy = nullptr;
    std::byte* sums = nullptr;
    const std::byte* next_lhs = nullptr;  // The blocks after this one, if they are others.
    const std::byte* next_rhs = nullptr;
    std::pair<const std::byte*, int64_t> copied_rhs;  // The block in `rhs_copy`, and its columns.
    absl::InlinedVector<int64_t, 12> starts;          // Only for a BlockSource.
  };

  Matrix MatrixOf(Contraction::Array array, Contraction::Role lanes,
                  Contraction::Role lines) const {
    const Repacking::Order order = ChooseOrder(contraction_, kernels_, array, lanes, lines);
    return {.lane_offsets = contraction_.Offsets(lanes, array),
            .line_offsets = contraction_.Offsets(lines, array),
            .order = order,
            .lane_run = order == Repacking::Order::kAlongLanes ? contraction_.Run(lanes, array)
                                                               : contraction_.BlockExtent(lanes),
            .line_run = contraction_.Run(lines, array)};
  }

  void PlanLoops() {
    for (const Contraction::Array array : {kLhs, kRhs, kOut}) {
      origin_.offsets[array] = contraction_.offsets[array] * ByteWidth(contraction_.TypeOf(array));
    }
    for (const Contraction::Role role : {kRow, kColumn, kDepth, kBatch}) {
      origin_.extents[role] = std::min(contraction_.BlockExtent(role), contraction_.Extent(role));
    }
    for (size_t i = contraction_.loops.size(); i-- > 0;) {
      const Loop& loop = contraction_.loops[i];
      OuterLoop outer{i, loop, CeilDiv(loop.size, loop.block)};
      if (outer.blocks <= 1 || (loop.role == kDepth && origin_.extents[kDepth] == 0)) continue;
      outer.last_extent = contraction_.LastBlockExtent(loop.role);
      for (const Contraction::Array array : {kLhs, kRhs, kOut}) {
        outer.steps[array] =
            loop.block * loop.strides[array] * ByteWidth(contraction_.TypeOf(array));
      }
      if (loop.role == kDepth) steps_ *= outer.blocks;
      (loop.role == kDepth ? step_loops_ : tile_loops_).push_back(outer);
    }
    // Tiles follow the result's order, but those that share a copy of the rhs follow one another.
    std::ranges::sort(tile_loops_, {}, [&](const OuterLoop& outer) {
      const bool is_later = outer.loop.role == kColumn && !contraction_.lanewise;
      return std::pair(is_later && copies_.rhs, outer.steps[kOut]);
    });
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
    const int64_t rows = origin_.extents[kRow];
    const int64_t lanes = kernels_.lanes;
    lhs_.dense_line_bytes = kernels_.vector_bytes();
    const int64_t vector_bytes = (BlockWords() + 1) * lhs_.dense_line_bytes;
    lhs_.dense_bytes = kGroupRows / lanes * vector_bytes;
    lhs_depths_ = Multiples(BlockWords(), lhs_.dense_line_bytes);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t offset = row % kGroupRows / lanes * vector_bytes;
      lhs_rows_.push_back(offset + row % lanes * kernels_.word_bytes);
      if (row % kGroupRows == 0) first_piece_of_group_.push_back(lhs_.pieces.size());
      if (row % lanes == 0) lhs_.AddPieces(row, std::min(row + lanes, rows), offset, kernels_);
    }
  }

  void PlanPanels() {
    const int64_t run = ColumnRun(contraction_, copies_);
    const int64_t vectors = CeilDiv(run, kernels_.lanes);
    const int64_t panels = CeilDiv(vectors, kernels_.panel_vectors);
    const int64_t line_bytes = CeilDiv(vectors, panels) * kernels_.vector_bytes();
    const int64_t sum_rows = std::min(origin_.extents[kRow], steps_ > 1 ? INT64_MAX : kGroupRows);
    const auto place = [&](Matrix& matrix, const Panel& panel, int64_t lines) {
      matrix.dense_line_bytes = line_bytes;
      matrix.AddPieces(panel.first, panel.first + panel.columns, matrix.dense_bytes, kernels_);
      return std::exchange(matrix.dense_bytes, matrix.dense_bytes + (lines + 1) * line_bytes);
    };
    for (int64_t start = 0; start < origin_.extents[kColumn]; start += run) {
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
  void PlanFetches() {
    if (contraction_.lanewise || origin_.extents[kDepth] < kLinesAhead) return;
    const auto is_fetched = [&](Contraction::Array array) {
      return IsLarge(contraction_, array) &&
             (array != contraction_.first_operand || !contraction_.first_operand_source);
    };
    if (is_fetched(kLhs)) lhs_.PlanFetches(kGroupRows);
    if (origin_.extents[kRow] > kFewRows) {
      if (is_fetched(kRhs)) rhs_.PlanFetches(origin_.extents[kColumn]);
    } else if (!copies_.rhs) {
      rhs_ahead_ = kLinesAhead * rhs_depths_[1];
    }
  }

  // Moves `place` to the block that `number` stands for. After the last comes the first.
  static void Advance(const std::vector<OuterLoop>& loops, int64_t number, Place& place,
                      absl::Span<int64_t> starts = {}) {
    for (const OuterLoop& outer : loops) {
      const int64_t index = number < outer.blocks ? number : number % outer.blocks;
      number = number < outer.blocks ? 0 : number / outer.blocks;
      for (const int array : {kLhs, kRhs, kOut}) place.offsets[array] += index * outer.steps[array];
      if (outer.loop.block > 1 && index + 1 == outer.blocks) {
        place.extents[outer.loop.role] = outer.last_extent;
      }
      if (!starts.empty()) starts[outer.index] = index * outer.loop.block;
    }
  }

  void RunTile(void* const* buffers, int64_t number, Work& work) const {
    const int first = contraction_.first_operand;
    const Contraction::BlockSource* const source = contraction_.first_operand_source.get();
    Place tile = origin_;
    Advance(tile_loops_, number, tile, absl::MakeSpan(work.starts));
    const auto* const first_buffer = static_cast<const std::byte*>(buffers[0]);
    const std::byte* made = nullptr;  // By the source, for the offset `made_at`.
    int64_t made_at = 0;
    for (int64_t step = 0; step < steps_; ++step) {
      Place block = tile;
      Advance(step_loops_, step, block, absl::MakeSpan(work.starts));
      if (source != nullptr && (step == 0 || !source->covers_depth())) {
        made = source->Block(first_buffer, work.starts);
        made_at = block.offsets[first];
      }
      const std::byte* lhs = (made ? made : first_buffer) + (block.offsets[first] - made_at);
      const std::byte* rhs = static_cast<const std::byte*>(buffers[1]) + block.offsets[1 - first];
      if (first == kRhs) {
        std::swap(lhs, rhs);
        if (source != nullptr) work.copied_rhs = {};
      }
      if (lhs_.fetch_count + rhs_.fetch_count > 0) {
        Place next = step + 1 < steps_ ? tile : origin_;
        Advance(step + 1 < steps_ ? step_loops_ : tile_loops_,
                step + 1 < steps_ ? step + 1 : number + 1, next);
        const auto moved = [&](const std::byte* now, Contraction::Array array) {
          const int64_t distance = next.offsets[array] - block.offsets[array];
          return distance == 0 ? nullptr : now + distance;
        };
        work.next_lhs = moved(lhs, kLhs);
        work.next_rhs = moved(rhs, kRhs);
      }
      RunBlock(lhs, rhs, static_cast<std::byte*>(buffers[2]) + block.offsets[kOut], block, step,
               work);
    }
  }

  void RunBlock(const std::byte* lhs, const std::byte* rhs, std::byte* out, const Place& block,
                int64_t step, Work& work) const {
    const auto [rows, columns, depth, batch] = block.extents;
    if (copies_.rhs) {
      if (const std::pair wanted(rhs, columns); steps_ > 1 || work.copied_rhs != wanted) {
        kernels_.pack_rhs.copy(rhs_.Part(0, columns, 0, depth), rhs, work.rhs_copy);
        work.copied_rhs = wanted;
      }
      rhs = work.rhs_copy;
    }
    PanelProduct product{.lhs_depths = lhs_depths_.data(),
                         .rhs_depths = rhs_depths_.data(),
                         .depth = kernels_.group == 1 ? depth : CeilDiv(depth, kernels_.group),
                         .rhs_ahead = rhs_ahead_,
                         .accumulate = step > 0,
                         .fetches = {Fetches{}, rhs_.FetchesAt(work.next_rhs)}};
    for (int64_t row = 0; row < rows; row += kGroupRows) {
      const int64_t end_row = std::min(row + kGroupRows, rows);
      if (copies_.lhs) {
        kernels_.pack_lhs.copy(
            lhs_.Part(first_piece_of_group_[row / kGroupRows], end_row, 0, depth), lhs,
            work.lhs_copy);
      }
      product.fetches[0] =
          lhs_.FetchesAt(end_row < rows ? lhs + lhs_.lane_offsets[end_row] : work.next_lhs);
      product.rows = end_row - row;
      product.lhs_rows = &lhs_rows_[row];
      product.out_rows = &out_rows_[copies_.out && steps_ == 1 ? 0 : row];
      for (const Panel& panel : panels_) {
        if (panel.first >= columns) break;
        product.columns = std::min(panel.columns, columns - panel.first);
        product.lhs = copies_.lhs ? work.lhs_copy : lhs;
        if (contraction_.lanewise) product.lhs += panel.first * kernels_.word_bytes;
        product.rhs = rhs + panel.rhs_offset;
        product.out = (copies_.out ? work.sums : out) + panel.out_offset;
        multiply_(product);
      }
      if (copies_.out && step + 1 == steps_) {
        kernels_.unpack_out.copy(out_.Part(0, columns, row, end_row),
                                 work.sums + product.out_rows[0], out);
      }
    }
  }

  const Contraction contraction_;
  const ProductKernels kernels_;
  const Copies copies_;
  const ProductKernels::Multiply multiply_;
  Matrix lhs_;
  Matrix rhs_;
  Matrix out_;

  Place origin_;
  std::vector<OuterLoop> tile_loops_;  // Innermost first.
  std::vector<OuterLoop> step_loops_;
  int64_t steps_ = 1;  // Blocks along the depth.

  std::vector<Panel> panels_;
  std::vector<size_t> first_piece_of_group_;
  // What the kernel reads by: offsets in a block, or in its copy.
  Table lhs_rows_;
  Table lhs_depths_;
  Table rhs_depths_;
  Table out_rows_;
  int64_t rhs_ahead_ = 0;
};

}  // namespace

std::unique_ptr<LibraryCall> PrepareContraction(Contraction contraction) {
  return std::make_unique<BlockedContraction>(std::move(contraction));
}

}  // namespace thunkrt
