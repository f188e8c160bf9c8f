// How a fusion is cut into tiles. It depends on shapes, topology and the target alone, never on
// the host's threads.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/target.h"
#include "hlo/module.h"

namespace thunkrt::codegen {

enum class KernelKind : uint8_t { kLoop, kRows, kColumns, kTranspose, kScan, kScatter, kSort };

// How a GPU's team shares out a tile.
struct Spread {
  int width = 1;   // A thread takes this many neighbouring elements at a time, as a vector,
  int unroll = 1;  // and this many vectors before it waits for the first.
  // A *crew* of this many threads folds one row or column. The members of `across` crews are
  // interleaved, so that neighbouring threads read neighbouring columns.
  int crew = 1;
  int across = 1;
  bool operator==(const Spread&) const = default;
};

// The tile of a GPU's transpose: `depth` along the operand's last dimension, `length` along the
// result's.
struct Rectangle {
  int depth = 1;
  int length = 1;
  int read_width = 1;
  bool operator==(const Rectangle&) const = default;
};

// One launch of a GPU's sort: the steps that compare elements whose positions differ in one of
// `bits` bits from `low_bit` up, the highest first.
struct SortPhase {
  int tile_bits = 0;    // A tile has 2^tile_bits elements.
  int thread_bits = 1;  // A thread takes 2^thread_bits of them through that many steps at a time.
  int low_bit = 0;
  int bits = 0;
  bool flips = false;     // Whether it starts a stage, whose first step compares mirror images.
  bool is_first = false;  // Then it has all the stages up to `bits`.
  bool is_last = false;
  bool operator==(const SortPhase&) const = default;
};

// The work is `outer` lines of `inner` elements, and a tile is up to `chunk` elements of one line.
// On a GPU, `outer` just counts the tiles.
struct Tiling {
  KernelKind kind = KernelKind::kLoop;
  int64_t outer = 1;
  int64_t inner = 1;
  int64_t chunk = 1;
  int64_t nanoseconds = 0;  // A rough estimate for one host core.
  int threads = 1;          // These two are as in Tiles.
  int64_t shared_bytes = 0;
  int64_t latency = 0;  // Rough nanoseconds for one tile on an idle GPU, from its cache.
  Spread spread;
  Rectangle rectangle;
  SortPhase phase;
  // On the host, for what is too short to fill vectors. A loop's line counts groups of this many
  // elements, each of which one lane computes. A tile of rows has this many. See TileScatter too.
  int64_t group = 1;

  bool operator==(const Tiling&) const = default;
  int64_t chunks() const { return CeilDiv(inner, chunk); }
  int64_t tiles() const { return outer * chunks(); }
};

// One for each of the kernels that compute `fusion` in turn: several only for a long sort on a GPU.
// A launch is expected to cover `replicas`.
std::vector<Tiling> ChooseTilings(const Computation& fusion, const Target::Traits& traits,
                                  int64_t replicas);

// How many consecutive elements of `values`, a divisor of `count`, lanes can walk through while
// every array under them is read contiguously or at one place.
int64_t ContiguousRun(absl::Span<Instruction* const> values, int64_t count);

// Where a line of `length` elements passes from one operand of a concatenation or padding to the
// next, then `length` itself.
Dims Seams(const Computation& fusion, int64_t length);

// Rough host cycles for one vector of `instruction` and of all under it, up to reductions.
int64_t ExpressionCost(const Instruction& instruction);

// The part of a tiled transpose's result that one tile writes is this many lines deep.
inline constexpr int64_t kTransposeTileDepth = 32;

}  // namespace thunkrt::codegen
