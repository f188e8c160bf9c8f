#include "codegen/index.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace thunkrt::codegen {
namespace {

// Writes `a` as quotient * divisor + rest, with no coefficient of `rest` a multiple of `divisor`.
std::pair<Affine, Affine> SplitMultiples(const Affine& a, int64_t divisor) {
  Affine rest((a.constant % divisor + divisor) % divisor);
  Affine quotient((a.constant - rest.constant) / divisor);
  for (const auto& [atom, coefficient] : a.terms) {
    if (coefficient % divisor == 0) {
      quotient.terms.emplace_back(atom, coefficient / divisor);
    } else {
      rest.terms.emplace_back(atom, coefficient);
    }
  }
  return {quotient, rest};
}

}  // namespace

Affine operator+(const Affine& a, const Affine& b) {
  Affine sum = a;
  sum.constant += b.constant;
  for (const auto& [atom, coefficient] : b.terms) {
    auto* term = std::ranges::lower_bound(sum.terms, atom, {}, &Affine::Term::first);
    if (term == sum.terms.end() || term->first != atom) {
      sum.terms.emplace(term, atom, coefficient);
    } else {
      term->second += coefficient;
      if (term->second == 0) sum.terms.erase(term);
    }
  }
  return sum;
}

Affine operator*(Affine a, int64_t factor) {
  if (factor == 0) return {};
  a.constant *= factor;
  for (Affine::Term& term : a.terms) term.second *= factor;
  return a;
}

Affine Linearize(const Index& index, const Dims& dims) {
  Affine position;
  for (size_t d = 0; d < dims.size(); ++d) {
    if (dims[d] != 1) position = position * dims[d] + index[d];
  }
  return position;
}

void PlaceEntries(const Index& entries, const Dims& dimensions, Index& index) {
  for (size_t i = 0; i < dimensions.size(); ++i) index[dimensions[i]] = entries[i];
}

Affine IndexSpace::NewAtom(Atom atom) {
  Affine single;
  single.terms.emplace_back(static_cast<int>(atoms_.size()), 1);
  atoms_.push_back(std::move(atom));
  return single;
}

Affine IndexSpace::Variable(Value value, int64_t size) {
  if (size == 1 || value.known) return value.known.value_or(0);
  return NewAtom({.range = {0, size - 1}, .value = value, .lanes = value.lanes});
}

Affine IndexSpace::Lanes(Value first, int lanes, int64_t size) {
  if (lanes == 1) return Variable(first, size);
  return NewAtom({.range = {0, size - 1}, .value = first, .lanes = lanes, .is_ramp = true});
}

IndexSpace::Range IndexSpace::RangeOf(const Affine& a) const {
  Range range{a.constant, a.constant};
  for (const auto& [atom, coefficient] : a.terms) {
    const Range& bounds = atoms_[atom].range;
    range.low += coefficient * (coefficient > 0 ? bounds.low : bounds.high);
    range.high += coefficient * (coefficient > 0 ? bounds.high : bounds.low);
  }
  return range;
}

int IndexSpace::LanesOf(const Affine& a) const {
  int lanes = 1;
  for (const Affine::Term& term : a.terms) lanes = std::max(lanes, atoms_[term.first].lanes);
  return lanes;
}

bool IndexSpace::StaysInBlock(const Affine& a, int64_t bound) const {
  const int lanes = LanesOf(a);
  return a.constant % lanes == 0 && bound % lanes == 0 &&
         std::ranges::all_of(a.terms, [&](const Affine::Term& term) {
           const Atom& atom = atoms_[term.first];
           return atom.lanes > 1 ? atom.is_ramp && term.second == 1 : term.second % lanes == 0;
         });
}

Affine IndexSpace::Divide(const Affine& a, int64_t divisor) {
  if (divisor == 1) return a;
  const auto [quotient, rest] = SplitMultiples(a, divisor);
  const Range range = RangeOf(rest);
  if (range.low >= 0 && range.high < divisor) return quotient;
  // What is smaller than a common factor of the divisor and the other terms cannot matter.
  for (const Affine::Term& term : rest.terms) {
    const int64_t factor = std::gcd(divisor, term.second);
    const auto [coarse, fine] = SplitMultiples(a, factor);
    const Range fine_range = RangeOf(fine);
    if (factor > 1 && fine_range.low >= 0 && fine_range.high < factor) {
      return Divide(coarse, divisor / factor);
    }
  }
  return range.low >= 0 ? quotient + Quotient(rest, divisor) : Quotient(a, divisor);
}

Affine IndexSpace::Quotient(const Affine& a, int64_t divisor) {
  if (a.constant == 0 && a.terms.size() == 1 && a.terms[0].second == 1) {
    const Atom inner = atoms_[a.terms[0].first];
    if (inner.divisor > 0) return Quotient(inner.dividend, inner.divisor * divisor);
  }
  auto [found, is_new] = quotients_.try_emplace({a, divisor});
  if (is_new) {
    found->second = NewAtom({.range = {0, std::max<int64_t>(RangeOf(a).high / divisor, 0)},
                             .lanes = StaysInBlock(a, divisor) ? 1 : LanesOf(a),
                             .dividend = a,
                             .divisor = divisor});
  }
  return found->second;
}

