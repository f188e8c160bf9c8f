// What matrix products and convolutions have in common: a nest of loops around
// out[...] += lhs[...] * rhs[...]. It is cut into *blocks*, which are boxes in the loops' indices.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "runtime/host/products/kernels.h"

namespace thunkrt {

struct Contraction {
  enum Array : uint8_t { kLhs, kRhs, kOut, kArrayCount };
  // Rows index lhs and out, columns rhs and out, depth lhs and rhs, and batch all three.
  enum Role : uint8_t { kRow, kColumn, kDepth, kBatch };

  // What goes along the lanes of a vector.
  enum class Method : uint8_t {
    kPanels,       // The columns.
    kLanewise,     // The same, but they index the lhs too, with a stride of 1.
    kDots,         // The depth.
    kAcrossBatch,  // The batch.
  };

  struct Loop {
    Role role = kBatch;
    int64_t size = 1;
    std::array<int64_t, kArrayCount> strides = {};  // In elements.
    int64_t block = 1;
  };

  // Stands in for an operand whose elements do not all exist in memory.
  class BlockSource {
   public:
    virtual ~BlockSource() = default;

    // Whether what Block gives for the start of the depth holds the rest of it too.
    virtual bool covers_depth() const = 0;

    // Returns the first element of the block at which the loops have the indices `starts`, in
    // memory that the calling thread owns. The loops' strides lead to the other elements.
    virtual const std::byte* Block(const std::byte* buffer,
                                   absl::Span<const int64_t> starts) const = 0;
  };

  // The product of the sizes, the blocks, or the last blocks of the loops that have `role`.
  int64_t Extent(Role role) const;
  int64_t BlockExtent(Role role) const;
  int64_t LastBlockExtent(Role role) const;

  // How many blocks the result has.
  int64_t Tiles() const;

  // How many of a block's elements along `role` at a time are contiguous in `array`.
  int64_t Run(Role role, Array array) const;

  // The distance in bytes from a block's first element to each one along `role`. A block that the
  // end of a loop cuts short has the first of these.
  std::vector<int64_t> Offsets(Role role, Array array) const;

  ElementType TypeOf(Array array) const;
  ProductKernels Kernels() const;  // The types must have them.

  // Sets the blocks of the loops that have `role`, so that their product is about `limit` at most,
  // and if it can a multiple of `grain`.
  void Split(Role role, int64_t limit, int64_t grain = 1);

  // Exchanges the operands, and rows with columns. The result stays the same.
  void Transpose();

  // Within a role, outermost first. Sizes are at least 1, but for a depth of 0.
  std::vector<Loop> loops;
  std::array<int64_t, kArrayCount> offsets = {};  // In elements.
  ProductTypes types;
  Array first_operand = kLhs;  // The one in the call's first buffer.
  Method method = Method::kPanels;
  std::shared_ptr<const BlockSource> first_operand_source;  // Optional.
};

}  // namespace thunkrt
