// What the table in attribute_syntax.cc is made of: a field reads and writes one attribute.
#pragma once

#include <array>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "hlo/attribute_text.h"
#include "hlo/geometry_text.h"
#include "hlo/group_text.h"
#include "hlo/literal_text.h"
#include "hlo/shape_text.h"

namespace thunkrt::attribute_fields {

using Reader = AttributeReader;
using Writer = AttributeWriter;
using Words = absl::Span<const absl::string_view>;

// In the order of their enums.
inline constexpr auto kBools = std::to_array<absl::string_view>({"false", "true"});
inline constexpr auto kDirections =
    std::to_array<absl::string_view>({"EQ", "NE", "LT", "LE", "GT", "GE"});
inline constexpr auto kFusionKinds =
    std::to_array<absl::string_view>({"kLoop", "kInput", "kOutput", "kCustom"});
inline constexpr auto kFftKinds =
    std::to_array<absl::string_view>({"FFT", "IFFT", "RFFT", "IRFFT"});
inline constexpr auto kTransposes =
    std::to_array<absl::string_view>({"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"});
inline constexpr auto kRngKinds = std::to_array<absl::string_view>(
    {"rng_default", "rng_three_fry", "rng_philox", "rng_uniform", "rng_normal"});

inline Words WordsOf(bool /*value*/) { return kBools; }
inline Words WordsOf(Direction /*value*/) { return kDirections; }
inline Words WordsOf(FusionKind /*value*/) { return kFusionKinds; }
inline Words WordsOf(FftKind /*value*/) { return kFftKinds; }
inline Words WordsOf(MatrixTranspose /*value*/) { return kTransposes; }
inline Words WordsOf(RngKind /*value*/) { return kRngKinds; }

// The position in `words` of the one that comes next.
inline size_t ReadChoice(Scanner& in, Words words) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (in.ConsumeWord(words[i])) return i;
  }
  std::string choices;
  for (const absl::string_view word : words) {
    absl::StrAppend(&choices, choices.empty() ? "" : " or ", word);
  }
  in.FailExpecting(choices);
  return 0;
}

// The syntax of values that their type decides.

template <typename T>
void ReadPlain(Scanner& in, T& value) {
  if constexpr (std::is_same_v<T, int64_t>) {
    value = in.Integer();
  } else if constexpr (std::is_same_v<T, float>) {
    value = ReadFloat(in);
  } else if constexpr (std::is_same_v<T, Dims>) {
    value = in.Integers('{', '}');
  } else if constexpr (std::is_same_v<T, std::vector<Dims>>) {
    value = ReadGroupLists(in);
  } else if constexpr (std::is_same_v<T, Window>) {
    ReadWindow(in, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = in.Text();
  } else {
    value = static_cast<T>(ReadChoice(in, WordsOf(value)));
  }
}

template <typename T>
void WritePlain(const T& value, std::string& out) {
  if constexpr (std::is_same_v<T, int64_t>) {
    absl::StrAppend(&out, value);
  } else if constexpr (std::is_same_v<T, float>) {
    WriteLiteral(Literal::FromDouble(ElementType::kF32, value), out);
  } else if constexpr (std::is_same_v<T, Dims>) {
    WriteIntegers('{', value, '}', out);
  } else if constexpr (std::is_same_v<T, std::vector<Dims>>) {
    WriteGroupLists(value, out);
  } else if constexpr (std::is_same_v<T, Window>) {
    WriteWindow(value, out);
  } else if constexpr (std::is_same_v<T, std::string>) {
    out += Quote(value);
  } else {
    absl::StrAppend(&out, WordsOf(value)[static_cast<size_t>(value)]);
  }
}

// The ways to make a row of the table.

enum Presence : uint8_t { kOptional, kRequired };

struct Field {
  absl::string_view name;
  Presence presence;
  void (*read)(Reader&, Instruction&);
  // If it is null or writes nothing, the attribute is left out.
  void (*write)(const Writer&, const Instruction&);
};

// A ragged-dot holds a DotAttr within its attributes, and a custom-call may hold a geometry.
template <typename Attr>
Attr& Mutable(Instruction& instruction) {
  if constexpr (std::is_same_v<Attr, DotAttr>) {
    if (auto* ragged = std::get_if<RaggedDotAttr>(&instruction.attributes)) return ragged->dot;
  } else if constexpr (std::is_same_v<Attr, ConvolutionGeometry>) {
    if (auto* call = std::get_if<CustomCallAttr>(&instruction.attributes)) {
      return call->convolution ? *call->convolution : call->convolution.emplace();
    }
  }
  return std::get<Attr>(instruction.attributes);
}

// Null for the geometry of a custom-call that has none.
template <typename Attr>
const Attr* Find(const Instruction& instruction) {
  if constexpr (std::is_same_v<Attr, DotAttr>) {
    if (auto* ragged = std::get_if<RaggedDotAttr>(&instruction.attributes)) return &ragged->dot;
  } else if constexpr (std::is_same_v<Attr, ConvolutionGeometry>) {
    if (auto* call = std::get_if<CustomCallAttr>(&instruction.attributes)) {
      return call->convolution ? &*call->convolution : nullptr;
    }
  }
  return &instruction.attr<Attr>();
}

template <typename Attr, typename T>
Attr OwnerOf(T Attr::* member);

// A member of an attribute struct. An optional one is not written while it has its default.
template <auto kMember, Presence kPresence = kRequired>
Field Member(absl::string_view name) {
  using Attr = decltype(OwnerOf(kMember));
  return {name, kPresence,
          [](Reader& reader, Instruction& to) { ReadPlain(reader.in, Mutable<Attr>(to).*kMember); },
          [](const Writer& writer, const Instruction& from) {
            const Attr* attr = Find<Attr>(from);
            if (attr == nullptr) return;
            const auto& value = attr->*kMember;
            if (kPresence == kRequired || value != Attr().*kMember) WritePlain(value, writer.out);
          }};
}

// An attribute struct that has its own syntax.
template <typename Attr, void (*kRead)(Scanner&, Attr&), void (*kWrite)(const Attr&, std::string&)>
Field Whole(absl::string_view name, Presence presence) {
  return {name, presence,
          [](Reader& reader, Instruction& to) { kRead(reader.in, Mutable<Attr>(to)); },
          [](const Writer& writer, const Instruction& from) {
            if (const Attr* attr = Find<Attr>(from)) kWrite(*attr, writer.out);
          }};
}

inline Field Skipped(absl::string_view name) {
  return {name, kOptional, [](Reader& reader, Instruction&) { reader.in.SkipValue(); }};
}

}  // namespace thunkrt::attribute_fields