// A remainder is written as a difference, whose range is far wider than its values. Along a chain
// of reshapes and transposes that excess multiplies, and would overflow.
Affine IndexSpace::Tighten(const Affine& a, int64_t size) {
  const int64_t limit = 4 * std::max(size, int64_t{1} << 30);
  const Range range = RangeOf(a);
  return range.low > -limit && range.high < limit ? a : Variable(Emit(a), size);
}

Index IndexSpace::Delinearize(const Affine& position, const Dims& dims) {
  const Affine tight = Tighten(position, Product(dims));
  const Dims strides = RowMajorStrides(dims);
  Index index(dims.size());
  Affine outer;
  for (size_t d = 0; d < dims.size(); ++d) {
    if (dims[d] == 1) continue;
    Affine quotient = Divide(tight, strides[d]);
    index[d] = quotient - outer * dims[d];
    outer = std::move(quotient);
  }
  return index;
}

// Runs of dimensions with equal products are mapped apart, which keeps what is known of each.
Index IndexSpace::Reshape(const Index& index, const Dims& from, const Dims& to) {
  Index reshaped;
  size_t source = 0;
  while (reshaped.size() < to.size()) {
    Dims run = {to[reshaped.size()]};
    Affine position;
    for (int64_t covered = 1; covered != Product(run);) {
      if (covered > Product(run)) {
        run.push_back(to[reshaped.size() + run.size()]);
        continue;
      }
      if (from[source] != 1) position = position * from[source] + index[source];
      covered *= from[source++];
    }
    for (Affine& entry : Delinearize(position, run)) reshaped.push_back(std::move(entry));
  }
  return reshaped;
}

Type IndexSpace::TypeFor(const Affine& a) const {
  // Idle lanes may lie a little outside the range, and must not wrap into it.
  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max() / 2;
  const Range range = RangeOf(a);
  return range.low > -kLimit && range.high < kLimit ? Type::kI32 : Type::kI64;
}

Value IndexSpace::AtomValue(int atom) {
  const Atom& info = atoms_[atom];
  if (info.value) return info.value;
  return quotient_values_.GetOrEmit(atom, [&] {
    const Type type =
        info.divisor > std::numeric_limits<int32_t>::max() ? Type::kI64 : TypeFor(info.dividend);
    const Value dividend = EmitSum(info.dividend, type, info.lanes == 1);
    return ir_.Binary(BinaryOp::kUDiv, dividend, dividend.Int(info.divisor));
  });
}

Value IndexSpace::EmitSum(const Affine& a, Type type, bool first_lane_only) {
  Value scalars = ir_.Int(type, a.constant);
  Value vectors = ir_.Int(type, 0);
  for (const auto& [atom, coefficient] : a.terms) {
    const Value term = ir_.Convert(AtomValue(atom), type, false) * ir_.Int(type, coefficient);
    (term.lanes == 1 ? scalars : vectors) = (term.lanes == 1 ? scalars : vectors) + term;
    if (atoms_[atom].is_ramp && !first_lane_only) {
      vectors = vectors + ir_.Ramp(type, atoms_[atom].lanes, coefficient);
    }
  }
  return scalars + vectors;
}

Value IndexSpace::Emit(const Affine& a) { return EmitSum(a, TypeFor(a), false); }

Value IndexSpace::IsBelow(const Affine& a, int64_t bound) {
  const Affine excess = a - bound;
  const Range range = RangeOf(excess);
  if (range.high < 0 || range.low >= 0) return ir_.Int(Type::kBool, range.high < 0 ? 1 : 0);
  const Value value = EmitSum(excess, TypeFor(excess), StaysInBlock(excess, 0));
  return Less(value, value.Int(0));
}

bool IndexSpace::IsScattered(const Affine& a) const {
  return std::ranges::any_of(a.terms, [&](const Affine::Term& term) {
    return atoms_[term.first].lanes > 1 && !atoms_[term.first].is_ramp;
  });
}

Address IndexSpace::EmitAddress(const Affine& a, bool narrow) {
  Affine even;
  Affine uneven;
  Address address;
  for (const Affine::Term& term : a.terms) {
    const Atom& atom = atoms_[term.first];
    if (atom.is_ramp) address.lane_stride += term.second;
    (atom.lanes == 1 || atom.is_ramp ? even : uneven).terms.push_back(term);
  }
  address.multiple = a.constant;
  for (const auto& [atom, coefficient] : even.terms) {
    if (atoms_[atom].value.known == 0) continue;
    address.multiple = std::gcd(address.multiple, coefficient * atoms_[atom].lanes);
  }
  // The constant comes last, so that it can be part of the instruction.
  address.base =
      narrow ? ir_.Convert(EmitSum(even, TypeFor(even), true), Type::kI64) + ir_.Index(a.constant)
             : EmitSum(even + a.constant, Type::kI64, true);
  if (!uneven.terms.empty()) address.scattered = Emit(uneven);
  return address;
}

}  // namespace thunkrt::codegen
