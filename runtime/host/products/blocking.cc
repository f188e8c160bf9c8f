#include "runtime/host/products/blocking.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/arithmetic.h"

namespace thunkrt {
namespace {

using enum Contraction::Array;
using enum Contraction::Role;
using enum Repacking::Order;
using enum Contraction::Method;
using Loop = Contraction::Loop;

// A block of the rhs stays in the second-level cache, which is larger where vectors are longer.
constexpr int64_t kBlockVectors = 6144;
constexpr int64_t kBlockDepth = 1024;  // In words.
constexpr int64_t kBlockRows = 1056;
// Where sums or padded inputs want room in the cache too.
constexpr int64_t kShortBlockRows = 288;

// For few rows: the rhs is read quickest a few long lines at a time.
constexpr int64_t kStreamedBytes = 1536 << 10;
constexpr int64_t kStreamedDepth = 32;
constexpr int64_t kStreamedColumns = 4096;
// Up to these rows it still matters, and blocks are a quarter as deep, and so wider.
constexpr int64_t kSomeRows = 128;
constexpr int64_t kCachedBytes = 256 << 10;

// Lines whose distance is a multiple of this crowd a few sets of the cache.
constexpr int64_t kCrowdingBytes = 1024;

constexpr int64_t kMaxDotColumns = 16;
constexpr int64_t kDotDepthVectors = 128;
// Of the three matrices together, for a batch along the lanes.
constexpr int64_t kMaxTinyElements = 768;

constexpr double kCyclesPerNanosecond = 4;
constexpr double kCyclesPerCall = 40;
constexpr double kCachedBytesPerCycle = 64;
constexpr int64_t kMinTileNanoseconds = 3'000;
// More than one tile for each worker evens out their speeds, but each costs copies.
constexpr int64_t kSpareTileNanoseconds = 150'000;
constexpr int64_t kMaxTilesPerWorker = 4;

double Real(int64_t number) { return static_cast<double>(number); }

// Vectors for each element.
double Density(int64_t run, int64_t lanes) { return Real(CeilDiv(run, lanes)) / Real(run); }

double CyclesToCopyAnElement(const Contraction& c, const ProductKernels& kernels,
                             Contraction::Array array, Contraction::Role lanes,
                             Contraction::Role lines, Repacking::Order order) {
  if (order == kScattered) return 1.25;
  if (order == kAlongLanes) return 2.5 * Density(c.Run(lanes, array), kernels.lanes);
  const int64_t group = array == kOut ? 1 : kernels.group;
  const int64_t run = c.Run(lines, array);
  if (run % group != 0 && run != c.BlockExtent(lines)) return 100;
  return 4 * Density(run, kernels.lanes * group) * Real(kernels.lanes) *
         Density(c.BlockExtent(lanes), kernels.lanes);
}

// For a block, through a copy or where it is.
double CyclesToReach(const Contraction& c, const ProductKernels& kernels, bool is_copied,
                     Contraction::Array array, Contraction::Role lanes, Contraction::Role lines) {
  const double elements = Real(c.BlockExtent(lanes)) * Real(c.BlockExtent(lines));
  if (!is_copied) return elements * ByteWidth(c.TypeOf(array)) / kCachedBytesPerCycle;
  const Repacking::Order order = ChooseOrder(c, kernels, array, lanes, lines);
  return kCyclesPerCall + elements * CyclesToCopyAnElement(c, kernels, array, lanes, lines, order);
}

// Whether the lines of the depth would evict one another.
bool IsCrowded(const Contraction& c, Contraction::Array array) {
  int64_t stride = 0;
  for (const Loop& loop : c.loops) {
    if (loop.role == kDepth && loop.block >= 32) stride = loop.strides[array];
  }
  return stride != 0 && stride * ByteWidth(c.TypeOf(array)) % kCrowdingBytes == 0;
}

// From the first element of a block, or with Loop::size of all, to the last.
int64_t SpanBytes(const Contraction& c, Contraction::Array array,
                  int64_t Loop::* trips = &Loop::block) {
  int64_t span = 1;
  for (const Loop& loop : c.loops) span += (loop.*trips - 1) * std::abs(loop.strides[array]);
  return span * ByteWidth(c.TypeOf(array));
}

bool FillsVectors(const Contraction& c, const ProductKernels& kernels, Contraction::Array array) {
  const int64_t run = c.Run(kColumn, array);
  return run == c.BlockExtent(kColumn) || run % kernels.panel_columns() == 0 ||
         (c.Extent(kRow) <= kFewRows ? 2 * run >= kernels.lanes : run >= 8 * kernels.lanes);
}

bool CopiesLhs(const Contraction& c, const ProductKernels& kernels) {
  if (c.method == kLanewise) return false;
  const bool has_whole_words =
      c.Run(kDepth, kLhs) % kernels.group == 0 && c.LastBlockExtent(kDepth) % kernels.group == 0;
  if (kernels.pack_lhs.converts || !has_whole_words) return true;
  return IsCrowded(c, kLhs) && c.Run(kRow, kLhs) >= kernels.lanes &&
         c.BlockExtent(kColumn) > kernels.panel_columns();
}

bool CopiesOut(const Contraction& c, const ProductKernels& kernels) {
  return kernels.unpack_out.converts || !FillsVectors(c, kernels, kOut);
}

bool CopiesRhs(const Contraction& c, const ProductKernels& kernels) {
  if (kernels.pack_rhs.converts || kernels.group > 1 || !FillsVectors(c, kernels, kRhs)) {
    return true;
  }
  const int64_t run = ColumnRun(c, {.out = CopiesOut(c, kernels)});
  const bool has_whole_vectors =
      run % kernels.lanes == 0 && c.LastBlockExtent(kColumn) % kernels.lanes == 0;
  if (!has_whole_vectors && !kernels.masks_rhs && c.method != kLanewise) return true;
  const int64_t rows = c.BlockExtent(kRow);
  if (rows <= kFewRows || c.method == kLanewise) return false;
  const int64_t bytes = c.BlockExtent(kDepth) * c.BlockExtent(kColumn) * kernels.word_bytes;
  constexpr int64_t kInPlaceRows = 96;
  const bool is_compact = SpanBytes(c, kRhs) <= 2 * bytes && !IsCrowded(c, kRhs);
  return !is_compact ||
         (rows > kInPlaceRows && (run > kernels.panel_columns() || !has_whole_vectors));
}

void FitToCaches(Contraction& c, bool has_source) {
  const ProductKernels kernels = c.Kernels();
  for (const Contraction::Role role : {kRow, kColumn, kDepth}) c.Split(role, c.Extent(role));
  const int64_t panel = kernels.panel_columns();
  if (c.method == kAcrossBatch) return c.Split(kBatch, panel, kernels.lanes);
  if (c.method == kDots) {
    c.Split(kDepth, kDotDepthVectors * kernels.lanes, kernels.lanes);
    return c.Split(kRow, has_source ? kShortBlockRows : kBlockRows, kDotRows);
  }
  const int64_t long_lines_bytes =
      c.Run(kColumn, kRhs) > 2 * panel && !has_source ? SpanBytes(c, kRhs) : 0;
  if (c.Extent(kRow) <= kFewRows && long_lines_bytes > kStreamedBytes) {
    c.Split(kDepth, kStreamedDepth * kernels.group, kernels.group);
    c.Split(kColumn, kStreamedColumns, panel);
    return;
  }
  const bool is_shallow = c.Extent(kRow) <= kSomeRows && long_lines_bytes > kStreamedBytes;
  const int64_t depth = kBlockDepth * kernels.group / (is_shallow ? 4 : 1);
  if (c.Extent(kDepth) > depth * 3 / 2) c.Split(kDepth, depth, kernels.lanes * kernels.group);
  const int64_t words = CeilDiv(c.BlockExtent(kDepth), kernels.group);
  const int64_t panels =
      CeilDiv(kBlockVectors / kernels.panel_vectors, std::max<int64_t>(words, 96));
  c.Split(kColumn, panels * panel, panel);
  const bool keeps_sums = c.BlockExtent(kDepth) < c.Extent(kDepth) && ChooseCopies(c, kernels).out;
  c.Split(kRow, keeps_sums || has_source ? kShortBlockRows : kBlockRows, 6);
}

// Halves the blocks of `role`, if that gives more of them.
bool Halve(Contraction& c, Contraction::Role role, int64_t grain) {
  const int64_t tiles = c.Tiles();
  const std::vector<Loop> before = c.loops;
  c.Split(role, CeilDiv(c.BlockExtent(role), 2), grain);
  if (c.Tiles() > tiles) return true;
  c.loops = before;
  return false;
}

void ShareOut(Contraction& c, int workers, bool has_source) {
  if (c.method == kAcrossBatch) return;
  const ProductKernels kernels = c.Kernels();
  const int64_t nanoseconds = Nanoseconds(c);
  const int64_t wanted =
      workers *
      std::clamp<int64_t>(nanoseconds / workers / kSpareTileNanoseconds, 1, kMaxTilesPerWorker);
  const auto is_enough = [&](int64_t tiles) {
    return nanoseconds < 2 * tiles * kMinTileNanoseconds ||
           (tiles >= wanted && (tiles % workers == 0 || tiles > 2 * kMaxTilesPerWorker * workers));
  };
  while (workers > 1 && !is_enough(c.Tiles())) {
    // Tiles side by side each read the lhs, and those one above the other each read the rhs.
    const Copies copies = ChooseCopies(c, kernels);
    const bool copies_lhs = copies.lhs || (has_source && c.first_operand == kLhs);
    const bool prefers_columns =
        c.BlockExtent(kColumn) * (copies.rhs ? 2 : 1) > c.BlockExtent(kRow) * (copies_lhs ? 2 : 1);
    const auto halve_columns = [&] { return Halve(c, kColumn, kernels.panel_columns()); };
    if (!(prefers_columns && halve_columns()) &&
        !Halve(c, kRow, c.method == kDots ? kDotRows : 6) && !halve_columns()) {
      return;
    }
  }
}

// Where a batch loop is contiguous in the lhs, as a depthwise convolution's features may be, it
// can take the place of the columns.
bool MakeLanewise(Contraction& c) {
  const auto found = std::ranges::find_if(c.loops, [](const Loop& loop) {
    return loop.role == kBatch && loop.size > 1 && loop.strides[kLhs] == 1;
  });
  if (found == c.loops.end()) return false;
  for (Loop& loop : c.loops) {
    if (loop.role == kColumn) loop.role = kBatch;
  }
  found->role = kColumn;
  c.method = kLanewise;
  return true;
}

// The ways to compute it, of which the first is the one that its maker expects to be best.
std::vector<Contraction> Candidates(const Contraction& plain, bool has_source) {
  std::vector<Contraction> candidates(2, plain);
  candidates[1].Transpose();
  if (!IsFloat(plain.types.out) || plain.Extent(kDepth) == 0) return candidates;
  const auto with = [](Contraction c, Contraction::Method method) {
    c.method = method;
    return c;
  };
  for (const int side : {0, 1}) {
    Contraction dots = with(candidates[side], kDots);
    const ProductKernels kernels = dots.Kernels();
    if (kernels.pack_lhs.converts) continue;
    if (Contraction lanewise = dots; side == 0 && MakeLanewise(lanewise)) {
      candidates.push_back(std::move(lanewise));
    }
    if (!kernels.unpack_out.converts && dots.Extent(kColumn) <= kMaxDotColumns) {
      candidates.push_back(std::move(dots));
    }
  }
  const double m = Real(plain.Extent(kRow));
  const double n = Real(plain.Extent(kColumn));
  if (!has_source && plain.Extent(kBatch) > 1 &&
      (m + n) * Real(plain.Extent(kDepth)) + m * n <= kMaxTinyElements) {
    candidates.push_back(with(plain, kAcrossBatch));
  }
  return candidates;
}

// For one block. The copy of the result is not among them, since only the last step makes it.
double PanelCycles(const Contraction& c, const ProductKernels& kernels, const Copies& copies) {
  const int64_t rows = c.BlockExtent(kRow);
  const int64_t run = ColumnRun(c, copies);
  const int64_t vectors = CeilDiv(run, kernels.lanes);
  const int64_t panels = CeilDiv(vectors, kernels.panel_vectors);
  // Two multiply-adds or two loads in each cycle, and each sum waits four for the one before.
  const int64_t issued = std::max(
      {rows * vectors, rows * panels + CeilDiv(rows, 8) * vectors, 8 * CeilDiv(rows, 8) * panels});
  const double run_cycles = Real(issued * CeilDiv(c.BlockExtent(kDepth), kernels.group)) / 2 +
                            Real(rows * vectors) +
                            Real(panels * CeilDiv(rows, 16)) * kCyclesPerCall;
  return run_cycles * Real(c.BlockExtent(kColumn) / run) +
         CyclesToReach(c, kernels, copies.lhs, kLhs, kRow, kDepth) +
         CyclesToReach(c, kernels, copies.rhs, kRhs, kColumn, kDepth);
}

double DotCycles(const Contraction& c, const ProductKernels& kernels, const Copies& copies) {
  const double chunks = Real(c.BlockExtent(kDepth)) * Density(c.Run(kDepth, kLhs), kernels.lanes);
  const double columns = Real(c.BlockExtent(kColumn));
  const double panels = Real(CeilDiv(c.BlockExtent(kColumn), kernels.panel_vectors));
  const double tile_cycles =
      chunks * (5 * panels + 1.5 * columns) + 6 * kDotRows * columns + kCyclesPerCall * panels;
  return tile_cycles * Real(CeilDiv(c.BlockExtent(kRow), kDotRows)) +
         CyclesToReach(c, kernels, false, kLhs, kRow, kDepth) +
         CyclesToReach(c, kernels, copies.rhs, kRhs, kDepth, kColumn);
}

double AcrossBatchCycles(const Contraction& c, const ProductKernels& kernels) {
  const auto [m, n, k] = std::array{c.Extent(kRow), c.Extent(kColumn), c.Extent(kDepth)};
  const int64_t lanes = kernels.lanes;
  const int64_t transposed = RoundUp(m * k, lanes) + RoundUp(k * n, lanes) + RoundUp(m * n, lanes);
  return Real(CeilDiv(c.BlockExtent(kBatch), lanes) * (4 * transposed + m * n * (k + 2))) +
         Real(3 + n) * kCyclesPerCall;
}

}  // namespace

void ChooseBlocks(Contraction& contraction, int workers, bool has_source) {
  int64_t least = INT64_MAX;
  for (Contraction& candidate : Candidates(contraction, has_source)) {
    FitToCaches(candidate, has_source);
    const int64_t nanoseconds = Nanoseconds(candidate);
    if (nanoseconds + nanoseconds / 32 < least) {
      least = nanoseconds;
      contraction = std::move(candidate);
    }
  }
  ShareOut(contraction, workers, has_source);
}

Copies ChooseCopies(const Contraction& c, const ProductKernels& kernels) {
  if (c.method == kAcrossBatch) return {true, true, true};
  if (c.method == kDots) {
    return {.rhs = kernels.pack_rhs.converts || c.Run(kDepth, kRhs) < c.Run(kDepth, kLhs)};
  }
  return {CopiesLhs(c, kernels), CopiesRhs(c, kernels), CopiesOut(c, kernels)};
}

Repacking::Order ChooseOrder(const Contraction& contraction, const ProductKernels& kernels,
                             Contraction::Array array, Contraction::Role lanes,
                             Contraction::Role lines) {
  return std::ranges::min({kAlongLanes, kAcrossLines, kScattered}, {}, [&](Repacking::Order order) {
    return CyclesToCopyAnElement(contraction, kernels, array, lanes, lines, order);
  });
}

bool IsLarge(const Contraction& contraction, Contraction::Array array) {
  return SpanBytes(contraction, array, &Loop::size) > kCachedBytes;
}

int64_t ColumnRun(const Contraction& contraction, const Copies& copies) {
  const int64_t all = contraction.BlockExtent(kColumn);
  return std::min(copies.rhs ? all : contraction.Run(kColumn, kRhs),
                  copies.out ? all : contraction.Run(kColumn, kOut));
}

int64_t Nanoseconds(const Contraction& c) {
  const ProductKernels kernels = c.Kernels();
  const Copies copies = ChooseCopies(c, kernels);
  const auto blocks = [&](Contraction::Role role) {
    return Real(c.Extent(role)) / Real(c.BlockExtent(role));
  };
  double cycles = 0;
  if (c.method == kAcrossBatch) {
    cycles = AcrossBatchCycles(c, kernels);
  } else {
    cycles = blocks(kDepth) * (kCyclesPerCall +
                               (c.method == kDots ? DotCycles : PanelCycles)(c, kernels, copies)) +
             CyclesToReach(c, kernels, copies.out, kOut, kColumn, kRow);
  }
  cycles *= blocks(kBatch) * blocks(kRow) * blocks(kColumn);
  return static_cast<int64_t>(std::min(cycles / kCyclesPerNanosecond, 1e15));
}

}  // namespace thunkrt
