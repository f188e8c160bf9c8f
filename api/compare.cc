#include "api/compare.h"

#include <array>
#include <charconv>
#include <cmath>
#include <complex>
#include <cstring>

#include "absl/strings/str_join.h"
#include "base/element_text.h"
#include "base/row_major.h"
#include "base/status.h"

namespace thunkrt {
namespace {

uint64_t BitsAt(const std::byte* at, int width) {
  uint64_t bits = 0;
  std::memcpy(&bits, at, width);
  return bits;
}

std::complex<double> NumberAt(ElementType type, const std::byte* at) {
  const ElementType part = RealType(type);
  const int width = ByteWidth(part);
  return {DecodeFloat(part, BitsAt(at, width)),
          IsComplex(type) ? DecodeFloat(part, BitsAt(at + width, width)) : 0};
}

bool IsClose(std::complex<double> actual, std::complex<double> expected, Tolerance tolerance) {
  // A part that is not finite must be matched, and then stays out of the distance.
  std::array<double, 2> difference = {}, size = {};
  for (int part : {0, 1}) {
    const double a = part == 0 ? actual.real() : actual.imag();
    const double e = part == 0 ? expected.real() : expected.imag();
    if (std::isfinite(a) && std::isfinite(e)) {
      difference[part] = a - e;
      size[part] = e == 0 ? 0 : tolerance.rtol * e;
    } else if (a != e && !(std::isnan(a) && std::isnan(e))) {
      return false;
    }
  }
  return std::hypot(difference[0], difference[1]) <= tolerance.atol + std::hypot(size[0], size[1]);
}

bool Passes(ElementType type, const std::byte* actual, const std::byte* expected,
            Tolerance tolerance) {
  if (IsFloat(RealType(type))) {
    return IsClose(NumberAt(type, actual), NumberAt(type, expected), tolerance);
  }
  const int width = ByteWidth(type);
  if (type == ElementType::kPred) return (BitsAt(actual, 1) != 0) == (BitsAt(expected, 1) != 0);
  return (BitsAt(actual, width) ^ BitsAt(expected, width)) << (64 - BitWidth(type)) == 0;
}

// The shortest text that reads back as the same number.
std::string SpellExactly(ElementType type, const std::byte* at) {
  if (!IsFloat(RealType(type))) return SpellElement(type, at);
  const auto spell = [&](double value) -> std::string {
    if (std::isnan(value)) return "nan";
    std::array<char, 32> text{};
    return {text.begin(),
            RealType(type) == ElementType::kF64
                ? std::to_chars(text.begin(), text.end(), value).ptr
                : std::to_chars(text.begin(), text.end(), static_cast<float>(value)).ptr};
  };
  const std::complex<double> number = NumberAt(type, at);
  if (!IsComplex(type)) return spell(number.real());
  const std::string imaginary = spell(number.imag());
  return absl::StrCat(spell(number.real()), imaginary[0] == '-' ? "" : "+", imaginary, "i");
}

}  // namespace

std::string Mismatch::ToString(bool by_replica) const {
  return absl::StrCat(by_replica ? absl::StrCat("replica ", index.at(0), ", ") : "", "index [",
                      absl::StrJoin(absl::MakeSpan(index).subspan(by_replica ? 1 : 0), ","),
                      "]: got ", actual, ", expected ", expected, " (", SpellCount(), ")");
}

std::string Mismatch::SpellCount() const {
  return absl::StrCat(count, " of ", total, count == 1 ? " elements differs" : " elements differ");
}

std::optional<Mismatch> Compare(const HostArray& actual, const HostArray& expected,
                                Tolerance tolerance) {
  const Shape& shape = actual.shape();
  CHECK(shape == expected.shape());
  const int width = ByteWidth(shape.type);
  Mismatch mismatch = {.total = shape.element_count()};
  for (int64_t i = 0; i < mismatch.total; ++i) {
    const std::byte* const a = actual.bytes().data() + i * width;
    const std::byte* const e = expected.bytes().data() + i * width;
    if (std::memcmp(a, e, width) == 0 || Passes(shape.type, a, e, tolerance)) continue;
    if (++mismatch.count > 1) continue;
    mismatch.index = IndexAt(i, shape.dims);
    mismatch.actual = SpellExactly(shape.type, a);
    mismatch.expected = SpellExactly(shape.type, e);
  }
  if (mismatch.count == 0) return std::nullopt;
  return mismatch;
}

}  // namespace thunkrt
