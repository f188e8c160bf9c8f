// Array indices as symbolic sums, so that the emitter can tell a contiguous access from a gather,
// and so that the divisions of one reshape cancel against the multiplications of the next.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/shape.h"
#include "codegen/ir.h"

namespace thunkrt::codegen {

// constant + the sum of coefficient * atom. The atoms belong to an IndexSpace.
struct Affine {
  using Term = std::pair<int, int64_t>;  // Atom and coefficient.

  Affine(int64_t value = 0) : constant(value) {}  // NOLINT(google-explicit-constructor)

  int64_t constant;
  absl::InlinedVector<Term, 3> terms;  // By atom; no coefficient is 0.

  bool operator==(const Affine&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Affine& a) {
    return Hash::combine(std::move(hash), a.constant, a.terms);
  }
};

Affine operator+(const Affine& a, const Affine& b);
Affine operator*(Affine a, int64_t factor);
inline Affine operator-(const Affine& a, const Affine& b) { return a + b * -1; }

// One entry for each dimension.
using Index = std::vector<Affine>;

// The row-major position of `index`.
Affine Linearize(const Index& index, const Dims& dims);

// Puts `entries` at `dimensions` of `index`.
void PlaceEntries(const Index& entries, const Dims& dimensions, Index& index);

// An index in terms of memory: lane l is at `base + l * lane_stride + scattered[l]`.
struct Address {
  Value base;
  int64_t lane_stride = 0;
  Value scattered;       // Null unless the lanes are unevenly spaced.
  int64_t multiple = 0;  // `base` is one of this; 0 if it is 0.
};

// All ranges here hold for active lanes only.
class IndexSpace {
 public:
  explicit IndexSpace(Ir& ir) : ir_(ir), quotient_values_(ir) {}

  // A scalar or vector integer in [0, size).
  Affine Variable(Value value, int64_t size);
  // first + l in lane l, below `size`. `first` is a multiple of `lanes`.
  Affine Lanes(Value first, int lanes, int64_t size);

  // Rounds down. Where `a` is negative the result is arbitrary.
  Affine Divide(const Affine& a, int64_t divisor);
  Index Delinearize(const Affine& position, const Dims& dims);
  // The same element of an array reshaped from `from` to `to`.
  Index Reshape(const Index& index, const Dims& from, const Dims& to);

  // a < bound: a constant or a scalar wherever the lanes are sure to agree.
  Value IsBelow(const Affine& a, int64_t bound);
  // As an i32 if its range allows, otherwise an i64.
  Value Emit(const Affine& a);
  // Whether the lanes of `a` are unevenly spaced.
  bool IsScattered(const Affine& a) const;
  // `narrow` keeps the arithmetic in 32 bits where it fits.
  Address EmitAddress(const Affine& a, bool narrow = false);

 private:
  struct Range {
    int64_t low = 0;
    int64_t high = 0;  // Included.
  };

  struct Atom {
    Range range;
    Value value;
    int lanes = 1;
    bool is_ramp = false;  // `value` is that of lane 0.
    // A quotient has no `value`: most cancel, so it is only emitted when something needs it.
    Affine dividend;
    int64_t divisor = 0;
  };

  Affine NewAtom(Atom atom);
  Range RangeOf(const Affine& a) const;
  int LanesOf(const Affine& a) const;
  // Whether `a` is one ramp plus multiples of its width, and `bound` is such a multiple too. Then
  // no multiple of `bound` lies between two of its lanes.
  bool StaysInBlock(const Affine& a, int64_t bound) const;
  // The same value, given that it lies in [0, size).
  Affine Tighten(const Affine& a, int64_t size);
  Affine Quotient(const Affine& a, int64_t divisor);
  Value AtomValue(int atom);
  Value EmitSum(const Affine& a, Type type, bool first_lane_only);
  Type TypeFor(const Affine& a) const;

  Ir& ir_;
  std::vector<Atom> atoms_;
  absl::flat_hash_map<std::pair<Affine, int64_t>, Affine> quotients_;
  ScopedCache<int, Value> quotient_values_;
};

}  // namespace thunkrt::codegen
