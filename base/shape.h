#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "base/arithmetic.h"
#include "base/element_type.h"

namespace thunkrt {

// Sizes, or positions of dimensions.
using Dims = std::vector<int64_t>;

// An array, a token or a tuple. Arrays are always stored row-major.
struct Shape {
  ElementType type = ElementType::kTuple;
  Dims dims;
  std::vector<Shape> elements;  // Of a tuple.
  // The layout that the source wrote, minor dimension first; empty for row-major. It only gives
  // `bitcast` its meaning, and equality ignores it.
  Dims minor_to_major;

  // These give every field, for users who compile with -Wextra.
  static Shape Array(ElementType type, Dims dims = {}) { return {type, std::move(dims), {}, {}}; }
  static Shape Tuple(std::vector<Shape> elements) {
    return {ElementType::kTuple, {}, std::move(elements), {}};
  }
  static Shape Token() { return {ElementType::kToken, {}, {}, {}}; }

  bool is_tuple() const { return type == ElementType::kTuple; }
  bool is_token() const { return type == ElementType::kToken; }
  bool is_array() const { return !is_tuple() && !is_token(); }
  int64_t rank() const { return std::ssize(dims); }
  int64_t element_count() const { return Product(dims); }
  int64_t byte_size() const { return element_count() * ByteWidth(type); }

  // The arrays inside, depth first. Tokens hold no data and are left out.
  std::vector<Shape> Leaves() const;

  // "f32[2,3]" or "(f32[], s32[4])".
  std::string ToString() const;

  bool operator==(const Shape& other) const {
    return type == other.type && dims == other.dims && elements == other.elements;
  }
};

// In elements.
Dims RowMajorStrides(absl::Span<const int64_t> dims);

// {0, 1, ..., count - 1}.
Dims Sequence(int64_t count);

// {values[positions[0]], values[positions[1]], ...}.
Dims Pick(absl::Span<const int64_t> values, absl::Span<const int64_t> positions);

// The positions below `rank` that neither list holds, in order.
Dims OtherDims(int64_t rank, absl::Span<const int64_t> taken,
               absl::Span<const int64_t> also_taken = {});

Dims InversePermutation(absl::Span<const int64_t> permutation);

// `a`, then `b`, then `c`.
Dims Join(absl::Span<const int64_t> a, absl::Span<const int64_t> b,
          absl::Span<const int64_t> c = {});

}  // namespace thunkrt
