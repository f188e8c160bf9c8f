// The innermost loops of products and convolutions, compiled ahead for each level of x86-64.
//
// They compute with *words* of 4 or 8 bytes, one for each lane of a vector. An operand's word is
// one element, or a group of narrow ones that follow one another along the depth. All offsets are
// in bytes and come from tables, so one kernel serves every layout, and a convolution's patches
// too.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/element_type.h"

namespace thunkrt {

// Lines of the cache that a later kernel reads, and that this one asks memory for as it computes.
struct Fetches {
  const std::byte* base = nullptr;
  const int64_t* next = nullptr;
  const int64_t* end = nullptr;  // The table goes on for a PanelProduct's depth.
};

// out[row][column] = sum of lhs[row][depth] * rhs[depth][column], in the order of the depth.
// The columns are contiguous, and few enough for the sums of some rows to stay in registers.
struct PanelProduct {
  const std::byte* lhs = nullptr;
  const int64_t* lhs_rows = nullptr;
  const int64_t* lhs_depths = nullptr;
  const std::byte* rhs = nullptr;
  const int64_t* rhs_depths = nullptr;
  std::byte* out = nullptr;
  const int64_t* out_rows = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;      // In words.
  int64_t rhs_ahead = 0;  // From what is read of the rhs to what should be fetched, or 0.
  bool accumulate = false;
  std::array<Fetches, 2> fetches;  // Without `rhs_ahead`. The kernel takes some off.
};

// The same, but the depth is contiguous in chunks, and a sum has a part in each lane.
struct DotProducts {
  struct Chunk {
    int64_t lhs_offset = 0;
    int64_t rhs_offset = 0;
    int64_t count = 0;  // Up to a vector of words.
  };

  const std::byte* lhs = nullptr;
  const int64_t* lhs_rows = nullptr;
  const std::byte* rhs = nullptr;
  const int64_t* rhs_columns = nullptr;
  std::byte* out = nullptr;
  const int64_t* out_rows = nullptr;
  const int64_t* out_columns = nullptr;
  const Chunk* chunks = nullptr;
  int64_t chunk_count = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  bool accumulate = false;
};
inline constexpr int kDotRows = 4;  // At a time.

// A copy between a matrix of elements and dense *lines* of words. One side of the matrix goes along
// the lanes of those lines.
struct Repacking {
  // Which elements are neighbours in the matrix.
  enum class Order : uint8_t { kAlongLanes, kAcrossLines, kScattered };
  // Up to a vector of lanes. With kAlongLanes they are contiguous in the matrix.
  struct Piece {
    int64_t first = 0;
    int64_t count = 0;
    int64_t dense_offset = 0;  // A whole vector from here may be read or overwritten.
  };

  Order order = Order::kScattered;
  const int64_t* lane_offsets = nullptr;
  const Piece* pieces = nullptr;  // In order. They reach `end_lane` at least.
  int64_t end_lane = 0;
  const int64_t* line_offsets = nullptr;
  int64_t first_line = 0;  // These three count the matrix's elements.
  int64_t end_line = 0;
  int64_t line_run = 1;  // With kAcrossLines, so many at a time are contiguous.
  int64_t dense_line_bytes = 0;
};

struct ProductTypes {
  ElementType lhs = ElementType::kF32;
  ElementType rhs = ElementType::kF32;
  ElementType out = ElementType::kF32;
};

struct ProductKernels {
  using Multiply = void (*)(PanelProduct&);
  struct Repacker {
    void (*copy)(const Repacking&, const std::byte* from, std::byte* to) = nullptr;
    bool converts = false;  // Otherwise the array may also be used where it is.
  };

  int64_t word_bytes = 0;
  int64_t group = 1;  // Elements in an operand's word.
  int64_t lanes = 0;
  int64_t panel_vectors = 0;
  bool masks_rhs = false;  // Whether `multiply` reads nothing past the last column.
  Multiply multiply = nullptr;
  // These two are only for floats that are not in groups.
  Multiply multiply_lanewise = nullptr;  // For an lhs that has columns too.
  void (*multiply_dots)(const DotProducts&) = nullptr;
  Repacker pack_lhs;
  Repacker pack_rhs;
  Repacker unpack_out;

  int64_t vector_bytes() const { return lanes * word_bytes; }
  int64_t panel_columns() const { return lanes * panel_vectors; }
};

// The best that HostProcessor() allows. Null for types that runtime/operations.h does not list.
std::optional<ProductKernels> FindProductKernels(const ProductTypes& types, bool may_group = true);

std::optional<ProductKernels> FindPortableKernels(const ProductTypes& types);
std::optional<ProductKernels> FindAvx2Kernels(const ProductTypes& types);
std::optional<ProductKernels> FindAvx512Kernels(const ProductTypes& types, bool may_group);

}  // namespace thunkrt
