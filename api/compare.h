// Compares an array with the one that was expected.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "api/host_array.h"

namespace thunkrt {

// A finite float or complex number passes if |actual - expected| <= atol + rtol * |expected|.
// Everything else must be equal. Any NaN equals any other, and 0 equals -0.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
};

struct Mismatch {
  int64_t count = 0;  // Of the elements that differ.
  int64_t total = 0;

  // The first of them, with enough digits to tell the two apart.
  Dims index;
  std::string actual;
  std::string expected;

  // "replica 2, index [0,1]: got 3, expected 4 (5 of 16 elements differ)". The replica is named if
  // the arrays have a leading axis of replicas.
  std::string ToString(bool by_replica) const;
  // "5 of 16 elements differ".
  std::string SpellCount() const;
};

// The arrays must have one shape, of any element type.
std::optional<Mismatch> Compare(const HostArray& actual, const HostArray& expected,
                                Tolerance tolerance = {});

}  // namespace thunkrt
