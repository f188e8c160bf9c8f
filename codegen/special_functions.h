// Functions of f32 or f64 that the C library lacks, or has only one lane at a time.
#pragma once

#include "codegen/target.h"

namespace thunkrt::codegen {

Value BesselI1e(const Target& target, Value x);
Value Digamma(const Target& target, Value x);
Value Erfc(const Target& target, Value x);
Value ErfInv(const Target& target, Value x);
Value Lgamma(const Target& target, Value x);
Value Polygamma(const Target& target, Value order, Value x);
// Hurwitz's: the sum of (q + k)^-s over k = 0, 1, ...
Value Zeta(const Target& target, Value s, Value q);

}  // namespace thunkrt::codegen
