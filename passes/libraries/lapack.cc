#include "passes/libraries/lapack.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace thunkrt::lapack {
namespace {

using enum ElementType;

Arrays Call(absl::string_view real_name, absl::string_view complex_name, const Arrays& operands,
            std::vector<Shape> results, absl::string_view settings = "") {
  const ElementType type = operands[0].type();
  const char* letter = type == kF32 ? "s" : type == kF64 ? "d" : type == kC64 ? "c" : "z";
  return operands[0].tracer().EmitTuple(
      Opcode::kCustomCall, Shape::Tuple(std::move(results)), operands,
      CustomCallAttr{
          absl::StrCat("lapack_", letter, IsComplex(type) ? complex_name : real_name, "_ffi"),
          absl::StrCat("{", settings, "}")});
}

std::string Letter(absl::string_view name, char value) {
  return absl::StrCat(name, " = ", int{value}, " : ui8");
}

// With the batch of `a`.
Shape Batched(const Array& a, ElementType type, const Dims& last = {}) {
  return Shape::Array(type, Join(absl::MakeSpan(a.dims()).first(a.rank() - 2), last));
}

int64_t ShorterSide(const Array& a) { return std::min(a.dim(-2), a.dim(-1)); }

}  // namespace

Arrays Potrf(const Array& a, bool lower) {
  return Call("potrf", "potrf", {a}, {a.shape(), Batched(a, kS32)},
              Letter("uplo", lower ? 'L' : 'U'));
}

Arrays Getrf(const Array& a) {
  return Call("getrf", "getrf", {a},
              {a.shape(), Batched(a, kS32, {ShorterSide(a)}), Batched(a, kS32)});
}

Arrays Geqrf(const Array& a) {
  return Call("geqrf", "geqrf", {a}, {a.shape(), Batched(a, a.type(), {ShorterSide(a)})});
}

Array Orgqr(const Array& reflectors, const Array& taus) {
  return Call("orgqr", "ungqr", {reflectors, taus}, {reflectors.shape()})[0];
}

Array Ormqr(const Array& reflectors, const Array& taus, const Array& c, bool adjoint) {
  return Call("ormqr", "unmqr", {reflectors, taus, c}, {c.shape()},
              adjoint ? "left = true, transpose = true" : "left = true, transpose = false")[0];
}

Arrays Syevd(const Array& a, bool lower) {
  return Call("syevd", "heevd", {a},
              {a.shape(), Batched(a, RealType(a.type()), {a.dim(-1)}), Batched(a, kS32)},
              Letter("uplo", lower ? 'L' : 'U'));
}

Arrays Gesdd(const Array& a, char mode) {
  const auto vectors = [&](int64_t side) {
    return mode == 'N' ? 0 : mode == 'S' ? ShorterSide(a) : side;
  };
  const int64_t m = a.dim(-2);
  const int64_t n = a.dim(-1);
  return Call("gesdd", "gesdd", {a},
              {a.shape(), Batched(a, RealType(a.type()), {ShorterSide(a)}),
               Batched(a, a.type(), {m, vectors(m)}), Batched(a, a.type(), {vectors(n), n}),
               Batched(a, kS32)},
              Letter("mode", mode));
}

}  // namespace thunkrt::lapack
